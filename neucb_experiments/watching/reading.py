"""Reads one log, or the logs of several workers, as Traffic."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from neucb_agents.ope.log import BUDGET, COST
from neucb_envs import checks
from neucb_envs.data import cells, numerals, records
from neucb_envs.data.reading import Reading
from neucb_experiments.encoding.layout import AVAILABLE, availability_columns, require
from neucb_experiments.logs import joining, pieces
from neucb_experiments.logs.rankings import PageOptions
from neucb_experiments.logs.rewards import RewardOptions
from neucb_experiments.logs.table_log import parse_log
from neucb_experiments.logs.vowpal import events
from neucb_experiments.logs.vowpal import table as vowpal
from neucb_experiments.watching.traffic import Traffic

_USUAL_WAIT, _USUAL_WAIT_SHARE = 3600.0, 0.05
_UNIX_SECONDS = 1e9, 4e9


@dataclass(frozen=True)
class Source:
    """Says where the logs are and how to read them. ``columns`` maps roles to a table's columns."""

    paths: Sequence[str | os.PathLike]
    columns: dict[str, str | None] = field(default_factory=dict)
    drop: Sequence[str] = ()
    rewards: RewardOptions = field(default_factory=RewardOptions)
    reading: dict[str, Any] = field(default_factory=dict)
    floor: float | None = None
    """The floor of decisions that logged none."""

    wait: float | None = None
    """How many seconds a reward may take."""

    def __post_init__(self) -> None:
        if self.floor is not None:
            checks.real("--floor", self.floor, 0, 1)
        if self.wait is not None:
            checks.real("--wait", self.wait, 0, 1e9)


def read_traffic(source: Source) -> tuple[Traffic, list[str]]:
    """Give the decisions, and notes on how they were read."""
    reading = replace(Reading.of(source.reading), categorical=())
    frame = pieces.read(source.paths, source.columns.get("action"), reading)
    notes = list(frame.attrs.get("notes", ()))
    if joining.is_journal(frame):
        traffic = _of_journal(frame, source, notes)
    elif vowpal.MARK in frame.attrs:
        traffic = _of_vowpal(frame, source, notes)
    else:
        _require_columns(frame, source)
        traffic = _of_table(frame, source, notes)
    traffic = replace(traffic, settled=_settled(traffic, source.wait))
    return traffic, list(dict.fromkeys(notes))


def _of_journal(lines: pd.DataFrame, source: Source, notes: list[str]) -> Traffic:
    """This encodes no request, so it is quicker than ``read_log``, and keeps missing rewards."""
    named = {role: name for role, name in source.columns.items() if name is not None}
    if joining.roles(named).get("time", joining.TIME) != joining.TIME:
        raise ValueError("A TableAgent's log has its own times, so name no column for them")
    slots = joining.joined(lines.reset_index(drop=True))
    notes += slots.attrs["notes"]
    values = _numbers(slots, joining.ROLES["reward"])
    slot_rewards = source.rewards.rewards(values)
    is_top = ((slots[joining.PICK] == "") | slots[joining.PICK].str.endswith("#1")).to_numpy(bool)
    pages = np.maximum(np.cumsum(is_top) - 1, 0)
    times = pieces.times_of(slots[joining.TIME])
    require(slots, joining.TIME, times.notna().to_numpy(), "must be a time")
    order = np.argsort(times[is_top].to_numpy("datetime64[us]"), kind="stable")
    tops = np.flatnonzero(is_top)[order]
    rows, listed = slots.iloc[tops].reset_index(drop=True), slots.attrs["candidates"][:1]
    available = availability_columns(rows)
    chosen = rows[joining.ROLES["action"]].astype(str)
    if listed:
        labels, offered = _offers(rows[listed[0]])
    else:
        labels = [name[len(AVAILABLE) :] for name in available]
        offered = csr_array(rows[list(available)].to_numpy(bool))
    arms = pd.Index(labels).get_indexer(chosen)
    require(rows, joining.ROLES["action"], arms >= 0, "must be one of the arms on offer")
    propensities = _numbers(rows, joining.ROLES["propensity"])
    is_valid = (propensities > 0) & (propensities <= 1)
    require(rows, joining.ROLES["propensity"], is_valid, "must be above 0 and at most 1")
    floors = _logged_floors(lines, rows[joining.TIME]).fillna(source.floor or 0.0).to_numpy(float)
    budgets = _numbers(rows, BUDGET) if BUDGET in rows else np.full(len(rows), np.nan)
    own = [joining.TIME, joining.PICK, *joining.ROLES.values(), COST, BUDGET, *available, *listed]
    fields = rows.drop(columns=own, errors="ignore")
    items = _first_items(rows[listed[0]]) if listed else fields[[]]
    dropped = _dropped([*fields, *items], source.drop)
    return Traffic(
        labels=labels,
        arms=arms,
        offered=offered.astype(np.int32),
        propensities=propensities,
        floors=np.where(np.isnan(budgets), floors, 0.0),  # an arm that is too dear has no chance
        rewards=slot_rewards[tops],
        arrived=np.bincount(pages, ~np.isnan(values))[order] > 0,
        settled=len(rows),
        fields=_typed(fields.drop(columns=dropped, errors="ignore"), source, slots.attrs),
        times=pd.DatetimeIndex(times.iloc[tops]),
        item_fields=items.drop(columns=dropped, errors="ignore"),
        page_rewards=None if is_top.all() else np.bincount(pages, slot_rewards)[order],
        is_top_slot=not is_top.all(),
        costs=_numbers(rows, COST) if COST in rows else None,
        budget=None if np.isnan(budgets[-1]) else float(budgets[-1]),
        doubts=source.rewards.doubts("reward", values),
    )


