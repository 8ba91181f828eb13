"""The least time that a round could take: its operations and bytes over measured rates."""

import time
from functools import cache

import torch


def _best(work, repeats=9):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


@cache
def flop_rate(dtype):
    square = torch.ones(512, 512, dtype=dtype)
    return 2 * 512**3 / _best(lambda: square @ square)


def byte_rates(size):
    """Bytes a second when reading, and when rewriting, a working set of ``size`` bytes."""
    data = torch.ones(max(size, 1 << 19) // 4)
    return data.nbytes / _best(data.sum), data.nbytes / _best(data.neg_)


def counts(agent):
    """A replica's operations, bytes read, bytes rewritten and bytes of state, for one round.

    Contexts count as dense, so a sparse one can beat this. ``act`` and ``update`` each pass over
    what they need once.
    """
    name, arms, dim = type(agent).__name__, agent.stack.arms, agent.stack.dim
    if name in ("NeuralUCB0", "NeuralEpsilonGreedy0"):
        cells = agent.net.theta.shape[1] ** 2 // 2  # a triangle
        return (2 * arms + 6) * cells, 8 * cells, 8 * cells, 8 * cells
    if name in ("LinUCB", "LinTS"):
        cells = (dim + 1) ** 2 // 2
        return (2 * arms + 6) * cells, 8 * arms * cells, 8 * cells, 8 * arms * cells
    if name in ("NeuSquareCB", "NeuFastCB"):
        block = (dim + 2) * agent.network.width
        return (2 * arms + 4) * block, 4 * arms * block, 4 * block, 4 * arms * block
    if name in ("NeuralUCB", "NeuralTS", "NeuralEpsilonGreedy"):
        block, passes = (dim + 2) * agent.network.width, 1 + (name != "NeuralEpsilonGreedy")
        size = 4 * arms * block
        flops = (2 * passes * arms + 4 * agent.training.batch_size + 12 * arms) * block
        return flops, passes * size, 3 * size, (2 + passes) * size
    return None


def floor(agent):
    """(operations, bytes, seconds) for each run and round, or None if there is no count."""
    if (counted := counts(agent)) is None:
        return None
    flops, read, rewritten, state = counted
    reading, rewriting = byte_rates(state * agent.stack.replicas)
    dtype = torch.float32 if hasattr(agent, "training") else torch.float64
    seconds = max(flops / flop_rate(dtype), read / reading + rewritten / rewriting)
    return flops, read + rewritten, seconds
