"""Turns the columns of a table into float32 features, the same way for any later rows."""

import re
from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from neucb_envs import checks
from neucb_envs.data import cells, embedding, nested, numerals, vectors
from neucb_envs.data.dataset import check_size
from neucb_envs.data.embedding import Embed
from neucb_envs.data.text_columns import CUT, Bag, Embedding, as_text
from neucb_envs.data.words import MAX_TEXT

SCALINGS = ("standard", "unit", "none")
CLIP = 5.0
"""Standard scaling clips at this many standard deviations."""

MAX_LEVELS = 100
_MISSING, _OTHER = "(missing)", "(other)"
_CONSTANT = "Kept, though constant and so of no use"
_FREE_TEXT = "Left out as ids or free text, since most of their cells differ (text= uses the words)"
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|index|row)\W*$|^unnamed|^column 1$)|[a-z]I[Dd]$")


@dataclass(frozen=True)
class Numeric:
    """A column of numbers, in which a missing cell takes the mean."""

    name: str
    mean: float
    spread: float | None  # the standard deviation, or None for a 0/1 column, which is not scaled
    percent: float = 1.0  # what a cell of 1% stands for

    @property
    def features(self) -> list[str]:
        return [self.name]

    def write(self, values: np.ndarray, out: np.ndarray, standardize: bool) -> None:
        values = np.where(np.isnan(values), self.mean, values)
        if standardize and self.spread is not None:
            values = np.minimum(np.maximum((values - self.mean) / self.spread, -CLIP), CLIP)
        out[:, 0] = values


@dataclass(frozen=True)
class Sparse(Numeric):
    """A column of numbers, in which a missing cell is ``absent``."""

    absent: float = 0.0

    def write(self, values: np.ndarray, out: np.ndarray, standardize: bool) -> None:
        super().write(np.where(np.isnan(values), self.absent, values), out, standardize)


@dataclass(frozen=True)
class Nominal:
    """A column of categories has an indicator for each level, or one if there are only two."""

    name: str
    levels: list[str]

    @property
    def features(self) -> list[str]:
        shown = self.levels if len(self.levels) > 2 else self.levels[-1:]
        return [f"{self.name}={level}" for level in shown]

    def write(self, column: pd.Series, out: np.ndarray, standardize: bool) -> None:
        """Set each row's indicator. A level that was not seen in fitting matches none."""
        place = {cells.key(level): i for i, level in enumerate(self.levels)}
        is_truth = place.keys() - {_MISSING} == {"false", "true"}
        codes = cells.Names([*self.levels, *("0", "1") * is_truth]).codes(column)
        synonyms = [place["false"], place["true"]] if is_truth else []
        last = [place.get(_OTHER, -1), place.get(_MISSING, -1)]  # for cells.UNKNOWN and cells.BLANK
        level = np.array([*range(len(self.levels)), *synonyms, *last])[codes]
        if len(self.levels) > 2:
            rows = np.flatnonzero(level >= 0)
            out[rows, level[rows]] = 1
        elif len(self.levels) == 2:
            out[:, 0] = np.where(level < 0, 0.5, level)


@dataclass(frozen=True)
class Vector:
    """A column of vectors has a feature for each component, scaled as a numeric column is."""

    name: str
    means: list[float]
    spreads: list[float]

    @property
    def features(self) -> list[str]:
        return [f"{self.name}[{place}]" for place in range(len(self.means))]

    def write(self, column: pd.Series, out: np.ndarray, standardize: bool) -> None:
        values = vectors.read(column, len(self.means))
        values = np.where(np.isnan(values), self.means, values)
        out[:] = ((values - self.means) / self.spreads).clip(-CLIP, CLIP) if standardize else values


Text = Bag | Embedding
Column = Numeric | Nominal | Vector | Text


