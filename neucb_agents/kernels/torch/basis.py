"""A kernel's features, as coordinates in a basis of contexts that grows up to a budget.

``basis`` is ``(R, budget, d)``. ``whitener`` is the inverse of the Cholesky factor of its kernel
matrix, whose unused rows are 0. All are contiguous and in float64.
"""

import math

from torch import Tensor

from neucb_agents.kernels.dispatch import compiled_as
from neucb_agents.kernels.numba import basis as compiled
from neucb_agents.kernels.numba.basis import LEAST_NEW
from neucb_agents.kernels.torch.shapes import matmul, one_hot


@compiled_as(compiled.coordinates)
def coordinates(whitener: Tensor, basis: Tensor, rows: Tensor, is_rbf: bool) -> Tensor:
    """Give the ``(R, n, budget)`` features of ``(R, n, d)`` rows, under the RBF or the NTK."""
    products = matmul(rows, basis.mT)
    own, theirs = rows.square().sum(2, True), basis.square().sum(2)[:, None]
    if is_rbf:
        return matmul((2 * products - own - theirs).exp(), whitener.mT)
    cosine = ((products + 1) / ((own + 1) * (theirs + 1)).sqrt()).clamp(-1, 1)
    sine, angle = (1 - cosine**2).sqrt(), math.pi - cosine.acos()
    return matmul((sine + 2 * angle * cosine) / (2 * math.pi), whitener.mT)


@compiled_as(compiled.extend_basis)
def extend_basis(whitener: Tensor, basis: Tensor, size: Tensor, row: Tensor, phi: Tensor) -> None:
    """If a row is new and there is room, add it to the basis, and to its own coordinates ``phi``.

    All of the basis before it has 0 on the new coordinate.
    """
    budget, outside = basis.shape[1], 1 - phi.square().sum(2, True)
    is_new = (outside > LEAST_NEW) & (size < budget)[..., None]
    length = outside.clamp_min(LEAST_NEW).sqrt()
    place = size.clamp(0, budget - 1)
    unit = one_hot(place, budget).double() * is_new
    line = (unit - matmul(phi, whitener)) / length
    for table, new in ((whitener, line), (basis, row)):
        index = place[..., None].expand_as(new)
        table.scatter_(1, index, new.where(is_new, table.gather(1, index)))
    size += is_new[..., 0]
    phi += length * unit
