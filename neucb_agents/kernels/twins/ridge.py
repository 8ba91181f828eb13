import math

import numpy as np

from neucb_agents.kernels.twins.rows import Array, compiled, dot, inlined


@inlined
def _load(phi: Array, row: int, features: Array) -> None:
    for j in range(len(features)):
        phi[row, j] = features[j]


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
def _add_four(variances: Array, matrix: Array, row: int, phi: Array, arm: int, reach: int) -> None:
    """Four arms that share a model, for one reading of the row."""
    a = b = c = d = 0.0
    for j in range(reach):
        cell = matrix[row, j]
        a, b = a + cell * phi[arm, j], b + cell * phi[arm + 1, j]
        c, d = c + cell * phi[arm + 2, j], d + cell * phi[arm + 3, j]
    for offset, total in enumerate((a, b, c, d)):
        variances[arm + offset] += total * total


@compiled
def ridge_predict(root: Array, weights: Array, features: Array) -> tuple[Array, Array]:
    replicas, groups, size = weights.shape
    batch, rows = features.shape[1:3]
    arms = max(groups, rows)
    means, deviations = np.empty((replicas, batch, arms)), np.empty((replicas, batch, arms))
    phi, variances = np.ones((arms + 3, size)), np.empty(arms + 3)
    for r, b in np.ndindex(replicas, batch):
        matrix = root[r].reshape(-1, size)
        variances.fill(0)
        for k in range(arms):
            _load(phi, k, features[r, b, k % rows])
            means[r, b, k] = dot(phi, k, weights[r, k % groups])
        for group in range(groups):
            for i in range(size):
                if groups > 1:
                    f = _row_times(matrix, group * size + i, phi, group, _reach(i, size))
                    variances[group] += f * f
                else:
                    for k in range(0, arms, 4):
                        _add_four(variances, matrix, i, phi, k, _reach(i, size))
        for k in range(arms):
            deviations[r, b, k] = math.sqrt(variances[k])
    return means, deviations


@compiled
def ridge_update(
    root: Array, weights: Array, log_det: Array, features: Array, arm: Array, target: Array
) -> None:
    replicas, groups, size = weights.shape
    phi, gain = np.ones((1, size)), np.empty(size)
    for r in range(replicas):
        matrix, w = root[r, arm[r, 0] % groups], weights[r, arm[r, 0] % groups]
        _load(phi, 0, features[r, 0, arm[r, 0] % features.shape[2]])
        gain.fill(0)
        after = 1.0
        for i in range(size):
            f = _row_times(matrix, i, phi, 0, _reach(i, size))
            before, after = after, after + f * f
            scale = 1 / math.sqrt(before * after)
            keep, mix = before * scale, f * scale
            for j in range(_reach(i, size)):
                cell = matrix[i, j]
                matrix[i, j] = keep * cell - mix * gain[j]
                gain[j] += f * cell
        step = (target[r, 0] - dot(phi, 0, w)) / after
        for j in range(size):
            w[j] += step * gain[j]
        log_det[r] += math.log(after)
