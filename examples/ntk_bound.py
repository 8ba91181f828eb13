"""Plots the regret bounds of both papers beside the regret that agents incur, as ntk_bound.png."""

import gymnasium as gym
from matplotlib.figure import Figure

import neucb_agents
from neucb_envs import ntk

horizons = [10, 25, 50, 100, 250]
curves = {}
for horizon in horizons:
    envs = gym.make_vec("neucb/NTKAdversary-v0", num_envs=5, horizon=horizon)
    gram, raw = ntk.kernel(envs.contexts), envs.raw_rewards
    points = {
        "Theorem 5.5's bound": ntk.regret_bound(gram, raw, horizon, nu=0),  # there is no noise
        "NeuralTS's bound": ntk.neural_ts_bound(gram, raw, horizon),
        "NeuralUCB's bound": ntk.neural_ucb_bound(gram, raw, horizon),
    }
    for name in ("NeuralUCB0", "NeuralUCB"):
        result = neucb_agents.evaluate(neucb_agents.make(name, envs, seed=0), envs, seed=0)
        # The env serves rewards rescaled to [0, 1], and the bounds are for the raw ones.
        points[f"{name}'s regret"] = result.regret.sum(1).mean() * (raw.max() - raw.min())
    for label, value in points.items():
        curves.setdefault(label, []).append(value)

figure = Figure(layout="constrained")
axes = figure.add_subplot(xlabel="Horizon T", ylabel="Regret", title="NTKAdversary")
for label, values in curves.items():
    axes.loglog(horizons, values, "--" if "bound" in label else "o-", label=label)
    print(f"{label} at T = {horizons[-1]}: {values[-1]:,.0f}")
axes.legend()
figure.savefig("ntk_bound.png")
