import math

import numpy as np

from neucb_agents.kernels.numba.compiling import check_features, compiled, copy, inlined
from neucb_agents.kernels.numba.simd import dot
from neucb_agents.kernels.views import Array

LEAST_NEW = 1e-6
"""How much of a context's squared length must lie outside the basis for it to join."""


@inlined
def _kernel(product: float, own: float, theirs: float, is_rbf: bool) -> float:
    """Give the kernel of two contexts, from their inner product and their squared lengths."""
    if is_rbf:
        return math.exp(2 * product - own - theirs)
    cosine = min(max((product + 1) / math.sqrt((own + 1) * (theirs + 1)), -1.0), 1.0)
    return (math.sqrt(1 - cosine**2) + 2 * (math.pi - math.acos(cosine)) * cosine) / (2 * math.pi)


@compiled
def coordinates(whitener: Array, basis: Array, rows: Array, is_rbf: bool) -> Array:
    check_features(rows.shape[2], basis.shape[2])
    budget = basis.shape[1]
    found, similarities = np.zeros((*rows.shape[:2], budget)), np.empty(budget)
    for r, n in np.ndindex(rows.shape[:2]):
        row = rows[r, n]
        own = dot(row, row)
        for i in range(budget):
            if whitener[r, i, i] == 0:  # the rest of the basis is unused
                break
            other = basis[r, i]
            similarities[i] = _kernel(dot(row, other), own, dot(other, other), is_rbf)
        for i in range(budget):
            if whitener[r, i, i] == 0:
                break
            found[r, n, i] = dot(similarities, whitener[r, i, : i + 1])
    return found


@compiled
def extend_basis(whitener: Array, basis: Array, size: Array, row: Array, phi: Array) -> None:
    for r in range(len(basis)):
        own, place = phi[r, 0], max(size[r, 0], 0)
        outside = 1 - dot(own, own)
        if not (outside > LEAST_NEW and place < len(own)):
            continue
        length, line = math.sqrt(outside), np.zeros(len(own))
        for i in range(place):
            for j in range(i + 1):
                line[j] -= own[i] * whitener[r, i, j] / length
        line[place], own[place] = 1 / length, length
        copy(whitener[r, place], line)
        copy(basis[r, place], row[r, 0])
        size[r, 0] += 1
