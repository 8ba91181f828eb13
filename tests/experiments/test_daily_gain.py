"""The confidence sequence of ``neucb watch``."""

import itertools
import math

import numpy as np
import pytest
from scipy.optimize import brentq

from benchmarks.daily_coverage import measure
from benchmarks.fortnights import Shop
from neucb_experiments.watching.sequence import gain_sequence


def literal_wealth(rewards, weights, floors, gain):
    """The bets' mean wealth against a mean gain, one round and one bet at a time."""
    total = 0.0
    for bet in [0.8 / 2**j for j in range(14)]:
        wealth, top, bottom = 1.0, 0.5, 1.0
        for r, w, floor in zip(rewards, weights, floors):
            baseline = max(top / bottom, 1 - 0.8 / bet / (1 / floor - 1)) if floor else 1.0
            wealth *= (1 + bet * (1 - w) * (r - baseline)) * math.exp(-bet * gain)
            top, bottom = top + (1 - w) ** 2 * r, bottom + (1 - w) ** 2
        total += wealth / 14
    return total


def literal_low(rewards, weights, floors):
    return brentq(lambda gain: math.log(literal_wealth(rewards, weights, floors, gain) / 40), -1, 1)


@pytest.mark.parametrize("stated", [[0.3], [0.0], [0.3, 0.0, 0.1]])
def test_the_bounds_are_those_of_the_literal_wealth(stated):
    rng = np.random.default_rng(0)
    arms = rng.choice(3, (2, 150), p=(chances := np.array([0.75, 0.15, 0.1])))
    rewards, weights = rng.beta(3 - arms, 1 + arms), 1 / (3 * chances[arms])
    floors, counts = np.resize(stated, 150), np.array([40, 150])
    _, low, high = gain_sequence(rewards, weights, floors, counts)
    for run, (place, count) in itertools.product(range(2), enumerate(counts)):
        r, w = rewards[run, :count], weights[run, :count]
        assert low[run, place] == pytest.approx(literal_low(r, w, floors), abs=1e-9)
        assert high[run, place] == pytest.approx(-literal_low(1 - r, w, floors), abs=1e-9)


@pytest.mark.parametrize(("floor", "least"), [(0.1, 0.05), (0.0, 0.05), (0.0, 0.0)])
def test_the_wealth_at_the_true_gain_is_not_expected_to_grow(floor, least):
    """Sums over every history of four rounds, of a policy that flees a miss in a changing world."""
    expected = 0.0
    for history in itertools.product(itertools.product((0, 1), (0, 1)), repeat=4):
        chance, gains, weights, favourite = 1.0, [], [], 0
        for t, (arm, reward) in enumerate(history):
            means = [0.9 - 0.25 * t, 0.2 + 0.2 * t]
            policy = [1 - least if a == favourite else least for a in (0, 1)]
            chance *= policy[arm] * (means[arm] if reward else 1 - means[arm])
            gains.append(np.dot(policy, means) - np.mean(means))
            weights.append(0.5 / (policy[arm] or 1))
            favourite = arm if reward else 1 - arm
        rewards = [reward for _, reward in history]
        expected += chance * literal_wealth(rewards, weights, [floor] * 4, np.mean(gains))
    assert 0.85 < expected <= 1


def test_daily_looks_mislead_the_ordinary_interval_but_not_ours():
    shop = Shop(best=0.4, changes=True, daily=300)
    truth, low, high, plain_low, plain_high = measure(shop, True, runs=60, seed=0)
    assert ((truth < low) | (truth > high)).any(1).mean() <= 0.05
    assert ((truth < plain_low) | (truth > plain_high)).any(1).mean() > 0.15
    assert (low > 0).any(1).mean() > 0.9
