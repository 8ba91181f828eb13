"""Finds the features of a log that look like outcomes, which no request will have."""

import numpy as np

from neucb_agents import Log
from neucb_agents.ope.contexts import is_shared, of_arms
from neucb_envs import checks
from neucb_envs.data.encoder import Encoder
from neucb_experiments.encoding.candidates import CandidateLayout
from neucb_experiments.encoding.layout import Layout

_SIGNIFICANCE, _MOST_ROWS = 1e-9, 200_000


def outcome_notes(log: Log, layout: Layout | CandidateLayout) -> list[str]:
    """Warn of features that track the reward, or imply it or follow from it without exception."""
    rewards, suspects = log.rewards[:_MOST_ROWS], []
    events = [rewards > rewards.min()]
    if rewards.max() <= 0:  # these are costs, and what happened is that one was paid
        events.append(rewards < rewards.max())
    for name, values in _played_features(log, layout).items():
        if not (np.ptp(values) and np.ptp(rewards)):
            continue
        raised = [values > values.min(), *[values < values.max()] * ("=" in name)]
        is_tied = any(_implies(a, b) or _implies(b, a) for a in raised for b in events)
        if is_tied or (len(values) > 30 and abs(np.corrcoef(values, rewards)[0, 1]) > 0.95):
            suspects.append(name.partition("=")[0])
    if not suspects:
        return []
    names = checks.listing([*dict.fromkeys(suspects)])
    return [
        f"These look like outcomes, as they go with the reward: {names}."
        " Drop any that was not known at the time of the decision, or every estimate is too good"
    ]


def _played_features(log: Log, layout: Layout | CandidateLayout) -> dict[str, np.ndarray]:
    """Give each feature's values by its name. An arm's feature is that of the arm played."""
    rows = np.arange(min(len(log), _MOST_ROWS))
    if is_shared(log.contexts):
        return dict(zip(log.feature_names or (), log.contexts[:_MOST_ROWS].T))
    columns = of_arms(log.contexts, rows, log.actions[rows]).T
    if isinstance(layout, Layout):
        return dict(zip(log.feature_names or (), columns))
    shared = Encoder.from_json(layout.encoding).feature_names
    own = Encoder.from_json(layout.item_encoding).feature_names
    return dict(zip(shared, columns)) | {
        f"{layout.field}.{name}": values
        for name, values in zip(own, columns[len(columns) - len(own) :])
        if name.partition("=")[0] != "id"  # that is the action
    }


def _implies(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether ``second`` holds wherever ``first`` does, too often for that to be a coincidence."""
    return bool(second[first].all() and second.mean() ** first.sum() < _SIGNIFICANCE)
