"""The policies that ignore the context: the uniform one, and the best single arm or order."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from neucb_agents import Log
from neucb_agents.ope.targets import Policy
from neucb_experiments.encoding.candidates import CandidateLayout
from neucb_experiments.logs.table_log import ParsedLog


def uniform(log: Log) -> np.ndarray:
    allowed = np.ones((len(log), log.num_arms)) if log.masks is None else 1.0 * (log.masks != 0)
    return allowed / allowed.sum(1, keepdims=True)


def in_order(scores: np.ndarray, floor: float = 0.0) -> Policy:
    """Make the policy that picks the arm of highest score, among those left in a row."""

    def policy(rows: np.ndarray, left: np.ndarray) -> np.ndarray:
        best = np.where(left, scores[rows], -np.inf).argmax(1)[:, None] == np.arange(left.shape[1])
        return (1 - floor) * best + floor * left / left.sum(1, keepdims=True)

    return policy


def best_single_arm(parsed: ParsedLog, train: np.ndarray) -> tuple[str, np.ndarray]:
    """Rank the arms on the ``train`` rounds; return a label, and their scores in each round."""
    log, (arms, names) = parsed.log, identities(parsed)
    part = log[train]
    played, weights = arms[train, part.actions], 1 / np.asarray(part.propensities)
    totals, sums = (np.bincount(played, w, len(names)) for w in (weights, weights * part.rewards))
    prior = 5 * weights.mean()  # a few rounds at the log's mean, for an arm that it rarely plays
    means = np.where(totals > 0, (sums + prior * part.rewards.mean()) / (totals + prior), -1e300)
    choices = np.where(uniform(log) > 0, means[arms], -np.inf).argmax(1)
    best = int(means.argmax())
    is_always = (arms[np.arange(len(log)), choices] == best).all()
    label = f"Always {names[best]}" if is_always else f"Best arm on offer ({names[best]} first)"
    if log.positions is not None:
        label = f"Fixed order ({names[best]} first)"
    return label, means[arms]


def identities(parsed: ParsedLog) -> tuple[np.ndarray, Sequence[str]]:
    """Return which arm is at each place of each round, and the arms' names."""
    log, layout = parsed.log, parsed.log.layout
    places = np.broadcast_to(np.arange(log.num_arms), (len(log), log.num_arms))
    if not isinstance(layout, CandidateLayout):
        return places, log.arm_labels or ()
    if not layout.has_ids:
        return places, [f"place {place}" for place in range(log.num_arms)]
    ids = [str(id) for items in parsed.rows[layout.field] for id in layout.labels(items)]
    arms = np.zeros(places.shape, int)
    arms[np.asarray(log.masks) != 0], names = pd.factorize(np.array(ids, object))
    return arms, names
