"""Bayesian logistic regression with a diagonal precision. The last weight is the intercept.

``weights`` and ``precision`` are ``(R, G, d + 1)``, with a model for each arm or one for all.
"""

import torch
from torch import Tensor

from neucb_agents.kernels.dispatch import compiled_as
from neucb_agents.kernels.numba import logistic as compiled
from neucb_agents.kernels.torch.shapes import chosen, one_hot, with_constant


@compiled_as(compiled.logistic_predict)
def logistic_predict(weights: Tensor, precision: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """Give the ``(R, B, K)`` means and deviations of the logits."""
    phi = with_constant(x.double(), weights.shape[2])
    means = torch.einsum("rbkp,rkp->rbk", phi, weights)
    return means, torch.einsum("rbkp,rkp->rbk", phi**2, 1 / precision).sqrt()


@compiled_as(compiled.logistic_update)
def logistic_update(
    weights: Tensor, precision: Tensor, x: Tensor, arm: Tensor, target: Tensor
) -> None:
    """Take the Laplace step. The new mode lies along φ/precision, so only its logit is sought."""
    played = one_hot(arm, weights.shape[1]).mT
    phi = with_constant(chosen(x, arm).double(), weights.shape[2]) * played
    direction, y = phi / precision, target.clamp(0, 1)[..., None]
    before, variance = ((phi * part).sum((1, 2), True) for part in (weights, direction))
    logit = posterior_logit(before, variance, y)
    weights += direction * ((logit - before) / variance)
    precision += phi**2 * (logit.sigmoid() * (-logit).sigmoid())


def posterior_logit(mean: Tensor, variance: Tensor, y: Tensor) -> Tensor:
    """The likeliest logit after the outcome ``y``, under a Gaussian prior, by Newton's method.

    From 0, where the sigmoid bends, its steps never overshoot.
    """
    logit, reach = torch.zeros_like(mean), mean + variance * y
    for _ in range(compiled.NEWTON_STEPS):
        reached = variance * (p := logit.sigmoid())
        logit = logit + (reach - reached - logit) / (1 + reached * (1 - p))
    return logit
