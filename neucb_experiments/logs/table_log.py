"""Reads a table of logged rounds, with the reader and the encoder that labelled tables use."""

import os
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from neucb_agents import Log
from neucb_agents.ope.log import BUDGET, COST
from neucb_envs import DataWarning, checks
from neucb_envs.data import cells, encoder, nested, numerals, records
from neucb_envs.data.files import read_table
from neucb_envs.data.labelled import label_fault, labelled_rows
from neucb_envs.data.reading import Reading, as_names
from neucb_experiments.encoding.candidates import (
    CandidateLayout,
    candidates_field,
    fit_candidates,
    offers_choice,
)
from neucb_experiments.encoding.fields import Fields
from neucb_experiments.encoding.layout import availability_columns, fit_layout, require
from neucb_experiments.logs import joining, logged_costs, pieces, policies, rankings
from neucb_experiments.logs.outcomes import outcome_notes
from neucb_experiments.logs.rankings import PageOptions
from neucb_experiments.logs.rewards import RewardOptions
from neucb_experiments.logs.vowpal import table as vowpal
from neucb_experiments.logs.vowpal.events import LineError

LogSource: TypeAlias = str | os.PathLike | Sequence[str | os.PathLike] | pd.DataFrame

_ACCEPTED = (
    "A log is a CSV, TSV, Parquet, Excel, ARFF or JSON Lines file, with a row for each decision and"
    " named columns. Or it is Vowpal Wabbit's log of a contextual bandit, and no column is named"
)


@dataclass(frozen=True, eq=False)
class TableLog(Log):
    """A log whose ``layout``, a Layout or a CandidateLayout, says how its rows were encoded."""

    layout: Any = None


class ParsedLog(NamedTuple):
    """``rows`` are the log's raw requests, for an agent that has an encoding of its own.

    While there are ``doubts`` about what the rewards mean, no agent may be recommended.
    """

    log: TableLog
    rows: pd.DataFrame
    notes: list[str]
    is_journal: bool
    doubts: list[str]
    encoded: Callable[[Fields], tuple[TableLog, list[str]]]
    """Gives the log again, with its words, tags, ids and times read too, and notes on that."""

    layout_notes: list[str]
    guessed_costs: float
    """The share of the log's costs that never came, and are taken to be their arm's mean."""

    are_costs: bool
    """Each reward is minus what the file holds."""

    policies: dict[str, np.ndarray]
    """The ``(n, K)`` probabilities of each of the user's own policies, by its column's name."""


def read_log(
    source: LogSource,
    action: str | None = None,
    reward: str | None = None,
    propensity: str | None = None,
    drop: Sequence[str] = (),
    items: bool = False,
    *,
    time: str | None = None,
    group: str | None = None,
    costs: bool | None = None,
    missing_reward: float | None = None,
    spend: str | None = None,
    missing_spend: float | None = None,
    position: str | None = None,
    page: str | None = None,
    conditional: bool | None = None,
    feedback: str | None = None,
    **reading: Any,
) -> TableLog:
    """Read a log from a file, a list of files or a DataFrame. Columns not named here are context.

    The exceptions are ``available:ARM`` (0 or 1), a list of candidates, and ``NAME@ARM`` for a
    feature of one arm. With the last, each arm's row repeats the other features, unless ``items``
    asks for a dict of both. Rounds are sorted by ``time``, and those of one ``group`` are not taken
    to be independent. A TableAgent's own log needs no column named. Nor does Vowpal Wabbit's, in
    its text format or DSJSON, whose costs become rewards.

    With ``costs=True`` less is better in the reward's column, and the log's rewards are its
    negatives. ``missing_reward`` is the reward, never the cost, of a round that has none. Without
    it, that is 0 in a TableAgent's log, and an error in a table.

    ``spend`` names a column of what each round cost beside its reward, which becomes the log's
    ``costs``. ``missing_spend`` stands for one that is empty. Without it, that is its arm's mean in
    a TableAgent's log, and an error in a table.

    A log of pages has a row for each slot. In a table, ``position`` names the column that numbers
    the slots, and ``page`` any that names their page. With ``page``, say whether a propensity is
    ``conditional`` on the picks above it. ``feedback`` is the click model, if that is known.

    ``encoding``, ``separator``, ``decimal``, ``header`` and ``categorical`` override the reader's
    guesses.
    """
    roles = {"action": action, "reward": reward, "propensity": propensity, "spend": spend}
    roles |= {"time": time, "group": group, "position": position, "page": page}
    options = (
        RewardOptions(costs, missing_reward, missing_spend),
        PageOptions(conditional, feedback),
    )
    parsed = parse_log(source, roles, drop, items, reading, *options)
    notes = dict.fromkeys(parsed.notes + parsed.layout_notes)
    for note in (*notes, *parsed.doubts, *outcome_notes(parsed.log, parsed.log.layout)):
        warnings.warn(note, DataWarning, stacklevel=2)
    return parsed.log


