"""Finds what is broken in a log. Each check gives a sentence for each fault.

A check must stay quiet on a healthy log that is read every day. So it needs a change that is both
large and far beyond chance.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import bdtr, logsumexp

from neucb_experiments.watching.traffic import Traffic, is_filled, shown

ROUNDING = 0.99
"""A logged propensity may be this share of what the floor promises."""

_CHANCE = 1e-4
_COLLAPSE, _DIP, _NEARLY_ALWAYS = 0.25, 0.9, 0.98
_TAIL_ROWS, _TAIL_EVENTS = 100, 20
"""A drop is over if it does not show in the last rows, which are enough to expect these events."""

_LEAST_UNREWARDED, _MOST_FIELDS = 1000, 5
_SLACK, _USUAL_FLOOR = 0.1, 0.01
_BETS = 0.9 / 2.0 ** np.arange(12)


class Drop(NamedTuple):
    start: int
    before: float
    since: float


def reward_faults(traffic: Traffic) -> list[str]:
    """Look for rewards that stopped coming, or that still come but say nothing."""
    arrived, earned = traffic.arrived[: traffic.settled], traffic.earned[: traffic.settled]
    advice = "If rewards are only slow, give a longer --wait"
    miss = 0.0 if (earned > 0).any() else earned.min(initial=0.0)  # with costs, it is the dearest
    if not (arrived.any() and (earned != miss).any()):
        is_long = len(arrived) >= _LEAST_UNREWARDED
        return [f"No reward has arrived for any of {len(arrived):,} decisions. {advice}"] * is_long
    if drop := find_drop(arrived):
        return [
            f"Rewards have stopped arriving. Since {traffic.moment(drop.start)}, {drop.since:.1%}"
            f" of the decisions got one, against {drop.before:.1%} before. {advice}"
        ]
    if drop := find_drop(earned > miss, may_dip=True):
        return [
            f"Rewards have stopped arriving, or have collapsed. Since {traffic.moment(drop.start)},"
            f" {drop.since:.1%} of them are above {miss:g}, against {drop.before:.1%} before"
        ]
    return []


def field_faults(traffic: Traffic) -> list[str]:
    fields = pd.concat([traffic.fields, traffic.item_fields], axis=1)
    faults = [
        f"The field “{shown(name)}” has gone missing. Since {traffic.moment(drop.start)},"
        f" {drop.since:.1%} of the requests have it, against {drop.before:.1%} before. If that is"
        " meant, --drop it"
        for name, column in fields.items()
        if (drop := find_drop(is_filled(column)))
    ]
    more = len(faults) - _MOST_FIELDS
    return faults[:_MOST_FIELDS] + [f"{more:,} more field(s) have gone missing"] * (more > 0)


def find_drop(events: np.ndarray, may_dip: bool = False) -> Drop | None:
    """Find when an event became much rarer, if it still is.

    It must fall below a quarter of its rate. If it used to happen nearly always, then nine tenths
    will do, unless it ``may_dip``.
    """
    if len(events) < 2 or not events.any():
        return None
    count, totals = len(events), np.cumsum(events)
    lengths = np.geomspace(1, count - 1, 400).astype(int)
    starts = np.unique([*(count - lengths), *lengths, np.flatnonzero(events)[-1] + 1])
    starts = starts[starts < count]
    early, lengths = totals[starts - 1], count - starts
    late, rates = totals[-1] - early, early / starts
    is_steady = (early / (starts + 1) >= _NEARLY_ALWAYS) & (not may_dip)
    # Given their total, two Poisson counts are binomial.
    share = _COLLAPSE * lengths / (_COLLAPSE * lengths + starts)
    chances = np.where(is_steady, bdtr(late, lengths, _DIP * rates), bdtr(late, totals[-1], share))
    enough = np.maximum(_TAIL_ROWS, _TAIL_EVENTS * starts // np.maximum(early, 1))
    tails = np.minimum(lengths, enough)
    latest = (totals[-1] - totals[-1 - tails]) / tails
    is_found = (chances < _CHANCE) & (latest < np.where(is_steady, _DIP, _COLLAPSE) * rates)
    if not is_found.any():
        return None
    contrast = (rates - late / lengths) * np.sqrt(starts * lengths)
    best = np.argmax(np.where(is_found, contrast, -np.inf))
    return Drop(int(starts[best]), rates[best], late[best] / lengths[best])


def propensity_faults(traffic: Traffic) -> list[str]:
    """Check the whole log, and then ever shorter stretches at its end."""
    if (propensities := traffic.propensities) is None:
        return []
    opening = "Propensities do not match"
    if (is_low := propensities * traffic.choices < ROUNDING * traffic.floors).any():
        row = int(is_low.argmax())
        return [
            f"{opening} the floor. {is_low.sum():,} are below what it promises. The first is"
            f" {propensities[row]:.3g}, at {traffic.moment(row)}, with {traffic.choices[row]:,}"
            f" arms and a floor of {traffic.floors[row]:.3g}"
        ]
    lengths = [len(traffic) // 3**n for n in range(12) if n == 0 or len(traffic) // 3**n >= 100]
    for length in lengths:
        rows = np.arange(len(traffic) - length, len(traffic))
        if found := _mismatch(traffic, propensities, rows, _CHANCE / len(lengths) / 4):
            return [
                f"{opening} how often arms are played. In the last {length:,} decisions, {found}"
            ]
    return []


def _mismatch(traffic: Traffic, propensities: np.ndarray, rows: np.ndarray, chance: float) -> str:
    """Counting each play 1 / propensity times should give how often the arm was on offer.

    That is tested for each arm, and for all arms together. The count may fall short for an arm
    that sometimes has no chance, so only decisions that may have had a floor are tested for that.
    """
    floors = np.where(np.isnan(traffic.floors), _USUAL_FLOOR, traffic.floors)
    for is_excess, own in ((True, rows), (False, rows[floors[rows] > 0])):
        if not len(own):
            continue
        choices, counts = traffic.choices[own], 1 / propensities[own]
        each = traffic.arms[own], traffic.offered[own], counts, choices / floors[own].clip(1e-9)
        one_arm = np.zeros(len(own), int), csr_array(np.ones((len(own), 1)))
        pooled = *one_arm, counts / choices, 1 / floors[own].clip(1e-9)
        for arms, offered, values, bounds in (each, pooled):
            offers = offered.sum(0)
            evidence = _evidence(arms, offers, values, None if is_excess else bounds.max())
            if evidence.max() > np.log(len(offers) / chance):
                arm = int(evidence.argmax())
                name = f"“{shown(traffic.labels[arm])}” was" if len(offers) > 1 else "arms were"
                ratio = values[arms == arm].sum() / offers[arm]
                found = f"{name} played {ratio:.2g} times as often as the propensities imply"
                if not is_excess and np.isnan(traffic.floors[own]).any():
                    found += (
                        ". If the policy gives some arms next to no chance, say so with --floor 0."
                        " If arms were not always on offer, add available:ARM columns"
                    )
                return found
    return ""


def _evidence(
    arms: np.ndarray, offers: np.ndarray, values: np.ndarray, bound: float | None
) -> np.ndarray:
    """Bet against each arm's mean value being near 1, and give the logarithm of the wealth.

    An arm's value is 0 when it is offered but not played. The bets are on a mean above 1, or
    given a ``bound`` on the values, on one below.
    """
    if bound is None:
        played, unplayed = values / (1 + _SLACK) - 1, -1.0
    else:
        played, unplayed = (1 - _SLACK - np.minimum(values, bound)) / bound, (1 - _SLACK) / bound
    misses = offers - np.bincount(arms, minlength=len(offers))
    wealth = [
        np.bincount(arms, np.log1p(bet * played), len(offers)) + misses * np.log1p(bet * unplayed)
        for bet in _BETS
    ]
    return logsumexp(wealth, 0) - np.log(len(_BETS))
