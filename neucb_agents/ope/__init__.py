"""Off-policy evaluation: what a policy would have earned, judged from another policy's log.

A policy is given as ``target``: an agent, a Ranker, or a function that takes contexts and masks
and gives probabilities. On a log of single choices, its ``(n, K)`` probabilities for the log's
rounds will do too, or its ``(n,)`` actions. It must not have been fitted on those rounds.

>>> import numpy as np
>>> from neucb_agents import Log
>>> log = Log(np.zeros((4, 1)), [0, 1, 0, 1], [1.0, 0.0, 1.0, 0.0], [0.5] * 4, num_arms=2)
>>> ips(log, np.array([[1.0, 0.0]] * 4)).value
1.0
>>> ips(log, [0, 0, 1, 1]).value
0.5
"""

from neucb_agents.ope.cross_fitting import fit_propensities, predict_rewards
from neucb_agents.ope.estimators import (
    Estimate,
    direct_method,
    doubly_robust,
    expected_cost,
    ips,
    rejection_replay,
    snips,
)

__all__ = [
    "Estimate",
    "direct_method",
    "doubly_robust",
    "expected_cost",
    "fit_propensities",
    "ips",
    "predict_rewards",
    "rejection_replay",
    "snips",
]
