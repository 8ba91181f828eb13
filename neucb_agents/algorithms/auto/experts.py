"""Bayesian linear models: probit for rewards of two values, and else Gaussian.

Both keep a Gaussian over the weights, whose covariance is in units of the noise. A probit update
matches the posterior's moments (Graepel et al., 2010).
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from neucb_agents.kernels import views
from neucb_agents.kernels.dispatch import compiled_as
from neucb_agents.kernels.numba import experts as compiled
from neucb_agents.kernels.torch.shapes import matmul, normal_cdf, one_hot
from neucb_agents.parts import COMPILED, GRAPH, Operand, Part, saved

MOST_CELLS = 200_000
"""How many covariances a round may read. Past that they are block-diagonal, to bound the cost."""


class RewardsSeen(Part, Operand, asks_for=COMPILED | GRAPH):
    """Tracks whether rewards have only two values, and their scale, in the loss's own tensors."""

    structure = views.RewardsSeen
    extremes: Tensor = saved("extremes")
    moments: Tensor = saved("moments")
    ends: Tensor = saved("ends")
    standard: Tensor
    binary: Tensor
    exclusive: Tensor

    def build(self) -> None:
        self.extremes, self.moments = (self.stack.full(0, n, dtype=torch.float64) for n in (2, 3))

    def observe(self, target: Tensor) -> Tensor:
        """Take in ``(R,)`` targets, and say where the earlier ones have changed their meaning.

        Two values count as 0 and 1, and a lone one as the nearer of those.
        """
        (least, most), (count, mean, squares) = self.extremes.T, self.moments.T
        is_new = (count > 0) & (target != least) & (target != most)
        is_third = is_new & (least < most) & self.binary
        swaps_ends = is_new & (least == most) & ((target < least) != (least > 0.5))
        extremes = torch.stack([least.minimum(target), most.maximum(target)], 1)
        self.extremes.copy_(extremes.where(count[:, None] > 0, target[:, None]))
        gap = target - mean
        mean += gap / count.add_(1)
        squares += gap * (target - mean)
        self.standard.copy_(torch.stack([mean, (squares / count).sqrt().where(squares > 0, 1)], 1))
        self.binary.logical_and_(~is_third)
        has_two = least < most
        self.ends[:, 0] = (least - 1.0 * (~has_two & (least > 0.5))) * self.binary
        self.ends[:, 1] = (most - least).where(has_two & self.binary, 1)
        return is_third | swaps_ends

    def outcome(self, target: Tensor) -> Tensor:
        """Give what the members are to learn from ``(R, n)`` targets."""
        y = (target - self.ends[:, :1]) / self.ends[:, 1:]
        return (y > 0.5).double().where(self.binary[:, None], y)


