from typing import Any

import numpy as np
import torch
from torch import Tensor

from neucb_agents.algorithms.auto.committee import Committee, no_committee
from neucb_agents.algorithms.auto.drift import Drift, no_drift
from neucb_agents.algorithms.auto.learnt_prior import LearntExpert
from neucb_agents.algorithms.auto.novelty import Novelty
from neucb_agents.algorithms.auto.quantiles import QuantileEncoder
from neucb_agents.algorithms.auto.streaks import Streaks
from neucb_agents.algorithms.auto.trainer import AveragingTrainer
from neucb_agents.algorithms.auto.two_heads import TwoHeadLoss
from neucb_agents.kernels import views
from neucb_agents.kernels.torch.network import outputs
from neucb_agents.kernels.views import RecentRewards
from neucb_agents.loops.model_calls import CompiledModel
from neucb_agents.models import NeuralModel, RewardModel
from neucb_agents.networks import MLP
from neucb_agents.parts import COMPILED, GRAPH, Plan, saved
from neucb_agents.uncertainty import Belief

LAST_RELEARNING = 1024
"""Rounds after which the linear experts' centre and scale stay as they are."""

_PRIOR_WAIT, _LAST_LAYER_WAIT = 1024, 8192
"""The most rounds between two refits of each."""


def _interval(updates: int, longest: int) -> int:
    """The rounds between refits. There are two in each doubling, once there is enough to fit."""
    doubling = 1 << max(updates.bit_length() - 1, 0)
    return min(doubling // 2 if updates >= 16 else doubling, longest)


class AutoModel(RewardModel, asks_for=COMPILED | GRAPH):
    """An encoder feeds a ``NeuralModel``, whose averaged weights predict.

    A committee may weigh that against regressions, and ``drift`` may correct both. Agents without
    today's committee have ``streaks`` in its place. The encoder is refitted to the history whenever
    it has doubled. The hidden layer has no dropout on real rewards, whose noise it could exceed.
    ``heads`` is the loss, unless there is another, and in any case follows the kind of rewards.
    """

    encoder: QuantileEncoder = saved("encoder")
    heads: TwoHeadLoss = saved("heads")
    regressor: NeuralModel = saved("regressor")
    streaks: Streaks | None = saved("streaks")
    drift: Drift | None = saved("drift")
    novelty: Novelty = saved("novelty")
    committee: Committee | None = saved("committee")

    def __init__(
        self,
        encoder: QuantileEncoder,
        width: int,
        heads: TwoHeadLoss,
        loss: Any,
        trainer: AveragingTrainer,
        streaks: Streaks | None,
        drift: Drift | None,
        committee: Committee | None,
    ) -> None:
        self.encoder, self.heads, self.committee = encoder, heads, committee
        self.streaks, self.drift = streaks, drift
        self.__width, self.__loss, self.__trainer = width, loss, trainer

    def build(self) -> None:
        stack, width, trainer = self.stack, self.__width, self.__trainer
        self._compiled_model = CompiledModel()
        self.encoder.attach(stack), self.heads.attach(stack)
        inner = stack.derive(dim=self.encoder.size, arms=stack.arms * (1 + self.heads.softmax))
        trainer.dropout.attach(inner, width=width, active=self.heads.binary)
        loss = self.heads if self.__loss is None else self.__loss
        self.regressor = NeuralModel(MLP(width, shared_trunk=True), trainer, loss).attach(inner)
        for net in (self.regressor.net, trainer.average):  # the code's weights start at 0
            net.theta[:, stack.dim * width : inner.dim * width] = 0
        self.novelty = Novelty().attach(stack, net=trainer.average)
        if self.streaks is not None:
            self.streaks.attach(stack)
        if self.drift is not None:
            self.drift.attach(stack, binary=self.heads.binary)
        if self.committee is not None:
            self.committee.attach(stack, heads=self.heads, trainer=trainer)

    @property
    def since(self) -> Tensor:
        """The ``(R, G)`` round of each arm's last change."""
        return self.__trainer.since

    def predict(self, x: Tensor) -> Tensor:
        return self._belief(x, views.PREDICTIONS).means

    def belief(self, x: Tensor, joint: bool) -> Belief:
        return self._belief(x, views.BELIEF)

    def _belief(self, x: Tensor, wanted: int) -> Belief:
        if self._compiled_model.takes(self, x):
            return Belief(*self._compiled_model.read(x, wanted))
        encoded = self.encoder(x)
        means, spread = self._read(encoded)[0], self.heads.unit() * self.novelty.widths(encoded)
        if self.committee is not None:
            means, spread = self.committee.belief(x, encoded, means, spread)
        if self.streaks is not None:
            means = means.lerp(self.streaks.recent, weight := self.streaks.weight())
            spread = spread if self.committee is None else spread * (1 - weight)
        if self.drift is not None:
            means, spread = self.drift.correct(x, means, spread)
            if wanted == views.BELIEF:  # as for a choice
                self.drift.note(x)
        zero, span = self.heads.ends.T[..., None, None]
        return Belief(zero + span * means, span * spread)

    def learn(self, x: Tensor, arm: Tensor, target: Tensor) -> None:
        if self._compiled_model.takes(self, x, to_learn=True):
            return self._compiled_model.learn(x, arm, target)
        outcome = target if self.committee is None else self.committee.observe(target)
        encoded = self.encoder(x)
        self.novelty.learn(encoded, arm)
        predictions, by_head = self._read(encoded)
        predicted = predictions.gather(2, arm[..., None])[..., 0]
        if self.committee is not None:
            predicted = self.committee.learn(x, encoded, arm, outcome, predicted)
            if self.committee.alarm is not None:
                changed = self.committee.notice_change(x, arm, outcome, predicted)
                self.novelty.totals.masked_fill_(changed[..., None], 1)
        if self.drift is not None:
            self.drift.learn(x, arm, outcome, predicted)
        self.heads.score(by_head, arm, outcome)
        self.regressor.learn(encoded, arm, target)
        if self.streaks is not None:
            self.streaks.learn(predicted, arm, outcome, self.heads.binary)
        self._refit_if_due()

    def _can_forget(self) -> bool:
        return True

    def _forget(self, keep: float) -> None:
        self.novelty.totals.sub_(1).mul_(keep).add_(1)
        if self.committee is not None:
            self.committee._forget(keep)

    def _is_current(self) -> bool:
        return self.committee is not None and not self.committee.members.is_first_edition

    def _refit_if_due(self) -> None:
        updates, committee = self.stack.progress.updates, self.committee
        if updates.bit_count() == 1:
            self._refit_inputs()
        if committee is None or not self._is_current() or updates < 8:
            return
        experts = committee.experts
        if isinstance(experts, LearntExpert) and not updates % _interval(updates, _PRIOR_WAIT):
            experts.learn_prior()
        if not updates % _interval(updates, _LAST_LAYER_WAIT):
            committee.handicap_context_free()
            if committee.last_layer is not None:
                committee.last_layer.refit()

    def _refit_inputs(self) -> None:
        stack, (rows, arms, targets, kept) = self.stack, self.__trainer.rounds_kept()
        rows = rows.view(stack.replicas, -1, self.encoder.size)
        self.encoder.refit(rows, self.heads.exclusive | (not self._is_current()))
        if self.committee is None:
            self.heads.restandardize(targets)
        elif stack.progress.updates == rows.shape[1] <= LAST_RELEARNING:
            raw = rows[..., : stack.dim].double() / self.encoder.scale[:, None, None]
            self.committee.experts.refit(raw, arms, targets, kept)

    def _read(self, encoded: Tensor) -> tuple[Tensor, Tensor]:
        """Give each arm's prediction, and that of each head alone."""
        found = outputs(self.__trainer.average, encoded)
        if self.__loss is None:
            return self.heads.read(found, self.stack.arms_in(encoded))
        predictions = self.regressor.loss.link(found).double()
        return predictions, torch.stack([predictions] * 2, 3)

    def _plan(self, plan: Plan) -> None:
        plan.include(self.encoder, self.heads, self.regressor, self.streaks, self.novelty)
        plan.include(self.drift, self.committee)
        updates = self.stack.progress.updates
        plan.limit(2 ** updates.bit_length() - updates)
        if self._is_current():
            plan.limit((interval := _interval(updates, _PRIOR_WAIT)) - updates % interval)
        plan.refits.append(self._refit_if_due)

    def _compiled(self) -> views.Auto:
        stack, none = self.stack, np.empty((0, 0, 0))
        rows = 1 if stack.shared else stack.arms
        return views.Auto(
            self.encoder.arrays,
            self.regressor._compiled(),
            self.__trainer.average.arrays,
            self.heads.arrays,
            novelty=self.novelty.totals.numpy(),
            streaks=self.streaks.arrays if self.streaks else RecentRewards(none, none),
            follows_streaks=self.streaks is not None,
            drift=self.drift._compiled() if self.drift else no_drift(stack.numpy_dtype),
            committee=self.committee._compiled()
            if self.committee
            else no_committee(stack.numpy_dtype),
            has_committee=self.committee is not None,
            stored=self.__trainer.buffer.stored.numpy(),
            encoded=np.zeros((rows, self.encoder.size), stack.numpy_dtype),
            outputs=np.zeros(self.regressor.stack.arms),
            by_head=np.zeros((stack.arms, 2)),
            predictions=np.zeros(stack.arms),
        )
