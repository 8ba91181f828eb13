"""The model of tokens, against a literal reference and in AutoBandit."""

import collections
import copy
import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy import stats

from neucb_agents import UCB, AutoBandit, ComposedAgent, TokenModel, load
from neucb_agents.algorithms.registry import AGENTS
from neucb_agents.kernels.dispatch import torch_only
from tests.agents.helpers import build

CONTEXT, ITEM = (2, 1), (1, 3)


class TokenUCB(ComposedAgent):
    reads_tokens = True

    def make_model(self):
        return TokenModel(bits=20)

    def make_rule(self):
        return UCB(0.3)


def with_tokens(owner, per_arm, replicas=None, **settings):
    fields = {"context_tokens": CONTEXT, "item_tokens": ITEM if per_arm else None}
    return build(owner, per_arm, replicas, dim=9 if per_arm else 5, **fields | settings)


def rounds(count, per_arm, is_real=False, seed=0):
    """Two features, then tokens from 1 to 4, of which some are missing."""
    rng = np.random.default_rng(seed)
    x = np.concatenate([rng.normal(size=(count, 3, 2)), rng.integers(5, size=(count, 3, 7))], 2)
    x[:, :, 2:5] = x[:, :1, 2:5]
    arms = rng.integers(3, size=count)
    rewards = 1.0 * (x[np.arange(count), arms, 5] == x[:, 0, 4])
    rewards[8:] += is_real * rng.normal(size=count - 8)
    return x if per_arm else x[:, 0, :5], arms, rewards


class Literal:
    """A dict of weights, named by what they stand for. Nothing is hashed."""

    def __init__(self):
        self.evidence = collections.defaultdict(lambda: np.zeros(2))
        self.priors, self.energies = {}, collections.defaultdict(lambda: 0.01)
        self.targets, self.errors = [], None

    def features(self, obs, arm):
        row = obs[arm] if obs.ndim == 2 else obs
        ours = [["constant"], row[2:4], row[4:5]]
        theirs = [["constant"], *([row[5:6], row[6:9]] if obs.ndim == 2 else [[arm + 1]])]
        found = []
        for i, first in enumerate([t for t in field if t] for field in ours):
            for j, second in enumerate([t for t in field if t] for field in theirs):
                self.priors.setdefault((i, j), 0.03 if i and j else 0.1 if i or j else 1.0)
                norm = math.sqrt(len(first) * len(second))
                found += [((i, j), (a, b), 1 / norm) for a in first for b in second]
                if i and j:
                    shared = sum(a == b for a in first for b in second)
                    found.append((("match", i, j), None, math.sqrt(shared)))
        owner = arm if obs.ndim == 1 else None
        return found + [("dense", (n, owner), row[n] / math.sqrt(2)) for n in range(2)]

    def weight(self, group, name):
        precision, shift = self.evidence[group, name]
        variance = 1 / (1 / self.priors.setdefault(group, 1.0) + precision)
        return variance * shift, variance

    def score(self, features):
        weights = [(x, *self.weight(group, name)) for group, name, x in features]
        return sum(x * m for x, m, _ in weights), sum(x * x * v for x, _, v in weights)

    def predict(self, obs, arm):
        f, variance = self.score(self.features(obs, arm))
        if self.errors is None:
            return stats.norm.cdf(f / math.sqrt(1 + variance))
        return np.mean(self.targets) + np.std(self.targets) * f

    def log_likelihood(self, features, y, noise):
        f, variance = self.score(features)
        if self.errors is None:
            return stats.norm.logcdf((2 * y - 1) * f / math.sqrt(1 + variance))
        return stats.norm.logpdf(y, f, math.sqrt(noise + variance))

    def learn(self, obs, arm, y):
        features, noise = self.features(obs, arm), None
        self.targets.append(y)
        if self.errors is None and y not in (0, 1):
            self.errors = len(self.targets)
            self.evidence[(0, 0), ("constant", "constant")] *= 0
        f, variance = self.score(features)
        if self.errors is None:  # Graepel et al., equations 5 to 8
            sign, total = 2 * y - 1, 1 + variance
            t = sign * f / math.sqrt(total)
            v = stats.norm.pdf(t) / stats.norm.cdf(t)
            step, shrink = sign * v / math.sqrt(total), v * (v + t) / total
        else:
            noise = max(self.errors / len(self.targets), 0.01)
            y = (y - np.mean(self.targets)) / np.std(self.targets)
            step, shrink = (y - f) / (noise + variance), 1 / (noise + variance)
        slopes = {group: self.slope(group, features, y, noise) for group, _, _ in features}
        self.errors = self.errors and self.errors + (y - f) * step * noise
        for key, x, (m, s) in [((g, n), x, self.weight(g, n)) for g, n, x in features]:
            new_mean, new_variance = m + x * s * step, s * (1 - x * x * s * shrink)
            self.evidence[key] += [1 / new_variance - 1 / s, new_mean / new_variance - m / s]
        for group, slope in slopes.items():
            self.energies[group] += slope**2
            self.priors[group] *= math.exp(0.2 * slope / math.sqrt(self.energies[group]))

    def slope(self, group, features, y, noise):
        """By finite differences in the log of the group's prior variance."""
        start, ends = self.priors[group], []
        for factor in (math.exp(1e-5), math.exp(-1e-5)):
            self.priors[group] = start * factor
            ends.append(self.log_likelihood(features, y, noise))
        self.priors[group] = start
        return (ends[0] - ends[1]) / 2e-5


