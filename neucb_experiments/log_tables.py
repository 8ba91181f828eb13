"""Reads a table of logged rounds, with the reader and the encoder that labelled tables use."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from neucb_agents import Log
from neucb_envs import DataWarning, checks
from neucb_envs.data import cells, encoder
from neucb_envs.data.dataset import MAX_CLASSES
from neucb_envs.data.files import read_table
from neucb_envs.data.labelled import labelled_rows

_AVAILABLE = "available:"
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


@dataclass(frozen=True)
class Layout:
    """How raw rows become contexts and masks. ``per_arm`` features are the columns ``NAME@ARM``."""

    encoding: dict[str, Any]
    arm_labels: Sequence[str]
    per_arm: Sequence[str] = ()

    def contexts(self, frame: pd.DataFrame) -> np.ndarray:
        fitted = encoder.Encoder.from_json(self.encoding)
        if not self.per_arm:
            return fitted.transform(frame)
        stacked = fitted.transform(_stack_arms(frame, self.arm_labels, self.per_arm))
        return stacked.reshape(len(self.arm_labels), len(frame), -1).swapaxes(0, 1).copy()

    def masks(self, frame: pd.DataFrame) -> np.ndarray | None:
        """From the columns ``available:ARM``. An arm without one is always available."""
        names = {cells.key(n[len(_AVAILABLE) :]): n for n in frame if n.startswith(_AVAILABLE)}
        if not names:
            return None
        masks = np.ones((len(frame), len(self.arm_labels)), np.int8)
        for arm, label in enumerate(self.arm_labels):
            if name := names.get(cells.key(label)):
                values = _numbers(frame, name)
                _require(frame, name, (values == 0) | (values == 1), "must be 0 or 1")
                masks[:, arm] = values
        return masks


@dataclass(frozen=True, eq=False)
class TableLog(Log):
    """A log that remembers how its rows were encoded."""

    layout: Any = None


def read_log(
    source: Any, action: str, reward: str, propensity: str | None = None, drop: Sequence[str] = ()
) -> TableLog:
    """A log from a file or a DataFrame. Every column not named here is a feature of the context.

    The exceptions are ``available:ARM`` (0 or 1), and ``NAME@ARM`` for a feature of one arm.
    """
    frame = read_table(source, action)
    action, reward = (cells.find_column(frame, name) for name in (action, reward))
    roles = [action, reward, *([cells.find_column(frame, propensity)] if propensity else [])]
    if len(set(roles)) < len(roles):
        raise ValueError("action, reward and propensity must be different columns")
    unused = {
        *roles,
        *(cells.find_column(frame, n) for n in ([drop] if isinstance(drop, str) else drop)),
    }
    frame, notes = labelled_rows(frame, action)
    offered = [name[len(_AVAILABLE) :] for name in frame if name.startswith(_AVAILABLE)]
    codes, labels = cells.categories(pd.concat([frame[action], pd.Series(offered, dtype=object)]))
    if not 2 <= len(labels) <= MAX_CLASSES or not len(frame):
        raise ValueError(
            f"The log has {len(frame):,} rows and {len(labels):,} distinct actions in {action!r},"
            f" but needs from 2 to {MAX_CLASSES:,} actions"
        )
    rewards, propensities = _numbers(frame, reward), None
    _require(frame, reward, ~np.isnan(rewards), "must be a number")
    if propensity:
        propensities = _numbers(frame, roles[2])
        valid = (propensities > 0) & (propensities <= 1)
        _require(frame, roles[2], valid, "must be above 0 and at most 1")
    elif suspects := [name for name in frame if "propensit" in name.lower() and name not in unused]:
        unused.update(suspects)
        notes.append(f"Left out {checks.listing(suspects)}: name it as the propensity to use it")
    features = frame[[n for n in frame if n not in unused and not n.startswith(_AVAILABLE)]]
    layout, contexts, told = _fit_layout(features, labels)
    for note in (*notes, *told):
        warnings.warn(note, DataWarning, stacklevel=2)
    return TableLog(
        contexts,
        codes[: len(frame)],
        rewards,
        propensities,
        num_arms=len(labels),
        masks=layout.masks(frame),
        arm_labels=tuple(labels),
        feature_names=encoder.Encoder.from_json(layout.encoding).feature_names,
        layout=layout,
    )


def _fit_layout(frame: pd.DataFrame, labels: list[str]) -> tuple[Layout, np.ndarray, list[str]]:
    ending = f"@{labels[0]}"
    stems = [name.removesuffix(ending) for name in frame if name.endswith(ending)]
    per_arm = [stem for stem in stems if all(f"{stem}@{label}" in frame for label in labels)]
    rows = _stack_arms(frame, labels, per_arm) if per_arm else frame
    fitted, contexts, notes = encoder.fit(rows, "standard")
    if not fitted.columns:
        raise ValueError(". ".join(["No column is left to use as the context", *notes]))
    layout = Layout(fitted.to_json(), labels, per_arm)
    return layout, layout.contexts(frame) if per_arm else contexts, notes


def _stack_arms(frame: pd.DataFrame, labels: Sequence[str], stems: Sequence[str]) -> pd.DataFrame:
    """The first arm's rows, then the second's, and so on, each with the shared columns too."""
    own = [{cells.find_column(frame, f"{stem}@{arm}"): stem for stem in stems} for arm in labels]
    shared = [name for name in frame if not any(name in names for names in own)]
    return pd.concat([frame[[*shared, *names]].rename(columns=names) for names in own])


def _numbers(frame: pd.DataFrame, name: str) -> np.ndarray:
    column = frame[name]
    if cells.is_text(column) and cells.key(column.iloc[0]) in _TRUTH:
        codes, names = cells.categories(column)
        return np.array([*(_TRUTH.get(cells.key(n), np.nan) for n in names), np.nan])[codes]
    return cells.numbers(cells.interpret(frame[[name]], numeric=True)[0][name])


def _require(frame: pd.DataFrame, name: str, good: np.ndarray, rule: str) -> None:
    if not good.all():
        row = frame.index[good.argmin()]
        raise ValueError(f"{name!r} {rule}, but data row {row + 1} has {str(frame[name][row])!r}")
