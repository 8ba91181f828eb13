"""Finds the pages of a log that has a row for each slot."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from neucb_agents import Log
from neucb_agents.ope.contexts import flat
from neucb_agents.ope.log import AnyLog
from neucb_agents.ope.pages import by_slot
from neucb_envs import checks
from neucb_envs.data import cells
from neucb_experiments.encoding.layout import availability_columns, require

_NAMES_A_POSITION = re.compile("(?i)(position|pos|slot|rank)")
_LEAST_CUT_PAGES = 10


@dataclass(frozen=True)
class PageOptions:
    """What the user has said of a log's pages. None stands for an option that is not given."""

    conditional: bool | None = None
    feedback: str | None = None

    def check(self, roles: dict[str, str]) -> None:
        """Refuse options that do not go with the columns that are named."""
        if self.conditional is not None:
            checks.flag("conditional", self.conditional)
        if "page" in roles and "position" not in roles:
            raise ValueError(
                "With a column of pages, name that of positions: --position (position=)"
            )
        if self.conditional and not {"page", "propensity"} <= roles.keys():
            raise ValueError(
                "--conditional (conditional=) is for a table whose page, position and propensity"
                " columns are named"
            )
        if self.conditional is None and {"page", "propensity"} <= roles.keys():
            raise ValueError(
                f"Say what {roles['propensity']!r} is the probability of. Give --conditional"
                " (conditional=True) for a pick, given the picks above it, or --no-conditional"
                " (conditional=False) for an item in its slot, whatever is above"
            )


def position_notes(frame: pd.DataFrame, roles: dict[str, str]) -> list[str]:
    """Point out a column that may hold positions, if none is named."""
    others = () if "position" in roles else (n for n in frame if n not in roles.values())
    return [
        f"{name!r} was read as part of the context. If it says where on a page the action was"
        " shown, name it with --position (position=), or values will be those of one slot"
        for name in others
        if _NAMES_A_POSITION.fullmatch(name)
    ]


def table_pages(frame: pd.DataFrame, roles: dict[str, str]) -> dict[str, Any]:
    """Read a table's ``positions``, and its ``pages`` if it names them, as a Log takes them."""
    if not len(frame):
        raise ValueError("The log has no rows")
    name = roles["position"]
    numbers = pd.to_numeric(frame[name].astype(str), errors="coerce").to_numpy(float)
    require(frame, name, np.isfinite(numbers) & (numbers == numbers.round()), "must be whole")
    found, positions = np.unique(numbers, return_inverse=True)
    if found[0] not in (0, 1) or found[-1] - found[0] != len(found) - 1:
        listed = checks.listing([f"{number:g}" for number in found])
        raise ValueError(f"{name!r} must count the slots from 0 or 1 with no gap, but has {listed}")
    if "page" not in roles:
        return {"positions": positions}
    codes = cells.categories(frame[roles["page"]]).codes
    require(frame, roles["page"], codes >= 0, "must name the row's page")
    pages = pd.factorize(codes)[0]
    is_new = ~pd.MultiIndex.from_arrays([pages, positions]).duplicated()
    require(frame, name, is_new, f"cannot repeat within one {roles['page']!r}")
    rule = "must leave no gap in a page (for a sample of single slots, name no column of pages)"
    require(frame, name, positions < np.bincount(pages)[pages], rule)
    return {"positions": positions, "pages": pages}


def with_one_request_a_page(
    frame: pd.DataFrame, roles: dict[str, str], pages: dict[str, Any], notes: list[str]
) -> pd.DataFrame:
    """Leave out the columns that differ within a page, since its request cannot have held them.

    What describes the arms stays, as a row may list only those left. Candidates that have ids are
    those of the page's first slot, so that each has one place.
    """
    firsts = np.flatnonzero(pages["positions"] == 0)
    tops = firsts[np.argsort(pages["pages"][firsts])][pages["pages"]]
    frame, left_out = frame.copy(deep=False), []
    for name in [name for name in frame if name not in roles.values()]:
        column = frame[name]
        is_of_arms = "@" in name or availability_columns([name])
        item = _first_item(column)
        if item is not None and "id" in item:
            frame[name] = column.iloc[tops].set_axis(frame.index)
        elif item is not None or is_of_arms:
            continue
        elif _differs(column, tops):
            left_out.append(name)
    if left_out:
        notes.append(f"Left out what differs between a page's slots: {checks.listing(left_out)}")
    return frame.drop(columns=left_out)


