"""AutoBandit's quick correction. ``algorithms.auto.drift`` is its definition in torch."""

import math

from neucb_agents.kernels.numba.compiling import helper
from neucb_agents.kernels.numba.simd import dot
from neucb_agents.kernels.views import Array, Drift

OFFSET_RATE, SLOPE_RATE, SLOPE_KEEP, LEVEL_RATE = 0.8, 0.15, 0.999, 0.02
PASSED_ON = 0.4
"""The other arms' offsets share this much of the square of a shortfall."""

FLOOR, CEILING, HANDICAP, MOST_WEIGHT = -1.5, 3.0, 0.0005, 0.97
"""The lead's bounds, what it loses in each round, and the most that it counts for."""

LATE_HANDICAP = 0.05
"""What the lead loses in a round whose reward came late."""


@helper
def _write_features(drift: Drift, r: int, row: Array) -> None:
    phi, level, variance = drift.features, drift.level[r], drift.variance[r]
    phi[0] = 1
    for i in range(len(level)):
        gap = row[i] - level[i]
        phi[1 + i] = gap / math.sqrt(variance[i] + LEVEL_RATE * gap * gap + 1e-300)
    shrink = 1 / math.sqrt(dot(phi, phi))
    for i in range(1, len(phi)):
        phi[i] *= shrink


@helper
def correct(drift: Drift, r: int, row: Array, means: Array, spread: Array) -> None:
    weight = min(drift.lead[r], MOST_WEIGHT)
    if weight <= 0:
        return
    _write_features(drift, r, row)
    for k in range(len(means)):
        means[k] = min(max(means[k] + weight * dot(drift.weights[r, k], drift.features), 0), 1)
        spread[k] *= 1 - weight


@helper
def learn(drift: Drift, r: int, row: Array, arm: int, y: float, predicted: float) -> None:
    is_prompt = True
    for i in range(len(row)):
        is_prompt &= row[i] == drift.asked[r, i]
    drift.asked[r, 0] = math.nan
    if not is_prompt:
        drift.lead[r] = max(drift.lead[r] - LATE_HANDICAP, FLOOR)
        return
    _write_features(drift, r, row)
    phi, weights = drift.features, drift.weights[r]
    error = y - min(max(predicted + dot(weights[arm], phi), 0), 1)
    lead = drift.lead[r] + (y - predicted) ** 2 - error**2 - HANDICAP
    drift.lead[r] = min(max(lead, FLOOR), CEILING)
    passed_on = PASSED_ON * min(error, 0) ** 2 / max(len(weights) - 1, 1)
    for k in range(len(weights)):
        weights[k, 0] += OFFSET_RATE * error if k == arm else passed_on
    slopes, level, variance = weights[arm, 1:], drift.level[r], drift.variance[r]
    for i in range(len(level)):
        slopes[i] = SLOPE_KEEP * slopes[i] + SLOPE_RATE * error * phi[1 + i]
        gap = row[i] - level[i]
        level[i] += LEVEL_RATE * gap
        variance[i] += LEVEL_RATE * (gap * gap - variance[i])
