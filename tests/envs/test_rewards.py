"""The reward functions, unavailable arms and the abrupt change."""

import gymnasium as gym
import numpy as np
import pytest
from sklearn.datasets import load_digits

from tests.envs.test_contract import play


def function_stream(seed):
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1,)))


def along_a(x, seed):
    a = function_stream(seed).standard_normal(6)
    return x @ a / np.linalg.norm(a)


FORMULAS = {
    "Quadratic": lambda x, seed: 10 * along_a(x, seed) ** 2,
    "Cosine": lambda x, seed: np.cos(3 * along_a(x, seed)),
    "Linear": along_a,
    "QuadraticForm": lambda x, seed: np.einsum(
        "tki,ji,jl,tkl->tk", x, *[function_stream(seed).standard_normal((6, 6))] * 2, x
    ),
}


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize(("instance_seed", "hidden_seed"), [(2, 2), ("run", 8)])
def test_formulas(name, instance_seed, hidden_seed):
    arguments = {"context_dim": 6, "noise_std": 0.5, "instance_seed": instance_seed}
    env = gym.make(f"neucb/{name}-v0", **arguments).unwrapped
    run = play(env, 8, 1000)
    h = FORMULAS[name](run["obs"].astype(float), hidden_seed)
    played = h[np.arange(1000), np.arange(1000) % 4]
    np.testing.assert_allclose(np.linalg.norm(run["obs"], axis=-1), 1, atol=1e-6)
    np.testing.assert_allclose(run["expected_reward"], played, atol=1e-12)
    np.testing.assert_allclose(run["regret"], h.max(1) - played, atol=1e-12)
    np.testing.assert_array_equal(run["optimal_action"], h.argmax(1))
    assert np.std(run["reward"] - played) == pytest.approx(0.5, abs=0.04)
    assert env.expected_reward_range[0] <= h.min() <= h.max() <= env.expected_reward_range[1]


def test_own_function():
    env = gym.make("neucb/Synthetic-v0", reward_fn=lambda x: x[..., 1], noise_std=0, num_arms=1)
    run = play(env, 0, 20)
    np.testing.assert_array_equal(run["reward"], run["obs"][:, 0, 1])


def test_rows_come_in_a_shuffle_and_pay_for_their_class():
    x, y = load_digits(return_X_y=True)
    run = play(gym.make("neucb/Digits-v0", scaling="none"), 0, 2 * len(y))
    served = np.c_[run["obs"], run["optimal_action"]]
    for epoch in served.reshape(2, len(y), -1):
        assert sorted(map(tuple, epoch)) == sorted(map(tuple, np.c_[x, y]))
    assert (served[: len(y)] != served[len(y) :]).any()
    np.testing.assert_array_equal(
        run["reward"], run["optimal_action"] == np.arange(len(served)) % 10
    )


def test_regret_is_against_the_best_available_arm():
    env = gym.make("neucb/Linear-v0", context_dim=6, availability=0.5, num_arms=5)
    obs, info = env.reset(seed=0)
    masks = []
    for _ in range(300):
        masks.append(mask := info["action_mask"])
        h = along_a(obs.astype(float), 0)
        if not mask.all():
            with pytest.raises(ValueError, match="unavailable"):
                env.step(mask.argmin())
        obs, *_, info = env.step(mask.argmax())
        assert info["regret"] == pytest.approx(h[mask == 1].max() - h[mask.argmax()])
    assert mask.dtype == np.int8 and np.mean(masks) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("name", ["Digits", "Cosine", "NTKAdversary"])
def test_change_alters_rewards_from_that_round_on_and_never_contexts(name):
    still = play(gym.make(f"neucb/{name}-v0"), 0, 250)
    changed = play(gym.make(f"neucb/{name}-v0", change_at=140), 0, 250)
    np.testing.assert_array_equal(still["obs"], changed["obs"])
    moved = still["optimal_action"] != changed["optimal_action"]
    assert not moved[:140].any() and moved[140:].mean() > 0.6
