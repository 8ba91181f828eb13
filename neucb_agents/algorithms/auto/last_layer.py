"""A Bayesian regression on the hidden layer of AutoBandit's network."""

import math
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from neucb_agents.algorithms.auto.experts import Experts, RewardsSeen, no_experts
from neucb_agents.algorithms.auto.trainer import AveragingTrainer
from neucb_agents.kernels import views
from neucb_agents.kernels.loop.trainers import FULL_DECAY_UP_TO
from neucb_agents.kernels.torch.shapes import matmul
from neucb_agents.parts import COMPILED, GRAPH, Part, Plan, saved

MOST_UNITS, MOST_CELLS = 48, 60_000
"""With many arms it reads fewer units, to bound the covariances that a round reads."""

_MOST_SCALE = 15.0
"""The prior's deviation is the rewards' range, and at most this many times the noise's."""

_DECAY_FOR_NOISE = 10.0
"""By how much the network's weight decay grows if rewards are all noise.

That part fades as 1/√n, not 1/n, since it also damps the noise of the steps.
"""


class LastLayerExpert(Part, asks_for=COMPILED | GRAPH):
    """Regresses rewards of more than two values on a frozen copy of the most useful hidden units.

    It learns from a surprise in one round, where the network needs many, and it knows where in
    the space an arm has not been tried. The owner sets ``seen`` and the network's ``trainer``.
    """

    layer: Tensor = saved("layer")
    scales: Tensor = saved("scales")
    decay_factor: Tensor = saved("decay_factor")
    regression: Experts = saved("regression")
    seen: RewardsSeen
    trainer: AveragingTrainer

    def build(self) -> None:
        stack, net = self.stack, self.trainer.average
        units = max(1, min(MOST_UNITS, net.width, math.isqrt(MOST_CELLS // stack.arms)))
        self.layer = stack.full(0.0, net.dim + 1, units)
        self.regression = Experts([1.0], math.inf).attach(stack.derive(dim=units), seen=self.seen)
        self.scales, self.decay_factor = self.regression.scales, self.trainer.decay_factor

    def units(self, encoded: Tensor) -> Tensor:
        """Map ``(R, B, A, inputs)`` contexts to the frozen units."""
        sums = matmul(encoded.flatten(1, 2), self.layer[:, :-1]) + self.layer[:, -1:]
        return sums.relu().unflatten(1, encoded.shape[1:3])

    def refit(self) -> None:
        """Copy the network's units again, and redo the regression on the rounds that still hold."""
        is_real = ~self.seen.binary
        if not is_real.any():
            return
        span = self.seen.extremes.diff()[:, 0]
        scales = (span / self._noise().sqrt()).clamp_max(_MOST_SCALE)
        self.scales[is_real, 0] = scales[is_real]
        self.regression.restart(is_real[:, None])
        rows, arms, targets, kept = self.trainer.rounds_kept()
        even = torch.zeros_like(scales)
        for r in is_real.nonzero()[:, 0].tolist():
            self._freeze(r, rows[r, -512:])
            hidden = torch.addmm(self.layer[r, -1], rows[r], self.layer[r, :-1]).relu()
            errors = self._regress(r, hidden.double(), arms[r], targets[r], kept[r])
            even[r] = evenness(errors, len(errors))
        share = even * (self._noise() / self.seen.standard[:, 1].square()).clamp_max(1)
        rounds = kept.sum(1).clamp_min(FULL_DECAY_UP_TO).double() / FULL_DECAY_UP_TO
        self.decay_factor.copy_(1 + _DECAY_FOR_NOISE * share**1.5 * rounds.sqrt())

    def _freeze(self, r: int, rows: Tensor) -> None:
        """A unit's use is its deviation over these rows, times the size of its output weights."""
        net = self.trainer.average
        first, heads = net.theta[r].view(-1, net.width).tensor_split([net.dim + 1])
        deviations = torch.addmm(first[-1], rows, first[:-1]).relu().std(0, correction=0)
        use = deviations * heads[: self.regression.weights.shape[2]].norm(dim=0)
        self.layer[r] = first[:, use.argsort(descending=True, stable=True)[: self.layer.shape[2]]]

    def _regress(
        self, r: int, hidden: Tensor, arms: Tensor, targets: Tensor, kept: Tensor
    ) -> Tensor:
        """Go from the prior to the posterior in one step, and give the kept rounds' errors."""
        regression = self.regression
        weights, covariance = regression.weights[r, 0], regression.covariance[r, 0]
        centred = hidden - regression.centre[r].copy_(hidden.mean(0))
        square = centred.square().sum() / len(hidden)
        regression.gain[r] = square.rsqrt().where(square > 1e-20, 1)
        phi = pad(centred * regression.gain[r], (1, 0), value=1.0)
        both = torch.cat([phi, (targets - weights[0, 0])[:, None]], 1)
        owners = arms.clamp_max(len(weights) - 1).where(kept, len(weights))
        by_arm = both[owners.argsort(stable=True)].split(
            owners.bincount(minlength=len(weights) + 1).tolist()
        )
        sums = torch.stack([own.T @ own for own in by_arm[:-1]])
        gram, moments = sums[:, :-1, :-1], sums[:, -1:, :-1]
        precision = gram + (1 / covariance.diagonal(dim1=1, dim2=2)).diag_embed()
        posterior = torch.linalg.inv_ex(precision).inverse
        move = (posterior * moments).sum(2)
        covariance.copy_((posterior + posterior.mT) / 2), weights.add_(move)
        errors = (sums[:, -1, -1] - (move * moments[:, 0]).sum(1)).clamp_min(0)
        regression.errors[r, 0] = torch.stack([errors, gram[:, 0, 0]], 1)
        return torch.cat([own[:, -1] - own[:, :-1] @ step for own, step in zip(by_arm, move)])

    def _noise(self) -> Tensor:
        errors, counts = self.regression.errors[:, 0].sum(1).T
        return (errors + self.seen.standard[:, 1].square()) / (counts + 1)

    def _add_arm(self, old: Self) -> None:
        """With one more arm there may be fewer units, and then the regression starts again."""
        self.scales.copy_(old.scales), self.decay_factor.copy_(old.decay_factor)
        if self.layer.shape == old.layer.shape:
            self.layer.copy_(old.layer)
        elif len(self.trainer.buffer):
            self.regression.errors[:, :, : old.regression.errors.shape[2]] = old.regression.errors
            self.refit()

    def _plan(self, plan: Plan) -> None:
        plan.include(self.regression)

    def _compiled(self) -> views.LastLayerExpert:
        layer, regression = self.layer.numpy(), self.regression
        units = np.zeros(layer.shape[2], layer.dtype)
        return views.LastLayerExpert(layer, regression.arrays, regression.scratch(1), units)


def evenness(errors: Tensor, count: Tensor | int) -> Tensor:
    """Give 1 for normal errors, and less if a few are most of the sum: rare prizes are no noise."""
    ratio = errors.abs().sum(-1).square() / (count * errors.square().sum(-1) + 1e-300)
    return (math.pi / 2 * ratio).clamp_max(1)


def no_last_layer(dtype: np.dtype) -> views.LastLayerExpert:
    layer, scratch = np.empty((0, 0, 0), dtype), views.ExpertScratch(*np.empty((3, 0)))
    return views.LastLayerExpert(layer, no_experts(), scratch, np.empty(0, dtype))
