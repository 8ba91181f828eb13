"""A second prediction, for streams in which one arm pays many times in a row."""

import torch
from torch import Tensor

from neucb_agents.kernels.numba.streaks import CEILING, FLOOR, HANDICAP, MOST_WEIGHT, RATE
from neucb_agents.kernels.torch.shapes import one_hot
from neucb_agents.kernels.views import RecentRewards
from neucb_agents.parts import COMPILED, GRAPH, Operand, Part, saved


class Streaks(Part, Operand, asks_for=COMPILED | GRAPH):
    """Remembers each arm's last few 0/1 rewards, whatever the context.

    A model trained on all the history is slow to see that one arm now pays every time. ``lead``
    sums how much better this memory has predicted rewards than the model has, in square error. It
    has a say only while that is above 0, which on a shuffled stream it all but never is.
    """

    structure = RecentRewards
    recent: Tensor = saved("recent")
    lead: Tensor = saved("lead")

    def build(self) -> None:
        stack = self.stack
        self.recent = stack.full(0.5, 1, stack.arms, dtype=torch.float64)
        self.lead = stack.full(FLOOR, 1, 1, dtype=torch.float64)

    def weight(self) -> Tensor:
        """How much of a prediction comes from ``recent``."""
        return self.lead.clamp(0, MOST_WEIGHT)

    def learn(self, predicted: Tensor, arm: Tensor, target: Tensor, binary: Tensor) -> None:
        """Learn from a round, for whose played arm the model ``predicted`` this ``(R, 1)`` mean."""
        own_error = target[..., None] - self.recent.gather(2, arm[..., None])
        gain = (target - predicted)[..., None].square() - own_error.square()
        moved = (self.lead + gain - HANDICAP).clamp(FLOOR, CEILING)
        self.lead.copy_(moved.where(binary[:, None, None], FLOOR))
        self.recent.add_(RATE * own_error * one_hot(arm, self.stack.arms))
