"""Cells and column names as categories, however they are spelt."""

import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neucb_envs import checks

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?", "<na>", "\\n"})


def key(value: Any) -> str:
    """What identifies a category: not case, outer spaces, letter width, or 1 against 1.0."""
    return unicodedata.normalize("NFKC", _spelling(value)).casefold()


def _spelling(value: Any) -> str:
    text = " ".join(unicodedata.normalize("NFC", str(value)).split())
    if re.fullmatch(r"-?\d+[.,]\d?0", text):  # three decimals could be thousands
        return text.rstrip("0").rstrip(".,")
    return text


def find_column(frame: pd.DataFrame, name: Any, role: str = "column") -> str:
    """The frame's own spelling of a column's name."""
    if name in frame.columns:
        return name
    matches = [column for column in frame.columns if key(column) == key(name)]
    if len(matches) != 1:
        raise checks.unknown(role, name, frame.columns)
    return matches[0]


class Categories(NamedTuple):
    """A column as codes into sorted ``names``. The code of a missing cell is −1."""

    codes: np.ndarray
    names: list[str]


def categories(column: pd.Series) -> Categories:
    """Merge the spellings of each category, and name it by the most common one."""
    try:
        raw, values = pd.factorize(column)
    except TypeError:
        raise ValueError(f"Column {column.name!r} holds lists or other nested values") from None
    counts = np.bincount(raw[raw >= 0], minlength=len(values))
    spellings = [_spelling(value) for value in values]
    names: dict[str, str] = {}
    for _, spelling in sorted(zip(-counts, spellings)):
        if key(spelling) not in MISSING:
            names.setdefault(key(spelling), spelling)
    try:
        order = sorted(names, key=float)
    except ValueError:
        order = sorted(names)
    place = {name: code for code, name in enumerate(order)}
    codes = np.array([*(place.get(key(spelling), -1) for spelling in spellings), -1])
    return Categories(codes[raw], [names[name] for name in order])


def is_text(column: pd.Series) -> bool:
    return column.dtype == object or isinstance(column.dtype, pd.StringDtype) or _arrow_text(column)


def _arrow_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "U"
