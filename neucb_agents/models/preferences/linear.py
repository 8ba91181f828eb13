"""Linear utilities, fitted to the outcomes of duels in one pass."""

import torch
from torch import Tensor

from neucb_agents.kernels.torch.logistic import posterior_logit
from neucb_agents.kernels.torch.shapes import one_hot, with_constant
from neucb_agents.models.preferences.base import PreferenceModel
from neucb_agents.parts import PerReplica, saved
from neucb_agents.uncertainty import Ridge

_LEAST_CURVATURE = 1e-12


class LinearPreferences(PreferenceModel):
    """Logistic regression on z = φ₁ − φ₂, by an online Laplace approximation.

    φ is an arm's row, or on a shared context that context and a 1, in the arm's own block. Each
    duel moves w to the mode of its cross-entropy plus ½‖w − w_old‖² in the norm of the Hessian so
    far, which starts as λI. Against a rival r, an arm has σ² = (φ − φ_r)ᵀV⁻¹(φ − φ_r), where
    V = λI + Σzzᵀ.
    """

    fit: Ridge = saved("fit")
    """Holds w and the Hessian."""

    confidence: Ridge = saved("confidence")
    """Holds V."""

    def __init__(self, regularization: PerReplica) -> None:
        self.__regularization = regularization

    def build(self) -> None:
        stack = self.stack
        size = stack.arms * (stack.dim + 1) if stack.shared else stack.dim
        regularization = stack.per_replica("regularization", self.__regularization, above=0)
        self.fit = Ridge(stack, size, regularization, per_arm=False)
        self.confidence = Ridge(stack, size, regularization, per_arm=False)

    def utilities(self, x: Tensor) -> Tensor:
        weights = self.fit.weights.view(len(x), 1, -1, self.stack.dim + self.stack.shared)
        return (with_constant(x.double(), weights.shape[3]) * weights).sum(3)

    def deviations(self, x: Tensor, rival: Tensor) -> Tensor:
        features = self._features(x)
        gaps = features - features.take_along_dim(rival[..., None, None], 2)
        return self.confidence.predict(gaps)[1]

    def learn(self, x: Tensor, pair: Tensor, won: Tensor) -> None:
        """The step is one of least squares, weighted by the loss's curvature at the new mode."""
        first, second = self._features(x).take_along_dim(pair[:, None, :, None], 2).chunk(2, 2)
        z, only_row = first - second, torch.zeros_like(pair[:, :1])
        before, deviation = (part[..., 0] for part in self.fit.predict(z))
        logit = posterior_logit(before, deviation**2, won)
        chance = logit.sigmoid()
        root = (chance * (1 - chance)).clamp_min(_LEAST_CURVATURE).sqrt()
        self.fit.learn(root[..., None, None] * z, only_row, root * logit + (won - chance) / root)
        self.confidence.learn(z, only_row, torch.zeros_like(won))

    def _features(self, x: Tensor) -> Tensor:
        """Give each arm's φ, ``(R, B, K, p)`` in float64."""
        stack = self.stack
        if not stack.shared:
            return x.double()
        blocks = one_hot(torch.arange(stack.arms, device=x.device), stack.arms)[..., None]
        return (blocks * with_constant(x.double(), stack.dim + 1)[..., None, :]).flatten(3)
