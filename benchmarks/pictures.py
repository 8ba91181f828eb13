"""Draws each env's picture for the docs.

python -m benchmarks.pictures [NAME …]
"""

import sys
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from sklearn.decomposition import PCA

from neucb_agents import evaluate, make
from neucb_envs.registration import ENTRIES
from neucb_experiments import plot_regret

FOLDER = Path(__file__).parents[1] / "docs" / "images" / "envs"


def draw_contexts(name, ax):
    env = gym.make(f"neucb/{name}-v0", horizon=250 if name == "NTKAdversary" else 1500)
    obs, rows, colours = env.reset(seed=0)[0], [], []
    for _ in range(env.unwrapped.horizon):
        after, *_, info = env.step(0)
        obs = np.r_[obs["context"], obs["items"][0]][None] if isinstance(obs, dict) else obs
        rows.append(obs if obs.ndim == 1 else obs[0])
        colours.append(info["optimal_action" if obs.ndim == 1 else "expected_reward"])
        by_arm, obs = obs.ndim == 1, after
    points = PCA(2, random_state=0).fit_transform(rows)
    ax.scatter(*points.T, c=colours, s=5, cmap="turbo" if by_arm else "viridis")
    low, high = np.quantile(points, [0.01, 0.99], axis=0)
    ends = np.c_[1.1 * low - 0.1 * high, 1.1 * high - 0.1 * low]
    ax.set(xticks=[], yticks=[], xlim=ends[0], ylim=ends[1])
    ax.set_title("Contexts, by best arm" if by_arm else "Rows, by reward", fontsize=11)


def draw(name):
    picture = Figure((7.6, 2.8), layout="constrained")
    left, right = picture.subplots(1, 2)
    draw_contexts(name, left)
    horizon = {"NTKAdversary": 250, "Clicks": 10_000}.get(name, 2000)
    envs = gym.make_vec(f"neucb/{name}-v0", 3, horizon=horizon)
    agents = ("AutoBandit", "LinUCB", "RandomAgent")
    plot_regret({a: evaluate(make(a, envs, seed=0), envs, seed=0) for a in agents}, ax=right)
    picture.savefig(path := FOLDER / f"{name}.png", dpi=100)
    Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:] or ENTRIES:
        draw(name)
