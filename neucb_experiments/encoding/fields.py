"""Decides how each field of the requests is read: as a number, a category, text, tags or so on."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from neucb_envs import checks
from neucb_envs.data import cells, encoder, nested
from neucb_envs.data.embedding import Embed
from neucb_envs.data.text_columns import Embedding
from neucb_envs.data.words import words
from neucb_experiments.encoding.tokens import PARTS_OF_TIME, TokenField, as_time, is_missing
from neucb_experiments.encoding.tokens import split_tags as split

KINDS = ("number", "category", "text", "tags", "id", "time", "ignore")
MAX_TOKENS = 512
"""Of a context, or of an item. A round's cost grows with the product of the two."""

_SAMPLE, _SEPARATORS = 2000, "|;,"
_WIDTHS, _BAG = {"text": (16, 128), "tags": (8, 64)}, {"text": 64, "tags": 32, "id": 32}
_TIME_NAME = re.compile(r"(?i)time|date|(^|[\W_])(ts|at)$")


@dataclass(frozen=True)
class Fields:
    """``kinds`` overrule the guesses. Tokens are made ``as_tokens``, and else as dense bags."""

    kinds: Mapping[str, str] = field(default_factory=dict)
    embed: Embed | None = None
    as_tokens: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.kinds, Mapping):
            raise ValueError(f"fields must be a dict such as {{'user': 'id'}}, not {self.kinds!r}")
        for kind in set(self.kinds.values()) - set(KINDS):
            raise checks.unknown("kind of field", kind, KINDS)

    def split(self, candidates: str) -> tuple[Self, Self]:
        """Give those of the request, and those of its items, which are named ``LIST.FIELD``."""
        start = f"{candidates}."
        inner = {n.removeprefix(start): k for n, k in self.kinds.items() if n.startswith(start)}
        outer = {n: kind for n, kind in self.kinds.items() if not n.startswith(start)}
        return replace(self, kinds=outer), replace(self, kinds=inner)


class Side(NamedTuple):
    """How a context, or an item, is encoded: the dense features first, and then the ``tokens``."""

    encoder: encoder.Encoder
    features: np.ndarray
    notes: list[str]
    tokens: list[dict[str, Any]]


def fit_side(
    frame: pd.DataFrame,
    decimal: str | None,
    categorical: Collection[str],
    fields: Fields | None,
    has_fixed_arms: bool,
) -> Side:
    """With no ``fields``, only numbers and categories are read. Fixed arms get a bag of words."""
    frame, notes = nested.open_all(frame)
    kinds = {} if fields is None else _kinds(frame, decimal, categorical, fields.kinds)
    text = [name for name, kind in kinds.items() if kind == "text"]
    dense_text = text if fields and (has_fixed_arms or fields.embed) else []
    apart = [n for n, kind in kinds.items() if kind not in ("number", "category", "text")]
    apart += [name for name in text if name not in dense_text]
    lists = [name for name in frame if name not in (*apart, *text) and _holds_lists(frame[name])]
    if lists:
        notes.append(f"Left out as lists: {checks.listing(lists)}")
    dense = frame.drop(columns=[*apart, *lists])
    wanted = {name for name, kind in kinds.items() if kind == "category"} | set(categorical)
    for name in (name for name in wanted if name in dense and dense[name].dtype.kind in "iuf"):
        dense[name] = cells.declare(dense[name].map(cells.spelling, na_action="ignore"))
    if fields is None:
        found = encoder.fit(dense, "standard", decimal=decimal, wanted=wanted)
        return Side(found.encoder, found.features, notes + found.notes, [])
    wanted |= {name for name, kind in fields.kinds.items() if kind == "number"}
    embed = fields.embed if text else None
    found = encoder.fit(
        dense, "standard", decimal=decimal, wanted=wanted, text=dense_text, embed=embed
    )
    used = {*apart, *(column.name for column in found.encoder.columns)}
    if fields.kinds or apart or text:
        said = ", ".join(f"{name} as {kind}" for name, kind in kinds.items() if name in used)
        notes.append(f"Read {said.replace(' as ignore', ' not at all')}. fields= overrules that")
    if not fields.as_tokens:
        kinds = {name: kinds[name] for name in apart}
    tokens = _token_fields(frame, kinds, fields.as_tokens)
    return Side(found.encoder, found.features, notes + found.notes, list(map(asdict, tokens)))


def require_embedded(fields: Fields | None, *fitted: encoder.Encoder) -> None:
    columns = (column for own in fitted for column in own.columns)
    if fields and fields.embed and not any(isinstance(c, Embedding) for c in columns):
        raise ValueError("embed is given, but no field is text: name one in fields= or text=")


