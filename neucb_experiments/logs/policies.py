"""Reads what a user's own policy would have done in each round of a log."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neucb_agents import Log
from neucb_envs import checks
from neucb_envs.data import cells, nested, numerals, records
from neucb_experiments.encoding.candidates import CandidateLayout, candidates_field
from neucb_experiments.encoding.layout import require

_ROUNDING = 0.0201
"""Probabilities may miss a sum of 1 by this much, as 0.33 three times does."""

_HINT = "For probabilities, give a column {name}@ARM for each arm, or a field of the candidates"


class Source(NamedTuple):
    """The cells of a policy: one column of choices, or else ``probabilities`` in some form."""

    name: str
    columns: list[str]
    """The log's columns that ``table`` was made from."""

    table: pd.DataFrame
    arms: Sequence[str] = ()
    """The arm that each column holds the probabilities of."""

    field: str | None = None
    """The field that holds a probability, in each of the column's lists of candidates."""


def find(frame: pd.DataFrame, name: str, roles: dict[str, str]) -> Source:
    """Find the column ``name``, or ``NAME@ARM`` or ``NAME.ARM``, or the field ``LIST.FIELD``."""
    if column := cells.columns_among(frame, [name]):
        if column[0] in roles.values():
            raise ValueError(f"--policy needs a column of its own, but {name!r} has another role")
        opened = nested.open_all(frame[column])[0]
        if column[0] in opened:
            return Source(name, column, opened)
        return find(opened, column[0], {})._replace(name=name, columns=column)
    starts = f"{name}@".lower(), f"{name}.".lower()
    if columns := [own for own in frame if own.lower().startswith(starts)]:
        return Source(name, columns, frame[columns], [own[len(name) + 1 :] for own in columns])
    if lists := candidates_field(frame[[own for own in frame if name.startswith(f"{own}.")]]):
        return Source(name, [lists], frame[[lists]], field=name[len(lists) + 1 :])
    raise checks.unknown("policy's column", name, frame.columns)


def probabilities(source: Source, log: Log, rows: pd.DataFrame, layout: Any) -> np.ndarray:
    """Give the policy's ``(n, K)`` probabilities on a log that was made of these ``rows``."""
    if log.positions is not None:
        raise ValueError(
            "--policy cannot judge a log of pages, since a column does not say what the policy"
            " would pick below other items. In Python, the estimators take a function that does"
        )
    table, name = source.table.loc[rows.index], source.name
    if isinstance(layout, CandidateLayout):
        offers = [cells.Names([*map(str, layout.labels(own))], False) for own in rows[layout.field]]
    else:
        offers = [cells.Names(log.arm_labels or (), blanks=False)]
    if source.field is not None:
        chances = _of_candidates(table.iloc[:, 0], source, log.num_arms)
    elif source.arms:
        chances = _of_arms(table, source, offers, log.num_arms)
    else:
        places = _places(table.iloc[:, 0], offers)
        rule = "must be the id of a candidate, or if they have none, its place from 0"
        rule = f"must be one of {checks.listing(log.arm_labels, 10)}" if log.arm_labels else rule
        try:
            require(table, table.columns[0], places >= 0, rule)
        except ValueError as error:
            raise ValueError(f"{error}. {_HINT.format(name=name)}") from None
        chances = 1.0 * (places[:, None] == np.arange(log.num_arms))
    sums = chances.sum(1)
    _refuse(table, chances.min(1) < 0, f"{name!r} has a probability below 0")
    _refuse(table, abs(sums - 1) > _ROUNDING, f"The probabilities in {name!r} do not sum to 1")
    if log.masks is not None:
        is_lacking = ((chances > 0) & (log.masks == 0)).any(1)
        _refuse(table, is_lacking, f"{name!r} plays an arm that was not available")
    if not chances[np.arange(len(log)), log.actions].any():
        raise ValueError(f"{name!r} never plays the logged action, so the log says nothing of it")
    return chances / sums[:, None]


def _places(labels: pd.Series, offers: list[cells.Names]) -> np.ndarray:
    """Find each round's label among its own offer, or among the only one."""
    if len(offers) == 1:
        return offers[0].codes(labels)
    return np.array([offer.find(label) for offer, label in zip(offers, labels)])


def _of_arms(
    table: pd.DataFrame, source: Source, offers: list[cells.Names], num_arms: int
) -> np.ndarray:
    chances = np.zeros((len(table), num_arms))
    for arm, values in zip(source.arms, _shares(table)):
        places = _places(pd.Series(arm, table.index), offers)
        fault = f"{source.name!r} gives a probability to {arm!r}, which the log does not offer"
        _refuse(table, (places < 0) & (values != 0), fault)
        chances[np.arange(len(table)), places.clip(0)] += values
    return chances


def _of_candidates(lists: pd.Series, source: Source, num_arms: int) -> np.ndarray:
    counts = lists.map(len).to_numpy()
    found = [records.flat(item).get(str(source.field)) for items in lists for item in items]
    table = pd.DataFrame({source.name: found}, lists.index.repeat(counts))
    chances = np.zeros((len(lists), num_arms))
    chances[np.arange(num_arms) < counts[:, None]] = _shares(table)[0]
    return chances


def _shares(table: pd.DataFrame) -> list[np.ndarray]:
    """Read each column as probabilities. An empty cell is 0."""
    names = list(table)
    parsed = numerals.with_numbers(table, names, None, dict.fromkeys(names, 0.01)).frame
    return list(map(np.nan_to_num, numerals.numbers(parsed, names)))


def _refuse(table: pd.DataFrame, is_wrong: np.ndarray, fault: str) -> None:
    if is_wrong.any():
        raise ValueError(f"{fault}, in data row {table.index[is_wrong.argmax()] + 1}")
