import math

import numpy as np

from neucb_agents.kernels.numba.compiling import clear, compiled, copy, helper, inlined, row_of
from neucb_agents.kernels.numba.simd import dot
from neucb_agents.kernels.views import Array, Regression, RidgeFactor


@inlined
def _reach(row: int, size: int) -> int:
    """How far to read along a triangular row: a few zeros more leave no ragged end to the loop."""
    return min(size, (row | 15) + 1)


@inlined
def _row_times(matrix: Array, row: int, phi: Array, arm: int, reach: int) -> float:
    total = 0.0
    for j in range(reach):
        total += matrix[row, j] * phi[arm, j]
    return total


@inlined
def _add_tile(variances: Array, matrix: Array, row: int, phi: Array, arm: int) -> None:
    """Add two rows' squares for four arms that share a model, reading each number once."""
    below = min(row + 1, len(matrix) - 1)
    a = b = c = d = e = f = g = h = 0.0
    for j in range(_reach(below, len(matrix))):
        upper, lower = matrix[row, j], matrix[below, j]
        a, e = a + upper * phi[arm, j], e + lower * phi[arm, j]
        b, f = b + upper * phi[arm + 1, j], f + lower * phi[arm + 1, j]
        c, g = c + upper * phi[arm + 2, j], g + lower * phi[arm + 2, j]
        d, h = d + upper * phi[arm + 3, j], h + lower * phi[arm + 3, j]
    for offset, (first, second) in enumerate(((a, e), (b, f), (c, g), (d, h))):
        variances[arm + offset] += first * first + (below > row) * second * second


@inlined
def _rotation(f: float, before: float) -> tuple[float, float, float]:
    """How much a row keeps of itself and takes of the gain, and the new 1 + Σf²."""
    after = before + f * f
    scale = 1 / math.sqrt(before * after)
    return before * scale, f * scale, after


@inlined
def _rotate_one(matrix: Array, row: int, phi: Array, gain: Array, before: float) -> float:
    f = _row_times(matrix, row, phi, 0, _reach(row, len(matrix)))
    keep, mix, after = _rotation(f, before)
    for j in range(_reach(row, len(matrix))):
        cell = matrix[row, j]
        matrix[row, j] = keep * cell - mix * gain[j]
        gain[j] += f * cell
    return after


@inlined
def _rotate_two(matrix: Array, row: int, phi: Array, gain: Array, before: float) -> float:
    reach, f, g = _reach(row + 1, len(matrix)), 0.0, 0.0
    for j in range(reach):
        f, g = f + matrix[row, j] * phi[0, j], g + matrix[row + 1, j] * phi[0, j]
    keep, mix, between = _rotation(f, before)
    keep_lower, mix_lower, after = _rotation(g, between)
    for j in range(reach):
        upper, lower, total = matrix[row, j], matrix[row + 1, j], gain[j]
        matrix[row, j] = keep * upper - mix * total
        total += f * upper
        matrix[row + 1, j] = keep_lower * lower - mix_lower * total
        gain[j] = total + g * lower
    return after


@compiled
def new_regression(factor: RidgeFactor, arms: int, linked: int) -> Regression:
    """A view with scratch arrays for these ``arms``, and for the covariance of ``linked`` arms."""
    size = factor.weights.shape[2]
    features, variances = np.ones((arms + 3, size)), np.empty(max(arms + 3, size))
    return Regression(
        factor, features, variances, np.empty((linked, size)), np.empty((linked, linked))
    )


@inlined
def regress(ridge: Regression, r: int, with_spread: bool, means: Array, deviations: Array) -> None:
    """Write each arm's mean, and perhaps its deviation, from its row of ``ridge.features``."""
    (root, weights, _), phi, variances = ridge.factor, ridge.features, ridge.variances
    arms, size = len(means) * with_spread, phi.shape[1]
    for k in range(len(means)):
        means[k] = dot(phi[k], row_of(weights[r], k))
    clear(variances[: arms + 3])
    if root.shape[1] > 1:
        for k in range(arms):
            for i in range(size):
                f = _row_times(root[r, k], i, phi, k, _reach(i, size))
                variances[k] += f * f
    else:
        for i in range(0, size, 2):
            for k in range(0, arms, 4):
                _add_tile(variances, root[r, 0], i, phi, k)
    for k in range(arms):
        deviations[k] = math.sqrt(variances[k])


