from typing import Any

from torch import Tensor

from neucb_agents.kernels import views
from neucb_agents.kernels.numba.replay import new_batch
from neucb_agents.kernels.torch.shapes import recent_slots
from neucb_agents.parts import COMPILED, GRAPH, Plan, Purpose, RandomStream, saved
from neucb_agents.training.buffer import ReplayBuffer
from neucb_agents.training.losses import loss_slopes
from neucb_agents.training.optimizers import OPTIMIZERS, Optimizer
from neucb_agents.training.specs import Replay
from neucb_agents.training.trainer import Trainer


class ReplayTrainer(Trainer, asks_for=COMPILED | GRAPH):
    """Takes minibatch steps on stored rounds, as a ``Replay`` describes, perhaps with dropout."""

    buffer: ReplayBuffer = saved("buffer")
    picks: RandomStream = saved("picks")
    rounds: int = saved("rounds")
    rate: Tensor
    decay: Tensor
    _dropout: Any

    def __init__(self, spec: Replay, dropout: Any = None) -> None:
        self._spec, self._dropout = spec, dropout

    def build(self) -> None:
        stack, spec = self.stack, self._spec
        self.rate = stack.per_replica("training.learning_rate", spec.learning_rate)[:, 0, 0]
        self.decay = stack.per_replica("training.weight_decay", spec.weight_decay)[:, 0, 0]
        draws_each = 1 if self._dropout is None else 3
        self.__draws_shape = (-1, spec.steps, draws_each, spec.batch_size)
        self.buffer = ReplayBuffer(stack, spec.capacity, self.loss.every_arm)
        self.picks = RandomStream(stack, Purpose.REPLAY, spec.steps * draws_each * spec.batch_size)
        self.rounds = 0

    def learn(self, x: Tensor, arm: Tensor, target: Tensor) -> None:
        self.buffer.add(x, arm, target)
        self.rounds += 1
        if not self.rounds % self._interval():
            self._train()

    def hint(self, x: Tensor, arm: Tensor, target: Tensor, keep: Tensor) -> None:
        """Store an extra sample in the replicas that ``keep`` it. It does not count as a round."""
        self.buffer.add(x, arm, target, keep)

    def _interval(self, ahead: int = 0) -> int:
        """The rounds from one training to the next, at this point of the schedule."""
        return self._spec.every if self.rounds + ahead > self._spec.warmup else 1

    def _train(self) -> None:
        """Take a step for each of the ``(R, steps, 1 or 3, batch)`` uniform draws.

        A sample's first draw picks it, except that the very first sample is the newest. With
        dropout, the other two pick its masks.
        """
        draws, buffer = self.picks.take().view(self.__draws_shape), self.buffer
        picks = self._pick(draws[:, :, 0])
        picks[:, 0, 0] = (buffer.stored - 1) % buffer.rows.shape[1]
        rate, decay = (part[:, None].to(self.stack.dtype) for part in (self.rate, self.decay))
        for step, pick in enumerate(picks.unbind(1)):
            net, rows = self.net, buffer.rows.take_along_dim(pick[..., None], 1)
            if self._dropout is not None:
                net, rows = self._dropout.apply(net, rows, draws[:, step])
            x, arm = rows.unflatten(2, (-1, net.dim)), buffer.arms.gather(1, pick)
            slopes, backward = loss_slopes(net, self.loss, x, arm, buffer.targets.gather(1, pick))
            self.optimizer.step(self.net.theta, backward(slopes), rate, decay)

    def _pick(self, draws: Tensor) -> Tensor:
        """Turn uniform draws into slots of the ring."""
        buffer = self.buffer
        return recent_slots(draws, buffer.stored, buffer.rows.shape[1], self.stack._fading)

    def _can_forget(self) -> bool:
        return True

    def _default_optimizer(self) -> Optimizer:
        return OPTIMIZERS[self._spec.optimizer]()

    def _played_rounds(self) -> ReplayBuffer | None:
        return self.buffer if self.stack.shared or not self.loss.every_arm else None

    def _plan(self, plan: Plan) -> None:
        super()._plan(plan)
        interval, picks = self._interval(ahead=1), self.picks
        if self.rounds < self._spec.warmup:
            plan.limit(self._spec.warmup - self.rounds)
        self.buffer.expect(plan, 1 + plan.hints.get(self, 0))
        plan.limit(picks._stock(1) * interval - self.rounds % interval)
        plan.include(picks, self._dropout)
        plan.count(self, "rounds")
        if interval > 1:  # the rounds differ, and a graph is one round
            plan.rule_out(GRAPH)

        def count_picks(rounds: int) -> None:
            vars(picks)["drawn"] += (self.rounds + rounds) // interval - self.rounds // interval

        plan.on_updates.append(count_picks)

    def _trainer_view(self) -> views.Training:
        return views.ReplayTraining(
            self.rate.numpy(),
            self.decay.numpy(),
            self.buffer.arrays,
            self.optimizer.arrays,
            self.picks._draws(*self.__draws_shape),
            self.rounds,
            self._interval(ahead=1),
            self.stack._fading,
            self._dropout and self._dropout.arrays,
            new_batch(self.net.arrays, self._spec.batch_size, self.buffer.rows.shape[2]),
        )
