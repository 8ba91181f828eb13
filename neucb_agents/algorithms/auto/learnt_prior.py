"""A Bayesian linear model whose prior is fitted to the evidence of all its arms."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from neucb_agents.algorithms.auto.experts import Experts
from neucb_agents.parts import COMPILED, GRAPH, saved

_STEPS = 2
_SLOPE_GUESS, _INTERCEPT_GUESS = (0.3, 0.3), (1.0, 0.02)
"""For each variance, how many weights a first guess counts for, and that guess."""

_POOLING, _NOISE_GUESS = 6.0, 0.3
"""How many weights the slopes' common variance counts for in one feature's, and how many rounds
the rewards' variance counts for in the noise."""

_LEAST_VARIANCE, _MOST_VARIANCE, _NONE = 1e-4, 1e6, 1e-9


class Evidence(NamedTuple):
    """For each of ``(R, G)`` arms: the diagonal blocks of Σφφᵀ, and Σyφ and Σy²."""

    gram: Tensor
    moments: Tensor
    squares: Tensor


class LearntExpert(Experts, asks_for=COMPILED | GRAPH):
    """Each arm's weights are drawn around a mean that the arms share, with a learnt variance.

    The variances take MacKay's (1992) steps towards the greatest marginal likelihood. On rewards
    of two values the evidence is only approximate, so there the slopes have one variance and the
    mean 0. On others, each feature has a variance and a mean of its own. Only the first expert's
    prior is learnt.
    """

    prior: Tensor = saved("prior")

    def learn_prior(self) -> None:
        """Change the prior, and with it the posterior, which keeps the same evidence."""
        evidence, binary = self._evidence(), self.seen.binary[:, None, None]
        first_mean, first_variance = self._first_prior()[:, 0, :1].unbind(2)
        mean, variances = self.prior[:, 0].unbind(2)
        covariance = self.covariance[:, 0].unflatten(2, (-1, self.covariance.shape[4]))
        weights, errors = self.weights[:, 0], self.errors[:, 0, :, 0]
        mean_variance = _joined(first_variance, variances[:, :1].masked_fill(binary, _NONE))
        spent_on_mean, has_arms = torch.zeros_like(first_mean), weights.shape[1] > 1
        for _ in range(_STEPS):
            noise = self._mean_noise(errors).masked_fill(binary, 1)
            determined = (1 - _diagonal(covariance) / variances).clamp_min(0).sum(1, True)
            energy = (weights - mean).square().sum(1, True) / noise
            variances = _variances(energy, (determined - spent_on_mean).clamp_min(0), binary)
            variances = variances if has_arms else _joined(first_variance, variances)
            covariance = torch.linalg.inv_ex(evidence.gram + self._blocks(1 / variances)).inverse
            if has_arms:
                mean, spent_on_mean = self._shared_mean(
                    evidence, covariance, variances, first_mean, mean_variance
                )
                size = mean[..., 1:].square().sum(2, True) / noise
                slopes = size / (spent_on_mean[..., 1:].sum(2, True) + 1) * ~binary
                mean_variance = _joined(first_variance, slopes.clamp_min(_NONE).expand_as(mean))
            pull = evidence.moments + mean / variances
            weights = _times(covariance, pull)
            explained = (pull * weights - mean.square() / variances).sum(2)
            errors = (evidence.squares - explained).clamp_min(0) * ~binary[..., 0]
        self.covariance[:, 0] = ((covariance + covariance.mT) / 2).flatten(2, 3)
        self.weights[:, 0], self.errors[:, 0, :, 0] = weights, errors
        self.prior[:, 0] = torch.stack([mean, variances], 2)

    def _evidence(self) -> Evidence:
        """Take the prior out of the posterior."""
        (mean, variances), weights = self.prior[:, 0].unbind(2), self.weights[:, 0]
        covariance = self.covariance[:, 0].unflatten(2, (-1, self.covariance.shape[4]))
        precision = torch.linalg.inv_ex(covariance).inverse
        pull = _times(precision, weights)
        explained = (pull * weights - mean.square() / variances).sum(2)
        gram = precision - self._blocks(1 / variances)
        return Evidence(gram, pull - mean / variances, self.errors[:, 0, :, 0] + explained)

    def _shared_mean(
        self, evidence: Evidence, covariance: Tensor, variances: Tensor, first: Tensor, own: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Give the posterior of the arms' mean, and how far the data determine each entry.

        Its prior has the mean ``first`` and the variances ``own``.
        """
        inverse = self._blocks(1 / variances)
        scale = inverse.diagonal(dim1=3, dim2=4)
        precision = (inverse - scale[..., None] * covariance * scale[..., None, :]).sum(1, True)
        doubt = torch.linalg.inv_ex(precision + self._blocks(1 / own)).inverse
        pull = _times(covariance, evidence.moments).sum(1, True) / variances + first / own
        return _times(doubt, pull), 1 - _diagonal(doubt) / own

    def _mean_noise(self, errors: Tensor) -> Tensor:
        total = _NOISE_GUESS * self.seen.standard[:, 1].square() + errors.sum(1)
        return (total / (_NOISE_GUESS + self.errors[:, 0, :, 1].sum(1)))[:, None, None]

    def _blocks(self, diagonal: Tensor) -> Tensor:
        return diagonal.unflatten(-1, (-1, self.covariance.shape[4])).diag_embed()

    def _current_prior(self) -> Tensor:
        return self.prior

    def _add_arm(self, old: Self) -> None:
        """The new arm has the first prior, and so is tried."""
        super()._add_arm(old)
        arms, size = old.weights.shape[2], self.stack.dim + 1
        self.prior[:, :, :arms, :, :size] = old.prior[..., :size]


def _variances(energy: Tensor, determined: Tensor, binary: Tensor) -> Tensor:
    """A variance is the weights' sum of squares, over how many of them the data determine."""

    def estimate(energy: Tensor, count: Tensor, weight: float, guess: float | Tensor) -> Tensor:
        return (energy + weight * guess) / (count + weight)

    pooled = estimate(energy[..., 1:].sum(2, True), determined[..., 1:].sum(2, True), *_SLOPE_GUESS)
    slopes = pooled.where(binary, estimate(energy, determined, _POOLING, pooled))
    variances = _joined(estimate(energy, determined, *_INTERCEPT_GUESS), slopes)
    return variances.clamp(_LEAST_VARIANCE, _MOST_VARIANCE)


def _joined(intercept: Tensor, slopes: Tensor) -> Tensor:
    """Take the first entry from one, and the rest from the other."""
    return torch.cat([intercept[..., :1], slopes[..., 1:]], -1)


def _times(blocks: Tensor, vectors: Tensor) -> Tensor:
    return (blocks * vectors.unflatten(-1, (-1, 1, blocks.shape[-1]))).sum(-1).flatten(-2)


def _diagonal(blocks: Tensor) -> Tensor:
    return blocks.diagonal(dim1=-2, dim2=-1).flatten(-2)
