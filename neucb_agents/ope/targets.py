"""Asks a policy what it would have done in a log's rounds, and weighs each round by that."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from neucb_agents.core.agent import Agent
from neucb_agents.ope.contexts import pick
from neucb_agents.ope.log import Log
from neucb_agents.ope.pages import page_numbers, page_table, positions_of
from neucb_agents.wrappers.budgeted import Budgeted
from neucb_agents.wrappers.ranker import Ranker

TOP_DOWN = "a slot's reward does not depend on the slots below it"
ITEM_IN_SLOT = "a slot's reward depends on its own item and position, and not on the other slots"

Policy = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes rows of a log and the ``(rows, K)`` arms left in each, and gives their probabilities."""

_CHUNK = 4096
_DRAWS = 8
"""An arm's probability in a lower slot is averaged over this many draws of the slots above."""

_SEED = 0x510752
"""Those draws have a seed that a simulated log is unlikely to share."""


class Target(NamedTuple):
    """A policy as the estimators see it, on a log that has a row for each slot."""

    probabilities: np.ndarray
    """The ``(n, K)`` probabilities that it puts each arm in a row's slot."""

    weights: np.ndarray
    assumption: str | None


def target_of(log: Log, target: Any) -> Target:
    """Weigh a log by an agent, a Ranker, a function of contexts and masks, or an array."""
    if isinstance(target, Target):
        return target
    if isinstance(target, Budgeted):
        raise ValueError(
            "A Budgeted is no fixed policy: its price moves with what it spends. To judge it at its"
            " present price, pass its method: target=agent.probabilities"
        )
    if isinstance(target, Ranker):
        target = _agent_of(target, log)
    if isinstance(target, Agent) or callable(target):
        return weigh(log, policy_of(log, target))
    if log.positions is not None:
        raise ValueError(
            "On a log of pages, target must be the policy itself: a neucb Agent, a Ranker of one,"
            " or a function that takes contexts and masks and gives the next pick's probabilities"
        )
    chances = _of_actions(log, np.asarray(target)) if np.ndim(target) == 1 else target
    return weigh(log, lambda rows, left: chances)


def _of_actions(log: Log, actions: np.ndarray) -> np.ndarray:
    """Give the probabilities of a policy that plays these arms, by number or by label."""
    if len(actions) != len(log):
        raise ValueError(f"target has {len(actions)} action(s) for a log of {len(log)} round(s)")
    if actions.dtype.kind not in "iuUTO":
        raise ValueError(
            f"A vector of actions must hold integers or labels, not {actions.dtype}. Probabilities"
            f" need a column for each arm, in the shape {(len(log), log.num_arms)}"
        )
    arms: dict[Any, int] = {arm: arm for arm in range(log.num_arms)}
    arms |= {label: arm for arm, label in enumerate(log.arm_labels or ())}
    numbers = np.array([arms.get(action, -1) for action in actions.tolist()])
    chosen = numbers[:, None] == np.arange(log.num_arms)
    if len(wrong := np.flatnonzero(~(chosen & offered(log)).any(1))):
        labels = ", or a text in the log's arm_labels" * bool(log.arm_labels)
        fault = f"is no arm: give a number from 0 to {log.num_arms - 1}{labels}"
        raise ValueError(
            f"target plays {actions.tolist()[wrong[0]]!r} in row {wrong[0] + 1}, which"
            f" {fault if numbers[wrong[0]] < 0 else 'was not available'}"
        )
    return chosen.astype(float)


def _agent_of(ranker: Ranker, log: Log) -> Any:
    if ranker.slots != log.slots:
        raise ValueError(f"The Ranker fills {ranker.slots} slot(s), but the log has {log.slots}")
    if ranker.position_bias.ndim > 1:
        raise ValueError("A log can judge only a single Ranker: pass ranker.replica(i)")
    ranker._require_propensities()
    return ranker.agent


def policy_of(log: Log, agent: Agent | Callable[..., Any]) -> Policy:
    if isinstance(agent, Agent) and agent.stack.vector:
        raise ValueError("A log can judge only a single agent: pass agent.replica(i)")
    if getattr(agent, "plays_slates", ()):
        raise ValueError(f"A log cannot judge {type(agent).__name__}, which picks pairs for duels")
    ask = agent.probabilities if isinstance(agent, Agent) else agent

    def policy(rows: np.ndarray, left: np.ndarray) -> np.ndarray:
        chunks = (slice(start, start + _CHUNK) for start in range(0, len(rows), _CHUNK))
        return np.concatenate([ask(pick(log.contexts, rows[own]), left[own]) for own in chunks])

    return policy


