"""Replay with dropout, a fading weight decay, and a running average of the weights."""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from neucb_agents.kernels import views
from neucb_agents.kernels.loop.trainers import FULL_DECAY_UP_TO
from neucb_agents.kernels.numba.replay import WINDOWS
from neucb_agents.kernels.views import Dropout
from neucb_agents.networks import Dense, Network
from neucb_agents.parts import COMPILED, GRAPH, Operand, Part, Plan, Purpose, generators, saved
from neucb_agents.settings.declaring import PerReplica
from neucb_agents.training import Replay, ReplayTrainer


class DropoutMasks(Part, Operand, asks_for=COMPILED | GRAPH):
    """Pools of dropout masks. The owner sets the hidden ``width`` and the ``active`` replicas."""

    structure = Dropout
    input_pool: Tensor
    hidden_pool: Tensor
    active: Tensor
    width: int

    def __init__(self, input_rate: PerReplica, hidden_rate: PerReplica) -> None:
        self.__rates = input_rate, hidden_rate

    def build(self) -> None:
        stack, size = self.stack, (2, WINDOWS + max(self.stack.dim, self.width))
        stack.reserve(64 * size[1], "The dropout masks", "Use a smaller width")
        rates = torch.cat([stack.per_replica("dropout", rate) for rate in self.__rates], 1)
        draws = np.stack([rng.random(size) for rng in generators(stack, Purpose.DROPOUT)])
        keep = (torch.from_numpy(draws).to(stack.device) >= rates) / (1 - rates)
        self.input_pool, self.hidden_pool = (p.to(stack.dtype).contiguous() for p in keep.unbind(1))

    def apply(self, net: Dense, rows: Tensor, draws: Tensor) -> tuple[Dense, Tensor]:
        """Give the network and the rows under the masks that the ``draws`` pick."""
        hidden = _window(self.hidden_pool, draws[:, 2], net.width)
        masked = net.with_hidden_mask(hidden.where(self.active[:, None, None], 1))
        return masked, rows * _window(self.input_pool, draws[:, 1], rows.shape[2])


def _window(pool: Tensor, draws: Tensor, size: int) -> Tensor:
    places = (draws * WINDOWS).long()[..., None] + torch.arange(size, device=pool.device)
    return pool[:, None].take_along_dim(places, 2)


class AveragingTrainer(ReplayTrainer, asks_for=COMPILED | GRAPH):
    """An arm's rounds before ``since`` are not drawn, and ``decay_factor`` scales the decay.

    The parts that change those two also save them.
    """

    average: Network = saved("average")
    dropout: DropoutMasks
    since: Tensor
    decay_factor: Tensor

    def __init__(
        self, spec: Replay, dropout: DropoutMasks, averaging: PerReplica, arms: int
    ) -> None:
        super().__init__(spec, dropout)
        self.dropout, self.__averaging, self.__arms = dropout, averaging, arms

    def build(self) -> None:
        super().build()
        self.average, self.__full_decay = self.net.copy(), self.decay.clone()
        self.since = self.stack.full(0, self.__arms, dtype=torch.int64)
        self.decay_factor = torch.ones_like(self.decay)
        averaging = self.stack.per_replica("averaging", self.__averaging)
        self.__averaging = averaging[:, 0].to(self.stack.dtype)

    def rounds_kept(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Give the stored rows, arms and targets, and which rounds are not forgotten."""
        buffer, count = self.buffer, len(self.buffer)
        rows, arms, targets = (t[:, :count] for t in (buffer.rows, buffer.arms, buffer.targets))
        slots = torch.arange(count, device=rows.device)
        ages = (buffer.stored[:, None] - 1 - slots) % buffer.rows.shape[1]
        kept = ages < self._rounds_since_change(arms).clamp_max(self.stack._remembered(count))
        return rows, arms, targets, kept

    def _rounds_since_change(self, arms: Tensor) -> Tensor:
        return self.buffer.stored[:, None] - self.since.gather(1, arms.clamp_max(self.__arms - 1))

    def _pick(self, draws: Tensor) -> Tensor:
        """A round from before its arm's change gives way to one from after it."""
        picks, buffer = super()._pick(draws).flatten(1), self.buffer
        slots, newest = buffer.rows.shape[1], buffer.stored[:, None] - 1
        recent = self._rounds_since_change(buffer.arms.gather(1, picks))
        spare = (draws.flatten(1) * (newest + 1).clamp_max(slots)).frac()
        others = (newest - (spare * recent).long()) % slots
        return picks.where((newest - picks) % slots < recent, others).view_as(draws)

    def _train(self) -> None:
        samples = self.buffer.stored - self.since.amin(1)
        samples = samples.clamp_max(self.stack._remembered(self._spec.capacity))
        full_decay = self.__full_decay * self.decay_factor
        torch.div(
            full_decay * FULL_DECAY_UP_TO, samples.clamp_min(FULL_DECAY_UP_TO), out=self.decay
        )
        super()._train()
        self.average.theta.lerp_(self.net.theta, self._share())

    def _share(self) -> Tensor:
        """How far the average moves, for all the rounds since the last step.

        Early on it is short, since the weights are still moving fast.
        """
        rounds = self.rounds + self.stack.progress.ahead
        share, waited = self.__averaging.clamp_min(4 / (rounds + 3)), self._interval()
        return share if waited == 1 else 1 - (1 - share) ** waited

    def _plan(self, plan: Plan) -> None:
        super()._plan(plan)
        plan.include(self.average)

    def _trainer_view(self) -> views.AveragedTraining:
        replay = cast(views.ReplayTraining, super()._trainer_view())
        return views.AveragedTraining(
            replay._replace(since=self.since.numpy()),
            self.average.arrays,
            self.__averaging.numpy(),
            self.__full_decay.numpy(),
            self.decay_factor.numpy(),
            self.stack._remembered(self._spec.capacity),
        )
