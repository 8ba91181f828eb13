import numpy as np
from gymnasium.spaces import Box

from neucb_envs import checks
from neucb_envs.problems.problem import Problem, Rounds

_SAFE, _USUAL, _PRIZE = 1.2, 1.0, 50.0


class Wheel(Problem):
    """The wheel of Riquelme, Tucker and Snoek (2018), whose prize is found only by exploring.

    Observation:
        ``(2,)``: a point, uniform in the unit disc.
    Reward:
        Arm 0 has mean 1.2, and the others 1. But where ‖x‖ > ``delta``, the arm of x's quadrant has
        mean 50: arms 1 to 4 have the signs ++, +−, −+ and −−. Noise is N(0, noise_std²).
    Arguments:
        The nearer ``delta`` is to 1, the rarer the prize.
    Change:
        The arms move on by one.
    """

    num_arms, expected_reward_range = 5, (_USUAL, _PRIZE)

    def __init__(self, delta: float = 0.5, noise_std: float = 0.01) -> None:
        self.observation_space = Box(-1.0, 1.0, (2,), np.float32)
        self._delta, self.noise_std = checks.real("delta", delta, 0, 1), noise_std

    def draw(self, count: int) -> Rounds:
        area, turn = self.rng.random((count, 2)).T
        point = np.sqrt(area) * np.exp(2j * np.pi * turn)
        x = np.stack([point.real, point.imag], axis=1).astype(np.float32)
        means = np.tile([_SAFE, *[_USUAL] * 4], (count, 1))
        outside = np.linalg.norm(x, axis=1) > self._delta
        means[outside, 1 + 2 * (x[outside, 0] < 0) + (x[outside, 1] < 0)] = _PRIZE
        return Rounds(x, means)
