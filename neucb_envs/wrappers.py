"""Observation wrappers for agents from other libraries."""

import gymnasium as gym
import numpy as np


class DisjointContexts(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Spell a shared ``(d,)`` context out as ``(K, K·d)``: row k holds it in block k.

    The built-in agents apply this encoding implicitly, at 1/K of the cost.

    >>> DisjointContexts(gym.make("neucb/Digits-v0")).observation_space.shape
    (10, 640)
    """

    def __init__(self, env: gym.Env) -> None:
        space, actions = env.observation_space, env.action_space
        if not (
            isinstance(space, gym.spaces.Box)
            and len(space.shape) == 1
            and isinstance(actions, gym.spaces.Discrete)
        ):
            raise ValueError(
                "DisjointContexts needs a single env with (d,) observations and Discrete actions,"
                f" not {space.shape} and {actions}. For a vector env, pass it to gym.make_vec as"
                " wrappers=[DisjointContexts] with vectorization_mode='sync'"
            )
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        self._arms = arms = int(actions.n)
        low = np.tile(np.minimum(space.low, 0), (arms, arms)).astype(np.float32)
        high = np.tile(np.maximum(space.high, 0), (arms, arms)).astype(np.float32)
        self.observation_space = gym.spaces.Box(low, high)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        spelled = np.zeros((self._arms, self._arms, len(observation)), np.float32)
        spelled[np.diag_indices(self._arms)] = observation
        return spelled.reshape(self._arms, -1)
