"""A class that knows nothing of neucb. It needs only `act` and `update`.

neucb compare --agents examples.third_party:Banditron LinUCB
"""

import numpy as np


class Banditron:
    """A multiclass perceptron that learns from bandit feedback on a shared context."""

    def __init__(self, observation_space, action_space, seed=None, epsilon=0.15):
        self.weights = np.zeros((action_space.n, observation_space.shape[0]))
        self.rng, self.epsilon = np.random.default_rng(seed), epsilon

    def act(self, obs):
        if self.rng.random() < self.epsilon:
            return self.rng.integers(len(self.weights))
        return (self.weights @ obs).argmax()

    def update(self, obs, action, reward):
        best = (self.weights @ obs).argmax()
        probability = (1 - self.epsilon) * (action == best) + self.epsilon / len(self.weights)
        self.weights[action] += obs * reward / probability
        self.weights[best] -= obs


if __name__ == "__main__":
    from neucb_agents import check_agent

    check_agent(Banditron, per_arm=False)
    print("Banditron conforms.")
