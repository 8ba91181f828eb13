"""AutoBandit's own parts, against autograd and on problems that each is there for."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import neucb_envs  # noqa: F401
from neucb_agents import Replay, evaluate, make
from neucb_agents.kernels.dispatch import torch_only
from tests.agents.helpers import build, history


def network_alone(**settings):
    return build("AutoBandit", committee=False, **settings)


@pytest.mark.parametrize("reward", [0.0, 1.0, 2.5])
def test_a_step_descends_the_stated_loss(reward):
    training = Replay("sgd", learning_rate=0.1, weight_decay=0, batch_size=1)
    agent = network_alone(width=7, bins=0, dropout=0, input_dropout=0, training=training)
    obs, theta = history(1)[0][0], agent.model.regressor.net.theta[0].clone().requires_grad_()
    hidden = (torch.tensor([*obs, 1.0]) @ theta[:42].view(6, 7)).relu()
    own, logits = (theta[42:].view(6, 7) @ hidden).split(3)
    chances = torch.stack([own[1].sigmoid(), logits.softmax(0)[1]])
    loss = {0: -(1 - chances).log().sum(), 1: -chances.log().sum()}.get(
        reward, (own[1] - reward) ** 2 / 2
    )
    agent.update(obs, 1, reward)
    expected = theta.detach() - 0.1 * torch.autograd.grad(loss, theta)[0]
    torch.testing.assert_close(agent.model.regressor.net.theta[0], expected)


def test_without_the_softmax_each_arm_learns_its_own_reward():
    agent, (obs, arms, _) = build("AutoBandit", softmax=False), history(400)
    agent.update(obs, arms, arms == 2)
    assert agent.expected_rewards(obs).mean(0) == pytest.approx([0, 0, 1], abs=0.05)


def test_a_normal_feature_has_a_code_only_while_exactly_one_arm_seems_to_pay():
    agent, (obs, arms, _) = build("AutoBandit", dim=2, replicas=2), history(1024, replicas=2)
    x = np.stack([obs[..., 0], np.exp(2 * obs[..., 1])], 2)
    agent.update(x, arms, np.c_[arms[:, 0] == (x[:, 0, 0] > 0), x[:, 1, 0]])
    assert agent.model.encoder.edges.any(2).tolist() == [[True, True], [False, True]]


def test_the_quantile_code():
    agent, x = build("AutoBandit", dim=2, bins=4), np.c_[np.arange(32.0) ** 2, [0, 1] * 16]
    agent.update(x, np.zeros(32, int), np.zeros(32))
    edges, scale = np.array([0, 7, 15, 23, 31]) ** 2, np.mean(x[x != 0] ** 2) ** -0.5
    code = np.clip((x[:, :1] - edges[:-1]) / np.diff(edges), 0, 1) - [1, 1, 0, 0]
    expected = np.c_[x * scale, code, np.zeros((32, 4))]
    np.testing.assert_allclose(agent.model.regressor.trainer.buffer.rows[0], expected, atol=1e-9)


def test_a_feature_that_is_mostly_zero_still_gets_a_code():
    agent, x = build("AutoBandit", dim=1, bins=4), np.r_[np.zeros(225), 1:32][:, None]
    agent.update(x, np.zeros(256, int), np.zeros(256))
    # The zeros count as 15, so the quarters end at 11.5, 23, 34.5 and 46.
    assert agent.model.encoder.edges[0, 0].tolist() == [0, 0, 8, 20, 31]


def test_the_encoder_sees_both_phases_of_an_alternating_stream():
    agent, x = build("AutoBandit", dim=1, width=2), np.tile([[1.0], [100.0]], (1024, 1))
    agent.update(x, np.zeros(2048, int), np.zeros(2048))
    assert agent.model.encoder.scale.item() == pytest.approx(np.mean(x**2) ** -0.5, rel=0.02)


def test_the_average_keeps_pace_when_training_is_rare():
    agent, rounds = build("AutoBandit", training=Replay(every=50)), history(300)
    agent.update(*(part[:-1] for part in rounds))
    before = agent.model.regressor.trainer.average.theta.clone()
    agent.update(*(part[-1] for part in rounds))
    expected = before.lerp(agent.model.regressor.net.theta, 1 - 0.98**50)
    torch.testing.assert_close(agent.model.regressor.trainer.average.theta, expected)


def test_weight_decay_fades_with_the_samples():
    agent = build("AutoBandit", dim=2, width=3, bins=0, training=Replay("sgd", 0.01, 0.5))
    unused = agent.model.regressor.net.theta[0, :3].clone()
    agent.update(np.tile([0.0, 1.0], (1500, 1)), np.zeros(1500, int), np.ones(1500))
    kept = np.prod(1 - 0.01 * 0.5 * np.minimum(1, 1000 / np.arange(1, 1501)))
    np.testing.assert_allclose(agent.model.regressor.net.theta[0, :3], kept * unused, rtol=1e-9)


def test_scores_are_the_estimate_plus_the_stated_bonus():
    agent, seen = network_alone(width=7, bins=0, alpha=0.3), np.ones((3, 7))

    def hidden(obs):
        weights = agent.model.regressor.trainer.average.theta[0, :42].view(6, 7).numpy()
        return np.maximum(np.r_[obs * agent.model.encoder.scale.item(), 1] @ weights, 0)

    for obs, arm, reward in zip(*history(30)):
        expected = agent.expected_rewards(obs) + 0.3 * np.sqrt((hidden(obs) ** 2 / seen).sum(1))
        np.testing.assert_allclose(agent.scores(torch.tensor(obs).view(1, 1, 1, 5))[0, 0], expected)
        seen[arm] += hidden(obs) ** 2
        agent.update(obs, arm, reward)


def test_compiled_kernels_equal_their_definitions_on_real_rewards():
    fast, plain = (build("AutoBandit", training=Replay(steps=2)) for _ in range(2))
    obs, arms, rewards = history(70)
    rewards[30:] += obs[30:, 0]
    fast.update(obs, arms, rewards)
    with torch_only():
        plain.update(obs, arms, rewards)
        expected = plain.expected_rewards(obs)
    np.testing.assert_allclose(fast.expected_rewards(obs), expected, atol=1e-6)


def test_the_softmax_is_kept_only_while_exactly_one_arm_pays():
    agent, (obs, arms, _) = build("AutoBandit", replicas=4), history(1500, replicas=4)
    coins = np.random.default_rng(1).random(1500)
    one_pays = arms[:, 0] == obs[:, 0, :3].argmax(1)
    agent.update(obs, arms, np.c_[one_pays, coins < 0.8, coins < 0.03, coins])
    assert agent.model.heads.exclusive.tolist() == [True, False, False, False]
    estimates = agent.expected_rewards(obs[:200]).mean((0, 2))
    assert estimates == pytest.approx([1 / 3, 0.8, 0.03, 0.5], abs=0.07)


def test_the_ends_of_any_reward_range_count_as_binary():
    agent, (obs, arms, _) = build("AutoBandit", reward_range=(0, 49)), history(20)
    agent.update(obs, arms, 49 * (arms == 2))
    assert agent.model.heads.binary.all()


@pytest.mark.filterwarnings("ignore:The mean reward")
def test_unscaled_contexts_and_rewards():
    agent, (obs, arms, _) = build("AutoBandit"), history(1200)
    means = 500 + 100 * obs[:, :3]
    agent.update(1e4 * obs, arms, means[np.arange(1200), arms])
    assert np.abs(agent.expected_rewards(1e4 * obs) - means).mean() < 15


def regret(name="AutoBandit", adversary=None, **settings):
    envs = gym.make_vec("neucb/Digits-v0", 2, horizon=1500, adversary=adversary)
    return evaluate(make(name, envs, seed=0, **settings), envs, seed=0).regret


def test_it_finds_every_arm_and_beats_a_baseline():
    mistakes = regret()
    assert mistakes[:, -500:].mean(1).max() < 0.07 and mistakes.sum() < regret("NeuFastCB").sum()


@pytest.mark.parametrize("committee", [False, True])
def test_streaks_pay_on_class_blocks(committee):
    following, blind = (
        regret(adversary="class-blocks", committee=committee, streaks=flag).sum()
        for flag in (True, False)
    )
    assert following < 0.5 * blind
