"""AutoBandit's committee, against literal Bayesian formulas and on the traps that it is for."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy import integrate, stats

import neucb_envs  # noqa: F401
from neucb_agents import AutoBandit, Replay, evaluate, make
from tests.agents.helpers import build, history

SCALES = (0.0, 0.22, 1.2, 12.0)


def test_on_real_rewards_each_fixed_prior_has_the_exact_posterior():
    agent, (obs, arms, rewards) = build("AutoBandit", edition=1, reward_range=(-9, 9)), history(90)
    rewards += obs[:, 1]
    agent.update(obs, arms, rewards)
    experts, y = agent.model.committee.experts, (rewards + 9) / 18
    scaled = (obs - obs[:64].mean(0)) / np.sqrt(obs[:64].var(0).sum())  # as at the last refit
    phi, y, start = np.c_[np.ones(90), scaled][arms == 1], y[arms == 1], y[:64].mean()
    for m, scale in enumerate(SCALES):
        prior = np.diag([25, *[scale**2] * 5])
        gain = prior @ phi.T @ np.linalg.inv(phi @ prior @ phi.T + np.eye(len(y)))
        weights = start * np.eye(6)[0] + gain @ (y - start)
        np.testing.assert_allclose(experts.weights[0, m, 1], weights, atol=1e-8)
        np.testing.assert_allclose(
            experts.covariance[0, m, 1], prior - gain @ phi @ prior, atol=1e-8
        )


@pytest.mark.parametrize("reward", [0, 1])
def test_on_two_values_an_update_matches_the_moments_of_the_probit_posterior(reward):
    agent, (obs, arms, rewards) = build("AutoBandit", edition=1), history(21)
    agent.update(obs[:20], arms[:20], rewards[:20])
    experts = agent.model.committee.experts
    phi = np.r_[1, (obs[20] - obs[:16].mean(0)) / np.sqrt(obs[:16].var(0).sum())]

    def belief():
        return phi @ experts.weights[0, 2, 1].numpy(), phi @ experts.covariance[
            0, 2, 1
        ].numpy() @ phi

    mean, variance = belief()
    f = np.linspace(-15, 15, 3001)
    density = stats.norm.pdf(f, mean, variance**0.5) * stats.norm.cdf((2 * reward - 1) * f)
    mass, first, second = (integrate.trapezoid(density * f**n, f) for n in range(3))
    agent.update(obs[20], 1, reward)
    assert belief() == pytest.approx((first / mass, second / mass - (first / mass) ** 2), rel=1e-6)


def test_the_votes_find_whether_the_context_matters_and_how():
    agent, (obs, arms, _) = (
        build("AutoBandit", replicas=3, reward_range=(-9, 9)),
        history(1500, replicas=3),
    )
    noise = np.random.default_rng(1).standard_normal((1500, 3))
    agent.update(obs, arms, np.c_[arms[:, 0], obs[:, 1, 0], abs(obs[:, 2, 0])] + 0.3 * noise)
    shares = agent.model.committee.votes.logits.softmax(1)
    assert shares[0, 0] > 0.6 and shares[1, 0] > 0.6 and shares[2, 1:].sum() > 0.9
    slopes = agent.model.committee.experts.prior[:, 0, 0, 0, 1:].abs()
    assert slopes[1, 0] > 10 * max(slopes[0].max(), slopes[1, 1:].max())


def ridge(phi, y, mean, variances):
    """The posterior, and the sum of squared standardised errors, by the formulas in n × n form."""
    spread = phi * variances @ phi.T + np.eye(len(y))
    gain, gaps = (phi * variances).T @ np.linalg.inv(spread), y - phi @ mean
    covariance = np.diag(variances) - gain @ phi * variances
    return mean + gain @ gaps, covariance, gaps @ np.linalg.solve(spread, gaps)


def test_a_learnt_prior_has_the_exact_posterior():
    agent, (obs, arms, rewards) = build("AutoBandit", reward_range=(-9, 9)), history(110)
    rewards += obs[:, 1] * arms
    agent.update(obs, arms, rewards)  # the prior last changed at 96
    expert, y = agent.model.committee.experts, (rewards + 9) / 18
    phi = np.c_[np.ones(110), (obs - obs[:64].mean(0)) / np.sqrt(obs[:64].var(0).sum())]
    for arm in range(3):
        expected = ridge(phi[arms == arm], y[arms == arm], *expert.prior[0, 0, arm].numpy())
        found = expert.weights[0, 0, arm], expert.covariance[0, 0, arm], expert.errors[0, 0, arm, 0]
        for mine, theirs in zip(found, expected):
            np.testing.assert_allclose(mine, theirs, atol=1e-7)


@pytest.mark.parametrize("size", [0.5, 4])
def test_the_learnt_prior_is_the_one_that_the_weights_were_drawn_from(size):
    rng, agent = np.random.default_rng(0), build("AutoBandit", arms=12, reward_range=(-99, 99))
    obs, arms = rng.standard_normal((2048, 5)), rng.integers(12, size=2048)
    weights = size * (rng.standard_normal((12, 5)) + 3 * np.eye(5)[0])
    agent.update(obs, arms, (obs * weights[arms]).sum(1) + rng.standard_normal(2048))
    means, variances = agent.model.committee.experts.prior[0, 0, 0, :, 1:].numpy()
    np.testing.assert_allclose(means * 198 / 5**0.5, weights.mean(0), atol=0.35 * size)
    assert variances.mean() / 5 == pytest.approx(weights.var(0, ddof=1).mean(), rel=0.25)


def test_the_last_layer_has_the_exact_posterior_on_units_of_the_network():
    agent, (obs, arms, _) = build("AutoBandit", bins=0, reward_range=(-9, 9)), history(110)
    rewards = abs(obs[:, 0]) * arms + obs[:, 1]
    agent.update(obs[:96], arms[:96], rewards[:96])
    units = agent.model.regressor.trainer.average.theta[0, :600].view(6, 100).clone()
    agent.update(obs[96:], arms[96:], rewards[96:])
    last, y = agent.model.committee.last_layer, (rewards + 9) / 18
    assert (last.layer[0, :, :, None] == units[:, None]).all(0).any(1).all()
    inputs = np.c_[obs * agent.model.encoder.scale.item(), np.ones(110)]
    hidden = np.maximum(inputs @ last.layer[0].numpy(), 0)
    phi = np.c_[np.ones(110), (hidden - hidden[:96].mean(0)) / np.sqrt(hidden[:96].var(0).sum())]
    prior = np.r_[y[:96].mean(), np.zeros(48)], np.r_[25, np.full(48, last.scales.item() ** 2)]
    weights, covariance, _ = ridge(phi[arms == 1], y[arms == 1], *prior)
    np.testing.assert_allclose(last.regression.weights[0, 0, 1], weights, atol=1e-7)
    np.testing.assert_allclose(last.regression.covariance[0, 0, 1], covariance, atol=1e-6)


def test_early_misfortune_does_not_rule_an_arm_out():
    """Passing pays 0. The other arm pays 5, but has begun with two losses of 35."""
    agent = build("AutoBandit", replicas=8, arms=2, reward_range=(-15, 5))
    obs, played = history(1000, replicas=8)[0], []
    agent.update(obs[:2], np.ones((2, 8), int), np.full((2, 8), -35.0))
    for x in obs:
        played.append(arms := agent.act(x))
        agent.update(x, arms, 5.0 * arms)
    shares = np.mean(played[-200:], 0)  # a run may still shun contexts like those of the losses
    assert shares.min() > 0.5 and np.quantile(shares, 0.25) > 0.95


@pytest.mark.parametrize("rates", [(0.5, 0.3, 0.7), (0.75, 0.3, 0.9)])
def test_an_arm_that_missed_three_times_in_a_warm_start_gets_another_chance(rates):
    agent, rng, rates = build("AutoBandit", replicas=3), np.random.default_rng(0), np.array(rates)
    arms = rng.integers(2, size=(1000, 3))
    clicks = rng.random(arms.shape) < rates[arms]
    arms[10:13], clicks[10:13] = 2, False
    agent.update(history(1000, replicas=3)[0], arms, clicks)
    played = []
    for x in history(600, replicas=3)[0]:
        played.append(arms := agent.act(x))
        agent.update(x, arms, rng.random(3) < rates[arms])
    assert (np.array(played[-100:]) == 2).mean(0).min() > 0.8


def test_a_range_that_is_far_too_wide_does_not_keep_bad_arms_in_play():
    agent, rng, played = build("AutoBandit"), np.random.default_rng(0), []
    for x in history(800)[0]:
        played.append(arm := agent.act(x))
        agent.update(x, arm, 0.02 * rng.normal(arm, 0.2))
    assert np.mean(np.array(played[-300:]) == 2) > 0.93


def test_it_tries_most_of_a_hundred_coins():
    rng = np.random.default_rng(0)
    biases = rng.random(100)
    table = rng.standard_normal((4000, 3)), np.tile(biases, (4000, 1))
    envs = gym.make_vec("neucb/RewardTable-v0", 4, data=table, bernoulli=True, horizon=4000)
    result = evaluate(make("AutoBandit", envs, seed=0), envs, seed=0)
    assert min(len(set(arms)) for arms in result.actions) > 50
    assert result.regret[:, -1000:].sum(1).mean() < 16  # twice Beta Thompson sampling's


def test_it_finds_the_rare_prize_on_the_wheel():
    envs = gym.make_vec("neucb/Wheel-v0", 4, delta=0.9, horizon=3000)
    regret = evaluate(make("AutoBandit", envs, seed=0), envs, seed=0).regret
    assert regret[:, -1000:].mean(1).max() < 1  # one prize given up costs 2.3 a round


def test_more_steps_are_the_default_only_on_narrow_contexts_and_if_none_is_set():
    assert build("AutoBandit").training.steps == 2
    for given in ({"dim": 65}, {"committee": False}, {"training.batch_size": 32}):
        assert build("AutoBandit", **given).training == Replay(weight_decay=0.5)


def test_a_subclass_with_its_own_scores_has_the_network_alone():
    class Contrary(AutoBandit):
        def scores(self, x):
            return -super().scores(x)

    agent, plain = build(Contrary), build("AutoBandit", committee=False)
    x = torch.tensor(history(1)[0]).view(1, 1, 1, 5)
    assert agent.act(x[0, 0, 0]) == plain.scores(x).argmin()
