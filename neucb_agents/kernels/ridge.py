"""Ridge regression in square-root form: ``root`` is S with Z⁻¹ = SSᵀ, in float64.

Sherman–Morrison on Z⁻¹ itself loses all accuracy on collinear features; this form does not. There
are G models, 1 or one for each arm: ``root`` is ``(R, G, p, p)`` and ``weights`` ``(R, G, p)``.
Features one shorter than p get a constant 1.
"""

import torch
from torch import Tensor

from neucb_agents.kernels.dispatch import twinned
from neucb_agents.kernels.shapes import chosen, one_hot, with_constant
from neucb_agents.kernels.twins import ridge as twins


def whiten(root: Tensor, features: Tensor) -> Tensor:
    """Sᵀφ for ``(R, B, A, ·)`` features."""
    return torch.einsum("rbki,rkij->rbkj", with_constant(features.double(), root.shape[-1]), root)


@twinned(twins.ridge_predict)
def ridge_predict(root: Tensor, weights: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
    """The means wᵀφ and the deviations √(φᵀZ⁻¹φ)."""
    means = (with_constant(features.double(), root.shape[-1]) * weights[:, None]).sum(-1)
    return means, whiten(root, features).norm(dim=-1)


@twinned(twins.ridge_update)
def ridge_update(
    root: Tensor, weights: Tensor, log_det: Tensor, features: Tensor, arm: Tensor, target: Tensor
) -> None:
    """Add the played arm's features to Z, and move the weights to the new solution."""
    row = with_constant(chosen(features, arm).double(), root.shape[-1])
    phi = one_hot(arm[:, 0], root.shape[1])[..., None] * row  # zero for the other arms' models
    f = (phi[:, :, None] @ root)[:, :, 0]
    gain = (root @ f[..., None])[..., 0]
    variance = f.square().sum(-1, keepdim=True)
    s = 1 + variance
    weights += gain * (target[..., None] - (weights * phi).sum(-1, keepdim=True)) / s
    root.addcmul_(gain[..., None], (f / (s + s.sqrt()))[:, :, None], value=-1)
    log_det += variance.log1p().sum((1, 2))
