"""A correction for streams in which one arm pays many times in a row."""

import torch
from torch import Tensor

from neucb_agents.kernels.numba.streaks import CEILING
from neucb_agents.kernels.torch.shapes import one_hot
from neucb_agents.kernels.views import RecentRewards, StreakRule
from neucb_agents.parts import COMPILED, GRAPH, Operand, Part, saved

OF_ERRORS = StreakRule(model_share=1.0, rate=0.6, floor=-1.5, handicap=0.0005, most_weight=0.97)
OF_REWARDS = StreakRule(model_share=0.0, rate=0.5, floor=-5.0, handicap=0.002, most_weight=0.9)


class Streaks(Part, Operand, asks_for=COMPILED | GRAPH):
    """Remembers the model's last few errors on each arm's 0/1 rewards, or else those rewards.

    A model trained on all the history is slow to see that one arm now pays every time. ``lead``
    sums how much better rewards were predicted with this memory than without, in square error. It
    has a say only while that is above 0, which on a shuffled stream it seldom is.
    """

    structure = RecentRewards
    recent: Tensor = saved("recent")
    lead: Tensor = saved("lead")
    rule: StreakRule

    def __init__(self, rule: StreakRule) -> None:
        self.rule = rule

    def build(self) -> None:
        stack, start = self.stack, (1 - self.rule.model_share) / 2
        self.recent = stack.full(start, 1, stack.arms, dtype=torch.float64)
        self.lead = stack.full(self.rule.floor, 1, 1, dtype=torch.float64)

    def weight(self) -> Tensor:
        """How much of the memory goes into a prediction."""
        return self.lead.clamp(0, self.rule.most_weight)

    def corrected(self, means: Tensor, weight: Tensor) -> Tensor:
        moved = means + weight * (self.recent - (1 - self.rule.model_share) * means)
        return moved.clamp(0, 1).where(weight > 0, means)

    def learn(self, predicted: Tensor, arm: Tensor, target: Tensor, binary: Tensor) -> None:
        """Learn from a round, for whose played arm the model ``predicted`` this ``(R, 1)`` mean."""
        rule, remembered = self.rule, self.recent.gather(2, arm[..., None])
        own_error = (target - rule.model_share * predicted)[..., None] - remembered
        gain = (target - predicted)[..., None].square() - own_error.square()
        moved = (self.lead + gain - rule.handicap).clamp(rule.floor, CEILING)
        self.lead.copy_(moved.where(binary[:, None, None], rule.floor))
        self.recent.add_(rule.rate * own_error * one_hot(arm, self.stack.arms))
