"""Finds the features of a log that look like outcomes, which no request will have."""

import numpy as np

from neucb_agents import Log
from neucb_envs import checks

_CHANCE, _MOST_ROWS = 1e-9, 200_000


def outcome_notes(log: Log) -> list[str]:
    """As a sale implies a visit: one is never above its least value without the other."""
    contexts = log.contexts["context"] if isinstance(log.contexts, dict) else log.contexts
    if contexts.ndim > 2 or not log.feature_names:
        return []
    rewards, suspects = log.rewards[:_MOST_ROWS], []
    is_paid = rewards > rewards.min()
    for name, values in zip(log.feature_names, contexts[:_MOST_ROWS].T):
        if not (np.ptp(values) and is_paid.any()):
            continue
        raised = [values > values.min(), *[values < values.max()] * ("=" in name)]
        is_tied = any(_implies(flags, is_paid) or _implies(is_paid, flags) for flags in raised)
        if is_tied or (len(values) > 30 and abs(np.corrcoef(values, rewards)[0, 1]) > 0.95):
            suspects.append(name.partition("=")[0])
    if not suspects:
        return []
    names = checks.listing([*dict.fromkeys(suspects)])
    return [
        f"These look like outcomes, as they go with the reward: {names}."
        " Drop any that was not known at the time of the decision, or every estimate is too good"
    ]


def _implies(first: np.ndarray, second: np.ndarray) -> bool:
    """Without exception, and not by chance."""
    return bool(second[first].all() and second.mean() ** first.sum() < _CHANCE)
