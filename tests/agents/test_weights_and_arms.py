"""Weights in ``update``, and a copy of an agent that has one more arm."""

import numpy as np
import pytest

from neucb_agents import load
from neucb_agents.algorithms.registry import AGENTS
from neucb_agents.core.new_arm import with_new_arm
from tests.agents.helpers import ARMS, build, history, small

PROBES = history(5, seed=9)[0]
SHIFTS = {"AutoBandit": 0.005}  # the new arm takes its share of a softmax


def test_weights_give_weighted_ridge_regression():
    (x, arms, rewards), weights = history(60), np.arange(60) % 4
    (agent := build("LinUCB")).update(x, arms, rewards, weight=weights)
    rows, probes = np.c_[x, np.ones(60)], np.c_[PROBES, np.ones(5)]
    for arm in range(ARMS):
        weighed = rows.T * weights * (arms == arm)
        theta = np.linalg.solve(np.eye(6) + weighed @ rows, weighed @ rewards)
        np.testing.assert_allclose(agent.expected_rewards(PROBES)[:, arm], probes @ theta)


def test_a_fraction_is_a_chance_whose_stream_is_saved(tmp_path):
    rounds, whole, halves = history(2000), build("LinUCB"), build("LinUCB")
    whole.update(*rounds, weight=0.25)
    halves.update(*(part[:999] for part in rounds), weight=0.25)
    halves.save(tmp_path / "agent")
    (halves := load(tmp_path / "agent")).update(*(part[999:] for part in rounds), weight=0.25)
    assert 440 < whole.updates == halves.updates < 560
    np.testing.assert_array_equal(whole.expected_rewards(PROBES), halves.expected_rewards(PROBES))


@pytest.mark.parametrize("weight", [-1, np.nan, 1e9, "heavy", [1, 2]])
def test_a_bad_weight_teaches_nothing(weight):
    with pytest.raises(ValueError, match="weight must be"):
        (agent := build("LinUCB")).update(*history(3), weight=weight)
    assert agent.updates == 0


@pytest.mark.parametrize("name", AGENTS)
def test_a_new_arm_leaves_the_others_as_they_were(name, tmp_path):
    (agent := build(name, **small(name))).update(*history(80))
    with_new_arm(agent).save(tmp_path / "agent")
    grown = load(tmp_path / "agent")
    assert grown.updates == 80 and grown.probabilities(PROBES).shape == (5, ARMS + 1)
    after, before = grown.expected_rewards(PROBES)[:, :ARMS], agent.expected_rewards(PROBES)
    np.testing.assert_allclose(after, before, atol=SHIFTS.get(name, 1e-9))
    grown.update(PROBES, [ARMS] * 5, np.ones(5))
    assert np.isfinite(grown.expected_rewards(PROBES)).all()


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("AutoBandit", {"dim": 300}),
        ("NeuFastCB", {"perturbation": 0.1}),
        ("NeuralUCB", {"network.depth": 3}),
        ("LinTS", {"per_arm": True}),
    ],
)
def test_so_it_does_in_other_shapes(name, settings):
    shape = {key: value for key, value in settings.items() if key in ("dim", "per_arm")}
    (agent := build(name, **settings)).update(*history(40, **shape))
    wider = history(5, seed=9, arms=ARMS + 1, **shape)[0]
    before = agent.expected_rewards(wider[:, :ARMS] if "per_arm" in shape else wider)
    after = with_new_arm(agent).expected_rewards(wider)[:, :ARMS]
    np.testing.assert_allclose(after, before, atol=SHIFTS.get(name, 1e-9))


@pytest.mark.parametrize("name", ["AutoBandit", "LinUCB", "LinTS", "NeuFastCB", "NeuralTS"])
def test_a_new_arm_that_is_better_is_found(name):
    rng, (x, arms, _) = np.random.default_rng(0), history(1500)
    (agent := build(name)).update(x, arms, 1.0 * (rng.random(1500) < 0.3))
    agent, played = with_new_arm(agent), []
    for obs in x:
        played.append(arm := agent.act(obs))
        agent.update(obs, arm, float(rng.random() < (0.6 if arm == ARMS else 0.3)))
    assert np.mean(np.equal(played[-300:], ARMS)) > 0.7
