"""The ways to compile a function, and the small loops that kernels share."""

import gc
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core.ccallback import CFunc
from numba.extending import overload

from neucb_agents.kernels.numba.caching import KernelCache
from neucb_agents.kernels.numba.linking import HelperCompiler
from neucb_agents.kernels.views import Array

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # Sums may be reordered, but NaN and infinity must survive: they reveal divergence.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}
_UNCOUNTED = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True}
_HELPER: dict[str, Any] = _UNCOUNTED | {"pipeline_class": HelperCompiler}
Decorator = Callable[[Callable[..., Any]], Any]
helper: Decorator = numba.njit(**_HELPER, forceinline=False)
"""Marks a helper: only kernels call it, and it allocates nothing, so it counts no references."""

inlined: Decorator = numba.njit(**_HELPER, forceinline=True)
"""Marks a helper whose call would cost more than its work."""

macro: Decorator = numba.njit(inline="always")
"""Marks a helper that returns a view, and so must be expanded in its caller."""


def compiled(function: Callable[..., Any]) -> Any:
    """Mark a kernel: a function that Python calls."""
    kernel: Any = numba.njit(**_OPTIONS)(function)
    kernel._cache = KernelCache(function)
    return kernel


def addressable(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a helper as a C function, which kernels can call by its ``address``."""
    options = _UNCOUNTED | {"no_cfunc_wrapper": False}
    c_function: Any = CFunc(function, (signature.args, signature.return_type), {}, options)
    c_function._cache = KernelCache(function)
    was_collecting = gc.isenabled()
    gc.disable()  # with torch imported, collecting would be a tenth of the time
    try:
        c_function.compile()
    finally:
        if was_collecting:
            gc.enable()
    return c_function


def by_view(versions: dict[type, Callable[..., Any]], otherwise: Any = None) -> Any:
    """A helper whose version is chosen, when its caller compiles, by its first argument's type."""

    def stub(*arguments: Any) -> Any:
        raise NotImplementedError("Only kernels can call this")

    @overload(stub, jit_options=cast(Any, {"forceinline": True, **_HELPER}), strict=False)
    def choose(first: Any, *rest: Any) -> Any:
        return versions.get(getattr(first, "instance_class", type(None)), otherwise)

    return stub


@inlined
def gather(x: Array, scale: float, index: Array, value: Array) -> Any:
    """List the non-zero entries of ``x``, times ``scale``, and count them."""
    count, factor = numba.uint64(0), value.dtype.type(scale)
    for i in range(len(x)):
        index[count], value[count] = i, factor * x[i]
        count += numba.uint64(x[i] != 0)
    return numba.int64(count)


@inlined
def copy(target: Array, source: Array) -> None:
    for j in range(len(source)):
        target[j] = source[j]


@inlined
def clear(vector: Array) -> None:
    for j in range(len(vector)):
        vector[j] = 0


@inlined
def check_features(given: int, expected: int) -> None:
    """Refuse rows of the wrong length, which a user's hook may have passed to a model."""
    if given != expected:
        raise ValueError("The contexts do not have the number of features that the model has")


@macro
def row_of(x: Array, arm: int) -> Array:
    """Give an arm's own row of ``(A, d)`` contexts, or the shared one."""
    return x[arm if len(x) > 1 else 0]
