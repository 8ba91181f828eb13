"""Ridge regression in square-root form. Features one shorter than the model get a constant 1.

Sherman–Morrison on Z⁻¹ itself loses all accuracy on collinear features, even in float64. Carlson's
update of its triangular root T does not, and it makes one pass over half a matrix.
"""

import torch
from torch import Tensor

from neucb_agents.kernels.dispatch import compiled_as
from neucb_agents.kernels.numba import ridge as compiled
from neucb_agents.kernels.torch.shapes import chosen, matmul, with_constant
from neucb_agents.kernels.views import RidgeFactor


def whiten(root: Tensor, features: Tensor) -> Tensor:
    """Tφ for ``(R, B, A, ·)`` features."""
    return torch.einsum("rkij,rbkj->rbki", root, with_constant(features.double(), root.shape[-1]))


@compiled_as(compiled.ridge_predict)
def ridge_predict(ridge: RidgeFactor, features: Tensor) -> tuple[Tensor, Tensor]:
    """The means wᵀφ and the deviations √(φᵀZ⁻¹φ)."""
    root, weights = ridge.root, ridge.weights
    means = (with_constant(features.double(), root.shape[-1]) * weights[:, None]).sum(-1)
    return means, whiten(root, features).norm(dim=-1)


@compiled_as(compiled.ridge_update)
def ridge_update(ridge: RidgeFactor, features: Tensor, arm: Tensor, target: Tensor) -> None:
    """Add the played arm's features to Z, and move the weights to the new solution."""
    root, weights, log_det = ridge.root, ridge.weights, ridge.log_det
    model = torch.arange(len(root), device=root.device), arm[:, 0] % root.shape[1]
    phi, rows = with_constant(chosen(features, arm).double(), root.shape[-1]), root[model]
    f = matmul(rows, phi.mT)
    after, gains = 1 + f.square().cumsum(1), (f * rows).cumsum(1)
    before = torch.nn.functional.pad(after[:, :-1], (0, 0, 1, 0), value=1.0)
    rows *= (before / after).sqrt()
    rows[:, 1:] -= (f / (before * after).sqrt())[:, 1:] * gains[:, :-1]
    root[model] = rows
    error = target - (weights[model] * phi[:, 0]).sum(1, keepdim=True)
    weights[model] += gains[:, -1] * error / after[:, -1]
    log_det += after[:, -1, 0].log()


@compiled_as(compiled.ridge_forget)
def ridge_forget(ridge: RidgeFactor, regularization: Tensor, keep: float) -> None:
    """Make Z into λI + ``keep``·(Z − λI), and shrink Σyφ alike.

    The new root is L⁻¹T, where LLᵀ = keep·I + (1 − keep)·λTTᵀ. That matrix has its eigenvalues
    between ``keep`` and 1, so no accuracy is lost however uneven Z is.
    """
    root, added = ridge.root, (1 - keep) * regularization
    mixed = matmul(root, root.mT).mul_(added[..., None])
    mixed.diagonal(dim1=2, dim2=3).add_(keep)
    root.copy_(torch.linalg.solve_triangular(torch.linalg.cholesky_ex(mixed).L, root, upper=False))
    pull = matmul(root.mT, matmul(root, ridge.weights[..., None]))[..., 0]
    ridge.weights.sub_(added * pull)
    ridge.log_det.copy_(-(root.diagonal(dim1=2, dim2=3) ** 2 * regularization).log().sum((1, 2)))