@dataclass(frozen=True)
class Encoder:
    columns: list[Column]
    scaling: str
    decimal: str | None

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns for name in column.features)

    def to_json(self) -> dict[str, Any]:
        columns = [
            {own.name: getattr(column, own.name) for own in fields(column) if own.name != "embed"}
            for column in self.columns
        ]
        return vars(self) | {"columns": columns}

    @classmethod
    def from_json(cls, data: dict[str, Any], embed: Embed | None = None) -> Self:
        """Rebuild an encoder. If it embeds text, it needs the ``embed`` that it was fitted with."""
        columns = [_column_from_json(column, embed) for column in data["columns"]]
        return cls(columns, data["scaling"], data["decimal"])

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        """Encode rows whose columns are found by name. Further columns are ignored."""
        frame = nested.with_fields(frame, [column.name for column in self.columns])
        names = [cells.find_column(frame, column.name) for column in self.columns]
        percent = {n: c.percent for c, n in zip(self.columns, names) if isinstance(c, Numeric)}
        parsed = numerals.interpret(frame[list(percent)], percent, self.decimal, percent).frame
        numbers = numerals.numbers(parsed, list(percent))
        width = len(self.feature_names)
        check_size(len(frame), width)
        out = np.zeros((len(frame), width), np.float32)
        start = 0
        for column, name in zip(self.columns, names):
            stop = start + len(column.features)
            source: Any = next(numbers) if isinstance(column, Numeric) else frame[name]
            column.write(source, out[:, start:stop], self.scaling == "standard")
            start = stop
        return self.normalized(out)

    def normalized(self, out: np.ndarray) -> np.ndarray:
        """Give each row length 1, in place, if the scaling is "unit"."""
        if self.scaling == "unit":
            norms = np.sqrt(np.einsum("nd,nd->n", out, out, dtype=np.float64))
            np.divide(out, np.where(norms > 0, norms, 1)[:, None], out=out, casting="unsafe")
        return out


def _column_from_json(data: dict[str, Any], embed: Embed | None) -> Column:
    if "centre" not in data:
        kinds = {"levels": Nominal, "means": Vector, "common": Bag, "absent": Sparse}
        return next((kind for key, kind in kinds.items() if key in data), Numeric)(**data)
    if embed is None:
        needed = f"embed={data['model']!r}" if data["model"] else "the same function as embed="
        raise ValueError(f"The text in {data['name']!r} is embedded, so give {needed} again")
    return Embedding(**data, embed=embedding.checked(embed))


def as_sparse(encoding: dict[str, Any]) -> dict[str, Any]:
    """Change an encoder's JSON, so that it takes a missing number for 0 and not for the mean."""
    columns = [own | {"absent": 0.0} if "mean" in own else own for own in encoding["columns"]]
    return encoding | {"columns": columns}


class Fitted(NamedTuple):
    encoder: Encoder
    features: np.ndarray
    notes: list[str]  # what was done to the columns


def fit(
    frame: pd.DataFrame,
    scaling: str,
    note_constant: bool = True,
    decimal: str | None = None,
    wanted: Collection[str] = (),
    text: Collection[str] = (),
    embed: Embed | None = None,
) -> Fitted:
    """Fit an encoder, and encode the rows. ``wanted`` columns are never taken for ids.

    Each column in ``text`` becomes a bag of words, or with ``embed`` an embedding.
    """
    if scaling not in SCALINGS:
        raise checks.unknown("scaling", scaling, SCALINGS)
    embedding.check_text(text, embed)
    frame, notes = nested.open_all(frame, text)
    check_size(*frame.shape)
    frame, texts, cut = _fit_texts(frame, text, embed)
    fitted = texts | _fit_vectors(frame.drop(columns=list(texts)))
    read = numerals.interpret(frame, decimal=decimal, skip=fitted)
    numeric = {n for n, dtype in zip(read.frame.columns, read.frame.dtypes) if dtype.kind in "biuf"}
    dates, notes = set(read.dates), notes + read.notes
    names = [name for name in frame.columns if name not in dates]
    numbers = numerals.numbers(read.frame, [name for name in names if name in numeric])
    columns: list[Column] = []
    noted: dict[str, list[str]] = {"Left out as dates or times": read.dates, CUT: cut}
    column: Column | None
    for name in names:
        if name in fitted:
            column, note = fitted[name], ""
        elif name in numeric:
            percent = read.percent.get(name)
            column, note = _fit_numeric(name, next(numbers), percent, name in wanted)
        else:
            found = cells.categories(frame[name])
            column, note = _fit_nominal(name, found, name in wanted)
            notes += found.notes(name) if column else []
        if column:
            columns.append(column)
        if note and (note_constant or note != _CONSTANT):
            noted.setdefault(note, []).append(name)
    encoder = Encoder(columns, scaling, read.decimal)
    notes += [f"{note}: {checks.listing(names, 10)}" for note, names in noted.items() if names]
    return Fitted(encoder, encoder.transform(read.frame), notes)


