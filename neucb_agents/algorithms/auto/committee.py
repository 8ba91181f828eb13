"""Bayesian regressions that vote beside AutoBandit's network."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neucb_agents.algorithms.auto.alarm import Alarm, no_alarm
from neucb_agents.algorithms.auto.experts import Experts, RewardsSeen, no_experts
from neucb_agents.algorithms.auto.last_layer import LastLayerExpert, evenness, no_last_layer
from neucb_agents.algorithms.auto.learnt_prior import LearntExpert
from neucb_agents.algorithms.auto.trainer import AveragingTrainer
from neucb_agents.algorithms.auto.two_heads import TwoHeadLoss
from neucb_agents.algorithms.auto.votes import Votes
from neucb_agents.kernels import views
from neucb_agents.kernels.numba import committee as compiled
from neucb_agents.kernels.torch.shapes import chosen
from neucb_agents.parts import COMPILED, GRAPH, Part, Plan, saved
from neucb_agents.uncertainty import Belief

_SCALES, _FIRST_EDITION_SCALES = (0.6, 0.0), (0.0, 0.22, 1.2, 12.0)
_VOTE_RATE, _EXPERT_LOGITS, _NETWORK_LOGIT = 2.5, [0.0, -2.0], -1.0

_CONTEXT_FREE_HANDICAP = 4.0
"""What the logit of the expert that ignores the context loses at each refit, if errors are even.

