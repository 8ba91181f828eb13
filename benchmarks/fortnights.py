"""Simulates many fortnights of a shop at once, for the benchmarks and tests of ``neucb watch``.

There are four kinds of visitor, and each likes one arm best. The policy is greedy on the means that
it has seen, apart from its floor, and learns after every 100 decisions.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from neucb_experiments.watching.traffic import Traffic

DAYS, KINDS, BATCH = 14, 4, 100


class Shop(NamedTuple):
    """The best arm pays with the chance ``best``, and any other with ``rest``."""

    best: float = 0.2
    rest: float = 0.1
    arms: int = 3
    floor: float = 0.05
    daily: int = 1000
    changes: bool = False
    """On day 8 every visitor starts to like another arm."""

    sales: bool = False
    """A reward is the size of a sale, as a share of the largest, in place of 1."""

    night: float = 1.0
    """What the chances are multiplied by in the last third of each day."""


class Fortnights(NamedTuple):
    """Each is ``(runs, rounds)``. ``gains`` are the rounds' true gains over choosing uniformly."""

    kinds: np.ndarray
    arms: np.ndarray
    propensities: np.ndarray
    rewards: np.ndarray
    gains: np.ndarray


def simulate(shop, runs, seed=0):
    rng, run = np.random.default_rng(seed), np.arange(runs)[:, None]
    plays, totals = np.zeros((2, runs, KINDS, shop.arms))
    batches, shape = [], (runs, BATCH)
    for start in range(0, DAYS * shop.daily, BATCH):
        day, hour = divmod(start / shop.daily, 1)
        kinds = rng.integers(KINDS, size=shape)
        liked = (kinds + (shop.changes and day >= 7)) % shop.arms
        means = (totals + 1) / (plays + 2) + 1e-9 * rng.random(plays.shape)
        greedy = means.argmax(-1)[run, kinds]
        arms = np.where(rng.random(shape) < shop.floor, rng.integers(shop.arms, size=shape), greedy)
        scale = shop.night if hour >= 2 / 3 else 1
        rewards = 1.0 * (rng.random(shape) < scale * np.where(arms == liked, shop.best, shop.rest))
        gains = (1 - shop.floor) * scale * (shop.best - shop.rest)
        gains *= (greedy == liked) - 1 / shop.arms
        if shop.sales:
            rewards, gains = rewards * rng.beta(1, 4, shape), gains / 5
        cells = np.ravel_multi_index((run, kinds, arms), plays.shape).ravel()
        plays += np.bincount(cells, minlength=plays.size).reshape(plays.shape)
        totals += np.bincount(cells, rewards.ravel(), plays.size).reshape(plays.shape)
        propensities = shop.floor / shop.arms + (1 - shop.floor) * (arms == greedy)
        batches.append((kinds, arms, propensities, rewards, gains))
    return Fortnights(*(np.concatenate(parts, 1) for parts in zip(*batches)))


def as_traffic(shop, logs, run, rounds=None):
    """One run's first rounds, of which only the clicks were logged. A third name a coupon."""
    kinds, arms, propensities, rewards, _ = (own[run, :rounds] for own in logs)
    coupons = np.where(np.random.default_rng(run).random(len(arms)) < 1 / 3, 1.0, np.nan)
    return Traffic(
        labels=list(map(str, range(shop.arms))),
        arms=arms,
        offered=csr_array(np.ones((len(arms), shop.arms), int)),
        propensities=propensities,
        floors=np.full(len(arms), shop.floor),
        rewards=rewards,
        arrived=rewards > 0,
        settled=len(arms),
        fields=pd.DataFrame({"kind": kinds, "coupon": coupons}),
    )
