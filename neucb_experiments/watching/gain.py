"""Works out the gain over choosing uniformly, where the log allows it, and puts it into words."""

from typing import NamedTuple

import numpy as np

from neucb_experiments.reports.tables import figure
from neucb_experiments.watching.faults import ROUNDING
from neucb_experiments.watching.sequence import Gains, gain_sequence
from neucb_experiments.watching.traffic import Traffic

Range = tuple[float, float]
_USUAL_RANGES = (0.0, 1.0), (-1.0, 0.0)
_COVERED = 0.1
"""How far from 1 the mean weight may be, for a log with no floor to give a best estimate."""


class Verdict(NamedTuple):
    """``gains`` are those up to the end of each period, or None if they cannot be known."""

    headline: str
    details: list[str]
    gains: Gains | None = None


def judge(traffic: Traffic, ends: np.ndarray, bounds: Range | None, is_suspect: bool) -> Verdict:
    """``ends`` count the settled decisions up to each period's end."""
    rewards = traffic.rewards[: traffic.settled]
    bounds = bounds or next((own for own in _USUAL_RANGES if _is_within(rewards, own).all()), None)
    if traffic.propensities is None:
        return _unknown("It takes the propensities. Name their column with --propensity.")
    if is_suspect:
        return _unknown("It rests on the propensities, and those look wrong.")
    if traffic.doubts:
        return _unknown(*(f"{doubt}." for doubt in traffic.doubts))
    if not traffic.settled:
        return _unknown("Every decision is still waiting for its reward.")
    if bounds is None:
        return _unknown(
            "It takes the least and the greatest reward that there can be. Give them with"
            f" --reward-range, and keep them from day to day. So far the rewards run from"
            f" {figure(rewards.min())} to {figure(rewards.max())}."
        )
    weights = (1 / (traffic.propensities * traffic.choices))[: traffic.settled]
    floors = np.nan_to_num(traffic.floors[: traffic.settled])
    span = bounds[1] - bounds[0]
    scaled = np.clip((rewards - bounds[0]) / span, 0, 1)
    unit = gain_sequence(scaled, weights, ROUNDING * floors, np.maximum(ends, 1))
    gains = Gains(*(np.where(ends > 0, span * own, np.nan) for own in unit))
    if not floors.all() and abs(weights.mean() - 1) > _COVERED:
        gains.value[ends > np.argmin(floors > 0)] = np.nan
    headline, figures = _in_words(traffic, *(own[-1] for own in gains))
    return Verdict(headline, [figures, *_caveats(traffic, floors, bounds)], gains)


def _unknown(*reasons: str) -> Verdict:
    return Verdict("The gain over choosing at random is not known.", list(reasons))


def _is_within(rewards: np.ndarray, bounds: Range) -> np.ndarray:
    return (rewards >= bounds[0]) & (rewards <= bounds[1])


def _in_words(traffic: Traffic, value: float, low: float, high: float) -> tuple[str, str]:
    count, where = traffic.settled, " in the top slot" * traffic.is_top_slot
    if low > 0 or high < 0:
        side = "more" if low > 0 else "less"
        headline = f"So far, the agent has earned {side} than choosing at random would have."
    elif np.allclose(np.asarray(traffic.propensities) * traffic.choices, 1, atol=1 - ROUNDING):
        headline = "Every choice so far was made at random, so there is no gain yet."
        value = np.nan  # or rounded propensities would show as a tiny gain
    else:
        headline = "The log does not yet show whether the agent beats choosing at random."
    best = "" if np.isnan(value) else f" The best estimate is {figure(round(value, 12) + 0)}."
    return headline, (
        f"A decision has earned {figure(traffic.rewards[:count].mean())}{where} on average. Between"
        f" {figure(low)} and {figure(high)} of that is gain over choosing at random, or between"
        f" {figure(low * count)} and {figure(high * count)} over all {count:,} decisions.{best}"
    )


def _caveats(traffic: Traffic, floors: np.ndarray, bounds: Range) -> list[str]:
    caveats = []
    if outside := (~_is_within(traffic.rewards[: traffic.settled], bounds)).sum():
        caveats.append(
            f"{outside:,} reward(s) lie outside {bounds[0]:g} to {bounds[1]:g}. For the gain, each"
            " counts as the nearer of the two."
        )
    if traffic.budget is not None:
        caveats.append(
            "Choosing at random would not keep to the budget, so a good agent may earn less than"
            " that. Under a budget a dear arm may have no chance, which makes the range wide."
        )
    elif not floors.all():
        caveats.append(
            f"{(floors == 0).sum():,} decision(s) have no known floor, which is a share of choices"
            " made at random. That makes the range wider, and it may never narrow. If they had"
            " one, give it with --floor. If not, give the agent one."
        )
    return caveats
