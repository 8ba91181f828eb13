import math

import numpy as np

from neucb_agents.kernels.numba.compiling import check_features, compiled, inlined, row_of
from neucb_agents.kernels.views import Array

NEWTON_STEPS = 12


@inlined
def _logit(weights: Array, precision: Array, row: Array) -> tuple[float, float]:
    """Give the mean and the variance of a row's logit. The last weight is the intercept."""
    mean, variance = weights[len(row)], 1 / precision[len(row)]
    for j in range(len(row)):
        value = np.float64(row[j])
        mean, variance = mean + value * weights[j], variance + value * value / precision[j]
    return mean, variance


@inlined
def _sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


@compiled
def logistic_predict(weights: Array, precision: Array, x: Array) -> tuple[Array, Array]:
    check_features(x.shape[3], weights.shape[2] - 1)
    shape = (*x.shape[:2], max(weights.shape[1], x.shape[2]))
    means, deviations = np.empty(shape), np.empty(shape)
    for r, b, k in np.ndindex(shape):
        means[r, b, k], variance = _logit(
            row_of(weights[r], k), row_of(precision[r], k), row_of(x[r, b], k)
        )
        deviations[r, b, k] = math.sqrt(variance)
    return means, deviations


@compiled
def logistic_update(weights: Array, precision: Array, x: Array, arm: Array, target: Array) -> None:
    check_features(x.shape[3], weights.shape[2] - 1)
    for r in range(len(weights)):
        own, sharpness = row_of(weights[r], arm[r, 0]), row_of(precision[r], arm[r, 0])
        row, y = row_of(x[r, 0], arm[r, 0]), target[r, 0]
        before, variance = _logit(own, sharpness, row)
        logit, reach = 0.0, before + variance * (0.0 if y < 0 else 1.0 if y > 1 else y)
        for _ in range(NEWTON_STEPS):
            p = _sigmoid(logit)
            logit += (reach - variance * p - logit) / (1 + variance * p * (1 - p))
        step, curvature = (logit - before) / variance, _sigmoid(logit) * _sigmoid(-logit)
        for j in range(len(own)):
            value = np.float64(row[j]) if j < len(row) else 1.0
            own[j] += value / sharpness[j] * step
            sharpness[j] += value * value * curvature
