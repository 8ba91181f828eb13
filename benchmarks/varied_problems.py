"""Problems that are not on the leaderboard, each with a trait that some specialist is made for."""

import gymnasium as gym
import numpy as np
from scipy.special import expit

import neucb_envs


class Shared(neucb_envs.Problem):
    """The arms share a context of standard normal features. A subclass writes ``means``."""

    features, num_arms, expected_reward_range, clicks = 10, 5, (-3, 3), False

    def __init__(self):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (self.features,))

    def reset(self):
        self.weights = self.rng.standard_normal((self.features, self.num_arms))
        self.weights /= np.sqrt(self.features)
        self.units = self.rng.standard_normal((self.features, 6)) / np.sqrt(self.features)
        self.mixture = self.rng.standard_normal((6, self.num_arms)) / np.sqrt(6)

    def draw(self, count):
        x = self.rng.standard_normal((count, self.features))
        means = self.means(x)
        clicks = self.rng.random(means.shape) < means if self.clicks else None
        return neucb_envs.Rounds(x, means, clicks)

    def means(self, x):
        return x @ self.weights


class Faint(Shared):
    features, noise_std = 20, 3.0


class Wide(Shared):
    features, num_arms, noise_std = 60, 4, 1.5


class Exact(Shared):
    num_arms, noise_std = 12, 0.02


class Sparse(Shared):
    features, noise_std = 40, 1.0

    def means(self, x):
        return 3 * x[:, :3] @ self.weights[:3]


class Mood(Shared):
    """Most of a reward is the user's own, whichever arm is played."""

    num_arms, noise_std, expected_reward_range = 8, 0.5, (-6, 6)

    def means(self, x):
        return 2 * x @ self.units[:, :1] + 0.4 * x @ self.weights


class Waves(Shared):
    features, noise_std, expected_reward_range = 4, 0.1, (-1, 1)

    def means(self, x):
        return np.sin(2 * x @ self.weights)


class Kinks(Shared):
    noise_std = 0.3

    def means(self, x):
        return (np.abs(x @ self.units) - 0.8) @ self.mixture


class Islands(Shared):
    """The first arm is safe. Each of the others pays much near one point."""

    features, noise_std, expected_reward_range = 3, 0.2, (0, 10)

    def means(self, x):
        distances = np.square(x[:, :, None] - np.sqrt(3) * self.weights).sum(1)
        return np.c_[np.ones(len(x)), 10 * np.exp(-2 * distances[:, 1:])]


class Steps(Shared):
    features, num_arms, noise_std = 6, 4, 0.5

    def means(self, x):
        return np.sign(x[:, :3] * x[:, 3:] + 0.2) @ self.mixture[:3]


class Logistic(Shared):
    features, num_arms, expected_reward_range, clicks = 15, 8, (0, 1), True

    def means(self, x):
        return expit(x @ self.weights - 1)


class Ripples(Shared):
    features, expected_reward_range, clicks = 5, (0, 1), True

    def means(self, x):
        return expit(2 * np.cos(2 * x @ self.units) @ self.mixture - 1)


class Catalogue(neucb_envs.Problem):
    """Each of 15 items has a row of its own, and pays more the nearer it is to one ideal."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (15, 6))
    num_arms, expected_reward_range, noise_std = 15, (0, 1), 0.1

    def reset(self):
        self.ideal = 0.5 * self.rng.standard_normal(6)

    def draw(self, count):
        x = self.rng.standard_normal((count, 15, 6))
        return neucb_envs.Rounds(x, np.exp(-np.square(x - self.ideal).sum(2) / 6))


for problem in (*Shared.__subclasses__(), Catalogue):
    neucb_envs.register(f"{problem.__name__}-v0", problem, horizon=3000)