def parse_log(
    source: LogSource,
    named: dict[str, str | None],
    drop: Sequence[str],
    items: bool,
    reading: dict[str, Any],
    reward_options: RewardOptions,
    page_options: PageOptions,
    may_be_alike: bool = False,
    own_policies: Sequence[str] = (),
) -> ParsedLog:
    """Do the work of ``read_log``. ``named`` maps each role, such as "action", to its column."""
    options = Reading.of(reading)
    frame, roles, picks = _read(source, named, options)
    page_options.check(roles)
    if is_vowpal := vowpal.MARK in frame.attrs:
        frame = vowpal.without_extras(frame, [*roles.values(), *own_policies, *as_names(drop)])
        reward_options = replace(reward_options, costs=reward_options.costs is not False)
    frame = nested.open_named(frame, own_policies)
    sources = [policies.find(frame, name, roles) for name in dict.fromkeys(own_policies)]
    is_journal, listed = roles["action"] == joining.ROLES["action"], frame.attrs.get("candidates")
    logged_feedback = frame.attrs.get("feedback", ())
    frame = nested.open_named(frame, [*options.categorical, *frame.attrs.get("categorical", ())])
    declared = [name for name in frame.attrs.get("categorical", ()) if name in frame]
    wanted = {cells.find_column(frame, name) for name in (*options.categorical, *declared)}
    frame = read_table(frame, None, Reading(categorical=[*wanted]))
    left_out = [name for name in as_names(drop) if name not in own_policies]
    left_out += [name for own in sources for name in ([own.name] if own.field else own.columns)]
    frame = _without(frame, left_out, set(roles.values()))
    frame, notes = labelled_rows(frame, roles["action"])
    if "time" in roles:
        frame = frame.iloc[np.argsort(_times(frame, roles["time"]), kind="stable")]
    unused = [*roles.values(), *availability_columns(frame)]
    if "propensity" not in roles and (suspects := [n for n in frame if "propensit" in n.lower()]):
        unused += suspects
        notes.append(f"Left out {checks.listing(suspects)}: name it as the propensity to use it")
    notes += [] if is_journal else rankings.position_notes(frame, roles)
    notes += [] if is_journal else logged_costs.name_notes(frame, roles)
    pages = rankings.table_pages(frame, roles) if "position" in roles else {}
    if "page" in roles:
        frame = rankings.with_one_request_a_page(frame, roles, pages, notes)
    may_lack = is_journal or reward_options.missing_reward is not None
    (values, *propensities), money, decimal = _feedback(
        frame, roles, options.decimal, may_lack, notes
    )
    notes += reward_options.notes(values)
    rows = frame.drop(columns=unused, errors="ignore")
    field = next(iter(listed or ()), None) if is_journal else candidates_field(rows)
    if field and (is_journal or offers_choice(rows[field])):
        field = cells.find_column(rows, field)
        layout, layout_notes = fit_candidates(rows, field, decimal, wanted, None, may_be_alike)
        layout = _like_vowpal(layout) if is_vowpal else layout
        contexts, masks = layout.table(rows)
        actions = _places(frame, roles["action"], field, list(map(layout.labels, rows[field])))
        about: dict[str, Any] = {"num_arms": masks.shape[1], "masks": masks, "layout": layout}
    else:
        actions, labels = _arms(frame, roles["action"], is_journal, notes)
        fixed, contexts, layout_notes = fit_layout(rows, labels, decimal, wanted, items)
        fixed = _like_vowpal(fixed) if is_vowpal else fixed
        about = {"num_arms": len(labels), "masks": fixed.masks(frame), "layout": fixed}
        about |= {"arm_labels": tuple(labels), "feature_names": fixed.fitted.feature_names}
    if "group" in roles:
        codes = cells.categories(frame[roles["group"]]).codes
        about["groups"] = np.where(codes < 0, -1 - np.arange(len(codes)), codes)  # unknown: alone
    missing = reward_options.missing_spend
    spent = logged_costs.read(frame, roles, money, missing, is_journal, notes)
    about |= {"costs": spent.costs, "budget": spent.budget}
    log = TableLog(contexts, actions, reward_options.rewards(values), *propensities, **about)
    if picks is not None:
        log = rankings.with_journal_pages(log, picks[frame.index], logged_feedback)
    elif pages:
        log = rankings.with_table_pages(log, pages, page_options)
    log = rankings.with_feedback(log, page_options.feedback)
    known = [roles[role] for role in ("time", "group") if role in roles]

    def encoded(fields: Fields) -> tuple[TableLog, list[str]]:
        if isinstance(log.layout, CandidateLayout):
            own, said = fit_candidates(rows, log.layout.field, decimal, wanted, fields)
            own = _like_vowpal(own) if is_vowpal else own
            return replace(log, contexts=own.table(rows)[0], layout=own), said
        other, contexts, said = fit_layout(rows, labels, decimal, wanted, items, fields)
        other = _like_vowpal(other) if is_vowpal else other
        return replace(log, contexts=contexts, layout=other, feature_names=None), said

    doubts = reward_options.doubts(roles["reward"], values)
    notes = list(dict.fromkeys(notes))
    rows_known = frame[[*rows, *known]]
    chances = {own.name: policies.probabilities(own, log, rows, log.layout) for own in sources}
    more = layout_notes, spent.guessed, bool(reward_options.costs), chances
    return ParsedLog(log, rows_known, notes, is_journal, doubts, encoded, *more)