def _kinds(
    frame: pd.DataFrame, decimal: str | None, categorical: Collection[str], given: Mapping[str, str]
) -> dict[str, str]:
    """Give the kind of each column that can be read at all."""
    chosen = dict.fromkeys(categorical, "category")
    chosen |= {cells.find_column(frame, name): kind for name, kind in given.items()}
    sample = frame.iloc[:: max(1, len(frame) // _SAMPLE)]
    rest = [name for name in frame if name not in chosen]
    kinds = {name: kind for name in rest if (kind := _plain_kind(name, sample[name]))}
    rest = [name for name in rest if name not in kinds and not _holds_lists(sample[name])]
    fitted = encoder.fit(frame[rest], "standard", decimal=decimal).encoder
    numbers = {column.name for column in fitted.columns if not isinstance(column, encoder.Nominal)}
    for name in rest:
        kinds[name] = "number" if name in numbers else _kind_of_labels(sample[name])
    return {name: kind for name in frame if (kind := chosen.get(name) or kinds.get(name))}


def _filled(column: pd.Series) -> list[Any]:
    return [cell for cell in column if not is_missing(cell)]


def _holds_lists(column: pd.Series) -> bool:
    """Say whether a column holds lists that are no vectors."""
    lists = (cell for cell in column if isinstance(cell, list | tuple | set | np.ndarray))
    firsts = (next(iter(cell), "") for cell in lists) if column.dtype == object else ()
    return any(isinstance(first, str | dict | list) for first in firsts)


def _plain_kind(name: str, column: pd.Series) -> str | None:
    """Spot the lists of tags, the times, and the whole numbers that are named like ids."""
    if not (filled := _filled(column)):
        return None
    if lists := [list(cell) for cell in filled if pd.api.types.is_list_like(cell)]:
        inner = [value for own in lists for value in own]
        are_ids = len(set(map(len, lists))) > 1 and all(isinstance(v, Integral) for v in inner)
        return "tags" if are_ids or all(isinstance(value, str) for value in inner) else None
    numbers = pd.to_numeric(pd.Series(filled, dtype=object).astype(str), errors="coerce")
    if numbers.isna().any():
        times = [as_time(cell) for cell, number in zip(filled, numbers) if np.isnan(number)]
        return "time" if len(times) - times.count(None) > 0.9 * len(filled) else None
    if _TIME_NAME.search(name) and (numbers.between(1e9, 4e9) | numbers.between(1e12, 4e12)).all():
        return "time"
    if encoder.ID_NAME.search(name) and (numbers % 1 == 0).all():
        return "id" if numbers.nunique() > encoder.MAX_LEVELS else "category"
    return None


def _kind_of_labels(column: pd.Series) -> str:
    """Tell text, joined tags, ids and categories apart. It gives "" for what is none of them."""
    texts = [str(cell) for cell in _filled(column)]
    if not texts or column.dtype.kind in "iuf":
        return ""
    distinct = set(texts)
    tags = [tag for text in distinct for tag in split(text, _separator(texts))]
    are_short = np.mean([len(tag.split()) for tag in tags]) < 2
    if are_short and len(tags) > 1.2 * len(distinct) and len(set(tags)) < 0.6 * len(tags):
        return "tags"
    counts = [len(t.split()) if t.isascii() else len(words(t)) for t in distinct]
    if len(distinct) <= min(encoder.MAX_LEVELS, max(10, len(texts) / 2)) and np.mean(counts) < 4:
        return "category"
    if np.mean([any(map(str.isalpha, text)) for text in distinct]) < 0.5 and np.mean(counts) > 1:
        return ""  # such as dates whose order is in doubt
    return "text" if np.mean(counts) > 1.3 else "id"


def _separator(texts: Collection[object]) -> str:
    return max(_SEPARATORS, key=lambda mark: sum(mark in str(text) for text in texts))


def _token_fields(frame: pd.DataFrame, kinds: dict[str, str], as_tokens: bool) -> list[TokenField]:
    found = []
    for name, kind in kinds.items():
        if kind == "time":
            sizes = dict.fromkeys(PARTS_OF_TIME, 1) if as_tokens else PARTS_OF_TIME
            found += [TokenField(name, part, size, not as_tokens) for part, size in sizes.items()]
        elif kind in _BAG:
            sample = _filled(frame[name].iloc[:: max(1, len(frame) // _SAMPLE)])
            own = TokenField(name, kind, _BAG[kind], not as_tokens, _separator(sample))
            found.append(replace(own, size=_width(own, sample)) if as_tokens else own)
    if (used := sum(own.size for own in found)) > MAX_TOKENS and as_tokens:
        raise ValueError(
            f"{checks.listing([own.name for own in found])} would make {used:,} tokens, over the"
            f" limit of {MAX_TOKENS}. Join some texts into one, or set some to 'ignore' in fields="
        )
    categories = [n for n, kind in kinds.items() if kind == "category" and frame[n].dtype != bool]
    return found + [TokenField(name, "category", 1) for name in categories[: MAX_TOKENS - used]]


def _width(own: TokenField, sample: list[Any]) -> int:
    """Leave space for half as many tokens again as any example has."""
    least, most = _WIDTHS.get(own.kind, (1, 1))
    longest = max((len(own.values(cell)) for cell in sample), default=0)
    return min(most, max(least, math.ceil(1.5 * longest)))
