"""Encodes requests that bring their own arms, as a field that lists a dict for each item."""

import marshal
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product
from typing import Any

import numpy as np
import pandas as pd

from neucb_envs import checks
from neucb_envs.data import cells, encoder, records
from neucb_envs.data.dataset import check_size
from neucb_envs.data.embedding import Embed
from neucb_envs.data.row_encoder import RowEncoder, keys_for
from neucb_experiments.encoding.fields import Fields, fit_side, require_embedded
from neucb_experiments.encoding.layout import (
    Contexts,
    Request,
    TokenFields,
    dense,
    numeric_categories,
    with_tokens,
)
from neucb_experiments.encoding.tokens import TokenEncoder

MAX_CANDIDATES = 10_000
_LEAST_EMBEDDING, _REMEMBERED_BYTES, _LONGEST_KEY = 8, 1 << 23, 1 << 14


@dataclass(frozen=True)
class CandidateLayout:
    """How a request becomes an observation: ``field`` lists the items, and the rest is context."""

    field: str
    encoding: dict[str, Any]
    item_encoding: dict[str, Any]
    has_ids: bool
    tokens: TokenFields = ()
    item_tokens: TokenFields = ()
    similar: Sequence[Sequence[int]] = ()
    """Embeddings of one size: where the context's starts, where an item's does, and that size."""

    embed: Embed | None = None
    merges_arrays: bool = False
    """The objects of an array count as one, as they do in Vowpal Wabbit's JSON."""

    @cached_property
    def _encoders(self) -> list[encoder.Encoder]:
        encodings = self.encoding, self.item_encoding
        return [encoder.Encoder.from_json(own, self.embed) for own in encodings]

    @cached_property
    def token_encoders(self) -> tuple[TokenEncoder, TokenEncoder]:
        return TokenEncoder(self.tokens), TokenEncoder(self.item_tokens)

    @cached_property
    def _remembered(self) -> dict[bytes, np.ndarray]:
        """The rows of recent items, since most come again."""
        return {}

    @cached_property
    def _latest(self) -> list[tuple[bytes, Any]]:
        """The last request and its encoding, since ``update`` often brings it again."""
        return [(b"", None)]

    @cached_property
    def names(self) -> list[str]:
        """The names of the columns that the context is made from."""
        return self._names(0)

    @cached_property
    def item_names(self) -> list[str]:
        return self._names(1)

    def _names(self, side: int) -> list[str]:
        dense_names = [column.name for column in self._encoders[side].columns]
        return list(dict.fromkeys([*dense_names, *self.token_encoders[side].names]))

    @cached_property
    def numeric_categories(self) -> list[str]:
        return numeric_categories(self._encoders[0])

    @cached_property
    def _row_encoders(self) -> list[RowEncoder]:
        return list(map(RowEncoder, self._encoders))

    def labels(self, items: Any) -> list[Any]:
        """Each item's label is its ``id``, or else its place in the list."""
        if not (_is_items(items) and len(items) <= MAX_CANDIDATES):
            raise ValueError(
                f"{self.field!r} must be a list of 1 to {MAX_CANDIDATES:,} dicts, one for each"
                f" candidate; got {str(items)[:60]}"
            )
        if not self.has_ids:
            return list(range(len(items)))
        ids = [item.get("id") for item in items]
        if None in ids or len(set(map(str, ids))) < len(ids):
            raise ValueError(f"Each of the {self.field!r} needs an id of its own; got {ids[:10]}")
        return ids

    def merged(self, request: Request) -> Request:
        """Merge each array of objects in a request and in its items, but not the items' own."""
        items: Any = request.get(self.field)
        if not _is_items(items):
            return request
        context = {name: value for name, value in request.items() if name != self.field}
        return _merged([context]) | {self.field: [_merged([item]) for item in items]}

    def encode_one(self, request: Request) -> tuple[Contexts, list[Any]]:
        """Return one request's observation, and its items' labels."""
        key, (known, encoded) = _key(request), self._latest[0]
        if not key or key != known:
            self._latest[0] = key, (encoded := self._encode(request))
        return encoded

    def _encode(self, request: Request) -> tuple[Contexts, list[Any]]:
        request = records.flat(request)
        items: Any = request.get(self.field)
        labels = self.labels(items)
        context = with_tokens(self._row_encoders[0](request), self.token_encoders[0](request))
        obs: Any = self._observation(context.copy(), np.array(list(map(self._item_row, items))))
        for part in obs.values():  # so that the agent may keep what it makes of them
            part.flags.writeable = False
        return obs, labels

    def table(self, frame: pd.DataFrame) -> tuple[Contexts, np.ndarray]:
        """Return the observations, padded to the longest list, and masks that are 0 on padding."""
        lists = frame[cells.find_column(frame, self.field)]
        counts = np.array([len(self.labels(items)) for items in lists])
        masks = np.arange(counts.max()) < counts[:, None]
        tables = frame, with_columns(_items(lists), self.item_names)
        check_size(masks.size, len(self._encoders[1].feature_names) + self.token_encoders[1].size)
        context, items = (
            with_tokens(dense(fitted, table), tokens.transform(table))
            for fitted, tokens, table in zip(self._encoders, self.token_encoders, tables)
        )
        rows = np.zeros((*masks.shape, items.shape[1]), np.float32)
        rows[masks] = items
        return self._observation(context, rows), masks.astype(np.int8)

    def _item_row(self, item: dict[str, Any]) -> np.ndarray:
        if (row := self._remembered.get(key := _key(item))) is None:
            item = records.flat(item)
            row = with_tokens(self._row_encoders[1](item), self.token_encoders[1](item))
            if len(self._remembered) * (len(key) + row.nbytes + 200) > _REMEMBERED_BYTES:
                self._remembered.clear()
            if 0 < len(key) < _LONGEST_KEY:
                self._remembered[key] = row
        return row

    def _observation(self, context: np.ndarray, items: np.ndarray) -> Contexts:
        """Put first in an item's row the cosine of each of its embeddings with the context's."""
        similarities = []
        for ours, theirs, size in self.similar:
            first, second = (
                context[..., None, ours : ours + size],
                items[..., theirs : theirs + size],
            )
            norms = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
            cosines = (first * second).sum(-1) / np.maximum(norms, 1e-30)
            similarities.append(cosines[..., None] * (size**0.5 / 2))
        items = np.concatenate([*similarities, items], -1) if similarities else items
        return {"context": context, "items": items}


