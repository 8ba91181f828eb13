import gymnasium as gym
import numpy as np
import pytest

from neucb_envs import Adversary


def classes(adversary, policy, horizon=1000):
    env = gym.make("neucb/Digits-v0", adversary=adversary, horizon=horizon)
    data = env.unwrapped.dataset
    label_of = {row.tobytes(): label for row, label in zip(data.features, data.labels)}
    obs, shown = env.reset(seed=4)[0], []
    for _ in range(horizon):
        shown.append((obs, label_of[obs.tobytes()]))
        obs = env.step(policy(shown[-1][1]))[0]
    return tuple(map(np.array, zip(*shown)))


@pytest.mark.parametrize("adversary", [None, "class-blocks", "new-classes", "drift", [4, 2, 9]])
def test_an_oblivious_stream_ignores_the_agent(adversary):
    np.testing.assert_equal(classes(adversary, lambda y: y), classes(adversary, lambda y: 0))


def test_each_sub_env_turns_to_the_class_that_its_agent_gets_wrong():
    envs = gym.make_vec("neucb/AdaptiveAdversary-v0", 2, horizon=1500)
    label_of = {x.tobytes(): y for x, y in zip(envs.dataset.features, envs.dataset.labels)}
    obs, shown = envs.reset(seed=0)[0], []
    for t in range(1500):
        shown.append(labels := np.array([label_of[row.tobytes()] for row in obs]))
        weak = np.array([3, 7] if t < 500 else [5, 7])
        obs = envs.step(np.where(labels == weak, 0, labels))[0]
    first, second, third = np.array(shown).reshape(3, 500, 2)
    assert np.bincount(first.ravel()).max() < 140
    assert (second == [3, 7]).mean(0) == pytest.approx([0.55, 0.55], abs=0.07)
    assert (third == [5, 7]).mean(0) == pytest.approx([0.55, 0.55], abs=0.07)


def test_class_blocks():
    blocks = classes("class-blocks", lambda y: 0)[1].reshape(10, 100)
    assert (blocks == blocks[:, :1]).all() and sorted(blocks[:, 0]) == list(range(10))


def test_new_classes():
    labels = classes("new-classes", lambda y: 0)[1]
    assert [len(set(labels[:end])) for end in range(100, 1001, 100)] == list(range(1, 11))


def test_drift_follows_the_first_principal_component():
    rows = classes("drift", lambda y: 0, horizon=1797)[0].astype(float)
    direction = np.linalg.svd(rows - rows.mean(0), full_matrices=False)[2][0]
    steps = np.diff(rows @ direction)
    assert (steps > -1e-6).all() or (steps < 1e-6).all()


def test_own_order_repeats():
    assert classes([4, 2, 9], lambda y: 0, horizon=7)[1].tolist() == [4, 2, 9, 4, 2, 9, 4]


def test_own_adversary_sees_only_past_rounds_and_starts_afresh():
    seen = []

    class Counting(Adversary):
        calls = 0

        def next_rows(self, history):
            self.calls += 1
            seen.append((self.calls, history.actions.tolist(), history.rewards.tolist()))
            return len(history.rows)  # the first digits are 0, 1, 2, …

    envs = gym.make_vec("neucb/Digits-v0", 2, "sync", adversary=Counting())
    envs.reset(seed=0)
    envs.step(np.array([0, 6]))
    envs.reset(seed=0)
    fresh = [(1, [], [])] * 2
    assert seen == [*fresh, (2, [0], [1.0]), (2, [6], [0.0]), *fresh]
