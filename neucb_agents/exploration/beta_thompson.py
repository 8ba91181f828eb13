"""Thompson sampling from Beta posteriors. SciPy has their quantiles, so it works on the host."""

from typing import Any

import numpy as np
import torch
from scipy import special
from torch import Tensor

from neucb_agents.exploration.thompson import Thompson
from neucb_agents.exploration.win_probabilities import win_probabilities
from neucb_agents.kernels.torch.exploration import greedy
from neucb_agents.kernels.torch.wins import wins_on_grid
from neucb_agents.uncertainty import Belief

_TAIL, _STEPS = 1e-9, np.linspace(0, 1, 1024) ** 3


class BetaThompson(Thompson):
    """Draws from the Beta with the belief's mean and variance, in the ``binary`` replicas."""

    _TAKES_OFFSETS = False

    binary: Tensor
    """The model's own ``(R, 1, 1)`` flags, which the agent sets here."""

    def read(self, model: Any, x: Tensor) -> Belief:
        return model.belief(x, False)

    def draw(self, belief: Belief, mask: Tensor) -> Tensor:
        noise = self._normal(*mask.shape[1:])
        gaussian = belief.means + belief.spread * noise
        if not self.binary.any():
            return greedy(gaussian, mask)
        draws = special.betaincinv(*_shapes(belief), special.ndtr(noise.cpu().numpy()))
        return greedy(torch.from_numpy(draws).to(noise.device).where(self.binary, gaussian), mask)

    def distribution(self, belief: Belief, mask: Tensor) -> Tensor:
        """Only the mask differs between rounds, so rounds with the same are worked out once."""
        masks, places = mask.unique(dim=1, return_inverse=True)
        first = Belief(*(part[:, :1] for part in belief))
        wins = [self._wins(first, one) for one in masks.split(1, 1)]
        return torch.cat(wins, 1)[:, places]

    def _wins(self, belief: Belief, mask: Tensor) -> Tensor:
        (a, b), allowed = _shapes(belief), mask.cpu().numpy()
        low, high = (
            (special.betaincinv(a, b, level) * allowed).max(2, keepdims=True)
            for level in (_TAIL, 1 - _TAIL)
        )
        below = special.betainc(
            a[..., None], b[..., None], (low + (high - low) * _STEPS)[:, :, None]
        )
        wins = wins_on_grid(torch.from_numpy(below).to(mask.device).log(), mask)
        return wins.where(self.binary, win_probabilities(*belief, mask))


def _shapes(belief: Belief) -> tuple[np.ndarray, np.ndarray]:
    means, deviations = (part.cpu().numpy() for part in belief)
    total = means * (1 - means) / deviations**2 - 1
    return means * total, (1 - means) * total