That expert keeps a few outliers from tilting an arm so far that it is never tried again for some
users. But it also fits the played rounds well where the context matters only faintly.
"""


class Members(NamedTuple):
    """What a committee is made of. The first edition is that of version 0.2."""

    is_first_edition: bool
    learn_prior: bool = False
    last_layer: bool = False
    notice_change: bool = False


class Committee(Part, asks_for=COMPILED | GRAPH):
    """The linear experts, the last layer and the network each have a mean and a deviation.

    Votes weigh them, so whichever has predicted rewards best also decides how much to explore.
    The owner sets the network's loss, ``heads``, and its ``trainer``.
    """

    seen: RewardsSeen = saved("rewards")
    experts: Experts = saved("experts")
    last_layer: LastLayerExpert | None = saved("last_layer")
    votes: Votes = saved("votes")
    alarm: Alarm | None = saved("alarm")
    members: Members
    heads: TwoHeadLoss
    trainer: AveragingTrainer

    def __init__(self, members: Members) -> None:
        self.members, self.last_layer, self.alarm = members, None, None

    def build(self) -> None:
        stack, members = self.stack, self.members
        names = ("ends", "standard", "binary", "exclusive")
        self.seen = RewardsSeen().attach(stack, **{n: getattr(self.heads, n) for n in names})
        if members.is_first_edition:
            experts = Experts(_FIRST_EDITION_SCALES)
            votes = Votes([0] * (len(_FIRST_EDITION_SCALES) + 1))
        else:
            experts = (LearntExpert if members.learn_prior else Experts)(_SCALES)
            votes = Votes(_EXPERT_LOGITS + [_NETWORK_LOGIT] * (1 + members.last_layer), _VOTE_RATE)
        self.experts, self.votes = experts.attach(stack, seen=self.seen), votes.attach(stack)
        if members.last_layer:
            self.last_layer = LastLayerExpert().attach(stack, seen=self.seen, trainer=self.trainer)
        if members.notice_change:
            self.alarm = Alarm().attach(
                stack, since=self.trainer.since, paused=stack.progress.repeating
            )

    def belief(self, x: Tensor, encoded: Tensor, means: Tensor, novelty: Tensor) -> Belief:
        """Mix the experts' beliefs with the network's ``means`` and ``novelty``.

        While exactly one arm seems to pay, each play tells of every arm. The experts do not use
        that, so their variances then count by the square of their shares.
        """
        shares, (own, variances) = self.votes.shares()[:, None, None], self.experts.predict(x)
        is_exclusive = self.seen.exclusive[:, None, None, None]
        variances = variances * shares[..., : own.shape[3]].where(is_exclusive, 1)
        network = self._network_beliefs(encoded, means[..., None], novelty[..., None])
        means = (shares * torch.cat([own, network[0]], 3)).sum(3)
        variance = (shares * torch.cat([variances, network[1]], 3)).sum(3)
        return Belief(means, self._deviations(means, variance))

    def observe(self, target: Tensor) -> Tensor:
        """Give the outcome to learn from, and start again where earlier ones change meaning."""
        self._restart(self.seen.observe(target[:, 0])[:, None])
        return self.seen.outcome(target)

    def learn(self, x: Tensor, encoded: Tensor, arm: Tensor, y: Tensor, network: Tensor) -> Tensor:
        """Learn, given the network's prediction for the played arm, and give the committee's."""
        predictions = [self.experts.update(chosen(x, arm), arm, y)]
        if self.last_layer is not None:
            binary = self.seen.binary[:, None]
            units = self.last_layer.units(chosen(encoded, arm)[:, None])[:, 0]
            own = self.last_layer.regression.update(units, arm, y, ~binary[..., None])
            predictions.append(network.where(binary, own))
        return self.votes.learn(torch.cat([*predictions, network], 1), y)

    def notice_change(self, x: Tensor, arm: Tensor, y: Tensor, predicted: Tensor) -> Tensor:
        """Test a round, forget the ``(R, G)`` arms that have changed, and say which they are."""
        assert self.alarm is not None
        centred, now = chosen(x, arm)[:, 0] - self.experts.centre, self.trainer.buffer.stored
        raised = self.alarm.watch(centred, arm, y, predicted, self.seen.binary, now)
        self._restart(raised)
        return raised

    def handicap_context_free(self) -> None:
        _, arms, targets, kept = self.trainer.rounds_kept()
        means = self.experts.weights[:, 1, :, 0]
        errors = (targets - means.gather(1, arms.clamp_max(means.shape[1] - 1))) * kept
        handicap = _CONTEXT_FREE_HANDICAP * evenness(errors, kept.sum(1)).masked_fill(
            self.seen.binary, 1
        )
        self.votes.logits[:, 1].sub_(handicap).clamp_min_(compiled.LEAST_LOGIT)

    def _network_beliefs(
        self, encoded: Tensor, means: Tensor, novelty: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Give the means and variances of the last layer, if there is one, and of the network.

        On rewards of two values the network stands in for the last layer.
        """
        variance = (compiled.NETWORK_DEVIATION * novelty).square()
        if self.last_layer is None:
            return means, variance
        own, doubt = self.last_layer.regression.predict(self.last_layer.units(encoded))
        network = compiled.LAST_LAYER_IN_NETWORK * doubt + compiled.NOVELTY_IN_NETWORK * variance
        both = torch.cat([own, means], 3), torch.cat([doubt, network], 3)
        binary = self.seen.binary[:, None, None, None]
        return means.where(binary, both[0]), variance.where(binary, both[1])

    def _deviations(self, means: Tensor, variance: Tensor) -> Tensor:
        """An arm's neglect is its fair share of the rounds over its plays. That widens it."""
        seen, plays = self.seen, self.experts.errors[:, :1, :, 1] + 1
        rounds, mean, squares = seen.moments.T[..., None, None]
        binary, top = seen.binary[:, None, None], seen.extremes[:, 1:, None]
        neglect = (rounds + 1) / plays / plays.shape[2]
        is_known = binary & (squares > compiled.ENOUGH_OUTCOMES * seen.ends[:, 1:, None].square())
        is_eager = binary & (top < compiled.NEAR_THE_TOP)
        growth = torch.where(is_eager, compiled.EAGER_NEGLECT, compiled.NEGLECT) * ~is_known
        growth = growth * neglect.clamp_min(1).log()
        if self.members.is_first_edition:
            return (variance * (1 + growth)).sqrt()
        room = (compiled.ROOM * (1 - mean)).clamp_max(1).where(top <= 1, 1)
        severity = (neglect / compiled.SEVERE_NEGLECT).clamp_min(1).log()
        doubt = (compiled.RETRIES * room * severity / plays).clamp_max(1).where(plays > 1, 1)
        headroom = (self._highest_outcome()[:, None, None] - means).clamp_min(0)
        return compiled.TRUST * (variance * (1 + room * growth)).sqrt() + doubt * headroom

    def _highest_outcome(self) -> Tensor:
        least, top = self.seen.extremes.T
        unseen = (1 - top).clamp_min(0) / self.seen.ends[:, 1]
        of_reals = top + unseen.minimum(compiled.REAL_REACH * (top - least))
        return (1 + unseen.clamp_max(compiled.BINARY_REACH)).where(self.seen.binary, of_reals)

    def _regressions(self) -> list[Experts]:
        return [self.experts, *([self.last_layer.regression] if self.last_layer else [])]

    def _restart(self, arms: Tensor) -> None:
        for regression in self._regressions():
            regression.restart(arms)
        self.votes.restart(arms.any(1, True))

    def _forget(self, keep: float) -> None:
        self.seen.moments[:, ::2] *= keep
        for part in (*self._regressions(), self.votes):
            part._forget(keep)

    def _plan(self, plan: Plan) -> None:
        plan.include(self.seen, self.experts, self.last_layer, self.votes, self.alarm)

    def _compiled(self) -> views.Committee:
        count, last = self.votes.logits.shape[1], self.last_layer
        return views.Committee(
            self.members.is_first_edition,
            last._compiled() if last else no_last_layer(self.stack.numpy_dtype),
            self.alarm._compiled() if self.alarm else no_alarm(),
            self.experts.arrays,
            self.seen.arrays,
            self.votes.arrays,
            self.experts.scratch(count),
            *np.zeros((2, count)),
        )


def no_committee(dtype: np.dtype) -> views.Committee:
    """Give a view with empty arrays of the usual types, so that AutoBandit compiles once."""
    last, table, row = no_last_layer(dtype), np.empty((0, 0)), np.empty(0)
    seen = views.RewardsSeen(table, table, table, table, *np.empty((2, 0), bool))
    votes = views.Votes(table, table, table, 0.0)
    return views.Committee(
        False, last, no_alarm(), no_experts(), seen, votes, last.scratch, row, row
    )
