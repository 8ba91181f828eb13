"""The map between rewards and what a network predicts."""

import torch
from torch import Tensor

from neucb_agents.stack import Stack


class TargetScale:
    """Takes the reward ``zero`` to 0 and the reward ``one`` to 1, and clips nothing."""

    def __init__(self, stack: Stack, zero: float, one: float) -> None:
        self._zero, self._span = zero, one - zero
        self._is_identity = (zero, one) == (0, 1)
        # Arithmetic with a Python number costs torch several times more than with a tensor.
        self._offset = stack.full(-zero / self._span, 1, dtype=torch.float64)

    def to_target(self, reward: Tensor) -> Tensor:
        return reward if self._is_identity else self._offset.add(reward, alpha=1 / self._span)

    def to_reward(self, target: Tensor) -> Tensor:
        return target if self._is_identity else self._zero + target * self._span