def _logged_floors(lines: pd.DataFrame, times: pd.Series) -> pd.Series:
    """Find each decision's floor by its time, which only the decisions of one call share."""
    floors = pd.to_numeric(lines.get("floor", pd.Series(np.nan, lines.index)), errors="coerce")
    return times.astype(object).map(floors.clip(0, 1).groupby(lines["time"].astype(object)).min())


def _numbers(rows: pd.DataFrame, name: str) -> np.ndarray:
    numbers = pd.to_numeric(rows[name], errors="coerce").to_numpy(float)
    require(rows, name, np.isfinite(numbers) | rows[name].isna().to_numpy(), "must be a number")
    return numbers


def _of_vowpal(frame: pd.DataFrame, source: Source, notes: list[str]) -> Traffic:
    if events.TIME in frame.attrs[vowpal.MARK] and not source.columns.get("time"):
        source = replace(source, columns=source.columns | {"time": events.TIME})
    return _of_table(frame, source, notes)


def _require_columns(frame: pd.DataFrame, source: Source) -> None:
    for role in ("action", "reward"):
        if source.columns.get(role) is None:
            columns = checks.listing(frame.columns)
            raise ValueError(f"Name the {role}'s column with --{role}, of {columns}")


def _of_table(frame: pd.DataFrame, source: Source, notes: list[str]) -> Traffic:
    named = {"action": None} | source.columns
    options = source.reading, source.rewards, PageOptions()
    parsed = parse_log(frame, named, source.drop, False, *options, may_be_alike=True)
    notes += parsed.notes
    log, rows = parsed.log, parsed.rows
    if log.positions is not None:
        log, rows = log[log.positions == 0], rows[log.positions == 0]
    rows, times, items = rows.reset_index(drop=True), None, None
    if (name := source.columns.get("time")) is not None:
        times = _clock(rows.pop(cells.find_column(rows, name)))
        notes += [f"{name!r} holds no dates or Unix times, so it only orders the rows"] * (
            times is None
        )
    if log.arm_labels is None:
        lists = rows.pop(log.layout.field)
        (labels, offered), items = _offers(lists), _first_items(lists)
        arms = offered.indices[offered.indptr[:-1] + log.actions]
    else:
        masks = np.ones((len(log), log.num_arms), bool) if log.masks is None else log.masks != 0
        labels, offered, arms = list(log.arm_labels), csr_array(masks), log.actions
    floor = 0.0 if log.budget is not None else np.nan if source.floor is None else source.floor
    missing = source.rewards.missing_reward
    return Traffic(
        labels=labels,
        arms=arms,
        offered=offered.astype(np.int32),
        propensities=log.propensities,
        floors=np.full(len(log), floor),
        rewards=log.rewards,
        arrived=np.ones(len(log), bool) if not missing else log.rewards != missing,
        settled=len(log),
        fields=_typed(rows, source, {}),
        times=times,
        item_fields=items,
        is_top_slot=parsed.log.slots > 1,
        costs=log.costs,
        budget=log.budget,
        doubts=parsed.doubts,
    )


def _clock(column: pd.Series) -> pd.DatetimeIndex | None:
    """Read dates or Unix time. Any other number only orders the rows."""
    if column.dtype.kind == "M" or (numbers := pd.to_numeric(column, errors="coerce")).isna().all():
        return pd.DatetimeIndex(pd.to_datetime(column, utc=True, format="ISO8601"))
    for seconds in (numbers, numbers / 1e3, numbers / 1e6, numbers / 1e9):
        if seconds.between(*_UNIX_SECONDS).all():
            return pd.DatetimeIndex(pd.to_datetime(seconds, unit="s", utc=True))
    return None


def _offers(lists: pd.Series) -> tuple[list[str], csr_array]:
    """Name the candidates by id, or else by place. Each row keeps them in its list's order."""
    names = [[str(item.get("id", n)) for n, item in enumerate(items)] for items in lists]
    codes, labels = pd.factorize(np.fromiter(chain(*names), object))
    ends = np.cumsum([0, *map(len, names)])
    return list(labels), csr_array((np.ones(len(codes), np.int32), codes, ends))


def _first_items(lists: pd.Series) -> pd.DataFrame:
    items = records.to_frame((own[0] for own in lists), leave_rare=True)
    return items.drop(columns="id", errors="ignore").add_prefix(f"{lists.name}.")


def _dropped(names: list[str], drop: Sequence[str]) -> list[str]:
    """A name also stands for the fields that are nested in it."""
    found = []
    for name in drop:
        if not (own := [own for own in names if f"{own}.".startswith(f"{name}.")]):
            raise checks.unknown("field", name, names)
        found += own
    return found


def _typed(fields: pd.DataFrame, source: Source, attrs: dict[Any, Any]) -> pd.DataFrame:
    """Turn the text of numbers into numbers, except in the fields that are categorical."""
    reading = Reading.of(source.reading)
    named = {cells.key(name) for name in (*reading.categorical, *attrs.get("categorical", ()))}
    spelt = {name: fields[name].astype(object) for name in fields if cells.key(name) in named}
    others = fields.drop(columns=list(spelt))
    return numerals.with_numbers(others, [], reading.decimal).frame.assign(**spelt)


def _settled(traffic: Traffic, wait: float | None) -> int:
    """Count the decisions that are at least ``wait`` seconds older than the last one."""
    if (times := traffic.times) is None:
        if wait:
            raise ValueError("--wait needs dates or Unix times: name their column with --time")
        return len(traffic)
    ages = (times[-1] - times).total_seconds().to_numpy()
    if wait is not None:
        return int((ages >= wait).sum())
    is_young = ages < min(_USUAL_WAIT, _USUAL_WAIT_SHARE * ages[0])
    return len(traffic) if traffic.arrived[is_young].all() else int((~is_young).sum())
