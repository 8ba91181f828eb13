"""Decides whether a log's evidence supports replacing its policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from neucb_agents import Log, ope
from neucb_agents.ope.estimators import NEEDS_FLOOR, doubly_robust_terms, needs_floor
from neucb_agents.ope.intervals import Interval, reward_bounds, student_interval
from neucb_agents.ope.pages import groups_of_totals, page_count, page_interval, positions_of, totals
from neucb_agents.ope.targets import is_conditional, target_of
from neucb_experiments.judging.affording import overspending

LEAST_SIZE = 100
"""With an effective sample size below this, the intervals are not to be trusted."""

LEAST_EVENTS = 25
"""A gain's variance must rest on at least this many rounds, such as those with a click."""

OVERWHELMING = 10
"""A gain of this many standard errors stands, however few rounds its variance rests on."""

_ROUNDING = 1e-6


@dataclass(frozen=True)
class Assessment:
    """An agent's results on held-out rounds. ``gains`` are doubly robust terms less the rewards.

    On a log of pages, ``gains`` are by the page, and ``row_gains`` and ``weights`` by the slot.
    """

    label: str
    estimates: dict[str, ope.Estimate]
    gains: np.ndarray
    row_gains: np.ndarray
    weights: np.ndarray
    events: float
    coverage: float
    """The mean importance weight: 1 less the share of its choices that the log never makes."""

    least_coverage: float
    """The lower end of the coverage's 99.9% interval, which true propensities keep below 1."""

    floor: float = 0.0
    cost: ope.Estimate | None = None

    @classmethod
    def of(
        cls,
        label: str,
        log: Log,
        target: Any,
        predicted: np.ndarray,
        floor: float = 0.0,
        predicted_costs: np.ndarray | None = None,
    ) -> Self:
        target = target_of(log, target)
        estimates = {
            "dr": ope.doubly_robust(log, target, predicted),
            "ips": ope.ips(log, target),
            "snips": ope.snips(log, target),
            "direct": ope.direct_method(log, target, predicted),
        }
        row_gains = doubly_robust_terms(log, target, predicted) - log.rewards
        gains = totals(log, row_gains)
        shares = (gains - gains.mean()) ** 2
        events = shares.sum() ** 2 / (shares @ shares) if shares.any() else 0.0
        coverage = student_interval(target.weights, 0.999, log.pages)
        about = target.weights, events, coverage.value, coverage.low, floor
        cost = None if log.costs is None else ope.expected_cost(log, target, predicted_costs)
        return cls(label, estimates, gains, row_gains, *about, cost)

    def floor_cost(self, log: Log, uniform: ope.Estimate) -> float:
        """Return what the agent would gain a round with no floor, given uniform play's value."""
        if log.slots > 1 or log.budget:  # the value is then not linear in the floor
            return np.nan
        gap = _unless_rounding(self.estimates["dr"].value - uniform.value, log)
        return gap * self.floor / (1 - self.floor) if self.floor < 1 else np.nan

    def gain(self, log: Log, level: float = 0.95) -> Interval:
        """Estimate the gain over the logging policy. The interval spans Student's and Gaffke's."""
        bounds = reward_bounds(log.rewards)
        skewed = page_interval(log, self.row_gains, self.weights - 1, bounds, level)
        value, low, high = student_interval(self.gains, level, groups_of_totals(log))
        ends = min(low, skewed.low), max(high, skewed.high)
        return Interval(*(_unless_rounding(gain, log) for gain in (value, *ends)))

    @property
    def is_uncovered(self) -> bool:
        size = self.estimates["dr"].effective_size
        return not size or self.coverage < min(0.9, 1 - 3 / np.sqrt(size))

    def doubt(self, log: Log) -> str | None:
        """Say why this agent's interval cannot be relied on, or return None if it can."""
        size = self.estimates["dr"].effective_size
        if self.least_coverage > 1.1:
            return f"the propensities look too low: its mean weight is {self.coverage:.3g}, not 1"
        if size < LEAST_SIZE:
            overlap = "poor overlap, and " if size < 0.05 * page_count(log) else ""
            worth = f"{size:.0f} of its {unit(log)}s"
            return f"{overlap}the log is too small to tell: it is worth {worth}"
        if self.is_uncovered:
            share = f"{self.coverage:.0%} of its choices"
            return f"poor overlap: the log covers only {share}. One made with a floor covers all"
        error = self.gains.std() / np.sqrt(len(self.gains))
        if self.events < LEAST_EVENTS and abs(self.gains.mean()) <= OVERWHELMING * error:
            count = f"about {self.events:.0f} reward(s)"
            return f"the log is too small to tell its gain, which rests on {count}"
        return None


@dataclass(frozen=True)
class Recommendation:
    winner: str | None
    alerts: list[str]
    """The first alert is the decision, and the rest are warnings."""


def unit(log: Log) -> str:
    return "round" if log.positions is None else "page"