class Experts(Part, Operand, asks_for=COMPILED | GRAPH):
    """Bayesian linear models that differ in how much they expect the context to matter.

    That is each one's scale, in units of the noise. The owner sets ``seen``.
    """

    structure = views.Experts
    weights: Tensor = saved("weights")
    covariance: Tensor = saved("covariance")
    errors: Tensor = saved("errors")
    centre: Tensor = saved("centre")
    gain: Tensor = saved("gain")
    prior: Tensor
    scales: Tensor
    seen: RewardsSeen

    def __init__(self, scales: Sequence[float], most_cells: float = MOST_CELLS) -> None:
        self.__scales, self.__most_cells = scales, most_cells

    def build(self) -> None:
        stack, count, size = self.stack, len(self.__scales), self.stack.dim + 1
        column = np.count_nonzero(self.__scales) * stack.arms * size
        widest = max(1, int(min(size, self.__most_cells / column)))
        pieces = math.ceil(size / widest)
        block = math.ceil(size / pieces)
        shape = (count, stack.arms if stack.shared else 1, pieces * block)
        stack.reserve(8 * math.prod(shape) * (block + 1), "The committee", "Use committee=False")
        self.weights, self.covariance, self.errors, self.centre = (
            stack.full(0, *own, dtype=torch.float64)
            for own in (shape, (*shape, block), (*shape[:2], 2), (stack.dim,))
        )
        self.gain = stack.full(1, dtype=torch.float64)
        self.prior = stack.full(0, *shape[:2], 2, shape[2], dtype=torch.float64)
        self.scales = self.gain.new_tensor([self.__scales] * stack.replicas)
        self.restart(torch.ones_like(self.seen.binary[:, None]))

    def restart(self, which: Tensor) -> None:
        """Put the ``(R, G or 1)`` arms back to the first prior."""
        prior = self.prior
        torch.where(which[:, None, :, None, None], self._first_prior(), prior, out=prior)
        self.drop_evidence(which)

    def drop_evidence(self, which: Tensor) -> None:
        (weights, covariance), which = self._as_posterior(self.prior), which[:, None, :, None]
        torch.where(which, weights, self.weights, out=self.weights)
        torch.where(which[..., None], covariance, self.covariance, out=self.covariance)
        self.errors.masked_fill_(which, 0)

    def predict(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Give each expert's ``(R, B, K, M)`` means, and their variances."""
        phi, size = self._features(x), self.covariance.shape[4]
        f = torch.einsum("rbkp,rmkp->rbkm", phi, self.weights)
        pieces, blocks = phi.unflatten(3, (-1, size)), self.covariance.unflatten(3, (-1, size))
        variance = torch.einsum("rbkni,rmknij,rbknj->rbkm", pieces, blocks, pieces).clamp_min(0)
        probability = normal_cdf(f / (1 + variance).sqrt())
        rise = (normal_cdf(f + 2 * variance.sqrt()) - probability) / 2
        binary = self.seen.binary[:, None, None, None]
        variance = torch.where(binary, rise.square(), variance * self._noise())
        return probability.where(binary, f), variance

    def update(self, row: Tensor, arm: Tensor, y: Tensor, kept: Tensor | bool = True) -> Tensor:
        """Learn from the ``kept`` ``(R, 1, d)`` rows, and give the ``(R, M)`` predictions made."""
        binary, size = self.seen.binary[:, None], self.covariance.shape[4]
        played = one_hot(arm, self.weights.shape[2]) & kept
        place = arm.clamp_max(played.shape[2] - 1)[..., None, None]
        phi = self._features(row[:, None])[:, 0]
        weights = self.weights.take_along_dim(place, 2)[:, :, 0]
        blocks = self.covariance.take_along_dim(place[..., None], 2)[:, :, 0]
        direction = (matmul(blocks.unflatten(2, (-1, size)), phi.unflatten(2, (-1, size, 1))))[
            ..., 0
        ]
        f, total = (weights * phi).sum(2), 1 + (direction.flatten(2) * phi).sum(2).clamp_min(0)

        sign, root = 2 * y - 1, total.sqrt()
        z = (sign * f / root).clamp_min(compiled.LEAST_MARGIN)
        ratio = (-z * z / 2).exp() / (math.sqrt(2 * math.pi) * normal_cdf(z))
        step = (sign * ratio / root).where(binary, (y - f) / total)
        shrink = (ratio * (ratio + z)).where(binary, 1) / total

        outer = direction[..., None] * direction[..., None, :]
        change = (shrink[..., None, None, None] * outer).flatten(2, 3)
        move = step[..., None] * direction.flatten(2)
        self.weights.addcmul_(played[..., None], move[:, :, None])
        self.covariance.addcmul_(played[..., None, None], change[:, :, None], value=-1)
        self.errors[..., 0].add_(played * ((y - f) * step * ~binary)[..., None])
        self.errors[..., 1].add_(played)
        return normal_cdf(f / root).where(binary, f)

    def refit(self, rows: Tensor, arms: Tensor, targets: Tensor, kept: Tensor) -> None:
        """Centre and scale the contexts by all the rounds so far, and learn the ``kept`` again."""
        square = rows.var(1, correction=0).sum(1)
        self.centre.copy_(rows.mean(1))
        self.gain.copy_(square.rsqrt().where(square > 1e-10 * rows.square().mean(1).sum(1), 1))
        self.prior.copy_(self._current_prior())
        relearn(self, self.seen, *(part.contiguous() for part in (rows, arms, targets, kept)))

    def scratch(self, members: int) -> views.ExpertScratch:
        features, direction = np.zeros((2, self.weights.shape[3]))
        return views.ExpertScratch(features, direction, np.zeros(members))

    def _first_prior(self) -> Tensor:
        binary, prior = self.seen.binary[:, None, None], torch.zeros_like(self.prior)
        prior[..., 1, :] = self.scales.square()[..., None, None]
        prior[..., 0, 0] = self.seen.standard[:, :1, None] * ~binary
        prior[..., 1, 0] = torch.where(binary, 1.0, compiled.REAL_INTERCEPT_VARIANCE)
        return prior

    def _current_prior(self) -> Tensor:
        return self._first_prior()

    def _as_posterior(self, prior: Tensor) -> tuple[Tensor, Tensor]:
        """Give the weights and the covariance that a prior stands for."""
        means, variances = prior.unbind(3)
        blocks = variances.unflatten(3, (-1, self.covariance.shape[4])).diag_embed()
        return means, blocks.flatten(3, 4)

    def _forget(self, keep: float) -> None:
        """The precision becomes keep·Σ⁻¹ + (1 − keep)·Σ₀⁻¹, in a form that allows Σ₀ a 0."""
        (start, prior), size = self._as_posterior(self._current_prior()), self.covariance.shape[4]
        prior, blocks = (part.unflatten(3, (-1, size)) for part in (prior, self.covariance))
        variances = prior.diagonal(dim1=4, dim2=5)
        mixed = keep * prior + (1 - keep) * blocks + (variances == 0).diag_embed()
        moved = (self.weights - start).unflatten(3, (-1, size, 1))
        solved = torch.linalg.solve_ex(mixed, torch.cat([blocks, moved], 5)).result
        faded, moved = (variances[..., None] * solved).split([size, 1], 5)
        self.covariance.copy_(((faded + faded.mT) / 2).flatten(3, 4))
        self.weights.copy_(start + keep * moved.flatten(3))
        self.errors.mul_(keep)

    def _features(self, x: Tensor) -> Tensor:
        """The features are a 1, the context at about unit norm, and zeros to fill a block."""
        scaled = (x.double() - self.centre[:, None, None]) * self.gain[:, None, None, None]
        return pad(pad(scaled, (1, 0), value=1.0), (0, self.weights.shape[3] - 1 - x.shape[3]))

    def _noise(self) -> Tensor:
        """The noise's ``(R, 1, G, M)`` variance is an arm's own, or that of all arms if greater."""
        errors, counts = self.errors.unbind(3)
        is_far_below = (self.seen.extremes[:, 1] < compiled.FAR_BELOW).double()
        start = self.seen.standard[:, 1].square() + compiled.UNSEEN_PRIZE**2 * is_far_below
        pooled = (start[:, None, None] + errors.sum(2, True)) / (1 + counts.sum(2, True))
        return pooled.maximum((errors + pooled) / (counts + 1)).mT[:, None]

    def _add_arm(self, old: Self) -> None:
        """Copy the old arms' models. Blocks that have shrunk keep the covariances they cover."""
        if old.centre.shape != self.centre.shape:  # other features, which its owner has refitted
            return
        self.restart(torch.ones_like(self.seen.binary[:, None]))
        arms, size = old.weights.shape[2], self.stack.dim + 1
        self.centre.copy_(old.centre), self.gain.copy_(old.gain)
        self.errors[:, :, :arms] = old.errors
        self.weights[:, :, :arms, :size] = old.weights[..., :size]
        before, block = old.covariance.shape[4], self.covariance.shape[4]
        rows = torch.arange(size)[:, None]
        columns = rows // block * block + torch.arange(block)
        is_known = (columns // before == rows // before) & (columns < size)
        kept = old.covariance[:, :, :, rows, columns % before] * is_known.to(self.gain.device)
        self.covariance[:, :, :arms, :size] = kept


@compiled_as(compiled.relearn)
def relearn(
    experts: Experts, seen: RewardsSeen, rows: Tensor, arms: Tensor, targets: Tensor, kept: Tensor
) -> None:
    """Start again from the prior, and learn from the ``kept`` of ``(R, n)`` stored rounds."""
    experts.drop_evidence(torch.ones_like(seen.binary[:, None]))
    rounds = rows, arms, seen.outcome(targets), kept[..., None]
    for one in zip(*(part.split(1, 1) for part in rounds)):
        experts.update(*one)


def no_experts() -> views.Experts:
    """Give a view with empty arrays of the usual types, so that AutoBandit compiles once."""
    return views.Experts._make(np.empty((0,) * rank) for rank in (4, 5, 4, 2, 1, 5, 2))
