"""How often the interval of ``neucb watch`` ever misses the truth, when it is read every day.

    python -m benchmarks.daily_coverage [FORTNIGHTS]

The ordinary interval is the normal one, on self-normalised importance weighting. Widths are those
of the last day, and a gain is found once the interval lies above 0.
"""

import sys

import numpy as np

from benchmarks.fortnights import DAYS, Shop, simulate
from neucb_experiments.watching.faults import ROUNDING
from neucb_experiments.watching.sequence import gain_sequence

# Each shop, and whether its floor is in the log.
SHOPS = {
    "Clicks of 20% against 10%": (Shop(), True),
    "The same, and tastes change on day 8": (Shop(changes=True), True),
    "No arm is better": (Shop(best=0.1), True),
    "A floor of 0.5": (Shop(floor=0.5), True),
    "Clicks of 4% against 1%, 10 arms, 3,000 a day": (Shop(0.04, 0.01, 10, daily=3000), True),
    "Sales of varying size, 40% against 10%": (Shop(best=0.4, sales=True), True),
    "A floor that the log does not state": (Shop(), False),
    "No floor": (Shop(floor=0), True),
}


def ordinary(rewards, weights, ends):
    terms = [
        (1 - w) * (r - (w * r).sum(1, keepdims=True) / w.sum(1, keepdims=True))
        for r, w in ((rewards[:, :end], weights[:, :end]) for end in ends)
    ]
    means = np.stack([own.mean(1) for own in terms], 1)
    halves = 1.96 * np.stack([own.std(1, ddof=1) for own in terms], 1) / np.sqrt(ends)
    return means - halves, means + halves


def measure(shop, is_stated, runs, seed):
    """Give the truth, our two bounds and the ordinary two, each for every run and day."""
    logs, ends = simulate(shop, runs, seed), shop.daily * np.arange(1, DAYS + 1)
    weights = 1 / (shop.arms * logs.propensities)
    _, *ours = gain_sequence(logs.rewards, weights, ROUNDING * shop.floor * is_stated, ends)
    truth = logs.gains.cumsum(1)[:, ends - 1] / ends
    return np.array([truth, *ours, *ordinary(logs.rewards, weights, ends)])


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 500
    print("| Shop | True gain | Ever misses | Ordinary | Times as wide | Gain found | Median day |")
    print("| --- |" + " ---: |" * 6)
    for name, (shop, is_stated) in SHOPS.items():
        sizes = map(len, np.array_split(range(runs), -(-runs // 50)))
        parts = [measure(shop, is_stated, size, seed) for seed, size in enumerate(sizes)]
        truth, low, high, plain_low, plain_high = np.concatenate(parts, 1)
        missed = ((truth < low) | (truth > high)).any(1).mean()
        plain = ((truth < plain_low) | (truth > plain_high)).any(1).mean()
        wider = np.median((high - low)[:, -1]) / np.median((plain_high - plain_low)[:, -1])
        is_found = (low > 0).any(1)
        day = np.median(np.where(is_found, (low > 0).argmax(1) + 1, np.inf))
        cells = f"{truth[:, -1].mean():.3f} | {missed:.1%} | {plain:.1%} | {wider:.1f}"
        when = f"{day:.0f}" if day < np.inf else "–"
        print(f"| {name} | {cells} | {is_found.mean():.0%} | {when} |", flush=True)
