"""With a half life, evidence decays towards the prior."""

import numpy as np
import pytest
import torch

from benchmarks.change import Revival
from neucb_agents import evaluate, load, make
from neucb_agents.kernels.dispatch import torch_only
from neucb_agents.kernels.torch.shapes import recent_slots
from neucb_envs.env import BanditVectorEnv
from tests.agents.helpers import build, history, small


def weights_of(rounds, half_life):
    """Evidence is discounted eight times in a half life."""
    step = half_life // 8
    discounts = rounds // step - np.arange(rounds) // step
    return 0.5 ** (discounts * step / half_life)


@pytest.mark.parametrize("per_arm", [False, True])
def test_linucb_is_weighted_ridge_regression_with_its_whole_prior(per_arm):
    obs, actions, rewards = history(203, per_arm)
    agent = build("LinUCB", per_arm, half_life=40, regularization=2, alpha=1)
    agent.update(obs, actions, rewards)
    rows = obs[np.arange(203), actions] if per_arm else np.c_[obs, np.ones(203)]
    weights = weights_of(203, 40) * (per_arm or actions == 0)
    gram = 2 * np.eye(rows.shape[1]) + rows.T @ (weights[:, None] * rows)
    x = obs[0, 0] if per_arm else rows[0]
    mean = x @ np.linalg.solve(gram, rows.T @ (weights * rewards))
    assert agent.expected_rewards(obs[0])[0] == pytest.approx(mean)
    assert agent.uncertainty(obs[0])[0] == pytest.approx(np.sqrt(x @ np.linalg.solve(gram, x)))


def test_context_free_counts_are_discounted():
    obs, actions, rewards = history(100)
    agent, weights = build("ContextFreeTS", half_life=32), weights_of(100, 32)
    agent.update(obs, actions, rewards)
    hits, plays = (np.bincount(actions, weights * part) for part in (rewards, 1))
    np.testing.assert_allclose(agent.expected_rewards(obs[0]), (hits + 1) / (plays + 2))


def test_autobandits_experts_decay_in_their_natural_parameters():
    agent = build("AutoBandit", half_life=10_000, width=6, edition=1)
    agent.update(*history(40))
    experts = agent.model.committee.experts
    mean, covariance = experts.weights[0, 2, 1].clone(), experts.covariance[0, 2, 1].clone()
    experts._forget(0.3)
    prior = torch.tensor([1.0] + [1.2**2] * 5, dtype=torch.float64).diag()
    expected = (0.3 * covariance.inverse() + 0.7 * prior.inverse()).inverse()
    torch.testing.assert_close(experts.covariance[0, 2, 1], expected)
    torch.testing.assert_close(
        experts.weights[0, 2, 1], 0.3 * expected @ covariance.inverse() @ mean
    )


def test_replay_draws_a_round_half_as_often_for_each_half_life_of_its_age():
    draws = (torch.arange(100_000, dtype=torch.float64)[None, None] + 0.5) / 100_000
    slots = recent_slots(draws, torch.tensor([130]), 100, np.log(2) / 25)
    expected = 0.5 ** (((129 - np.arange(100)) % 100) / 25)
    np.testing.assert_allclose(np.bincount(slots.ravel()), 1e5 * expected / expected.sum(), atol=2)


def test_an_arm_left_alone_returns_to_its_prior_even_on_huge_collinear_features():
    rng, agent = np.random.default_rng(0), build("LinUCB", half_life=80, alpha=1)
    obs, fresh = 1e6 * rng.normal(size=(8000, 1)) * np.ones(5), build("LinUCB", alpha=1)
    agent.update(obs, (np.arange(8000) < 100).astype(int), obs[:, 0] / 1e6)
    assert agent.expected_rewards(obs[0])[0] == pytest.approx(obs[0, 0] / 1e6)
    assert agent.uncertainty(obs[0])[1] == pytest.approx(fresh.uncertainty(obs[0])[1])


@pytest.mark.parametrize("name", ["AutoBandit", "LinUCB", "ContextFreeTS"])
def test_an_abandoned_arm_that_revives_is_found(name):
    envs = BanditVectorEnv("Revival", 3, problem=Revival, horizon=1700)
    result = evaluate(make(name, envs, seed=0, half_life=150), envs, seed=0)
    assert (result.actions[:, -200:] == 2).mean() > 0.8


@pytest.mark.parametrize("name", ["LogisticTS", "NeuralUCB", "NeuralLinear", "EnsembleTS"])
def test_a_reversal_is_followed_sooner(name):
    obs, estimates = np.ones((500, 5)), []
    for half_life in (None, 24):
        agent = build(name, half_life=half_life, **small(name))
        agent.update(obs, np.zeros(500, int), np.r_[np.tile([1, 1, 0, 1, 1], 80), np.zeros(100)])
        estimates.append(agent.expected_rewards(obs[0])[0])
    assert estimates[1] < min(0.2, estimates[0] / 3)


@pytest.mark.parametrize("name", ["LinTS", "NeuralUCB", "AutoBandit"])
def test_batches_saving_and_torch_all_forget_alike(name, tmp_path):
    rounds = history(70)
    batched, single, plain = (build(name, half_life=24, **small(name)) for _ in range(3))
    batched.update(*rounds)
    for t, row in enumerate(zip(*rounds)):
        single.update(*row)
        if t == 40:
            single.save(tmp_path / "agent")
            single = load(tmp_path / "agent")
    expected = batched.expected_rewards(rounds[0])
    np.testing.assert_array_equal(single.expected_rewards(rounds[0]), expected)
    with torch_only():
        plain.update(*rounds)
        np.testing.assert_allclose(plain.expected_rewards(rounds[0]), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["NeuFastCB", "NeuralUCB0", "KernelUCB", "TreeTS"])
def test_an_agent_that_cannot_forget_says_so(name):
    with pytest.raises(ValueError, match=f"{name} cannot forget"):
        build(name, half_life=100)
