from math import log, sqrt

import gymnasium as gym
import numpy as np
import pytest
import torch

from neucb_agents import NTKNetwork
from neucb_envs import ntk
from tests.agents.helpers import build


@pytest.mark.parametrize("depth", [2, 3, 4])
def test_kernel_is_definition_5_1_by_monte_carlo(depth):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3, 5)) / 3
    sigma = tangent = x @ x.T
    for _ in range(depth - 1):
        u = rng.multivariate_normal(np.zeros(3), sigma, 400_000)
        sigma = 2 * np.maximum(u, 0).T @ np.maximum(u, 0) / len(u)
        tangent = 2 * tangent * ((u > 0).T.astype(float) @ (u > 0)) / len(u) + sigma
    np.testing.assert_allclose(ntk.kernel(x, depth), (tangent + sigma) / 2, rtol=0.02, atol=0.005)
    assert ntk.kernel([[0.6, 0.8]], depth).item() == pytest.approx((depth + 1) / 2)


@pytest.mark.parametrize(("depth", "widths"), [(2, (20, 500, 20_000)), (3, (10, 80, 700))])
def test_gram_of_features_approaches_the_kernel(depth, widths):
    x = torch.nn.functional.normalize(torch.tensor(np.random.default_rng(0).normal(size=(3, 5))))
    errors = []
    for width in widths:
        agent = build(
            "NeuralUCB0", True, 4, network=NTKNetwork(width, depth), covariance="diagonal"
        )
        phi = agent.net.gradients(x.expand(4, 1, 3, 5))[:, 0]
        errors.append(np.abs((phi @ phi.mT).numpy() - ntk.kernel(x, depth)).mean())
    assert errors[0] > errors[1] > errors[2] and errors[2] < errors[0] / 5


def test_bounds_for_a_multiple_of_the_identity():
    horizon, n, c, lam = 5, 15, 1.7, 0.6
    gram, h = c * np.eye(n), np.arange(n) / 10
    s, d = sqrt(sum(h**2) / c), n * log(1 + c / lam)
    assert ntk.reward_norm(gram, h) == pytest.approx(s)
    assert ntk.effective_dimension(gram, lam) == pytest.approx(d / log(16))
    assert ntk.effective_dimension(gram, lam, paper=2) == pytest.approx(d / log(26))
    theorem = 8 * sqrt(5) * (0.3 * sqrt(2 * d - 2 * log(0.05 / 3)) + sqrt(2 * lam) * s) * sqrt(d)
    assert ntk.regret_bound(gram, h, horizon, 0.3, lam, 0.05) == pytest.approx(theorem)
    corollary = 8 * sqrt(5) * (0.3 * sqrt(2 * d + 2 * log(15)) + sqrt(2 * lam) * s) * sqrt(d) + 1
    assert ntk.expected_regret_bound(gram, h, horizon, 0.3, lam) == pytest.approx(corollary)
    ucb = sqrt(5) * (d + s * sqrt(lam * d))
    assert ntk.neural_ucb_bound(gram, h, horizon, lam) == pytest.approx(ucb)
    d = n * log(1 + c / 1.2)
    ts = sqrt(5) * (1 + sqrt(log(n))) * (s + sqrt(d)) * sqrt(1.2 * d / log(13.5) * log(16))
    assert ntk.neural_ts_bound(gram, h, horizon) == pytest.approx(ts)


@pytest.mark.parametrize(("horizon", "arms"), [(10, 2), (40, 3), (100, 4)])
def test_theorems_a1_to_a4(horizon, arms):
    env = gym.make("neucb/NTKAdversary-v0", horizon=horizon, num_arms=arms).unwrapped
    gram, h = ntk.kernel(env.contexts), env.raw_rewards.ravel()
    values, vectors = np.linalg.eigh(gram)
    np.testing.assert_allclose(np.abs(vectors.T @ h), sqrt(0.5))
    other, kappa = np.random.default_rng(0).random(len(h)), values[-1] / values[0]
    for lam in (0.01, 1, 100):
        assert ntk.neural_ucb_bound(gram, h, horizon, lam) >= horizon * sqrt(arms / 2)
        least = horizon * sqrt(arms) * np.linalg.norm(other) / sqrt(kappa)
        assert ntk.neural_ucb_bound(gram, other, horizon, lam) >= least
    assert ntk.neural_ts_bound(gram, h, horizon) >= horizon * sqrt(arms / 8)
    least = horizon**1.5 * arms * values[0] / (2 + values[0])
    assert ntk.neural_ts_bound(gram, other, horizon) >= least
    np.testing.assert_array_equal(env.reset(seed=0)[0], env.contexts[0])
    assert env.step(1)[1] == pytest.approx((h[1] - h.min()) / np.ptp(h))


def test_parallel_contexts_are_refused():
    with pytest.raises(ValueError, match="singular"):
        ntk.reward_norm(np.ones((2, 2)), [0, 1])
