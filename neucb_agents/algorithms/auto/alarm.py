"""Notices when an arm has begun to pay less than was predicted."""

import math
from typing import Self

import numpy as np
import torch
from torch import Tensor

from neucb_agents.kernels import views
from neucb_agents.kernels.numba import alarm as compiled
from neucb_agents.kernels.torch.shapes import one_hot
from neucb_agents.parts import COMPILED, GRAPH, Part, saved


class Alarm(Part, asks_for=COMPILED | GRAPH):
    """CUSUM tests (Page, 1954) on z, by how many standard deviations a reward fell short.

    There is a row of tests for all arms together, and then one for each arm. A row has a test for
    each size of fall and each group of contexts: all of them, and those above and below the mean
    of each feature. A group's usual shortfall is taken off, so a model that has always been wrong
    there raises no alarm. The owner sets ``since``, which its replay reads, and ``paused``.
    """

    sums: Tensor = saved("sums")
    starts: Tensor = saved("starts")
    usual: Tensor = saved("usual")
    noise: Tensor = saved("noise")
    since: Tensor = saved("since")
    paused: Tensor
    bets: Tensor
    handicaps: Tensor

    def build(self) -> None:
        stack, arms, groups = self.stack, self.since.shape[1], 1 + 2 * self.stack.dim
        stack.reserve(48 * (arms + 1) * groups, "The tests for change", "Use notice_change=False")
        shape = (arms + 1, len(compiled.BETS), groups)
        self.sums, self.starts, self.usual, self.noise = (
            stack.full(0, *own, dtype=torch.float64)
            for own in (shape, shape, (arms + 1, 2, groups), (arms, 2))
        )
        self.bets = self.sums.new_tensor(compiled.BETS)[:, None]
        self.handicaps = self.sums.new_tensor([0] + [math.log(groups - 1)] * (groups - 1))

    def watch(
        self,
        centred: Tensor,
        arm: Tensor,
        y: Tensor,
        predicted: Tensor,
        binary: Tensor,
        now: Tensor,
    ) -> Tensor:
        """Test a round with ``(R, d)`` centred contexts, and say which ``(R, G)`` arms changed."""
        played = one_hot(arm, self.since.shape[1])[:, 0] & ~self.paused[:, None]
        z = self._shortfall(played, y[:, 0], predicted[:, 0], binary)
        rows = torch.cat([played.any(1, True), played], 1)
        members = torch.cat([rows[:, :1], centred > 0, centred <= 0], 1)
        self._add(rows[:, :, None, None] & members[:, None, None], z[:, None, None, None], now)

        highest, place = (self.sums - self.handicaps).flatten(2).max(2)
        began = self.starts.flatten(2).gather(2, place[..., None])[..., 0].long()
        age = now[:, None] - (self.since * played).sum(1, True)
        is_over = rows & (highest > compiled.THRESHOLD + (compiled.LEAST_AGE + age.double()).log())
        raised = is_over[:, :1] | is_over[:, 1:]
        start = began[:, :1].where(is_over[:, :1], began[:, 1:])
        self.since.copy_(self.since.maximum(start * raised))
        is_reset = torch.cat([raised.any(1, True), raised], 1)[..., None, None]
        self.sums.masked_fill_(is_reset, 0), self.usual.masked_fill_(is_reset, 0)
        return raised

    def _shortfall(self, played: Tensor, y: Tensor, predicted: Tensor, binary: Tensor) -> Tensor:
        (squares, counts), gap = self.noise.unbind(2), predicted - y
        counts.add_(played).clamp_max_(compiled.NOISE_MEMORY)
        squares += played * (gap.square()[:, None] - squares) / counts.clamp_min(1)
        of_clicks = (predicted * (1 - predicted)).clamp_min(compiled.LEAST_VARIANCE)
        variance = of_clicks.where(binary, (squares * played).sum(1))
        return (gap / (variance + 1e-300).sqrt()).clamp_max(compiled.MOST_SHORTFALL)

    def _add(self, members: Tensor, z: Tensor, now: Tensor) -> None:
        """A bet of λ gains λz − λ²v/2, which drifts down while z has the mean 0 and variance v.

        Over all contexts v is 1. A group may be noisier, so there it is z₊² + ``UPSIDE``.
        """
        counts, totals = self.usual.split(1, 2)
        counts += members
        totals += members * z
        is_group = self.handicaps > 0
        capped = z.minimum(1 / self.bets).where(is_group, z)
        penalty = self.bets**2 * (capped.clamp_min(0) ** 2 + compiled.UPSIDE).where(is_group, 1) / 2
        gain = self.bets * (capped - totals.clamp_min(0) / (counts + 1)) - penalty
        is_at_rest = (self.sums <= 0) & members[..., :1]
        self.starts.copy_(now[:, None, None, None].double().where(is_at_rest, self.starts))
        self.sums.add_(members * gain).clamp_min_(0)

    def _add_arm(self, old: Self) -> None:
        for name in ("sums", "starts", "usual", "noise", "since"):
            learnt = getattr(old, name)
            getattr(self, name)[:, : learnt.shape[1]] = learnt

    def _compiled(self) -> views.Alarm:
        state = (self.sums, self.starts, self.usual, self.noise, self.since, self.paused)
        members, raised = np.zeros(self.sums.shape[3]), np.zeros(self.since.shape[1], bool)
        return views.Alarm._make([*(tensor.numpy() for tensor in state), members, raised])


def no_alarm() -> views.Alarm:
    tests, since, flags = np.empty((3, 0, 0, 0, 0)), np.empty((0, 0), np.int64), np.empty(0, bool)
    return views.Alarm._make([*tests, np.empty((0, 0, 0)), since, flags, np.empty(0), flags])
