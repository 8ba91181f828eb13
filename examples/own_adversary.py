"""An adversary of your own: it shows the classes that the agent has named least often."""

import gymnasium as gym
import numpy as np

import neucb_agents
from neucb_envs import Adversary


class Neglected(Adversary):
    def next_rows(self, history):
        arms = len(self.dataset.arm_labels)
        plays = np.bincount(history.actions[-200:], minlength=arms)
        shares = 1 / (1 + plays) ** 2
        return self.rows_of(self.rng.choice(arms, size=20, p=shares / shares.sum()))


for adversary in (None, Neglected()):
    envs = gym.make_vec("neucb/Digits-v0", num_envs=5, horizon=1500, adversary=adversary)
    result = neucb_agents.evaluate(neucb_agents.make("NeuFastCB", envs, seed=0), envs, seed=0)
    name = "With" if adversary else "Without"
    print(f"{name} the adversary: regret {result.cumulative_regret[:, -1].mean():.0f}")
