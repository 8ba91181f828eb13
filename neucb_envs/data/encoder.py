"""Turns the columns of a table into float32 features, the same way for any later rows."""

import re
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from neucb_envs import checks
from neucb_envs.data import cells, numerals
from neucb_envs.data.dataset import check_size

SCALINGS = ("standard", "unit", "none")
CLIP = 5.0
"""Standard scaling clips at this many standard deviations."""

MAX_LEVELS = 100
_MISSING, _OTHER = "(missing)", "(other)"
_CONSTANT = "Kept, though constant and so of no use"
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|index|row)\W*$|^unnamed|^column 1$)|[a-z]I[Dd]$")


@dataclass(frozen=True)
class Numeric:
    """A missing cell takes the mean. Standard scaling divides by ``spread``, unless it is None."""

    name: str
    mean: float
    spread: float | None

    @property
    def features(self) -> list[str]:
        return [self.name]

    def write(self, column: pd.Series, out: np.ndarray, standardize: bool) -> None:
        values = np.nan_to_num(numerals.numbers(column), nan=self.mean)
        if standardize and self.spread is not None:
            values = np.clip((values - self.mean) / self.spread, -CLIP, CLIP)
        out[:, 0] = values


@dataclass(frozen=True)
class Nominal:
    """One indicator for each level; two levels share one. An unseen level matches none."""

    name: str
    levels: list[str]

    @property
    def features(self) -> list[str]:
        shown = self.levels if len(self.levels) > 2 else self.levels[-1:]
        return [f"{self.name}={level}" for level in shown]

    def write(self, column: pd.Series, out: np.ndarray, standardize: bool) -> None:
        place = {cells.key(level): i for i, level in enumerate(self.levels)}
        if place.keys() - {_MISSING} == {"false", "true"}:
            place |= {"0": place["false"], "1": place["true"]}
        codes, names = cells.categories(column)
        known = [place.get(cells.key(name), place.get(_OTHER, -1)) for name in names]
        level = np.array([*known, place.get(_MISSING, -1)])[codes]
        if len(self.levels) > 2:
            rows = np.flatnonzero(level >= 0)
            out[rows, level[rows]] = 1
        elif len(self.levels) == 2:
            out[:, 0] = np.where(level < 0, 0.5, level)


@dataclass(frozen=True)
class Encoder:
    columns: list[Numeric | Nominal]
    scaling: str
    decimal: str | None

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns for name in column.features)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        columns = [Nominal(**c) if "levels" in c else Numeric(**c) for c in data["columns"]]
        return cls(columns, data["scaling"], data["decimal"])

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        """Encode rows whose columns are found by name. Further columns are ignored."""
        names = [cells.find_column(frame, column.name) for column in self.columns]
        numeric = [name for c, name in zip(self.columns, names) if isinstance(c, Numeric)]
        parsed = numerals.interpret(frame[numeric], numeric, self.decimal).frame
        width = len(self.feature_names)
        check_size(len(frame), width)
        out = np.zeros((len(frame), width), np.float32)
        start = 0
        for column, name in zip(self.columns, names):
            stop = start + len(column.features)
            source = parsed if isinstance(column, Numeric) else frame
            column.write(source[name], out[:, start:stop], self.scaling == "standard")
            start = stop
        if self.scaling == "unit":
            norms = np.sqrt(np.einsum("nd,nd->n", out, out, dtype=np.float64))
            np.divide(out, np.where(norms > 0, norms, 1)[:, None], out=out, casting="unsafe")
        return out


def fit(
    frame: pd.DataFrame, scaling: str, note_constant: bool = True, decimal: str | None = None
) -> tuple[Encoder, np.ndarray, list[str]]:
    """Fit an encoder; return it, the encoded rows, and notes on what was done to the columns."""
    if scaling not in SCALINGS:
        raise checks.unknown("scaling", scaling, SCALINGS)
    check_size(*frame.shape)
    frame, dates, decimal, told = numerals.interpret(frame, decimal=decimal)
    columns: list[Numeric | Nominal] = []
    notes: dict[str, list[str]] = {"Left out as dates or times": dates}
    for name, values in frame.drop(columns=dates).items():
        column, note = (_fit_numeric if values.dtype.kind in "biuf" else _fit_nominal)(values)
        if column:
            columns.append(column)
        if note and (note_constant or note != _CONSTANT):
            notes.setdefault(note, []).append(name)
    encoder = Encoder(columns, scaling, decimal)
    told += [f"{note}: {checks.listing(names, 10)}" for note, names in notes.items() if names]
    return encoder, encoder.transform(frame), told


def _fit_numeric(column: pd.Series) -> tuple[Numeric | None, str]:
    values = numerals.numbers(column)
    values = values[~np.isnan(values)]
    if not len(values):
        return None, "Left out as empty"
    name = str(column.name)
    if _is_row_id(name, values):
        return None, "Left out as row ids, which can give the label away"
    if values.min() == values.max():
        return Numeric(name, float(values[0]), 1.0), _CONSTANT
    is_indicator = ((values == 0) | (values == 1)).all()
    note = "Kept as numbers, though named like ids" if _ID_NAME.search(name) else ""
    return Numeric(name, float(values.mean()), None if is_indicator else float(values.std())), note


def _is_row_id(name: str, values: np.ndarray) -> bool:
    """Distinct whole numbers that are named like an id, run in order or leave no gaps."""
    head = values[:1000]
    if (head != np.rint(head)).any() or len(np.unique(head)) < len(head):
        return False
    if (values != np.rint(values)).any() or len(np.unique(values)) < len(values):
        return False
    steps = np.diff(values)
    counts_rows = (steps > 0).all() or (steps < 0).all() or np.ptp(values) == len(steps)
    return bool(_ID_NAME.search(name) or (counts_rows and len(values) >= 20))


def _fit_nominal(column: pd.Series) -> tuple[Nominal | None, str]:
    codes, names = cells.categories(column)
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    if not names:
        return None, "Left out as empty"
    if len(names) > max(10, counts.sum() / 2):
        return None, "Left out as ids or free text, since most of their cells differ"
    note = ""
    if len(names) > MAX_LEVELS:
        common = np.sort(np.argsort(-counts, kind="stable")[:MAX_LEVELS])
        names = [*(names[code] for code in common), _OTHER]
        note = f"All but the {MAX_LEVELS} most common values were pooled in"
    levels = [*names, _MISSING] if (codes < 0).any() else names
    return Nominal(str(column.name), levels), _CONSTANT if len(levels) == 1 else note
