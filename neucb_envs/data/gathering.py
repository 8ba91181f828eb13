"""Gathers the cells of many dicts into columns, a batch at a time.

Dicts that have the same keys are transposed together, so Python takes no step for each cell.
"""

import gc
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

Record = Mapping[Any, Any]

_LEAST_PACKED = 100
_ARROW_TYPES = {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}


def flat(record: Record, prefix: str = "") -> dict[str, Any]:
    cells = {}
    for key, value in record.items():
        if type(value) is dict:
            cells.update(flat(value, f"{prefix}{key}."))
        else:
            cells[f"{prefix}{key}"] = value
    return cells


class Column:
    """Holds the filled cells of a column, in pieces. A long piece of one type is an array."""

    __slots__ = ("_pieces", "_rows")

    def __init__(self) -> None:
        self._rows: list[np.ndarray] = []
        self._pieces: list[Sequence[Any] | pa.Array] = []

    def __len__(self) -> int:
        return sum(map(len, self._rows))

    def add(self, rows: np.ndarray, cells: Sequence[Any] | pa.Array) -> None:
        self._rows.append(rows.astype(np.int32, copy=False))
        self._pieces.append(cells)

    def series(self, count: int) -> pd.Series:
        """Give the column with its gaps, in the type that pandas would find for all its cells."""
        rows, pieces = np.concatenate(self._rows), self._pieces
        if any(isinstance(piece, pa.Array) for piece in pieces):
            arrays = [piece if isinstance(piece, pa.Array) else _packed(piece) for piece in pieces]
            if len({getattr(array, "type", None) for array in arrays}) == 1:
                places = np.full(count, -1)
                places[rows] = np.arange(len(rows))
                filled = pa.chunked_array(arrays).to_pandas().array
                if not _has_long_ids(column := pd.Series(filled.take(places, allow_fill=True))):
                    return column
            pieces = [p.to_pylist() if isinstance(p, pa.Array) else p for p in pieces]
        cells = np.full(count, np.nan, object)
        cells[rows] = np.fromiter(chain.from_iterable(pieces), object, len(rows))
        if _has_long_ids(column := pd.Series(cells.tolist())):
            return pd.Series([None if pd.isna(cell) else str(cell) for cell in cells])
        return column


@contextmanager
def collector_paused() -> Iterator[None]:
    """Records hold no cycles, but so many would set off a search of the whole heap, often."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def release_memory() -> None:
    """Arrow keeps the memory that it has freed, which NumPy then cannot use."""
    pa.default_memory_pool().release_unused()


def gather(columns: dict[str, Column], records: Sequence[Record], start: int) -> None:
    """Add records to the columns, from the row ``start``. New names come in the order first met."""
    found = defaultdict(list)
    for name, rows, cells in _transposed(records, np.arange(start, start + len(records)), ""):
        found[name].append((rows, cells))
    joined = {name: _joined(parts) for name, parts in found.items()}
    if any(len(found[name]) > 1 and _repeats(rows) for name, (rows, _) in joined.items()):
        return gather(columns, list(map(flat, records)), start)  # "a.b" is there beside a's "b"
    for row in sorted({rows.min() for name, (rows, _) in joined.items() if name not in columns}):
        columns.update({n: Column() for n in flat(records[row - start]) if n not in columns})
    for name, (rows, cells) in joined.items():
        columns[name].add(rows, _packed(cells) if len(cells) >= _LEAST_PACKED else cells)


def _transposed(
    records: Sequence[Record], rows: np.ndarray, prefix: str
) -> Iterator[tuple[str, np.ndarray, Sequence[Any]]]:
    """Yield a column's name with some of its rows and their cells. A name may come again."""
    alike = defaultdict(list)
    for place, keys in enumerate(map(tuple, records)):
        alike[keys].append(place)
    for keys, places in alike.items():
        own = rows[places]
        for key, cells in zip(keys, zip(*[records[place].values() for place in places])):
            if dict not in (types := set(map(type, cells))):
                yield f"{prefix}{key}", own, cells
            elif len(types) == 1:
                yield from _transposed(cells, own, f"{prefix}{key}.")
            else:
                is_dict = np.array([type(cell) is dict for cell in cells])
                yield f"{prefix}{key}", own[~is_dict], [c for c in cells if type(c) is not dict]
                inner = [cell for cell in cells if type(cell) is dict]
                yield from _transposed(inner, own[is_dict], f"{prefix}{key}.")


def _joined(parts: list[tuple[np.ndarray, Sequence[Any]]]) -> tuple[np.ndarray, Sequence[Any]]:
    if len(parts) == 1:
        return parts[0]
    rows, cells = zip(*parts)
    return np.concatenate(rows), list(chain.from_iterable(cells))


def _repeats(rows: np.ndarray) -> bool:
    return bool(np.bincount(rows - rows.min()).max() > 1)


def _packed(cells: Sequence[Any]) -> Sequence[Any] | pa.Array:
    """Make an array of cells, if it can give the same cells back."""
    kinds = set(map(type, cells)) - {NoneType}
    if len(kinds) == 1 and (kind := kinds.pop()) in _ARROW_TYPES:
        with suppress(OverflowError, UnicodeError):
            return pa.array(cells, _ARROW_TYPES[kind], from_pandas=False)
    return cells


def _has_long_ids(column: pd.Series) -> bool:
    """Spot the whole numbers that lost digits, as they became floats beside a null."""
    return column.dtype.kind == "f" and column.abs().max() > 2**53
