"""A correction for streams whose last few rounds say more than all the rest."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from neucb_agents.kernels import views
from neucb_agents.kernels.numba import drift as compiled
from neucb_agents.kernels.torch.shapes import one_hot
from neucb_agents.parts import COMPILED, GRAPH, Part, saved
from neucb_agents.uncertainty import Belief


class Drift(Part, asks_for=COMPILED | GRAPH):
    """Regresses the committee's errors on 0/1 rewards, by large steps that never shrink.

    Each arm has an offset, which follows its last few errors, and a slope on how far each feature
    is from its recent ``level``. A surprising miss also raises the other arms' offsets, so that
    they are tried. ``lead`` sums how much better rewards were predicted with the correction than
    without, in square error. It has a say only while that is above 0, which on a shuffled stream it
    seldom is.

    The correction goes stale within a few rounds. So it learns only from a *prompt* reward, which
    is one for the context that a choice was last ``asked`` for. The owner sets ``binary``.
    """

    weights: Tensor = saved("weights")
    level: Tensor = saved("level")
    variance: Tensor = saved("variance")
    lead: Tensor = saved("lead")
    binary: Tensor
    asked: Tensor

    def build(self) -> None:
        stack = self.stack
        self.weights, self.level, self.variance = (
            stack.full(0, *shape, dtype=torch.float64)
            for shape in ((stack.arms, 1 + stack.dim), (stack.dim,), (stack.dim,))
        )
        self.lead = stack.full(compiled.FLOOR, dtype=torch.float64)
        self.asked = stack.full(math.nan, stack.dim)

    def note(self, x: Tensor) -> None:
        if x.shape[1]:
            self.asked.copy_(x[:, -1, 0].detach())

    def correct(self, x: Tensor, means: Tensor, spread: Tensor) -> Belief:
        weight = (self.lead.clamp(0, compiled.MOST_WEIGHT) * self.binary)[:, None, None]
        moved = means + weight * (self._features(x[:, :, 0]) @ self.weights.mT)
        return Belief(moved.clamp(0, 1).where(weight > 0, means), spread * (1 - weight))

    def learn(self, x: Tensor, arm: Tensor, y: Tensor, predicted: Tensor) -> None:
        """Learn from a round, for whose played arm the committee ``predicted`` this mean."""
        is_prompt, arms = (x[:, 0, 0] == self.asked).all(1), self.stack.arms
        is_on = (self.binary & is_prompt)[:, None]
        self.asked.fill_(math.nan)
        phi, played = self._features(x[:, :, 0]), one_hot(arm, arms)[:, 0] & is_on
        correction = (self.weights * phi).sum(2).gather(1, arm)
        error = (y - (predicted + correction).clamp(0, 1)) * is_on
        gain = (y - predicted).square() - error.square() - compiled.HANDICAP
        gain = gain.where(is_on, -compiled.LATE_HANDICAP)[:, 0] * self.binary
        self.lead.add_(gain).clamp_(compiled.FLOOR, compiled.CEILING)

        passed_on = compiled.PASSED_ON * error.clamp_max(0).square() / max(arms - 1, 1)
        offsets, slopes = self.weights[..., 0], self.weights[..., 1:]
        offsets += (compiled.OFFSET_RATE * error).where(played, passed_on)
        step = compiled.SLOPE_RATE * error[..., None] * phi[..., 1:]
        slopes.copy_((compiled.SLOPE_KEEP * slopes + step).where(played[..., None], slopes))

        gap = x[:, 0, 0] - self.level
        self.level.add_(gap * is_on, alpha=compiled.LEVEL_RATE)
        self.variance.add_((gap.square() - self.variance) * is_on, alpha=compiled.LEVEL_RATE)

    def _features(self, rows: Tensor) -> Tensor:
        """Give a 1, and then the ``(R, B, d)`` rows' z-scores at a norm below 1."""
        gap = rows - self.level[:, None]
        z = gap / (self.variance[:, None] + compiled.LEVEL_RATE * gap.square() + 1e-300).sqrt()
        return pad(normalize(pad(z, (1, 0), value=1.0), dim=2)[..., 1:], (1, 0), value=1.0)

    def _compiled(self) -> views.Drift:
        state = (self.weights, self.level, self.variance, self.lead, self.asked)
        return views.Drift._make([*(t.numpy() for t in state), np.zeros(1 + self.stack.dim)])


def no_drift(dtype: np.dtype) -> views.Drift:
    table, row = np.empty((0, 0)), np.empty(0)
    return views.Drift(np.empty((0, 0, 0)), table, table, row, np.empty((0, 0), dtype), row)
