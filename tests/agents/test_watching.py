"""Seeing inside a run: actions, uncertainty, traces, callbacks and reprs."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import neucb_envs  # noqa: F401
from neucb_agents import LinUCB, evaluate, make
from tests.agents.helpers import build, history


def play(name="LinUCB", settings=(), **options):
    envs = gym.make_vec("neucb/Wheel-v0", 3, horizon=250)
    agent = make(name, envs, seed=0, **dict(settings))
    return agent, evaluate(agent, envs, seed=0, **options)


def test_uncertainty_is_the_ridge_width_in_the_unit_of_the_range():
    agent, (obs, arms, rewards) = build("LinUCB", reward_range=(-3, 4)), history(40)
    agent.update(obs, arms, rewards)
    phi = np.c_[obs, np.ones(40)]
    gram = np.eye(6) + phi[arms == 1].T @ phi[arms == 1]
    widths = np.einsum("nd,de,ne->n", phi, np.linalg.inv(gram), phi) ** 0.5
    np.testing.assert_allclose(agent.uncertainty(obs)[:, 1], 7 * widths, rtol=1e-5)
    with pytest.raises(ValueError, match="NeuFastCB keeps no uncertainty"):
        build("NeuFastCB").uncertainty(obs)


@pytest.mark.parametrize("name", ["AutoBandit", "NeuralUCB", "ContextFreeTS", "LogisticTS"])
def test_uncertainty_falls_on_the_arm_that_is_played(name):
    agent, (obs, arms, rewards) = build(name), history(100)
    agent.update(obs, 0 * arms, rewards)
    played, *others = agent.uncertainty(obs).mean(0)
    assert 0 < played < min(others)


@pytest.mark.parametrize("name", ["LinUCB", "LinTS"])
def test_traces_are_those_of_a_loop_written_by_hand(name):
    factor = {"LinUCB": "alpha", "LinTS": "nu"}[name]
    _, result = play(name, {factor: 5}, traces=True, horizon=30)
    assert np.array_equal(result.actions, play(name, {factor: 5}, horizon=30)[1].actions)
    env = gym.make("neucb/Wheel-v0", horizon=250)
    agent, obs = make(name, env, seed=2, **{factor: 5}), env.reset(seed=2)[0]
    for t in range(30):
        arm = agent.act(obs)
        after, reward, *_ = env.step(arm)
        assert {key: values[2, t].tolist() for key, values in result.traces.items()} == {
            "error": pytest.approx(abs(reward - agent.expected_rewards(obs)[arm])),
            "bonus": pytest.approx(5 * agent.uncertainty(obs)[arm] / 49),
            "entropy": pytest.approx(stats.entropy(agent.probabilities(obs))),
            "share": (np.arange(5) == arm).tolist(),
        }
        assert result.actions[2, t] == arm
        agent.update(obs, arm, reward)
        obs = after


def test_an_agents_own_traces_and_those_that_it_lacks():
    class Counting(LinUCB):
        def diagnostics(self):
            return {"seen": self.updates} | ({"alpha": self.alpha} if self.updates else {})

    traces = play(Counting, {"alpha": [1, 2, 3]}, traces=True, horizon=3)[1].traces
    assert traces["seen"].tolist() == [[0, 1, 2]] * 3
    np.testing.assert_array_equal(traces["alpha"][1], [np.nan, 2, 2])
    assert list(play(Counting, traces=["seen"], horizon=2)[1].traces) == ["seen"]
    with pytest.raises(ValueError, match=r"trace of RandomAgent 'bonus'.*entropy"):
        play("RandomAgent", traces=["bonus"])


@pytest.mark.parametrize("options", [{}, {"traces": ["share"], "log": True}])
def test_a_callback_sees_every_round_once_and_can_stop_the_run(options):
    seen = []
    _, whole = play(callback=lambda rounds: seen.append(rounds) or 7, **options)
    assert [rounds.start for rounds in seen] == [0, 100, 200]
    for name in ("actions", "rewards", "regret"):
        assert np.array_equal(np.hstack([getattr(r, name) for r in seen]), getattr(whole, name))
    agent, cut = play(callback=lambda rounds: rounds.start == 7, callback_every=7, **options)
    assert agent.updates == 14 and np.array_equal(cut.actions, whole.actions[:, :14])


def test_a_progress_bar_and_reprs(capsys):
    agent, result = play(settings={"alpha": 2}, progress=True)
    assert "100%" in capsys.readouterr().err
    assert repr(agent).startswith("LinUCB(3 replicas, 5 arms, 2 features, 250 updates, ")
    assert "alpha=2" in repr(agent) and "regularization" not in repr(agent)
    assert f"3 × 250 rounds, regret {result.regret.sum(1).mean():,.1f} ± " in repr(result)
