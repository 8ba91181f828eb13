"""Fits an agent to logged rounds, in the way that does best on rounds that it has not seen."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from neucb_agents import Agent, Log
from neucb_agents.ope.estimators import doubly_robust_terms
from neucb_agents.ope.intervals import student_interval
from neucb_agents.ope.pages import groups_of_totals, page_numbers, page_table, positions_of, totals
from neucb_agents.ope.targets import arms_left, offered, target_of
from neucb_agents.wrappers.feedback import probability_seen, seen_in_cascade

_CHUNK = 4096
_LEAST_RATE = 1e-6
_MOST_WEIGHT = 10.0  # of a round, where the mean is 1
_SKEWED = 2.0  # a log is skewed if its greatest weight is over this many times its least
_MOST_RATIO = 20.0
"""To compare fits, importance weights are cut here, since a little bias costs less than noise."""


class Fit(NamedTuple):
    agent: Agent
    is_weighted: bool
    passes: int
    terms: np.ndarray


def split(log: Log, share: float, by_time: bool, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Split off a share of the rounds: the earliest if ``by_time``, else whole groups, else any.

    A page is never split.
    """
    rng, cut = np.random.default_rng(seed), int(share * len(log))
    if log.pages is not None and (by_time or log.groups is None):
        pages = page_numbers(log)
        places = pages if by_time else rng.permutation(pages.max() + 1)[pages]
        order = np.argsort(places, kind="stable")
        cut = int(np.searchsorted(places[order], max(1, places[order[cut]])))
        return order[:cut], order[cut:]
    if by_time or log.groups is None:
        order = np.arange(len(log)) if by_time else rng.permutation(len(log))
        return order[:cut], order[cut:]
    groups = np.unique(log.groups, return_inverse=True)[1]
    places = rng.permutation(groups.max() + 1)[groups]
    is_first = places < max(1, np.sort(places)[cut])
    return rng.permutation(np.flatnonzero(is_first)), np.flatnonzero(~is_first)


def seen_rows(log: Log, predicted: np.ndarray, seed: int) -> np.ndarray:
    """Say which rows to learn from: on pages, the slots that the click model takes to be seen.

    A slot's bias is the mean that the reward model has ``predicted`` there, over the arms on offer.
    """
    seen = np.ones(len(log), bool)
    if log.feedback == "cascade":
        rows = page_table(log)
        seen[rows[rows >= 0]] = seen_in_cascade(np.where(rows >= 0, log.rewards[rows], 0))[
            rows >= 0
        ]
    elif log.feedback == "position":
        slots, rates = positions_of(log), predicted.clip(_LEAST_RATE, 1)
        sums = np.bincount(slots, rates.mean(1, where=offered(log)))[slots]
        bias = sums / np.bincount(slots)[slots]
        bias /= bias.max()
        likely = probability_seen(rates[np.arange(len(log)), log.actions] / bias, bias)
        seen = (log.rewards != 0) | (np.random.default_rng([seed, 1]).random(len(log)) < likely)
    return seen


def fit(
    agent: Agent,
    log: Log,
    rest: Log,
    predicted: np.ndarray,
    seen: np.ndarray,
    passes: int,
    seed: int,
) -> Fit:
    """Train copies of the agent on ``log``. The one that does best on ``rest`` learns that too.

    On a skewed log, one copy weighs rounds by their inverse propensities. A further pass must gain
    more than its standard error. ``predicted`` is a reward model's for ``rest``, of which only
    the rows that were ``seen`` are learnt.
    """
    rng, fits = np.random.default_rng(seed), []
    weights, groups = _weights(log), groups_of_totals(rest)
    for is_weighted in (False, True) if weights.max() > _SKEWED * weights.min() else (False,):
        best = Fit(agent, is_weighted, 0, np.empty(0))
        while best.passes < passes:
            _learn(copy := best.agent.replica(0), log, is_weighted, rng, best.passes > 0)
            terms = _doubly_robust_terms(copy, rest, predicted)
            if best.passes and not student_interval(terms - best.terms, 0.68, groups).low > 0:
                break
            best = Fit(copy, is_weighted, best.passes + 1, terms)
        fits.append(best)
    best = max(fits, key=lambda fit: fit.terms.mean())
    _learn(best.agent, rest[seen], best.is_weighted, rng, False)
    return best


def _weights(log: Log) -> np.ndarray:
    """Return a weight for each round, which makes the log look like a uniform player's."""
    return np.minimum(1 / (arms_left(log) * np.asarray(log.propensities)), _MOST_WEIGHT)


def _learn(agent: Agent, log: Log, is_weighted: bool, rng: Generator, shuffle: bool) -> None:
    """Make one pass. A heavy round is spread over epochs, not repeated many times in a row."""
    weights = _weights(log)
    epochs = int(np.ceil(weights.max(initial=0))) if is_weighted else 1
    for _ in range(epochs):
        order = rng.permutation(len(log)) if shuffle or is_weighted else np.arange(len(log))
        for start in range(0, len(log), 16 * _CHUNK):
            part = log[rows := order[start : start + 16 * _CHUNK]]
            options = {"weight": weights[rows] / epochs} if is_weighted else {}
            agent.update(part.contexts, part.actions, part.rewards, part.masks, **options)


def _doubly_robust_terms(agent: Agent, log: Log, predicted: np.ndarray) -> np.ndarray:
    target = target_of(log, agent)
    target = target._replace(weights=np.minimum(target.weights, _MOST_RATIO))
    return totals(log, doubly_robust_terms(log, target, predicted))