def recommend(
    log: Log, assessments: list[Assessment], doubts: Sequence[str] = ()
) -> Recommendation:
    """Of the agents that surely beat the logging policy, recommend the one of highest value.

    Surely means that the paired 95% interval of the gain, widened by Bonferroni's rule for the
    number of agents, lies above 0, and that nothing casts doubt on it. ``doubts`` are those
    about the log itself, and any of them rules out every agent. Under the log's ``budget``, so
    does an agent's own cost, if that is over it.
    """
    alerts, better = [], []
    for agent in assessments:
        size = agent.estimates["dr"].effective_size
        if doubt := agent.doubt(log) or overspending(agent.cost, log.budget):
            alerts.append(f"{agent.label}: {doubt}.")
        elif agent.gain(log, 1 - 0.05 / len(assessments)).low > 0:
            better.append(agent)
        if not doubt and size < 0.01 * page_count(log):
            alerts.append(f"{agent.label}: poor overlap, {size:.0f} effective {unit(log)}s.")
    if _propensities_look_too_high(log, assessments):
        mean = np.asarray(log.propensities).mean()
        alerts.append(
            f"The propensities look too high: they average {mean:.3g},"
            " though the actions vary. Each must be the chance that the action had before it was"
            " chosen. If they are right, the log never tries most arms in a given context."
        )
    if any(needs_floor(log, agent.weights) for agent in assessments):
        alerts.append(f"{NEEDS_FLOOR}.")
    if log.estimated:
        alerts.append(
            "The propensities are estimated, not logged. Every figure is biased if that model is"
            " wrong, or if the logging policy used anything that is not in the table."
        )
    if doubts:
        unclear = "rewards or costs" if log.budget else "rewards"
        decision = f"No recommendation: it is not clear what the log's {unclear} mean."
        return Recommendation(None, [decision, *(f"{doubt}." for doubt in doubts), *alerts])
    if not better:
        within = f" within the budget of {log.budget:g}" if log.budget else ""
        decision = (
            f"No recommendation: the log does not show that any agent beats its policy{within}."
        )
        return Recommendation(None, [decision, *alerts])
    best = max(better, key=lambda agent: agent.gains.mean())
    decision = f"Recommended: {best.label}, which gains {best.gains.mean():.3g} a {unit(log)}."
    leads = {a.label: best.gains - a.gains for a in better if a is not best}
    if close := [a for a in leads if gain_interval(leads[a], log, 0.95).low <= 0]:
        decision += f" The log cannot tell it from {', '.join(close)}."
    return Recommendation(best.label, [decision, *alerts])


def personalising_note(
    log: Log,
    assessments: list[Assessment],
    winner: str | None,
    single: Assessment,
    floored: Callable[[float], ope.Estimate],
) -> str:
    """Compare the winner, or else the best agent, with the best single arm at the same floor.

    ``floored`` takes a floor, and gives the single arm's doubly robust estimate under it.
    """
    best = max(assessments, key=lambda agent: (agent.label == winner, agent.gains.mean()))
    own, rival = best.estimates["dr"], single.estimates["dr"]
    gains = own.terms - floored(best.floor).terms
    gain, low, high = gain_interval(gains, log, 1 - 0.05 / len(assessments))
    if best.doubt(log) or single.doubt(log):
        figures = "the log is too thin to compare them"
    else:
        figures = f"under the same floor, {best.label} gains {gain:.3g} ({low:.3g} to {high:.3g})"
        if low > 0:
            return f"Personalising pays. Over '{single.label}', {figures} a {unit(log)}."
    return (
        f"Personalising has not been shown to pay. '{single.label}' earns {rival.value:.3g} a"
        f" {unit(log)} against {best.label}'s {own.value:.3g}; {figures}."
    )


def gain_interval(gains: np.ndarray, log: Log, level: float) -> Interval:
    interval = student_interval(gains, level, groups_of_totals(log))
    return Interval(*(_unless_rounding(gain, log) for gain in interval))


def _unless_rounding(gain: float, log: Log) -> float:
    """Return a gain, or 0 if it is within the rounding error of float32 probabilities."""
    return 0.0 if abs(gain) < _ROUNDING * np.abs(log.rewards).mean() else gain


def _propensities_look_too_high(log: Log, assessments: list[Assessment]) -> bool:
    """Where a policy may play each of K arms, 1/propensity averages K."""
    propensities = np.asarray(log.propensities)
    # Any candidate may be played, even if the log always lists the chosen one first.
    played = np.unique(log.actions) if log.arm_labels else np.arange(log.num_arms)
    arms = len(played) if log.masks is None else (log.masks[:, played] != 0).sum(1).mean()
    arms -= positions_of(log).mean() * is_conditional(log)
    has_effect = (propensities == 1).all() or any(agent.is_uncovered for agent in assessments)
    is_short = student_interval(1 / propensities, 0.999).high < 0.9 * arms
    return has_effect and is_short and not log.estimated