def with_table_pages(log: AnyLog, pages: dict[str, Any], options: PageOptions) -> AnyLog:
    log = replace(log, **pages, conditional=bool(options.conditional))
    if log.pages is not None:
        _refuse_cut_pages(by_slot(log))
    elif log.groups is None:
        log = replace(log, groups=_likely_pages(log))
    return log


def with_journal_pages(log: AnyLog, ids: pd.Series, feedback: Sequence[str]) -> AnyLog:
    """Mark the rankings in a TableAgent's log. A single choice among them is a page of one slot.

    ``ID#2`` is below ``ID#1`` if it follows it, and offers just the arms that were left. In format
    1 the ids alone do not tell, since a user may number separate requests in the same way.
    """
    parts = ids[(ids != "").to_numpy()].str.extract(r"(?s)^(.*)#(\d{1,5})$").reindex(ids.index)
    stems, picks = parts[0], parts[1].astype(float)
    is_next = (stems == stems.shift()).fillna(False) & (picks == picks.shift() + 1)
    follows, rows = is_next.to_numpy(bool, copy=True), np.arange(len(log))
    if follows.any():
        follows[follows] = _offer_the_rest(log, rows[follows])
    positions = rows - np.maximum.accumulate(np.where(follows, 0, rows))
    if not positions.any():
        return log
    pages, kind = np.cumsum(positions == 0) - 1, feedback[0] if len(feedback) == 1 else None
    return replace(log, positions=positions, pages=pages, feedback=kind)


def with_feedback(log: AnyLog, feedback: str | None) -> AnyLog:
    if feedback is not None and log.positions is None:
        raise ValueError(
            "--feedback (feedback=) is for a log of pages. In a table, name the column of positions"
            " with --position (position=)"
        )
    return log if feedback is None else replace(log, feedback=feedback)


def _offer_the_rest(log: Log, rows: np.ndarray) -> np.ndarray:
    """Say which of these rows offer just the arms that the row above left."""
    left, offered = (np.asarray(log.masks)[own] != 0 for own in (rows - 1, rows))
    left[np.arange(len(rows)), log.actions[rows - 1]] = False
    if log.arm_labels:
        return (left == offered).all(1)
    items = log.contexts["items"]  # candidates are known by their features, since places shift
    pairs = zip(rows, left, offered)
    return np.array([np.array_equal(items[r - 1, old], items[r, new]) for r, old, new in pairs])


def _differs(column: pd.Series, tops: np.ndarray) -> bool:
    """Whether any cell is not that of its page's top row, however a label is spelt."""
    if column.dtype.kind in "fiubM":
        codes = pd.factorize(column)[0]
    else:
        codes = cells.categories(column.astype(str)).codes
    return bool((codes != codes[tops]).any())


def _first_item(column: pd.Series) -> dict[str, Any] | None:
    """Give the first candidate in a column of lists of them, and None for any other column."""
    cell = column.iloc[0]
    is_list = isinstance(cell, list | np.ndarray) and len(cell) > 0
    return cell[0] if is_list and isinstance(cell[0], dict) else None


def _likely_pages(log: Log) -> np.ndarray:
    """Group neighbouring rows that have the same context and different positions."""
    features = flat(log.contexts)
    is_alike = [False, *(features[1:] == features[:-1]).all(1).tolist()]
    starts, taken = np.ones(len(log), bool), set[int]()
    for row, position in enumerate(np.asarray(log.positions).tolist()):
        starts[row] = not is_alike[row] or position in taken
        taken = {position} if starts[row] else taken | {position}
    return starts.cumsum()


def _refuse_cut_pages(log: Log) -> None:
    """A page that is logged only down to its click would bias the doubly robust estimate."""
    pages = np.asarray(log.pages)
    lengths = np.bincount(pages)[pages]
    arms = log.num_arms if log.masks is None else (log.masks != 0).sum(1)
    ends_early = (log.positions == lengths - 1) & (lengths < np.minimum(arms, log.slots))
    if ends_early.sum() >= _LEAST_CUT_PAGES and log.rewards[ends_early].all():
        raise ValueError(
            "Every short page ends at a reward, so the slots below a click seem to be left out."
            " The log needs a row for every slot that was filled, whether it was seen or not"
        )
