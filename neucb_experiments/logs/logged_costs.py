"""Reads what a log's rounds cost, some of which may be missing, and the budget that they had."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from neucb_experiments.encoding.layout import require

_NAMES_SPENDING = re.compile(r"(?i)(costs?|spend|spent)([ _(].*)?")


class Spent(NamedTuple):
    costs: np.ndarray | None
    budget: float | None
    guessed: float
    """The share of the costs that are their arm's mean."""


def name_notes(frame: pd.DataFrame, roles: dict[str, str]) -> list[str]:
    """Point out a column that may hold costs, if none is named."""
    others = () if "spend" in roles else (name for name in frame if name not in roles.values())
    return [
        f"{name!r} was read as part of the context. If it is what the action cost, name it with"
        " --spend (spend=), or it gives the action away"
        for name in others
        if _NAMES_SPENDING.fullmatch(name) and "@" not in name
    ]


def read(
    frame: pd.DataFrame,
    roles: dict[str, str],
    money: dict[str, np.ndarray],
    missing: float | None,
    is_journal: bool,
    notes: list[str],
) -> Spent:
    """Check the "spend" and "budget" in ``money``, which are NaN where a row has none."""
    budget = _last_budget(frame, roles, money, notes)
    if "spend" not in money:
        if missing is not None and not is_journal:
            raise ValueError(
                "With --missing-spend (missing_spend=), name a column: --spend (spend=)"
            )
        return Spent(None if missing is None else np.full(len(frame), missing), budget, 0.0)
    costs, is_missing = money["spend"].copy(), np.isnan(money["spend"])
    require(frame, roles["spend"], is_missing | (costs >= 0), "must be at least 0")
    if not is_missing.any():
        return Spent(costs, budget, 0.0)
    lacking = f"{is_missing.sum():,} decision(s) have no cost, and count as"
    if missing is not None:
        notes.append(f"{lacking} {missing:g}")
        return Spent(np.where(is_missing, missing, costs), budget, 0.0)
    rule = "must be a number, unless you give --missing-spend (missing_spend=)"
    require(frame, roles["spend"], is_journal | ~is_missing, rule)
    notes.append(f"{lacking} their arm's mean. --missing-spend (missing_spend=) sets another value")
    means = pd.Series(costs).groupby(frame[roles["action"]].to_numpy()).transform("mean")
    costs[is_missing] = means.fillna(np.nanmean(costs)).to_numpy()[is_missing]
    return Spent(costs, budget, float(is_missing.mean()))


def _last_budget(
    frame: pd.DataFrame, roles: dict[str, str], money: dict[str, np.ndarray], notes: list[str]
) -> float | None:
    if "budget" not in money or (is_free := np.isnan(budgets := money["budget"])).all():
        return None
    require(frame, roles["budget"], is_free | (budgets > 0), "must be above 0")
    last = float(budgets[~is_free][-1])
    if (budgets != last).any():
        notes.append(f"The budget changed within the log. The last that it had, {last:g}, is used")
    return last