def _like_vowpal(layout: Any) -> Any:
    """Take requests as Vowpal Wabbit does: with no zeros, and with arrays of objects."""
    layout = replace(layout, encoding=encoder.as_sparse(layout.encoding))
    if not isinstance(layout, CandidateLayout):
        return layout
    return replace(
        layout, item_encoding=encoder.as_sparse(layout.item_encoding), merges_arrays=True
    )


def _read(
    source: LogSource, named: dict[str, str | None], options: Reading
) -> tuple[pd.DataFrame, dict[str, str], pd.Series | None]:
    """Return the table, its own spelling of each role's column, and a journal's picks' ids."""
    given = {role: name for role, name in named.items() if name is not None}
    try:
        frame = _table(source, named["action"], replace(options, categorical=()))
        has_roles = vowpal.MARK in frame.attrs or joining.is_journal(frame)
        for role in () if has_roles else ("action", "reward"):
            if role not in given:
                raise ValueError(f"Name the {role}'s column, of {checks.listing(frame.columns)}")
            cells.find_column(frame, given[role])
    except ValueError as error:
        is_known = isinstance(source, pd.DataFrame) or isinstance(error.__cause__, LineError)
        if is_known or "Did you mean" in str(error):
            raise
        raise ValueError(f"{str(error).rstrip('.')}. {_ACCEPTED}") from error
    picks = None
    if vowpal.MARK in frame.attrs:
        given = vowpal.roles(given)
    elif joining.is_journal(frame):
        frame = frame.reset_index(drop=True)
        frame, given = joining.joined(frame, consume=True), joining.roles(given)
        picks = frame.pop(joining.PICK).reset_index(drop=True)
        if given.get("time") != joining.TIME:
            del frame[joining.TIME]
    if given.get("spend") == COST and COST not in frame:
        raise ValueError("The log has no costs")
    for role, name in {"spend": COST, "budget": BUDGET}.items():
        if name in frame and given.setdefault(role, name) != name:
            frame = frame.drop(columns=name)
    roles = {role: cells.find_column(frame, name) for role, name in given.items()}
    if len(set(roles.values())) < len(roles):
        raise ValueError(f"{', '.join(roles)} must be different columns")
    return frame, roles, picks


def _table(source: LogSource, action: str | None, reading: Reading) -> pd.DataFrame:
    if isinstance(source, list | tuple) and all(isinstance(p, str | os.PathLike) for p in source):
        return pieces.read(source, action, reading)
    return read_table(source, action, reading, None if action else vowpal.read)


def _without(frame: pd.DataFrame, names: Sequence[str], kept: set[str]) -> pd.DataFrame:
    """Drop columns, but not those ``kept``. ``LIST.FIELD`` names a field of the candidates.

    A name also stands for all the fields of a nested object, and for each arm's ``NAME@ARM``.
    """
    columns = set()
    for name in as_names(names):
        inner = [c for c in frame if c.startswith((f"{name}.", f"{name}@")) and name not in frame]
        outer = [c for c in frame if str(name).startswith(f"{c}.") and name not in frame]
        if not inner and (field := candidates_field(frame[outer])):
            frame = frame.assign(**{field: _without_field(frame[field], name[len(field) + 1 :])})
        else:
            frame = nested.open_named(frame, [name])
            columns |= set(inner or [cells.find_column(frame, name)])
    return frame.drop(columns=list(columns - kept))


