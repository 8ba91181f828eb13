"""Agents learn. The full figures, over more seeds and rounds, are in docs/results.md."""

import gymnasium as gym
import pytest

import neucb_envs  # noqa: F401
from neucb_agents import evaluate, make


def regret(name, env, runs, **arguments):
    envs = gym.make_vec(f"neucb/{env}-v0", runs, **arguments)
    return evaluate(make(name, envs, seed=0), envs, seed=0).cumulative_regret[:, -1].mean()


@pytest.mark.parametrize(("name", "most"), [("NeuFastCB", 350), ("NeuSquareCB", 700)])
def test_one_step_agents_on_shuttle(name, most, openml_server):
    assert regret(name, "Shuttle", 20) <= most


@pytest.mark.parametrize(
    "name", ["NeuralUCB", "NeuralTS", "NeuralLinear", "EENet", "NeuralEpsilonGreedy"]
)
def test_replay_agents_beat_linucb_on_a_curved_reward(name):
    problem = {"env": "QuadraticForm", "runs": 2, "horizon": 2000}
    assert regret(name, **problem) < 0.7 * regret("LinUCB", **problem)


def test_neural_ucb0_is_near_an_independent_run():
    assert regret("NeuralUCB0", "Quadratic", 2, instance_seed="run") == pytest.approx(
        2447, rel=0.25
    )
