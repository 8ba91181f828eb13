"""Turns the columns of a table into contexts and masks, where the arms are a fixed set."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from neucb_envs import checks
from neucb_envs.data import cells, encoder, nested, numerals
from neucb_envs.data.embedding import Embed
from neucb_envs.data.records import flat
from neucb_envs.data.row_encoder import RowEncoder
from neucb_experiments.encoding.fields import Fields, fit_side, require_embedded
from neucb_experiments.encoding.tokens import TokenEncoder

AVAILABLE = "available:"
TokenFields = Sequence[dict[str, Any]]
Request = Mapping[Any, Any]
Contexts = np.ndarray | dict[str, np.ndarray]


@dataclass(frozen=True)
class Layout:
    """How raw rows become contexts and masks. ``per_arm`` features are the columns ``NAME@ARM``."""

    encoding: dict[str, Any]
    arm_labels: Sequence[str]
    per_arm: Sequence[str] = ()
    context_size: int = 0
    """If above 0, the first this many features are a dict's ``context``, and the rest ``items``."""

    tokens: TokenFields = ()
    item_tokens: TokenFields = ()
    embed: Embed | None = None
    removed: Sequence[str] = ()
    """The arms that are no longer chosen. They keep their places among ``arm_labels``."""

    @cached_property
    def fitted(self) -> encoder.Encoder:
        return encoder.Encoder.from_json(self.encoding, self.embed)

    @cached_property
    def token_encoders(self) -> tuple[TokenEncoder, TokenEncoder]:
        return TokenEncoder(self.tokens), TokenEncoder(self.item_tokens)

    @cached_property
    def names(self) -> list[str]:
        """The names of the columns that the contexts are made from."""
        read = [*(column.name for column in self.fitted.columns), *self.token_encoders[0].names]
        shared = [name for name in dict.fromkeys(read) if name not in self.per_arm]
        return shared + [f"{stem}@{arm}" for stem in self.per_arm for arm in self.arm_labels]

    @cached_property
    def numeric_categories(self) -> list[str]:
        return numeric_categories(self.fitted)

    @cached_property
    def _row_encoder(self) -> RowEncoder:
        return RowEncoder(self.fitted)

    def encode_one(self, request: Request) -> np.ndarray | None:
        """Encode one request without pandas, or return None if it takes ``contexts`` to do so."""
        if self.per_arm or _cached_availability(tuple(request)):
            return None
        if not self.tokens:
            return self._row_encoder(request) if self.fitted.columns else None
        return with_tokens(self._row_encoder(request), self.token_encoders[0](flat(request)))

    def contexts(self, frame: pd.DataFrame, decimal: str | None = None) -> Contexts:
        fitted = replace(self.fitted, decimal=decimal) if decimal else self.fitted
        if not self.per_arm or not (fitted.columns or self.item_tokens or self.tokens):
            return with_tokens(dense(fitted, frame), self.token_encoders[0].transform(frame))
        stacked = _stack_arms(frame, self.arm_labels, self.per_arm)
        encoded = dense(fitted, stacked), *(own.transform(stacked) for own in self.token_encoders)
        rows, ours, theirs = (np.stack(np.split(part, len(self.arm_labels)), 1) for part in encoded)
        if size := self.context_size:
            context = with_tokens(rows[:, 0, :size], ours[:, 0])
            return {"context": context, "items": with_tokens(rows[..., size:], theirs)}
        return with_tokens(rows, ours, theirs)

    def masks(self, frame: pd.DataFrame) -> np.ndarray | None:
        """Read masks from the columns ``available:ARM``. An arm without one is always available."""
        if not (columns := availability_columns(frame)):
            return None
        arms = cells.Names(self.arm_labels, blanks=False)
        flags = numerals.with_numbers(frame[list(columns)], list(columns)).frame
        masks = np.ones((len(frame), len(self.arm_labels)), np.int8)
        for (name, label), values in zip(columns.items(), numerals.numbers(flags, list(columns))):
            if (arm := arms.find(label)) < 0:
                raise checks.unknown("arm", label, self.arm_labels)
            require(frame, name, (values == 0) | (values == 1), "must be 0 or 1")
            masks[:, arm] = values
        return masks


