"""Gives cells their meaning: numbers however they are written, dates, or categories."""

import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from neucb_envs import checks

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?", "<na>", "\\n"})
# These could be categories, so they count as missing only among numbers or dates.
_BLANK = MISSING | {"none", "nil", "n.a.", "missing", "-", "--", "–", "—", ".", "nat"}
_BLANK |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}

_WHOLE = (
    r"(?:\d+|[1-9]\d{0,2}(?:%(g)s\d{2,3})*%(g)s\d{3})"  # g groups digits; d is the decimal mark
)
_NUMBER = rf"[+-]?(?:{_WHOLE}(?:%(d)s\d*)?|%(d)s\d+)(?:e[+-]?\d+)?"
_FORMS = {
    ".": _NUMBER % {"g": "[, ']", "d": r"\."} + "|[+-]?inf(?:inity)?",
    ",": _NUMBER % {"g": "[. ']", "d": ","},
}
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|utc|[+-]\d\d:?\d\d)?"
_DATE = (
    rf"(?:[a-z]+, )?(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){{1,2}}"
    rf"|\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[t ,]+{_TIME})?|{_TIME}"
)
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # full-width digits and marks
_FEW = 20


def key(value: Any) -> str:
    """What identifies a category: not case, outer spaces, letter width, or 1 against 1.0."""
    return unicodedata.normalize("NFKC", _spelling(value)).casefold()


def _spelling(value: Any) -> str:
    text = " ".join(unicodedata.normalize("NFC", str(value)).split())
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text)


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


class _Text:
    """The distinct cells of a text column, and how they read under each decimal mark."""

    def __init__(self, column: pd.Series) -> None:
        self.name = column.name
        self.codes, values = pd.factorize(column.astype("string").fillna(""))
        self.raw = pd.Series(values, dtype="string[pyarrow]")
        self.readings: dict[str, np.ndarray] = {}
        self.is_date = False
        self.odd: str | None = None
        if not self._read_plain():
            self._read_written()

    def _read_plain(self) -> bool:
        """The fast way, for cells that are plain numbers and surely not like 1.234 for 1234."""
        try:
            numbers = pa.array(self.raw.replace("", "nan")).cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return False
        if not self.raw.str.contains(".", regex=False).any():
            self.readings = {".": numbers, ",": numbers}
        elif not self.raw.head(1000).str.fullmatch(_FORMS[","] + "|").all():
            self.readings = {".": numbers}
        return bool(self.readings)

    def _read_written(self) -> None:
        text = self.raw.str.replace("[\\s\u00a0\u202f\u2009]+", " ", regex=True).str.strip()
        text = text.str.lower().str.translate(_NARROW)
        blank = text.isin(_BLANK).to_numpy(bool)
        rows = np.bincount(self.codes, minlength=len(text)) * ~blank
        self.is_date = rows @ text.str.fullmatch(_DATE).to_numpy(bool) > 0.8 * rows.sum()
        for written, plain in (
            ("[−–]", "-"),
            ("’", "'"),
            ('^\'|^="|"$| ?[$€£¥₹%] ?', ""),
            (r"^\((.*)\)$", r"-\1"),
            (r"^(\d[^-]*)-$", r"-\1"),
        ):
            text = text.str.replace(written, plain, regex=True)
        fits = {mark: text.str.fullmatch(form).to_numpy(bool) for mark, form in _FORMS.items()}
        for mark, fit in fits.items():
            if (fit | blank).all():
                digits = text.str.replace("[, ']" if mark == "." else "[. ']", "", regex=True)
                digits = digits.str.replace(",", ".", regex=False).mask(blank, "nan")
                self.readings[mark] = pa.array(digits).cast(pa.float64()).to_numpy()
        best = max(fits.values(), key=lambda fit: rows @ fit)
        mostly = rows @ best >= 0.8 * rows.sum() or (fits["."] | fits[","] | blank).all()
        if not self.readings and mostly:
            self.odd = self.raw[~best & ~blank].iloc[0]

    def numbers(self, marks: set[str]) -> np.ndarray:
        """The column as numbers. ``marks`` are the decimal marks that other columns prove."""
        first, last = (list(self.readings.values())[end] for end in (0, -1))
        differ = (first != last) & ~np.isnan(first)
        if not differ.any():
            return first[self.codes]
        if len(marks) == 1:
            return self.readings[next(iter(marks))][self.codes]
        example = self.raw[differ].iloc[0]
        if marks or "," in example:
            raise ValueError(
                f"Column {self.name!r} is ambiguous: in {example!r} the mark could separate"
                " decimals or thousands. Write the column without thousands separators and with"
                " decimal points"
            )
        return first[self.codes]


def interpret(frame: pd.DataFrame, numeric: bool = False) -> tuple[pd.DataFrame, list[str]]:
    """Turn text columns into numbers where they are numbers; also name those that are dates.

    With ``numeric``, every column must be numbers.
    """
    texts = {name: _Text(column) for name, column in frame.items() if is_text(column)}
    marks = {next(iter(text.readings)) for text in texts.values() if len(text.readings) == 1}
    columns, dates = dict(frame.items()), []
    for name, column in frame.items():
        text = texts.get(name)
        if text and text.readings:
            columns[name] = pd.Series(text.numbers(marks), frame.index)
        elif not numeric and (text.is_date if text else _holds_dates(column)):
            dates.append(str(name))
        elif text and (numeric or (text.odd is not None and len(text.raw) > _FEW)):
            odd = text.raw.iloc[0] if text.odd is None else text.odd
            row = frame.index[np.argmax(text.raw.to_numpy()[text.codes] == odd)] + 1
            raise ValueError(
                f"Column {name!r} should hold numbers, all written one way, but data row {row} has"
                f" {odd!r}. Correct or empty that cell, or drop the column"
            )
    return pd.DataFrame(columns, frame.index, copy=False), dates


def _holds_dates(column: pd.Series) -> bool:
    return column.dtype.kind in "Mm" or isinstance(column.dtype, pd.PeriodDtype)


def numbers(column: pd.Series) -> np.ndarray:
    """A numeric column as float64, with NaN for missing cells."""
    values = column.to_numpy(np.float64, na_value=np.nan)
    if (huge := np.abs(values) > 1e38).any():
        raise ValueError(
            f"Column {column.name!r} has the infinite or too large value {values[huge][0]} in data"
            f" row {column.index[huge][0] + 1}"
        )
    return values
