"""Loops that the twins share. A sparse vector is ``count`` entries of ``index`` and ``value``."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

Array = Any

compiled: Callable[[Callable[..., Any]], Any] = numba.njit(
    cache=True,
    nogil=True,
    error_model="numpy",
    # Sums may be reordered, but NaN and infinity must survive: they reveal divergence.
    fastmath={"reassoc", "contract", "arcp", "nsz"},
)


@compiled
def sparse_buffers(size: int, like: Array) -> tuple[Array, Array]:
    return np.zeros(size + 4, np.int64), np.zeros(size + 4, like.dtype)


@compiled
def gather(x: Array, size: int, index: Array, value: Array) -> int:
    """List the non-zero entries of ``x``, and a last one of 1 if ``size`` has room for it."""
    count = 0
    for i in range(len(x)):
        index[count], value[count] = i, x[i]
        count += x[i] != 0
    if size > len(x):
        index[count], value[count] = len(x), 1
        count += 1
    return count


@compiled
def add_rows(
    out: Array, matrix: Array, top: int, index: Array, value: Array, start: int, stop: int
) -> None:
    """out += Σ value[i] · matrix[top + index[i]], four rows at a time to spare the stores."""
    i = start
    while i + 4 <= stop:
        a, b, c, d = top + index[i], top + index[i + 1], top + index[i + 2], top + index[i + 3]
        p, q, r, s = value[i], value[i + 1], value[i + 2], value[i + 3]
        for j in range(len(out)):
            out[j] += p * matrix[a, j] + q * matrix[b, j] + r * matrix[c, j] + s * matrix[d, j]
        i += 4
    for rest in range(i, stop):
        a, p = top + index[rest], value[rest]
        for j in range(len(out)):
            out[j] += p * matrix[a, j]


@compiled
def add_outer(matrix: Array, top: int, index: Array, value: Array, count: int, row: Array) -> None:
    """matrix[top + index[i]] += value[i] · row."""
    for i in range(count):
        a, p = top + index[i], value[i]
        for j in range(len(row)):
            matrix[a, j] += p * row[j]


@compiled
def dot(matrix: Array, row: int, vector: Array) -> float:
    total = vector.dtype.type(0)
    for j in range(len(vector)):
        total += matrix[row, j] * vector[j]
    return total


@compiled
def square_norm(vector: Array, count: int) -> float:
    total = vector.dtype.type(0)
    for j in range(count):
        total += vector[j] * vector[j]
    return total


@compiled
def activate(hidden: Array, weights: Array, top: int, index: Array, value: Array, n: int) -> None:
    """The ReLU layer whose weights start at row ``top``."""
    zero = hidden.dtype.type(0)
    for j in range(len(hidden)):
        hidden[j] = zero
    add_rows(hidden, weights, top, index, value, 0, n)
    for j in range(len(hidden)):
        hidden[j] = zero if hidden[j] < zero else hidden[j]


@compiled
def back(delta: Array, hidden: Array, weights: Array, head: int, factor: float) -> None:
    """``factor`` times the output's derivative by each hidden unit's input."""
    zero, scale = delta.dtype.type(0), delta.dtype.type(factor)
    for j in range(len(delta)):
        slope = scale * weights[head, j]
        delta[j] = slope if hidden[j] > zero else zero


@compiled
def locate(sizes: tuple[int, ...], arm: int) -> tuple[int, int]:
    """The first input row and the output row of an arm, in weights viewed as ``(-1, width)``."""
    groups, inputs, _, heads, _ = sizes
    return (arm * inputs if groups > 1 else 0), groups * inputs + (arm if heads > 1 else 0)