def _key(record: Any) -> bytes:
    """Give bytes that only an equal record has, or none if it holds an object, such as a date."""
    try:
        return marshal.dumps(record, 2)
    except ValueError:
        return b""


def _merged(objects: Sequence[Any], prefix: str = "") -> dict[str, Any]:
    """Flatten objects into one. The numbers under one name are added, and ``_text`` is joined."""
    fields: dict[str, Any] = {}
    for name, value in (pair for own in objects for pair in records.flat(own, prefix).items()):
        inner = _merged(value, f"{name}.") if _is_items(value) else {name: value}
        for key, new in inner.items():
            old = fields.get(key)
            if isinstance(old, int | float) and isinstance(new, int | float):
                fields[key] = old + new
            else:
                fields[key] = f"{old} {new}" if old and key.endswith("._text") else new
    return fields


def candidates_field(frame: pd.DataFrame) -> str | None:
    filled = (frame[name].dropna() for name in frame if frame[name].dtype == object)
    fields = [str(column.name) for column in filled if any(map(_is_items, column.iloc[:100]))]
    if len(fields) > 1:  # a list of one object is context, unless nothing else can be chosen
        named = [f for f in fields if "id" in _items(frame[f][frame[f].map(_is_items)])]
        fields = [field for field in fields if offers_choice(frame[field])] or named or fields
    if len(fields) > 1:
        raise ValueError(
            f"{checks.listing(fields)} all hold lists of objects: drop all but one, or"
            " name it in TableAgent.create(candidates=)"
        )
    return fields[0] if fields else None


def offers_choice(column: pd.Series) -> bool:
    return any(_is_items(cell) and len(cell) > 1 for cell in column)


def fit_candidates(
    frame: pd.DataFrame,
    field: str,
    decimal: str | None,
    categorical: set[str],
    fields: Fields | None = None,
    may_be_alike: bool = False,
) -> tuple[CandidateLayout, list[str]]:
    if wrong := [row for row, items in frame[field].items() if not _is_items(items)]:
        raise ValueError(
            f"{field!r} must list the candidates, but data row {wrong[0] + 1} has none"
        )
    outer, inner = fields.split(field) if fields else (None, None)
    context = fit_side(frame.drop(columns=field), decimal, categorical, outer, False)
    items = _items(frame[field])
    if has_ids := "id" in items:
        items["id"] = cells.declare(items["id"])
    own = fit_side(items, decimal, set(), inner, False)
    if not (own.encoder.columns or own.tokens or may_be_alike):
        raise ValueError(". ".join([f"Nothing tells the {field!r} apart", *own.notes]))
    require_embedded(fields, context.encoder, own.encoder)
    pairs = product(_embeddings(context.encoder), _embeddings(own.encoder)) if fields else ()
    layout = CandidateLayout(
        field,
        context.encoder.to_json(),
        own.encoder.to_json(),
        has_ids,
        context.tokens,
        own.tokens,
        similar=[(ours, theirs, size) for (ours, size), (theirs, same) in pairs if size == same],
        embed=fields.embed if fields else None,
    )
    return layout, [*context.notes, *(f"In {field!r}: {note}" for note in own.notes)]


def _embeddings(fitted: encoder.Encoder) -> list[tuple[int, int]]:
    """Give the start and the size of each long vector among the features."""
    sizes = [len(column.features) for column in fitted.columns]
    return [
        (start, size)
        for column, start, size in zip(fitted.columns, accumulate([0, *sizes]), sizes)
        if size >= _LEAST_EMBEDDING and not isinstance(column, encoder.Nominal)
    ]


def with_columns(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Add a column of missing values for each name that the frame lacks."""
    absent = [name for name, key in zip(names, keys_for(names, tuple(frame))) if key is None]
    return frame.reindex(columns=[*frame, *absent]) if absent else frame


def _items(lists: pd.Series) -> pd.DataFrame:
    return records.to_frame(item for items in lists for item in items)


def _is_items(cell: Any) -> bool:
    is_list = isinstance(cell, list | tuple | np.ndarray) and len(cell) > 0
    return is_list and all(type(item) is dict for item in cell)