@inlined
def add_to_ridge(ridge: Regression, r: int, arm: int, target: float) -> None:
    """Learn from one round, whose features are the first row of ``ridge.features``."""
    (root, weights, log_det), phi = ridge.factor, ridge.features
    matrix, w, size = row_of(root[r], arm), row_of(weights[r], arm), phi.shape[1]
    gain, after = ridge.variances[:size], 1.0
    clear(gain)
    for i in range(0, size - 1, 2):
        after = _rotate_two(matrix, i, phi, gain, after)
    if size % 2:
        after = _rotate_one(matrix, size - 1, phi, gain, after)
    step = (target - dot(phi[0], w)) / after
    for j in range(size):
        w[j] += step * gain[j]
    log_det[r] += math.log(after)


@helper
def draw_errors(ridge: Regression, r: int, noise: Array, errors: Array) -> None:
    """Joint errors for arms that share the one model, as ``Thompson.draw`` makes them.

    They come from the arms' covariance if the view has space for it, and else from drawn weights.
    """
    root, phi, (_, _, weights, whitened, lower) = ridge.factor.root[r, 0], ridge.features, ridge
    size, largest = len(root), 0.0
    if not len(lower):
        clear(weights)
        for i in range(size):
            for j in range(i + 1):
                weights[j] += noise[i] * root[i, j]
        for k in range(len(errors)):
            errors[k] = dot(weights, phi[k])
        return
    for k in range(len(errors)):
        for i in range(size):
            whitened[k, i] = _row_times(root, i, phi, k, _reach(i, size))
        largest = max(largest, dot(whitened[k], whitened[k]))
    for k in range(len(errors)):  # Cholesky's factor, a row at a time
        for j in range(k + 1):
            left = dot(whitened[k], whitened[j]) - dot(lower[k], lower[j, :j])
            lower[k, j] = (
                left / lower[j, j] if j < k else math.sqrt(max(left, 0) + 1e-12 * largest + 1e-200)
            )
        errors[k] = dot(noise, lower[k, : k + 1])


@compiled
def ridge_predict(factor: RidgeFactor, features: Array) -> tuple[Array, Array]:
    arms = max(factor.weights.shape[1], features.shape[2])
    ridge, shape = new_regression(factor, arms, 0), (*features.shape[:2], arms)
    means, deviations = np.empty(shape), np.empty(shape)
    for r, b in np.ndindex(features.shape[:2]):
        for k in range(arms):
            copy(ridge.features[k], row_of(features[r, b], k))
        regress(ridge, r, True, means[r, b], deviations[r, b])
    return means, deviations


@compiled
def ridge_update(factor: RidgeFactor, features: Array, arm: Array, target: Array) -> None:
    ridge = new_regression(factor, 1, 0)
    for r in range(len(features)):
        copy(ridge.features[0], row_of(features[r, 0], arm[r, 0]))
        add_to_ridge(ridge, r, arm[r, 0], target[r, 0])


@inlined
def _fade_root(root: Array, added: float, keep: float, lower: Array) -> None:
    """Turn T into L⁻¹T, where LLᵀ = keep·I + added·TTᵀ. ``lower`` is scratch space for L."""
    for i in range(len(root)):
        for j in range(i + 1):
            left = added * dot(root[i], root[j, : j + 1]) - dot(lower[i], lower[j, :j])
            lower[i, j] = left / lower[j, j] if j < i else math.sqrt(left + keep)
    for i in range(len(root)):
        row = root[i]
        for j in range(i):
            share, above = lower[i, j], root[j]
            for k in range(_reach(j, len(root))):
                row[k] -= share * above[k]
        for k in range(i + 1):
            row[k] /= lower[i, i]


@compiled
def ridge_forget(factor: RidgeFactor, regularization: Array, keep: float) -> None:
    size = factor.weights.shape[2]
    lower, pull = np.empty((size, size)), np.empty(size)
    clear(factor.log_det)
    for r, group in np.ndindex(factor.weights.shape[:2]):
        root, weights = factor.root[r, group], factor.weights[r, group]
        prior = regularization[r, 0, 0]
        _fade_root(root, (1 - keep) * prior, keep, lower)
        clear(pull)
        for i in range(size):
            whitened = dot(weights, root[i, : i + 1])
            for j in range(i + 1):
                pull[j] += whitened * root[i, j]
            factor.log_det[r] -= math.log(root[i, i] ** 2 * prior)
        for j in range(size):
            weights[j] -= (1 - keep) * prior * pull[j]