def _without_field(lists: pd.Series, name: str) -> pd.Series:
    """Remove a field, or a nested object, from every dict in these lists."""
    is_good = lists.map(lambda own: np.iterable(own) and all(type(i) is dict for i in own))
    require(lists.to_frame(), str(lists.name), is_good.to_numpy(), "must list the candidates")
    lists = lists.map(lambda items: list(map(records.flat, items)))
    fields = dict.fromkeys(key for items in lists for item in items for key in item)
    if not (dropped := {key for key in fields if f"{key}.".startswith(f"{name}.")}):
        raise checks.unknown("candidates' field", name, fields)
    return lists.map(lambda items: [{k: i[k] for k in i if k not in dropped} for i in items])


def _times(frame: pd.DataFrame, name: str) -> np.ndarray:
    times = column = frame[name]
    if column.dtype.kind != "M" and (times := pd.to_numeric(column, errors="coerce")).isna().all():
        times = pd.to_datetime(column, errors="coerce", utc=True, format="ISO8601")
    rule = "must be a number, or a time that begins with the year, such as 2024-03-01 14:00"
    require(frame, name, times.notna().to_numpy(), rule)
    return times.rank().to_numpy()


def _feedback(
    frame: pd.DataFrame,
    roles: dict[str, str],
    decimal: str | None,
    may_lack: bool,
    notes: list[str],
) -> tuple[list[np.ndarray], dict[str, np.ndarray], str | None]:
    """Return the rewards and any propensities, any "spend" and "budget", and the decimal mark.

    An empty reward is NaN if the log ``may_lack`` some, and otherwise an error.
    """
    names = [roles[role] for role in ("reward", "propensity") if role in roles]
    money = {role: roles[role] for role in ("spend", "budget") if role in roles}
    numeric = [*names, *money.values()]
    others = [name for name in roles.values() if name not in numeric]
    shares = dict.fromkeys(names[1:], 0.01)  # a propensity of 5% is always 0.05
    parsed = numerals.with_numbers(frame.drop(columns=others), numeric, decimal, shares)
    rewards, *logged = (values.copy() for values in numerals.numbers(parsed.frame, names))
    try:
        require(frame, names[0], may_lack | ~np.isnan(rewards), "must be a number")
    except ValueError as error:
        raise ValueError(
            f"{error}. Fill it in, or give --missing-reward (missing_reward=)"
        ) from None
    for propensities in logged:
        valid = (propensities > 0) & (propensities <= 1)
        require(frame, names[1], valid, "must be above 0 and at most 1")
    notes += parsed.notes
    amounts = dict(zip(money, numerals.numbers(parsed.frame, [*money.values()])))
    return [rewards, *logged], amounts, parsed.decimal


def _places(frame: pd.DataFrame, action: str, field: str, labels: list[list[Any]]) -> np.ndarray:
    """Return the place of each round's action among that round's candidates."""
    places = np.array(
        [cells.Names([*map(str, own)]).find(chosen) for chosen, own in zip(frame[action], labels)]
    )
    rule = f"must be the id of one of the {field!r}, or if they have none, its place from 0"
    rule += " (drop that column if it does not list the candidates)"
    require(frame, action, places >= 0, rule)
    return places


def _arms(
    frame: pd.DataFrame, action: str, is_journal: bool, notes: list[str]
) -> tuple[np.ndarray, list[str]]:
    """Return each round's arm as a number, and the arms' labels."""
    listed = list(availability_columns(frame).values())
    if is_journal:  # it lists its arms, and spells each in one way
        labels = cells.in_order(listed)
        return cells.Names(labels, blanks=False).codes(frame[action]), labels
    found = cells.categories(frame[action])
    codes, played = found.codes, found.names
    notes += found.notes(action)
    if fault := label_fault(frame[action], codes, played):
        columns = checks.listing(frame.columns)
        raise ValueError(f"The action {action!r} {fault}. The columns are: {columns}")
    # ``Log.write`` puts an apostrophe before a label that a spreadsheet would run.
    played = [re.sub("^'(?=[-+=@])", "", label) for label in played]
    known = cells.Names(played, blanks=False)
    idle = list({cells.key(a): a for a in listed if known.find(a) < 0}.values())
    labels = cells.in_order([*dict.fromkeys(played), *idle])
    places = np.array([labels.index(label) for label in played])
    if idle:
        notes.append(f"Arms with an available: column but no rows: {checks.listing(idle)}")
    return places[codes], labels
