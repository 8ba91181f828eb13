"""Each guard of the recommendation alone stops an agent that would otherwise win."""

from dataclasses import replace

import numpy as np
import pytest

from neucb_agents import Log
from neucb_experiments.judging.recommendation import Assessment, recommend


def decide(rows=4000, rates=(0.5, 0.3), every=2, rivals=0, propensity=None):
    """On always playing arm 0, which the log plays once in ``every`` rounds, at exact rates."""
    actions, rewards = 1 * (np.arange(rows) % every > 0), np.zeros(rows)
    for arm, rate in enumerate(rates):
        mine = np.flatnonzero(actions == arm)
        rewards[mine[: round(rate * len(mine))]] = 1
    propensities = np.where(actions, 1 - 1 / every, 1 / every)
    log = Log(np.zeros((rows, 1)), actions, rewards, propensities, num_arms=2)
    log = log if propensity is None else replace(log, propensities=np.full(rows, propensity))
    predicted = np.tile(rates, (rows, 1))
    agents = [
        Assessment.of(f"arm {arm}", log, np.eye(2)[[arm] * rows], predicted)
        for arm in [0] + [1] * rivals
    ]
    return recommend(log, agents), agents[0].gain(log)


def test_a_clear_gain_is_recommended():
    assert decide()[0].winner == "arm 0"


def test_a_gain_needs_95_percent_confidence_over_all_the_agents():
    assert decide(rates=(0.5, 0.473))[0].winner is None  # 1.7 standard errors
    assert decide(rates=(0.5, 0.465))[0].winner == "arm 0"  # 2.2
    assert decide(rates=(0.5, 0.465), rivals=3)[0].winner is None


@pytest.mark.parametrize(
    ("log", "doubt"),
    [
        ({"rows": 180, "rates": (0.9, 0.1)}, "worth 90 of its rounds"),
        ({"rates": (0.008, 0.0)}, "rests on about 17 reward"),
        ({"propensity": 0.8}, "covers only 6"),
        ({"propensity": 0.3}, "look too low"),
    ],
)
def test_each_doubt_overrules_a_gain(log, doubt):
    recommendation, gain = decide(**log)
    assert gain.low > 0 and recommendation.winner is None and doubt in recommendation.alerts[1]


@pytest.mark.filterwarnings("ignore:The logging policy all but")
def test_propensities_of_1_for_varying_actions_look_too_high():
    assert "look too high" in " ".join(decide(propensity=1.0)[0].alerts)
    assert "look too high" not in " ".join(decide(every=100)[0].alerts)


def test_weights_that_miss_1_ask_for_a_floor_if_the_log_had_none():
    with pytest.warns(UserWarning, match="a floor"):
        assert "such as floor=0.05" in decide(every=400)[0].alerts[-1]
    assert "floor" not in " ".join(decide(every=40)[0].alerts)
