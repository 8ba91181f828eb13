"""A reward model that finds out for itself what kind of rewards it is getting."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from neucb_agents.block import Block
from neucb_agents.kernels.network import outputs
from neucb_agents.kernels.two_heads import WINDOWS, two_head_steps
from neucb_agents.models.architectures import MLP
from neucb_agents.models.dense import Dense
from neucb_agents.models.trainers import ReplaySchedule
from neucb_agents.models.training import Replay
from neucb_agents.randomness import Purpose, generator
from neucb_agents.stack import Stack

_START_CREDIT, _CREDIT_A_ROUND = 25.0, 0.05
"""How many nats the softmax may lose to the other head before it is dropped."""


class TwoHeadModel(Block):
    """One ReLU layer shared by the arms, trained from replay.

    Predictions come from a running average of the weights. While every reward has been 0 or 1 the
    first head is logistic. Otherwise it regresses standardised rewards, without hidden dropout,
    whose noise can exceed theirs.

    A softmax head learns faster if exactly one arm pays, so it is averaged in while that holds:
    rewards are 0 or 1, and it has foretold them nearly as well as the first head. Once dropped, it
    stays dropped.
    """

    def __init__(
        self,
        stack: Stack,
        width: int,
        training: Replay,
        softmax: bool,
        dropout: tuple[Tensor, Tensor],
        averaging: Tensor,
    ) -> None:
        self._arms, self._averaging = stack.arms, averaging[:, 0].to(stack.dtype)
        self._softmax = softmax and stack.shared and stack.arms > 1
        self._first_head = stack.arms if stack.shared else 1
        both = replace(stack, arms=stack.arms * (1 + self._softmax))
        self.net, self.average = (Dense(both, MLP(width, shared_trunk=True)) for _ in range(2))
        self.replay = ReplaySchedule(stack, training, self.net.theta.shape[1], draws_each=3)
        self.standard = torch.stack([stack.full(v, dtype=torch.float64) for v in (0.0, 1.0)], 1)
        self.binary = stack.full(True, dtype=torch.bool)
        self.exclusive = stack.full(self._softmax, dtype=torch.bool)
        self.credit = stack.full(_START_CREDIT, dtype=torch.float64)
        size, rates = (3, WINDOWS + max(stack.dim, width)), torch.cat([*dropout, 0 * dropout[0]], 1)
        draws = np.stack([generator(seed, Purpose.DROPOUT).random(size) for seed in stack.seeds])
        self._keep = ((torch.from_numpy(draws).to(stack.device) >= rates) / (1 - rates)).to(
            stack.dtype
        )

    def predict(self, x: Tensor) -> Tensor:
        return self._join(*self._heads(x))

    def unit(self) -> Tensor:
        """The size of a typical reward, ``(R, 1, 1)``: 1 if binary, and else their deviation."""
        return self.standard[:, 1].masked_fill(self.binary, 1)[:, None, None]

    def learn(self, x: Tensor, arm: Tensor, target: Tensor, failed: Tensor) -> Tensor:
        """Learn from a round, and return what had been predicted for it."""
        own, shares = (head.take_along_dim(arm[..., None], 2) for head in self._heads(x))
        predicted = self._join(own, shares)[:, 0]
        self.binary &= target[:, 0] == (target[:, 0] > 0.5)
        if self._softmax:
            self._weigh_softmax(torch.cat([own, shares], 1)[..., 0], target)
        if steps := self.replay.add(x, arm, target):
            state = self._first_head, self._keep, self.standard, self.binary, self.exclusive
            two_head_steps(self.net, *steps, *state, failed)
        # Early on the average is short, since the weights are still moving fast.
        share = self._averaging.clamp_min(4 / (self.replay.rounds + 3))
        self.average.theta.lerp_(self.net.theta, share)
        return predicted

    def restandardize(self) -> None:
        targets = self.replay.memory.targets[:, : len(self.replay.memory)]
        deviation, mean = torch.std_mean(targets, 1, correction=0)
        self.standard.copy_(torch.stack([mean, deviation.where(deviation > 0, 1)], 1))

    def _heads(self, x: Tensor) -> tuple[Tensor, Tensor]:
        out = outputs(self.average, x).double()
        f, (mean, deviation) = out[..., : self._arms], self.standard.T[..., None, None]
        own = f.sigmoid().where(self.binary[:, None, None], mean.addcmul(deviation, f))
        return own, out[..., self._arms :].softmax(2) if self._softmax else own

    def _join(self, own: Tensor, shares: Tensor) -> Tensor:
        return own.lerp(shares, 0.5).where(self.exclusive[:, None, None], own)

    def _weigh_softmax(self, both: Tensor, target: Tensor) -> None:
        logs = both.where(target > 0.5, 1 - both).clamp_min(0.01).log()
        self.credit += logs[:, 1] - logs[:, 0] + _CREDIT_A_ROUND
        self.exclusive &= self.binary & (self.credit > 0)