@pytest.mark.parametrize("is_real", [False, True])
@pytest.mark.parametrize("per_arm", [False, True])
def test_both_paths_equal_a_literal_reference(per_arm, is_real):
    (obs, arms, rewards), literal = rounds(30, per_arm, is_real), Literal()
    for one in zip(obs, arms, rewards):
        literal.learn(*one)
    expected = [[literal.predict(x, arm) for arm in range(3)] for x in obs]
    (fast := with_tokens(TokenUCB, per_arm)).update(obs, arms, rewards)
    np.testing.assert_allclose(fast.expected_rewards(obs), expected, atol=1e-6)
    with torch_only():
        (plain := with_tokens(TokenUCB, per_arm)).update(obs, arms, rewards)
        np.testing.assert_allclose(plain.expected_rewards(obs), expected, atol=1e-6)
        np.testing.assert_allclose(plain.uncertainty(obs), fast.uncertainty(obs), atol=1e-9)


@pytest.mark.parametrize("is_real", [False, True])
@pytest.mark.parametrize("per_arm", [False, True])
def test_autobandit_is_the_same_compiled_in_torch_saved_and_as_a_replica(
    per_arm, is_real, tmp_path
):
    obs, arms, rewards = rounds(40, per_arm, is_real)
    stack = with_tokens(AutoBandit, per_arm, 2, width=6)
    stack.update(*(np.stack([part] * 2, 1) for part in (obs, arms, rewards)))
    stack.replica(1).save(tmp_path / "agent")
    fast, asked = load(tmp_path / "agent"), np.tile(obs, (1, 3, 1))[:, :7] if per_arm else obs
    expected = fast.expected_rewards(asked), fast.uncertainty(asked), fast.act(asked)
    with torch_only():
        (plain := with_tokens(AutoBandit, per_arm, width=6, seed=1)).update(obs, arms, rewards)
        found = plain.expected_rewards(asked), plain.uncertainty(asked), plain.act(asked)
    for first, second in zip(found, expected):
        np.testing.assert_allclose(first, second, atol=1e-7)


def test_the_tokens_lose_their_votes_when_the_dense_model_notices_a_change():
    obs, arms, _ = rounds(340, False)
    agent, rewards = with_tokens(AutoBandit, False, width=6), np.arange(340) < 300
    agent.update(obs[:300], arms[:300], rewards[:300])
    for row in zip(obs[300:], arms[300:], rewards[300:]):
        before = copy.deepcopy(agent)
        agent.update(*row)
        if agent.model.dense.since.any():
            break
    with torch_only():
        before.update(*row)
    assert agent.model.votes.logits.tolist() == before.model.votes.logits.tolist() == [[-3, 0]]


def test_it_learns_that_a_shared_token_pays_though_each_is_new():
    obs, arms, _ = rounds(300, True)
    obs[:, :, 4] = 100 + np.arange(300)[:, None]
    obs[:, :, 5] = obs[:, :, 4] + 1000 * (np.arange(3) != (best := np.arange(300) % 3)[:, None])
    agent = with_tokens(AutoBandit, True, width=6)
    agent.update(obs[:200], arms[:200], arms[:200] == best[:200])
    assert (agent.act(obs[200:]) == best[200:]).mean() > 0.95


@pytest.mark.parametrize(
    ("owner", "settings", "words"),
    [
        ("LinUCB", {}, "LinUCB cannot read tokens"),
        (type("Mine", (AutoBandit,), {}), {}, "Mine cannot read tokens"),
        (AutoBandit, {"standardize_contexts": True}, "would spoil the tokens"),
        (AutoBandit, {"context_tokens": [5]}, "must follow at least one feature"),
        (AutoBandit, {"item_tokens": [1]}, "needs a row for each arm"),
    ],
)
def test_what_cannot_work_is_refused(owner, settings, words):
    with pytest.raises(ValueError, match=words):
        with_tokens(owner, False, **settings)


@pytest.mark.parametrize("name", ["LinUCB", "NeuralUCB"])
def test_the_similarity_of_embeddings_is_learnt(name):
    vectors = torch.nn.functional.normalize(
        torch.tensor(np.random.default_rng(0).normal(size=(400, 6, 40))), dim=2
    ).numpy()
    obs = {"context": vectors[:, 0], "items": vectors[:, 1:]}
    rewards, arms = np.einsum("nd,nkd->nk", *obs.values()), np.arange(300) % 5
    space = gym.spaces.Dict({k: gym.spaces.Box(-1, 1, v.shape[1:]) for k, v in obs.items()})
    agent = AGENTS[name](space, gym.spaces.Discrete(5), seed=0, reward_range=(-1, 1))
    agent.update({k: v[:300] for k, v in obs.items()}, arms, rewards[np.arange(300), arms])
    estimates = agent.expected_rewards({k: v[300:] for k, v in obs.items()})
    assert np.corrcoef(estimates.ravel(), rewards[300:].ravel())[0, 1] > 0.9
