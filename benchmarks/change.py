"""An abandoned arm becomes the best, and a shop's best offer goes bad.

python -m benchmarks.change
"""

import warnings

import gymnasium as gym
import numpy as np

import neucb_envs
from neucb_agents import evaluate, make
from neucb_envs.env import BanditVectorEnv
from neucb_experiments import TableAgent

REVIVES_AT, ROUNDS, RUNS = 1000, 4000, 20
DAY, BAD_FROM = 1000, 14_000


class Revival(neucb_envs.Problem):
    """Arms pay with the probabilities 0.5, 0.3 and 0.1, and then the last with 0.9."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,))
    num_arms, expected_reward_range = 3, (0, 1)

    def draw(self, count):
        means = np.tile([0.5, 0.3, 0.1], (count, 1))
        means[self.t + np.arange(count) >= REVIVES_AT, 2] = 0.9
        clicks = self.rng.random(means.shape) < means
        return neucb_envs.Rounds(self.rng.standard_normal((count, 4)), means, clicks)


def report(name, half_life, seed=0):
    envs = BanditVectorEnv("Revival", RUNS, problem=Revival, horizon=ROUNDS)
    regret = evaluate(make(name, envs, seed=seed, half_life=half_life), envs, seed=seed).regret
    before, after = regret[:, :REVIVES_AT].sum(1), regret[:, REVIVES_AT:].sum(1)
    print(
        f"{name}, half_life={half_life}: {before.mean():.0f} before, and {after.mean():.0f} ±"
        f" {after.std(ddof=1):.0f} after",
        flush=True,
    )


class Shop(neucb_envs.Problem):
    """Offers click at 10%, 6% and 4%, until the first falls to 2% for a ``share`` of the users."""

    observation_space = gym.spaces.Box(0, 1, (6,))
    num_arms, expected_reward_range = 3, (0, 1)

    def __init__(self, share):
        self.share = share

    def draw(self, count):
        users, means = self.rng.random((count, 6)), np.tile([0.1, 0.06, 0.04], (count, 1))
        means[(self.t + np.arange(count) >= BAD_FROM) & (users[:, 0] < self.share), 0] = 0.02
        return neucb_envs.Rounds(users, means, self.rng.random(means.shape) < means)


def shop(share, runs=RUNS, **settings):
    envs = BanditVectorEnv("Shop", runs, problem=Shop, horizon=2 * BAD_FROM, share=share)
    agent = make("AutoBandit", envs, seed=0, floor=0.05, **settings)
    result = evaluate(agent, envs, seed=0, update_every=DAY // 2)
    shares, lost = (result.actions[:, BAD_FROM:] == 0).mean(1), result.regret[:, BAD_FROM:].sum(1)
    print(
        f"Bad for {share:.0%} of users, {settings}: the offer gets {shares.mean():.1%} of requests"
        f" (at most {shares.max():.1%}), and regret is {lost.mean():.0f}",
        flush=True,
    )


def shop_with_ids(seed):
    """The same fall, for a TableAgent whose requests have a user's id and some words."""
    rng, offers = np.random.default_rng(seed), np.array(["a", "b", "c"])
    words = ["red", "blue", "warm", "light", "coat", "boots", "skis", "gloves", "cheap", "new"]

    def request():
        return {"user": f"u{rng.integers(3000)}", "query": " ".join(rng.choice(words, 3))}

    fields, shares = {"user": "id", "query": "text"}, []
    examples = [request() for _ in range(500)]
    agent = TableAgent.create(offers, examples, seed=seed, fields=fields, floor=0.05)
    for t in range(0, 2 * BAD_FROM, DAY // 2):
        rates = {"a": 0.1 if t < BAD_FROM else 0.02, "b": 0.06, "c": 0.04}
        labels = agent.act(requests := [request() for _ in range(DAY // 2)])
        agent.update(requests, labels, [rng.random() < rates[label] for label in labels])
        shares.append(np.mean(labels == "a"))
    return np.mean(shares[len(shares) // 2 :])


if __name__ == "__main__":
    warnings.simplefilter("ignore", neucb_envs.DataWarning)
    for share in (1, 0.4):
        shop(share)
        shop(share, 5, notice_change=False)
    print("With ids and words:", *(f"{shop_with_ids(seed):.1%}" for seed in range(3)))
    for name in ("AutoBandit", "ContextFreeTS", "LinUCB", "NeuralUCB"):
        for half_life in (None, 200):
            report(name, half_life)