def weigh(log: Log, policy: Policy) -> Target:
    """Give each row its importance weight, by the assumption that the log allows."""
    probabilities, propensities = _in_slots(log, policy), np.asarray(log.propensities)
    played = probabilities[np.arange(len(log)), log.actions]
    if log.positions is None:
        return Target(probabilities, played / propensities, None)
    if not is_conditional(log):
        return Target(probabilities, played / propensities, ITEM_IN_SLOT)
    arms = offered(log).sum(1)
    if log.feedback in ("each", "position") and np.allclose(propensities * arms_left(log), 1):
        return Target(probabilities, played * arms, ITEM_IN_SLOT)  # uniform: 1/arms in any slot
    return Target(probabilities, _ratio_products(log, policy), TOP_DOWN)


def is_conditional(log: Log) -> bool:
    """Whether each propensity is conditional on the picks above it."""
    return log.pages is not None and log.conditional


def offered(log: Log) -> np.ndarray:
    return np.ones((len(log), log.num_arms), bool) if log.masks is None else log.masks != 0


def arms_left(log: Log) -> np.ndarray:
    """Count the arms among which each row's propensity is shared out."""
    arms = np.full(len(log), log.num_arms) if log.masks is None else (log.masks != 0).sum(1)
    return arms - positions_of(log) * is_conditional(log)


def _ratio_products(log: Log, policy: Policy) -> np.ndarray:
    """Multiply the ratios of the policy's probabilities to the log's, from the top to each slot."""
    table, ratios = page_table(log), np.empty(len(log))
    left = offered(log)[table[:, 0]]
    for column in table.T:
        pages = np.flatnonzero(column >= 0)
        rows, picks = column[pages], log.actions[column[pages]]
        ratios[rows] = _ask(policy, rows, left[pages])[np.arange(len(rows)), picks]
        left[pages, picks] = False
    ratios /= np.asarray(log.propensities)
    return np.where(table >= 0, ratios[table], 1).cumprod(1)[page_numbers(log), log.positions]


def _in_slots(log: Log, policy: Policy) -> np.ndarray:
    """Give the probability of each arm in each row's slot. Below the top it is an unbiased draw."""
    available = offered(log)
    if log.positions is None:
        return _ask(policy, np.arange(len(log)), available)
    numbers, rng = page_numbers(log), np.random.default_rng(_SEED)
    rows = np.full((numbers.max() + 1, log.slots), -1)
    rows[numbers, log.positions] = np.arange(len(log))
    found = np.zeros(available.shape)
    for start in range(0, len(rows), _CHUNK):
        _add_drawn_pages(found, rows[start : start + _CHUNK], available, policy, rng)
    return found


def _add_drawn_pages(
    found: np.ndarray, rows: np.ndarray, available: np.ndarray, policy: Policy, rng: Generator
) -> None:
    """Let the policy fill pages, given as their ``(pages, slots)`` rows or -1 if not logged.

    The draws of a page that agree so far are one branch, for which the policy is asked once.
    """
    left, draws = available[rows.max(1)], np.full(len(rows), _DRAWS)
    while len(rows):
        chances = _ask(policy, rows.max(1), left).astype(float)
        is_logged = rows[:, 0] >= 0
        np.add.at(found, rows[is_logged, 0], (chances * draws[:, None] / _DRAWS)[is_logged])
        has_more = (rows[:, 1:] >= 0).any(1)
        picks = _draw(chances, draws * has_more, rng)
        branches, arms = np.nonzero(picks)
        rows, left, draws = rows[branches, 1:], left[branches], picks[branches, arms]
        left[np.arange(len(arms)), arms] = False


def _draw(chances: np.ndarray, draws: np.ndarray, rng: Generator) -> np.ndarray:
    """Count each arm's share of a row's draws. They are evenly spaced, from a random start."""
    sums = chances.cumsum(1)
    passed = np.ceil(sums / sums[:, -1:] * draws[:, None] - rng.random((len(sums), 1)))
    return np.diff(passed.astype(int), axis=1, prepend=0)


def _ask(policy: Policy, rows: np.ndarray, left: np.ndarray) -> np.ndarray:
    chances = np.asarray(policy(rows, left))
    if chances.shape != left.shape or not np.isfinite(chances).all():
        raise ValueError(f"target must be finite, of shape {left.shape}; got shape {chances.shape}")
    if (chances < 0).any() or not np.allclose(chances.sum(1), 1, atol=1e-4):
        raise ValueError("Each row of target must be probabilities that sum to 1")
    if chances[~left].any():
        raise ValueError("target gives probability to an arm that was not available")
    return chances
