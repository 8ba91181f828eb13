import math

import numpy as np

from neucb_agents.kernels.twins.rows import (
    Array,
    activate,
    compiled,
    dot,
    gather,
    inlined,
    sparse_buffers,
)
from neucb_agents.kernels.twins.simd import spread_row, sum_rows
from neucb_agents.kernels.twins.training import BLOWN_UP, descend

WINDOWS = 4096
"""How many different dropout masks there are."""


@inlined
def _softmax_slopes(slopes: Array, arms: int, arm: int, hit: float, batch: int) -> None:
    """Turn the logits in ``slopes[1:]`` into the loss's derivatives by them."""
    top = -np.inf
    for k in range(arms):
        top = top if k == arm else max(top, slopes[1 + k])
    others = 0.0
    for k in range(arms):
        slopes[1 + k] = math.exp(min(slopes[1 + k] - top, 80.0))
        others += 0.0 if k == arm else slopes[1 + k]
    total = others + slopes[1 + arm]
    for k in range(arms):
        paying = hit if k == arm else (1 - hit) * slopes[1 + k] / others
        slopes[1 + k] = (slopes[1 + k] / total - paying) / batch


@compiled
def two_head_steps(
    theta: Array,
    sizes: tuple[int, ...],
    rows: Array,
    arms: Array,
    targets: Array,
    count: Array,
    draws: Array,
    moments: Array,
    steps_done: int,
    rate: Array,
    decay: Array,
    heads: int,
    keep: Array,
    standard: Array,
    binary: Array,
    exclusive: Array,
    failed: Array,
) -> None:
    _, inputs, width, outputs, _ = sizes
    replicas, steps, _, batch = draws.shape
    zero = theta.dtype.type(0)
    index, value = sparse_buffers(inputs, theta)
    used, slopes = np.arange(heads - 1, outputs + 1), np.empty(heads + 1, theta.dtype)
    dropped, flat = np.empty(inputs - 1, theta.dtype), np.zeros(theta.shape[1], theta.dtype)
    hidden, delta = np.empty(width, theta.dtype), np.empty(width, theta.dtype)
    gradient = flat.reshape(-1, width)
    for r, step in np.ndindex(replicas, steps):
        weights, stored = theta[r].reshape(-1, width), min(count[r], rows.shape[1])
        live = 1 + heads * (exclusive[r] and outputs > heads)  # the played output, then the softmax
        for b in range(batch):
            n = int(draws[r, step, 0, b] * stored) if step or b else (count[r] - 1) % rows.shape[1]
            mask = keep[r, 0, int(draws[r, step, 1, b] * WINDOWS) :]
            for i in range(inputs - 1):
                dropped[i] = rows[r, n, i] * mask[i]
            nonzero = gather(dropped, inputs, index, value)
            activate(hidden, weights, 0, index, value, nonzero)
            mask = keep[r, 1 if binary[r] else 2, int(draws[r, step, 2, b] * WINDOWS) :]
            for j in range(width):
                hidden[j], delta[j] = hidden[j] * mask[j], zero
            used[0], y = arms[r, n] % heads, targets[r, n]
            for k in range(live):
                slopes[k] = dot(weights, inputs + used[k], hidden)
            f = float(slopes[0])
            failed[r] |= not abs(f) <= BLOWN_UP
            real = f - (y - standard[r, 0]) / standard[r, 1]
            slopes[0] = (1 / (1 + math.exp(-f)) - y if binary[r] else real) / batch
            if live > 1:
                _softmax_slopes(slopes, heads, used[0], y, batch)
            sum_rows(delta, weights, used, slopes, inputs, 0, live)
            spread_row(hidden, gradient, used, slopes, inputs, 0, live)
            for j in range(width):
                through = delta[j] * mask[j]
                delta[j] = through if hidden[j] > zero else zero
            spread_row(delta, gradient, index, value, 0, 0, nonzero)
        descend(theta[r], flat, moments[r], steps_done + step + 1, rate[r], decay[r])
