"""Makes the requests in a TableAgent's log fit for an encoder, which would refuse a stray cell.

A request is served whatever its unused fields hold, and nobody can correct it afterwards.
"""

from collections.abc import Collection
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from neucb_envs.data import encoder, numerals, records
from neucb_experiments.encoding.fields import fit_side

Items = list[dict[str, Any]]


def usable_fields(rows: pd.DataFrame, spared: Collection[str], notes: list[str]) -> pd.DataFrame:
    """Give the rows with no cell that an encoder refuses. ``spared`` columns stay as they are."""
    names = [name for name in rows if name not in spared]
    rows = rows.copy(deep=False)
    for name in names:
        if rows[name].dtype == object and {bool} < _types(rows[name]) <= {bool, int, float}:
            rows[name] = rows[name].astype(float)
    if _fit(rows[names]) is None:
        for name in names:
            rows[name] = _usable(rows[[name]], notes)
    for stem in dict.fromkeys(name.rpartition("@")[0] for name in names if "@" in name):
        own = [name for name in names if "@" in name and name.rpartition("@")[0] == stem]
        stacked = pd.concat([rows[name] for name in own], ignore_index=True).to_frame(f"{stem}@…")
        if _fit(stacked) is None:  # a feature of each arm is encoded as one column
            rows[own] = _usable(stacked, notes).to_numpy().reshape(len(own), -1).T
    return rows


def usable_items(lists: list[Items], notes: list[str]) -> list[Items]:
    """Do the same for the candidates of each request."""
    given = records.to_frame(item for items in lists for item in items)
    frame = usable_fields(given, ["id"], notes)
    fitted = _fit(frame.drop(columns="id", errors="ignore"))
    if not (fitted and fitted.columns):  # an encoder needs some feature
        frame = frame.assign(**{"(candidate)": 1})
    elif frame.equals(given):
        return lists
    mended = iter(frame.drop(columns="id", errors="ignore").to_dict("records"))
    return [
        [new | ({"id": old["id"]} if "id" in old else {}) for old, new in zip(items, own)]
        for items, own in ((items, islice(mended, len(items))) for items in lists)
    ]


def _types(column: pd.Series) -> set[type]:
    return set(map(type, column.dropna()))


def _fit(frame: pd.DataFrame, decimal: str | None = None) -> encoder.Encoder | None:
    try:
        numerals.with_numbers(frame, [], decimal)
        return fit_side(frame, decimal, (), None, False).encoder
    except ValueError:
        return None


def _usable(frame: pd.DataFrame, notes: list[str]) -> pd.Series:
    """Read one column by itself. If that fails, keep its numbers where they are most of it."""
    ((name, column),) = frame.items()
    for decimal in (None, "."):
        if _fit(frame, decimal) is not None:
            notes += [f"Took '.' for the decimal mark in {name!r}"] * bool(decimal)
            return numerals.with_numbers(frame, [], decimal).frame[name]
    numbers = pd.to_numeric(column.map(_number_text), errors="coerce").astype(float)
    numbers = numbers.where(numbers.abs() <= 1e38)
    if 2 * numbers.count() < column.count():
        notes.append(f"Left out {name!r}, whose cells are not all of one kind")
        return pd.Series(np.nan, column.index)
    if stray := column.count() - numbers.count():
        notes.append(f"Read {stray:,} cell(s) of {name!r} as missing, as they are no numbers")
    return numbers


def _number_text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, bool) else cell)
