"""AutoBandit notices when what it plays stops paying."""

import math

import numpy as np
import pytest
import torch

from neucb_agents import load
from neucb_agents.core.new_arm import with_new_arm
from neucb_agents.kernels.dispatch import torch_only
from tests.agents.helpers import build, history

FALL = 2000


def changed_at(agent):
    return agent.model.committee.alarm.since.numpy()


def falling(rounds, is_hit, binary=True, fall=FALL):
    """Every arm pays 0.7, until from round ``fall`` on the rounds that are hit pay 0.1."""
    (obs, arms, _), rng = history(rounds), np.random.default_rng(1)
    means = np.where((np.arange(rounds) >= fall) & is_hit(obs, arms), 0.1, 0.7)
    return obs, arms, rng.random(rounds) < means if binary else rng.normal(means, 0.2)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(
    ("is_hit", "expected"),
    [
        (lambda obs, arms: arms == 1, [False, True, False]),
        (lambda obs, arms: (arms == 1) & (obs[:, 2] > 0), [False, True, False]),
        (lambda obs, arms: arms >= 0, [True, True, True]),
        (lambda obs, arms: arms < 0, [False, False, False]),
    ],
    ids=["one arm", "some users", "every arm", "none"],
)
def test_it_finds_which_arms_changed_and_when(is_hit, expected, binary):
    agent, (obs, arms, rewards) = build("AutoBandit"), falling(2800, is_hit, binary)
    agent.update(obs, arms, rewards)
    since = changed_at(agent)[0]
    assert (since > 0).tolist() == expected and (abs(since[since > 0] - FALL) < 100).all()
    truth = np.where(is_hit(obs, np.ones_like(arms)), 0.1, 0.7)
    assert abs(agent.expected_rewards(obs)[:, 1] - truth).mean() < 0.2


def test_without_noticing_the_fall_is_learnt_slowly():
    rounds, errors = falling(2400, lambda obs, arms: arms == 1), []
    for flag in (True, False):
        agent = build("AutoBandit", notice_change=flag, streaks=False)
        agent.update(*rounds)
        errors.append(abs(agent.expected_rewards(rounds[0])[:, 1].mean() - 0.1))
    assert errors[0] < 0.07 and errors[1] > 0.2


def test_the_sums_are_the_stated_cusum():
    agent, sums, count, total = build("AutoBandit", streaks=False), np.zeros(2), 0, 0.0
    for x, arm, y in zip(*falling(60, lambda obs, arms: arms == 1, fall=40)):
        p = agent.expected_rewards(x)[arm]
        agent.update(x, arm, y)
        if arm == 1:
            z = min((p - y) / math.sqrt(p * (1 - p)), 2.5)
            count, total = count + 1, total + z
            for i, bet in enumerate((0.15, 0.5)):
                sums[i] = max(sums[i] + bet * (z - max(total, 0) / (count + 1)) - bet**2 / 2, 0)
    assert sums.min() > 0.1
    np.testing.assert_allclose(agent.model.committee.alarm.sums[0, 2, :, 0], sums, rtol=1e-6)


@pytest.mark.parametrize("binary", [True, False])
def test_the_kernels_equal_their_definitions_through_a_change(binary):
    fast, plain = build("AutoBandit", width=8), build("AutoBandit", width=8)
    rounds = falling(540, lambda obs, arms: arms > 0, binary, fall=330)
    for agent in (fast, plain):
        agent.update(*(part[:330] for part in rounds))
    fast.update(*(part[330:] for part in rounds))
    with torch_only():
        plain.update(*(part[330:] for part in rounds))
        x = torch.tensor(rounds[0][None, :20, None])
        expected = plain.model.belief(x, False)
    assert changed_at(fast).any() and (changed_at(fast) == changed_at(plain)).all()
    torch.testing.assert_close(fast.model.belief(x, False), expected, atol=1e-6, rtol=1e-5)


def test_a_round_that_a_weight_repeats_is_no_run_of_misses():
    obs, arms, rewards = falling(600, lambda obs, arms: arms < 0)
    weighted, repeated = build("AutoBandit"), build("AutoBandit")
    for agent in (weighted, repeated):
        agent.update(obs, arms, rewards)
    weighted.update(obs[0], 1, 0, weight=200)
    repeated.update(obs[[0] * 200], [1] * 200, [0] * 200)
    assert changed_at(repeated).any() and not changed_at(weighted).any()


