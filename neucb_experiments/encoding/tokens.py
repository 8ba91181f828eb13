"""Encodes words, tags, ids and times: as tokens, or as bags for an agent that reads none."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from neucb_envs import DataWarning
from neucb_envs.data import cells, nested
from neucb_envs.data.dataset import check_size
from neucb_envs.data.row_encoder import keys_for
from neucb_envs.data.words import MAX_TEXT, token, words

PARTS_OF_TIME = {"hour": 24, "quarter of the day": 4, "weekday": 7}
"""The fields that a time becomes, and how many values each has."""

_REMEMBERED, _LEAST_MILLISECONDS = 4096, 1e11


@dataclass(frozen=True)
class TokenField:
    """One field as ``size`` numbers: its tokens and then zeros, or if it ``is_bag`` their counts.

    ``kind`` is "text", "tags", "id", "category", or one of ``PARTS_OF_TIME``.
    """

    name: str
    kind: str
    size: int
    is_bag: bool = False
    separator: str = ","

    def values(self, cell: Any) -> list[str]:
        """List the different words or labels in a cell. Equal ones in two fields can match."""
        if is_missing(cell):
            return []
        if self.kind == "text":
            text = " ".join(map(str, cell)) if pd.api.types.is_list_like(cell) else str(cell)
            if len(text) > MAX_TEXT:
                self._note(f"A text of {self.name!r} is cut to {MAX_TEXT:,} characters")
            return list(dict.fromkeys(words(text)))
        if self.kind == "tags":
            tags = cell if pd.api.types.is_list_like(cell) else split_tags(cell, self.separator)
            return list(dict.fromkeys(cells.key(tag) for tag in tags if not is_missing(tag)))
        return [cells.key(cell)]

    def encode(self, cell: Any) -> bytes:
        out = np.zeros(self.size, np.float32)
        if self.kind in PARTS_OF_TIME:
            if (value := self._part_of_time(cell)) is not None and self.is_bag:
                out[value] = 1
            elif value is not None:
                out[0] = token(f"{self.kind} {value}")
            return out.tobytes()
        tokens = list(map(token, self.values(cell)))
        if self.is_bag:
            np.add.at(out, np.array(tokens, int) % self.size, max(1, len(tokens)) ** -0.5)
            return out.tobytes()
        if len(tokens) > self.size:
            self._note(f"A cell of {self.name!r} is cut to its first {self.size} words or tags")
        out[: len(tokens)] = tokens[: self.size]
        return out.tobytes()

    def _part_of_time(self, cell: Any) -> int | None:
        if (time := as_time(cell)) is None:
            if not is_missing(cell):
                self._note(f"A cell of {self.name!r} is no ISO 8601 time, and counts as missing")
            return None
        parts = {"hour": time.hour, "quarter of the day": time.hour // 6, "weekday": time.weekday()}
        return parts[self.kind]

    def _note(self, note: str) -> None:
        warnings.warn(note, DataWarning, stacklevel=1)


class TokenEncoder:
    """Encodes some fields of a request, or of each row of a table, in the same way."""

    def __init__(self, fields: Iterable[Mapping[str, Any]]) -> None:
        self.fields = [TokenField(**field) for field in fields]
        self.names = [field.name for field in self.fields]
        self.widths = tuple(field.size for field in self.fields if not field.is_bag)
        self.size = sum(field.size for field in self.fields)
        self._keys_for = lru_cache(256)(partial(_keys_for, self.names))
        self._cached = [lru_cache(_REMEMBERED, typed=True)(field.encode) for field in self.fields]

    def __call__(self, row: Mapping[Any, Any]) -> np.ndarray:
        keys = self._keys_for(tuple(row))
        if None in keys:  # the field may lie in an object, or in a list of one
            opened = [nested.fields(cell, str(name)) for name, cell in row.items()]
            row = {name: cell for part in opened for name, cell in part.items()} | dict(row)
            keys = self._keys_for(tuple(row))
        parts = [self._encode(place, row.get(key)) for place, key in enumerate(keys)]
        return np.frombuffer(b"".join(parts), np.float32)

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        check_size(len(frame), self.size)
        frame, blocks = nested.with_fields(frame, self.names), [np.empty((len(frame), 0), "f")]
        for place, field in enumerate(self.fields):
            column = frame[cells.find_column(frame, field.name)]
            encoded = b"".join(self._encode(place, cell) for cell in column)
            blocks.append(np.frombuffer(encoded, np.float32).reshape(len(frame), field.size))
        return np.hstack(blocks)

    def _encode(self, place: int, cell: Any) -> bytes:
        is_short = type(cell) is int or (type(cell) is str and len(cell) < 1000)
        return self._cached[place](cell) if is_short else self.fields[place].encode(cell)


def _keys_for(names: list[str], keys: tuple[Any, ...]) -> list[Any]:
    """Find each name's key. A request may lack all of these, if it has other fields."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The request has none")
        return keys_for(names, keys)


def split_tags(cell: object, separator: str) -> Sequence[str]:
    """Split a text of tags. It may be a list as JSON or Python writes one."""
    return [tag.strip(" []'\"") for tag in str(cell)[:MAX_TEXT].split(separator)]


def as_time(cell: Any) -> datetime | None:
    """Read a time as it is written, in its own zone. A number counts from 1970, in UTC."""
    if is_missing(cell) or isinstance(cell, bool):
        return None
    try:
        if isinstance(cell, Real) or str(cell).replace(".", "", 1).isdigit():
            seconds = float(cell) / (1000 if float(cell) > _LEAST_MILLISECONDS else 1)
            return datetime.fromtimestamp(seconds, UTC)
        return cell if isinstance(cell, datetime) else datetime.fromisoformat(str(cell).strip())
    except (ValueError, OverflowError, OSError):
        return None


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (math.isnan(cell) if type(cell) is float else pd.isna(cell) is True)
