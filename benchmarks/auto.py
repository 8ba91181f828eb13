"""AutoBandit where bandits get stuck or are misinformed, and against Vowpal Wabbit.

python -m benchmarks.auto [stuck] [coins] [batches] [ranges] [--tables FOLDER]

FOLDER has Parquet tables whose label is ``class``. Every run is on seeds from 0.
"""

import argparse
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from scipy import stats

import neucb_envs  # noqa: F401
from benchmarks.peers import vowpal_wabbit_tuned
from neucb_agents import evaluate, make

CLICKS = {"horizon": 20_000, "instance_seed": "run"}
PROBLEMS = {
    "Clicks": ("Clicks", CLICKS),
    "Revenue": ("Clicks", CLICKS | {"revenue": True}),
    "Linear": ("Linear", {"num_arms": 8, "noise_std": 0.5, "horizon": 5000}),
    "RiskyMushroom": ("RiskyMushroom", {"horizon": 5000}),
    "Shuttle": ("Shuttle", {"horizon": 5000}),
}


def envs_of(name, arguments, runs=20):
    return gym.make_vec(f"neucb/{name}-v0", runs, **arguments)


def regret(envs, name="AutoBandit", update_every=1, **settings):
    agent = make(name, envs, seed=0, **settings)
    return evaluate(agent, envs, seed=0, update_every=update_every).regret


def stuck():
    """An arm counts as given up if it never earns its prize in the last 2,000 rounds."""
    envs = envs_of(*PROBLEMS["RiskyMushroom"], 50)
    rewards = evaluate(make("AutoBandit", envs, seed=0), envs, seed=0).rewards
    print("RiskyMushroom:", (rewards[:, -2000:].max(1) < 5).sum(), "of 50 runs are stuck")
    for delta in (0.5, 0.95):
        envs = envs_of("Wheel", {"delta": delta, "horizon": 5000}, 50)
        result = evaluate(make("AutoBandit", envs, seed=0), envs, seed=0)
        late = zip(result.actions[:, -2000:], result.rewards[:, -2000:])
        count = sum(len(set(arms[rewards > 40])) < 4 for arms, rewards in late)
        print(f"Wheel {delta}: {count} of 50 runs are stuck")


def coins():
    rng = np.random.default_rng(0)
    table = rng.standard_normal((4000, 5)), np.tile(rng.random(100), (4000, 1))
    envs = envs_of("RewardTable", {"data": table, "bernoulli": True, "horizon": 4000})
    for name in ("AutoBandit", "ContextFreeTS"):
        late = regret(envs, name)[:, -1000:].sum(1).mean()
        print(f"100 coins, last 1,000 rounds, {name}: {late:.1f}")


def batches():
    for label in ("Clicks", "Revenue"):
        envs = envs_of(*PROBLEMS[label])
        for name in ("AutoBandit", "LinTS", "LogisticTS", "NeuralTS"):
            prompt, late = (regret(envs, name, every).sum(1).mean() for every in (1, 2000))
            print(f"{label}, {name}: {prompt:,.0f}, and in batches of 2,000 {late:,.0f}")


def ranges():
    for label, problem in PROBLEMS.items():
        envs = envs_of(*problem)
        low, high = make("AutoBandit", envs).reward_range
        spans = [(low, high), (0, 1), (10 * low, 10 * high)]
        right, *wrong = (regret(envs, reward_range=span).sum(1).mean() for span in spans)
        print(
            f"{label}: left out ×{wrong[0] / right:.2f}, ten times too wide ×{wrong[1] / right:.2f}"
        )


def tables(folder):
    """The network alone is AutoBandit as it was in version 0.1."""
    ratios = []
    for path in sorted(folder.glob("*.parquet")):
        rounds = min(3000, len(pd.read_parquet(path, columns=["class"])))
        arguments = {"data": path, "target": "class", "horizon": rounds}
        envs = envs_of("Classification", arguments, 10)
        ours, alone = (regret(envs, committee=flag).sum(1) for flag in (True, False))
        theirs = vowpal_wabbit_tuned(gym.make("neucb/Classification-v0", **arguments))[1]
        ratios.append((ours.mean() / alone.mean(), ours.mean() / theirs))
        figures = f"{ours.mean():.0f} ± {ours.std(ddof=1):.0f}, alone {alone.mean():.0f}"
        print(f"{path.stem}: {figures}, Vowpal Wabbit {theirs:.0f}")
    print("Geometric means of the ratios to those two:", stats.gmean(ratios).round(3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*")
    parser.add_argument("--tables", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for check in options.checks:
        {f.__name__: f for f in (stuck, coins, batches, ranges)}[check]()
    if options.tables:
        tables(options.tables)