def dense(fitted: encoder.Encoder, frame: pd.DataFrame) -> np.ndarray:
    return fitted.transform(frame) if fitted.columns else np.empty((len(frame), 0), np.float32)


def with_tokens(features: np.ndarray, *tokens: np.ndarray) -> np.ndarray:
    """Join the parts of rows. If there is no feature, a constant stands in."""
    if not features.shape[-1]:
        features = np.ones((*features.shape[:-1], 1), np.float32)
    return np.concatenate([features, *tokens], -1) if any(t.size for t in tokens) else features


def availability_columns(names: Iterable[Any]) -> dict[str, str]:
    """Map the name of each ``available:ARM`` column to its arm's label."""
    return {n: n[len(AVAILABLE) :].strip() for n in names if str(n).lower().startswith(AVAILABLE)}


_cached_availability = lru_cache(256)(availability_columns)


def numeric_categories(fitted: encoder.Encoder) -> list[str]:
    """List the categorical columns whose values a reader could take for numbers."""
    nominal = (column for column in fitted.columns if isinstance(column, encoder.Nominal))
    return [c.name for c in nominal if any(level.lstrip("+-.")[:1].isdigit() for level in c.levels)]


def fit_layout(
    frame: pd.DataFrame,
    labels: list[str],
    decimal: str | None,
    categorical: set[str],
    items: bool,
    fields: Fields | None = None,
) -> tuple[Layout, Contexts, list[str]]:
    """Return a layout, the contexts and notes. With ``items``, per-arm features make a dict."""
    keys = {cells.key(name) for name in frame}
    stems = dict.fromkeys(name.rpartition("@")[0] for name in frame if "@" in name)
    per_arm = [s for s in stems if all(cells.key(f"{s}@{label}") in keys for label in labels)]
    per_arm = [stem for stem in per_arm if stem not in frame]  # stacked, it would be there twice
    rows = _stack_arms(frame, labels, per_arm) if per_arm else frame
    fitted, contexts, notes, tokens = fit_side(rows, decimal, categorical, fields, not per_arm)
    require_embedded(fields, fitted)
    if partial := [f"{stem}@…" for stem in stems if stem not in per_arm]:
        notes.append(f"Read as shared features, since some arm has none: {checks.listing(partial)}")
    if not fitted.columns and not tokens:
        notes.append("No column is left as the context, so agents can only find the best arm")

    def is_own(name: str) -> bool:
        return name in per_arm or bool(nested.parents(per_arm, [name]))

    layout = Layout(
        fitted.to_json(),
        labels,
        per_arm,
        tokens=[field for field in tokens if not is_own(field["name"])],
        item_tokens=[field for field in tokens if is_own(field["name"])],
        embed=fields.embed if fields else None,
    )
    if items and any(is_own(column.name) for column in fitted.columns):
        shared = sum(len(column.features) for column in fitted.columns if not is_own(column.name))
        layout = replace(layout, context_size=shared)
    is_whole = fitted.columns and not per_arm and not tokens
    return layout, contexts if is_whole else layout.contexts(frame), notes


def _stack_arms(frame: pd.DataFrame, labels: Sequence[str], stems: Sequence[str]) -> pd.DataFrame:
    """Stack the first arm's rows on the second's, and so on, each with the shared columns too."""
    own = [{cells.find_column(frame, f"{stem}@{arm}"): stem for stem in stems} for arm in labels]
    shared = [name for name in frame if not any(name in names for names in own)]
    return pd.concat([frame[[*shared, *names]].rename(columns=names) for names in own])


def require(frame: pd.DataFrame, name: str, good: np.ndarray, rule: str) -> None:
    if not good.all():
        row = frame.index[good.argmin()]
        raise ValueError(f"{name!r} {rule}, but data row {row + 1} has {str(frame[name][row])!r}")