def _fit_texts(
    frame: pd.DataFrame, names: Collection[str], embed: Embed | None
) -> tuple[pd.DataFrame, dict[str, Text], list[str]]:
    """Give the table with its texts as they are read, their columns, and those that were cut."""
    frame, cut = frame.copy(deep=False), []
    fitted: dict[str, Text] = {}
    for name in dict.fromkeys([cells.find_column(frame, name, "text column") for name in names]):
        texts = [as_text(cell) for cell in frame[name]]
        if any(len(text) > MAX_TEXT for text in texts):
            texts = [as_text(text[:MAX_TEXT]) for text in texts]
            cut.append(name)
        frame[name] = pd.Series(texts, frame.index, object)
        if embed is None:
            fitted[name] = Bag.fit(name, texts)
        else:
            fitted[name] = Embedding.fit(name, texts, embedding.checked(embed))
    return frame, fitted, cut


def _fit_vectors(frame: pd.DataFrame) -> dict[str, Vector]:
    fitted = {}
    for name in vectors.columns(frame):
        try:
            values = vectors.read(frame[name])
        except ValueError:
            is_written = pd.api.types.infer_dtype(frame[name]) == "string"
            if not is_written or vectors.is_cut_short(frame[name].dropna().iloc[0]):
                raise
            continue  # it is text after all, such as lists of ids
        check_size(*values.shape)
        known = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1)
        means = np.nansum(values, axis=0) / known
        spreads = np.sqrt(np.nansum((values - means) ** 2, axis=0) / known)
        fitted[name] = Vector(name, means.tolist(), np.where(spreads > 1e-12, spreads, 1).tolist())
    return fitted


def _fit_numeric(
    name: str, values: np.ndarray, percent: float | None, is_wanted: bool
) -> tuple[Numeric | None, str]:
    values = values[~np.isnan(values)]
    if not len(values):
        return None, "Left out as empty"
    if not is_wanted and _is_row_id(name, values):
        return None, "Left out as row ids, which can give the label away"
    low, high = values.min(), values.max()
    percent = percent or (0.01 if max(-low, high) <= 1 else 1.0)
    if low == high:
        return Numeric(name, float(low), 1.0, percent), _CONSTANT
    is_indicator = (low, high) == (0, 1) and (values == np.rint(values)).all()
    note = "Kept as numbers, though named like ids" if ID_NAME.search(name) else ""
    spread = None if is_indicator else float(values.std())
    return Numeric(name, float(values.mean()), spread, percent), note


def _is_row_id(name: str, values: np.ndarray) -> bool:
    """Spot distinct whole numbers that are named like an id, run in order or leave no gaps."""
    head = values[:200].tolist()
    if not head[0].is_integer() or len(set(head)) < len(head):
        return False
    if (values != np.rint(values)).any() or len(np.unique(values)) < len(values):
        return False
    steps = np.diff(values)
    counts_rows = (steps > 0).all() or (steps < 0).all() or np.ptp(values) == len(steps)
    return bool(ID_NAME.search(name) or (counts_rows and len(values) >= 20))


def _fit_nominal(name: str, found: cells.Categories, is_wanted: bool) -> tuple[Nominal | None, str]:
    codes, names = found.codes, found.names
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    if not names:
        return None, "Left out as empty"
    if len(names) > max(10, counts.sum() / 2) and not is_wanted:
        return (
            None,
            _FREE_TEXT,
        )
    note = ""
    if len(names) > MAX_LEVELS:
        common = np.sort(np.argsort(-counts, kind="stable")[:MAX_LEVELS])
        names = [*(names[code] for code in common), _OTHER]
        note = f"All but the {MAX_LEVELS} most common values were pooled in"
    levels = [*names, _MISSING] if (codes < 0).any() else names
    return Nominal(name, levels), _CONSTANT if len(levels) == 1 else note
