import math

import numpy as np

from neucb_agents.kernels.numba import layers
from neucb_agents.kernels.numba.compiling import compiled, copy, helper, inlined, row_of
from neucb_agents.kernels.numba.losses import blown_up, needed_outputs, to_slopes
from neucb_agents.kernels.views import Array, Batch, Dropout, Layers, Loss, Samples, Tape

WINDOWS = 4096
"""How many different dropout masks there are."""


def new_batch(net: Layers, size: int, features: int) -> Batch:
    contexts, gradient = np.empty((size, features), net.theta.dtype), np.zeros_like(net.theta[0])
    return Batch(contexts, np.empty(size, np.int64), np.empty(size), gradient)


@inlined
def store(samples: Samples, r: int, x: Array, arm: int, target: float) -> None:
    slot = samples.stored[r] % samples.rows.shape[1]
    copy(samples.rows[r, slot], row_of(x, arm))
    samples.arms[r, slot], samples.targets[r, slot] = arm, target
    samples.stored[r] += 1


@helper
def fetch(
    batch: Batch, samples: Samples, r: int, draws: Array, newest: bool, fading: float, since: Array
) -> None:
    """Copy one replica's samples before any is used, so that the waits for memory overlap."""
    rows, arms, targets, stored = samples
    slots = rows.shape[1]
    count = min(stored[r], slots)
    for b in range(len(draws)):
        n = int(draws[b] * count)
        if newest and not b:
            n = (stored[r] - 1) % slots
        elif fading:
            age = int(-math.log1p(draws[b] * math.expm1(-fading * count)) / fading)
            n = (stored[r] - 1 - min(age, count - 1)) % slots
        if since is not None:
            recent = stored[r] - since[r, min(arms[r, n], since.shape[1] - 1)]
            if recent < count and (stored[r] - 1 - n) % slots >= recent:
                n = (stored[r] - 1 - int(draws[b] * count % 1 * recent)) % slots
        batch.played[b], batch.targets[b] = arms[r, n], targets[r, n]
        copy(batch.contexts[b], rows[r, n])


@inlined
def _drop(values: Array, pool: Array, r: int, draw: float) -> None:
    mask = pool[r, int(draw * WINDOWS) :]
    for i in range(len(values)):
        values[i] *= mask[i]


@helper
def add_batch_gradient(
    net: Layers,
    tape: Tape,
    r: int,
    batch: Batch,
    draws: Array,
    loss: Loss,
    dropout: Dropout | None,
) -> None:
    """Dropout is for a network with one hidden layer."""
    last = layers.layer_count(tape) - 1
    needed, slopes = tape.index[last], tape.numbers[layers.INPUT, last]
    for b in range(len(batch.played)):
        arm, target = batch.played[b], batch.targets[b]
        if dropout is not None:
            _drop(batch.contexts[b], dropout.input_pool, r, draws[1, b])
        layers.set_input(net, tape, batch.contexts[b])
        layers.forward_hidden(net, tape, r, arm)
        if dropout is not None and dropout.active[r]:
            _drop(layers.last_hidden(tape), dropout.hidden_pool, r, draws[2, b])
        count = tape.places[last, layers.COUNT] = needed_outputs(loss, net, r, arm, needed)
        for k in range(count):
            slopes[k] = layers.output(net, tape, r, needed[k])
        if blown_up(slopes[0], target):
            net.failed[r] = True
        to_slopes(loss, r, arm, target, slopes, count, net.scale / len(batch.played))
        layers.backward(net, tape, r)
        if dropout is not None and dropout.active[r]:
            _drop(layers.factors(tape, 0).delta, dropout.hidden_pool, r, draws[2, b])
        layers.add_gradient(tape, batch.gradient, 1.0)


@compiled
def remember(samples: Samples, x: Array, arm: Array, target: Array, keep: Array | None) -> None:
    for r in range(len(x)):
        if keep is not None and not keep[r, 0]:
            continue
        store(samples, r, x[r, 0], arm[r, 0], target[r, 0])
