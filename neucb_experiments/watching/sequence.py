"""A confidence sequence for what a logging policy gains over choosing uniformly.

A round has a reward r in [0, 1] and a weight w = 1 / (available arms × propensity). For any
baseline c that is fixed before the round, g = (1 − w)(r − c) has that round's true gain Δ as its
mean. Since 1 + λΔ ≤ exp(λΔ), the wealth ∏(1 + λg) exp(−λ ΣΔ) is a supermartingale, however the
policy and the world change. By Ville's inequality, its mean over several bets λ is unlikely ever
to be large, which bounds ΣΔ from below. The same for 1 − r bounds it from above.

With c = 1, g is at least −1 whatever w is, and the bound holds even if some arms have no chance. A
floor bounds w, and then c moves towards the mean reward, which removes most of the variance.

Arrays have the rounds on their last axis, and any axes before it are separate logs.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

_MOST_LOST = 0.8
"""The share of its wealth that a bet may lose in one round."""

_BETS = _MOST_LOST / 2.0 ** np.arange(14)
_NEWTON_STEPS = 12


class Gains(NamedTuple):
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def gain_sequence(
    rewards: np.ndarray,
    weights: np.ndarray,
    floors: np.ndarray | float,
    counts: np.ndarray,
    level: float = 0.95,
) -> Gains:
    """Bound the mean gain of the first rounds, for each number of them in ``counts``.

    With probability ``level``, the bounds hold for every count at once. A round's floor promises
    that no arm's weight was above 1 / floor, and 0 promises nothing.

    >>> rewards, weights = np.tile([1, 1, 1, 0], 500), np.tile([2 / 3, 2 / 3, 2 / 3, 2], 500)
    >>> print(np.round(gain_sequence(rewards, weights, 0.5, np.array([100, 2000])), 2))
    [[0.25 0.25]
     [0.15 0.23]
     [0.36 0.27]]
    """
    baselines, threshold = _baselines(rewards, weights), np.log(2 / (1 - level))
    low = _least_total(rewards, weights, floors, baselines, counts, threshold) / counts
    high = -_least_total(1 - rewards, weights, floors, 1 - baselines, counts, threshold) / counts
    low, high = np.clip(low, -1, 1), np.clip(high, -1, 1)
    value = np.cumsum((1 - weights) * (rewards - baselines), -1)[..., counts - 1] / counts
    return Gains(np.clip(value, low, high), low, high)


def _baselines(rewards: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give each round the c that would have left the least variance in the rounds before it."""
    leverage = (1 - weights) ** 2
    means = (0.5 + np.cumsum(leverage * rewards, -1)) / (1 + np.cumsum(leverage, -1))
    return np.concatenate([np.full_like(means[..., :1], 0.5), means[..., :-1]], -1)


def _least_total(
    rewards: np.ndarray,
    weights: np.ndarray,
    floors: np.ndarray | float,
    baselines: np.ndarray,
    counts: np.ndarray,
    threshold: float,
) -> np.ndarray:
    """Find the total gain at which the logarithm of the bets' mean wealth is ``threshold``."""
    odds = floors / np.maximum(1 - floors, 1e-9)  # 1 / (the largest weight − 1)
    columns = []
    for bet in _BETS:
        safe = np.maximum(baselines, 1 - _MOST_LOST / bet * odds)  # even at that weight and r = 1
        factors = np.log1p(bet * (1 - weights) * (rewards - safe))
        columns.append(np.cumsum(factors, -1)[..., counts - 1])
    excess = np.stack(columns, -1) - np.log(len(_BETS)) - threshold
    total = (excess / _BETS).max(-1)  # Newton's steps rise from here, so each is a valid bound
    for _ in range(_NEWTON_STEPS):
        wealth = excess - _BETS * total[..., None]
        total = total + logsumexp(wealth, -1) / (softmax(wealth, -1) @ _BETS)
    return total