def test_what_it_has_noticed_outlives_a_file_and_a_new_arm(tmp_path):
    agent, rounds = build("AutoBandit"), falling(1100, lambda obs, arms: arms == 1, False, 600)
    agent.update(*(part[:800] for part in rounds))
    agent.save(tmp_path / "agent")
    loaded, grown = load(tmp_path / "agent"), with_new_arm(agent)
    before = agent.expected_rewards(rounds[0])
    np.testing.assert_allclose(grown.expected_rewards(rounds[0])[:, :3], before)
    assert changed_at(grown).tolist() == [[*changed_at(agent)[0], 0]] != [[0] * 4]
    for own in (agent, loaded):
        own.update(*(part[800:] for part in rounds))
    assert (loaded.expected_rewards(rounds[0]) == agent.expected_rewards(rounds[0])).all()


def test_a_fall_is_left_behind_although_rewards_come_in_batches():
    agent, rng, shares = build("AutoBandit", floor=0.05), np.random.default_rng(0), []
    for batch in range(20):
        obs, rates = rng.standard_normal((500, 5)), np.array([0.1 if batch < 12 else 0.02, 0.06, 0])
        arms = agent.act(obs)
        agent.update(obs, arms, rng.random(500) < rates[arms])
        shares.append(np.mean(arms == 0))
    assert shares[11] > 0.7 and max(shares[-4:]) < 0.15


def wandering(rounds):
    """Arm 1 pays while the first feature is above its recent mean, and else arm 0."""
    rng = np.random.default_rng(2)
    obs = rng.standard_normal((rounds, 5))
    obs[:, 0] += np.cumsum(rng.normal(0, 0.2, rounds))
    return obs, np.array(
        [x > obs[max(t - 40, 0) : t + 1, 0].mean() for t, x in enumerate(obs[:, 0])]
    )


def test_it_follows_a_threshold_that_wanders():
    (obs, labels), misses = wandering(1500), {}
    for flag in (True, False):
        agent, misses[flag] = build("AutoBandit", streaks=flag), 0
        for x, label in zip(obs, labels):
            arm = agent.act(x)
            agent.update(x, arm, arm == label)
            misses[flag] += arm != label
    assert misses[True] < 0.9 * misses[False]


def test_the_correction_falls_silent_once_rewards_come_in_batches():
    (obs, labels), agent = wandering(700), build("AutoBandit")
    for x, label in zip(obs[:600], labels):
        agent.update(x, arm := agent.act(x), arm == label)
    assert agent.model.drift.lead > 0
    agent.update(obs[600:], arms := agent.act(obs[600:]), arms == labels[600:])
    assert agent.model.drift.lead == -1.5


def test_the_correction_takes_the_stated_steps_in_a_kernel_and_in_torch():
    obs, arms, rewards = falling(24, lambda obs, arms: arms == 1, fall=8)
    obs = obs + 0.5  # so that no feature begins at its level
    fast, plain, blind = (build("AutoBandit", streaks=flag) for flag in (True, True, False))
    offsets, slopes, (level, variance) = np.zeros(3), np.zeros((3, 5)), np.zeros((2, 5))
    for x, arm, y in zip(obs.astype(np.float32), arms, rewards):
        z = (x - level) / np.sqrt(variance + 0.02 * (x - level) ** 2)
        z /= math.sqrt(1 + z @ z)
        error = y - np.clip(blind.expected_rewards(x)[arm] + offsets[arm] + slopes[arm] @ z, 0, 1)
        offsets += np.where(np.arange(3) == arm, 0.8 * error, 0.4 * min(error, 0) ** 2 / 2)
        slopes[arm] = 0.999 * slopes[arm] + 0.15 * error * z
        level, variance = 0.98 * level + 0.02 * x, 0.98 * variance + 0.02 * (x - level) ** 2
        fast.act(x), fast.update(x, arm, y), blind.update(x, arm, y)
        with torch_only():
            plain.act(x), plain.update(x, arm, y)
    z = (obs[0] - level) / np.sqrt(variance + 0.02 * (obs[0] - level) ** 2)
    correction = offsets + slopes @ z / math.sqrt(1 + z @ z)
    expected = np.clip(blind.expected_rewards(obs[0]) + 0.5 * correction, 0, 1)
    for agent in (fast, plain):
        np.testing.assert_allclose(agent.model.drift.weights[0], np.c_[offsets, slopes], atol=1e-4)
        agent.model.drift.lead.fill_(0.5)
    np.testing.assert_allclose(fast.expected_rewards(obs[0]), expected, atol=1e-4)
    with torch_only():
        np.testing.assert_allclose(plain.expected_rewards(obs[0]), expected, atol=1e-4)
