"""Runs a kernel's Numba twin where it applies, and its torch definition elsewhere."""

import functools
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

_WORTH_SHARING = 250e-6
"""Seconds of work that repay waking other threads."""

_use_twins = True


@contextmanager
def torch_only() -> Iterator[None]:
    """Run the torch definitions even on the CPU, as a GPU would."""
    global _use_twins
    before, _use_twins = _use_twins, False
    try:
        yield
    finally:
        _use_twins = before


def twinned(twin: Any) -> Callable[[Kernel], Kernel]:
    """Give a kernel a twin, which gets the same arguments with tensors as NumPy views.

    A first argument that is a network reaches the twin as its weights and its ``shallow`` sizes.
    """
    cost: dict[tuple[int, ...], float] = {}

    def decorate(definition: Kernel) -> Kernel:
        @functools.wraps(definition)
        def kernel(first: Any, *rest: Any) -> Any:
            head = (first,) if type(first) is Tensor else (first.theta, first.shallow)
            if not (_use_twins and head[0].is_cpu) or head[-1] is None:
                return definition(first, *rest)
            arguments = [a.numpy() if type(a) is Tensor else a for a in (*head, *rest)]
            shape: Any = arguments[0].shape  # type: ignore[union-attr]
            parts = 1
            if cost.get(shape, 0) > _WORTH_SHARING:
                parts = min(shape[0], torch.get_num_threads())
            timed = _run(twin, arguments) if parts == 1 else _share(twin, arguments, parts)
            result, cost[shape] = timed
            if isinstance(result, tuple):
                return tuple(map(torch.from_numpy, result))
            return None if result is None else torch.from_numpy(result)

        return cast(Kernel, kernel)

    return decorate


def _run(twin: Any, arguments: list[Any]) -> tuple[Any, float]:
    """Call a twin with denormals flushed: once a loss saturates, they would slow it many times."""
    flushing = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        start = time.perf_counter()
        return twin(*arguments), time.perf_counter() - start
    finally:
        torch.set_flush_denormal(flushing)


def _share(twin: Any, arguments: list[Any], parts: int) -> tuple[Any, float]:
    """Split the replicas among threads. They are independent, so the result is the same."""
    ends = [len(arguments[0]) * part // parts for part in range(parts + 1)]
    pieces = [
        [a[start:stop] if isinstance(a, np.ndarray) else a for a in arguments]
        for start, stop in pairwise(ends)
    ]
    others = [_pool(os.getpid()).submit(_run, twin, piece) for piece in pieces[1:]]
    results, seconds = zip(_run(twin, pieces[0]), *(other.result() for other in others))
    if isinstance(results[0], tuple):
        return tuple(map(np.concatenate, zip(*results))), sum(seconds)
    return None if results[0] is None else np.concatenate(results), sum(seconds)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process: a fork does not inherit threads."""
    return ThreadPoolExecutor(os.cpu_count(), "neucb")
