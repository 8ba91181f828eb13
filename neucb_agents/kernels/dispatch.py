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

from neucb_agents.kernels.views import as_arrays, as_tensor

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

_WORTH_TIMING = 1 << 15
"""Elements in the first argument below which a call is surely brief."""

_WORTH_SHARING = 1e-3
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


def twinned(twin: Any, trains: bool = False) -> Callable[[Kernel], Kernel]:
    """Give a kernel a twin, which gets the same arguments with tensors as NumPy views.

    A first argument that is a network reaches the twin as its weights and its ``shallow`` sizes.
    A twin that ``trains`` runs with denormals flushed to zero: once a loss saturates or a unit
    dies, they would slow it many times over.
    """
    call = functools.partial(_flushed, twin) if trains else twin
    cost: dict[tuple[int, ...], float] = {}

    def decorate(definition: Kernel) -> Kernel:
        @functools.wraps(definition)
        def kernel(first: Any, *rest: Any) -> Any:
            head = (first,) if type(first) is Tensor else (first.theta, first.shallow)
            if not (_use_twins and head[0].is_cpu) or head[-1] is None:
                return definition(first, *rest)
            arguments = as_arrays(head + rest)
            if arguments[0].size < _WORTH_TIMING or torch.get_num_threads() == 1:
                result = call(*arguments)
            else:
                shape = arguments[0].shape
                parts = torch.get_num_threads() if cost.get(shape, 0) > _WORTH_SHARING else 1
                result, cost[shape] = _share(call, arguments, min(parts, shape[0]))
            if type(result) is tuple:
                return tuple(map(as_tensor, result))
            return None if result is None else as_tensor(result)

        return cast(Kernel, kernel)

    return decorate


def _flushed(twin: Any, *arguments: Any) -> Any:
    already = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        return twin(*arguments)
    finally:
        torch.set_flush_denormal(already)


def _timed(twin: Any, arguments: list[Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return twin(*arguments), time.perf_counter() - start


def _share(twin: Any, arguments: list[Any], parts: int) -> tuple[Any, float]:
    """Split the replicas among threads. They are independent, so the result is the same."""
    if parts == 1:
        return _timed(twin, arguments)
    ends = [len(arguments[0]) * part // parts for part in range(parts + 1)]
    pieces = [
        [a[start:stop] if isinstance(a, np.ndarray) else a for a in arguments]
        for start, stop in pairwise(ends)
    ]
    others = [_pool(os.getpid()).submit(_timed, twin, piece) for piece in pieces[1:]]
    results, seconds = zip(_timed(twin, pieces[0]), *(other.result() for other in others))
    if isinstance(results[0], tuple):
        return tuple(map(np.concatenate, zip(*results))), sum(seconds)
    return None if results[0] is None else np.concatenate(results), sum(seconds)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process: a fork does not inherit threads."""
    return ThreadPoolExecutor(os.cpu_count(), "neucb")
