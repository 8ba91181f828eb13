"""Holds the agents that ``neucb ope`` judges to a budget, and says which of them keep it."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from neucb_agents import BudgetWarning, Log, ope
from neucb_agents.ope.contexts import pick
from neucb_agents.ope.pages import totals
from neucb_agents.ope.targets import offered
from neucb_experiments.logs.table_log import ParsedLog
from neucb_experiments.serving.spending import NO_PAGES, Budget

_REHEARSED_ROUNDS = 4000
_MOST_GUESSED = 0.1
_MARGIN = 1.05
"""An agent may be estimated to spend this many budgets, since it paces itself once it serves."""


def budget_of(log: Log, given: float | None) -> float | None:
    """Give the budget to judge by, which is the log's unless another is ``given``."""
    if given is not None and not given > 0:
        raise ValueError(f"--budget must be above 0, or inf for none, not {given:g}")
    if (budget := log.budget if given is None else given) in (None, math.inf):
        return None
    if log.costs is None:
        raise ValueError(
            f"The log has no costs, so no agent can be held to a budget of {budget:g}. Log them,"
            " name a table's column of them with --spend, or give --budget inf"
        )
    if log.positions is not None:
        raise ValueError(f"{NO_PAGES}. To see their costs alone, give --budget inf")
    return budget


def rehearse(budget: Budget, log: Log, predicted: np.ndarray, seed: int) -> Callable[..., Any]:
    """Let an agent find its price on these rounds, and give the policy that it then follows.

    It plays them at their ``predicted`` costs, and learns nothing of rewards. Its price never
    rests, and no single one need spend the budget. So the policy gives each round one of the
    prices of the rehearsal's second half, and the agent is left at their mean.
    """
    rng = np.random.default_rng(seed)
    rows = rng.integers(len(log), size=_REHEARSED_ROUNDS)
    masks, ledgers, pressures = offered(log), budget._pacer.ledgers, []
    with warnings.catch_warnings(action="ignore", category=BudgetWarning):  # the report says it
        for row in rows:
            arm = budget.act(obs := pick(log.contexts, row), masks[row])
            budget.charge(obs, arm, predicted[row, arm])
            pressures.append(ledgers["pressure"].item())
    ledgers["pressure"] = np.mean(settled := np.sort(pressures[len(rows) // 2 :]))
    budget.clear_balance()

    def policy(contexts: Any, left: np.ndarray) -> np.ndarray:
        places = (rng.permutation(len(left)) + 0.5) * len(settled) / len(left)
        chances = np.empty(left.shape)
        for row, pressure in enumerate(settled[places.astype(int)]):
            ledgers["pressure"] = pressure
            chances[row] = budget.probabilities(pick(contexts, row), left[row])
        ledgers["pressure"] = settled.mean()
        return chances

    return policy


def overspending(cost: ope.Estimate | None, budget: float | None) -> str | None:
    """Say why an agent of this cost is not to be recommended, or give None."""
    if cost is None or budget is None or cost.value <= _MARGIN * budget:
        return None
    return f"it would spend {_spelt(cost)}, which is over the budget of {budget:g}"


def budget_doubts(parsed: ParsedLog, budget: float | None) -> list[str]:
    if budget is None or parsed.guessed_costs <= _MOST_GUESSED:
        return []
    return [
        f"{parsed.guessed_costs:.0%} of the decisions have no cost. Wait for them, or say what one"
        " counts as, with --missing-spend"
    ]


def spending_note(cost: ope.Estimate, log: Log) -> str:
    """Say what the recommended agent spends."""
    logged, budget = totals(log, np.asarray(log.costs)).mean(), log.budget
    note = f"It spends {_spelt(cost)}, where the logging policy spent {logged:.3g}."
    if budget is None:
        return f"{note} It has no budget: give --budget to set one."
    return f"{note} It is saved with the budget of {budget:g}, and paces itself as it serves."


def _spelt(cost: ope.Estimate) -> str:
    return f"{cost.value:.3g} on average ({cost.low:.3g} to {cost.high:.3g})"
