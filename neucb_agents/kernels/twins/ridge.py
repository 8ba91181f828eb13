import math

import numpy as np

from neucb_agents.kernels.twins.rows import (
    Array,
    add_rows,
    compiled,
    dot,
    gather,
    sparse_buffers,
    square_norm,
)

_TILE = 32
"""Rows of the root that every arm uses while they are in the cache."""


@compiled
def ridge_predict(root: Array, weights: Array, features: Array) -> tuple[Array, Array]:
    replicas, groups, size = weights.shape
    batch, rows = features.shape[1:3]
    arms = max(groups, rows)
    means, deviations = np.zeros((replicas, batch, arms)), np.empty((replicas, batch, arms))
    index, value = np.zeros((arms, size + 1), np.int64), np.zeros((arms, size + 1))
    counts, done, f = np.zeros(arms, np.int64), np.zeros(arms, np.int64), np.empty((arms, size))
    for r, b in np.ndindex(replicas, batch):
        matrix = root[r].reshape(-1, size)
        f.fill(0)
        for k in range(arms):
            counts[k], done[k] = gather(features[r, b, k % rows], size, index[k], value[k]), 0
            for i in range(counts[k]):
                means[r, b, k] += weights[r, k % groups, index[k, i]] * value[k, i]
        tile = _TILE if groups == 1 else size
        for end in range(tile, size + tile, tile):
            for k in range(arms):
                stop = done[k]
                while stop < counts[k] and index[k, stop] < end:
                    stop = min(stop + 4, counts[k])
                add_rows(f[k], matrix, k % groups * size, index[k], value[k], done[k], stop)
                done[k] = stop
        for k in range(arms):
            deviations[r, b, k] = math.sqrt(square_norm(f[k], size))
    return means, deviations


@compiled
def ridge_update(
    root: Array, weights: Array, log_det: Array, features: Array, arm: Array, target: Array
) -> None:
    replicas, groups, size = weights.shape
    index, value = sparse_buffers(size, weights)
    f = np.empty(size)
    for r in range(replicas):
        matrix, w = root[r, arm[r, 0] % groups], weights[r, arm[r, 0] % groups]
        count = gather(features[r, 0, arm[r, 0] % features.shape[2]], size, index, value)
        f.fill(0)
        add_rows(f, matrix, 0, index, value, 0, count)
        error = target[r, 0]
        for i in range(count):
            error -= w[index[i]] * value[i]
        variance = square_norm(f, size)
        s = 1 + variance
        step, shrink = error / s, 1 / (s + math.sqrt(s))
        for i in range(size - 1, -1, -1):  # backwards, to begin with the rows still in the cache
            gain = dot(matrix, i, f)
            w[i] += gain * step
            for j in range(size):
                matrix[i, j] -= gain * shrink * f[j]
        log_det[r] += math.log1p(variance)
