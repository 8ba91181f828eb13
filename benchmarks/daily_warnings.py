"""How often ``neucb watch`` warns of a healthy log, and how soon it catches each fault.

    python -m benchmarks.daily_warnings [FORTNIGHTS]

A log of 1,000 decisions a day is read at the end of each day. A fault starts with day 11.
"""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.fortnights import DAYS, Shop, as_traffic, simulate
from neucb_experiments.watching.faults import field_faults, propensity_faults, reward_faults

START = 10_000
HEALTHY = {
    "Clicks of 20% against 10%": Shop(),
    "Tastes change, and nights have a third of the clicks": Shop(changes=True, night=1 / 3),
    "Clicks of 4% against 1%, 10 arms": Shop(0.04, 0.01, 10),
    "No floor": Shop(floor=0),
}


def is_hit(traffic, share=1.0):
    is_drawn = np.random.default_rng(traffic.arms[:100]).random(len(traffic)) < share
    return is_drawn & (np.arange(len(traffic)) >= START)


def without_field(traffic, name, share=1.0):
    return replace(
        traffic,
        fields=traffic.fields[[name]][~is_hit(traffic, share)].reindex(traffic.fields.index),
    )


def with_propensities(traffic, wrong):
    return replace(traffic, propensities=np.where(is_hit(traffic), wrong, traffic.propensities))


def overridden(traffic, share):
    """A rule plays the first arm, and the propensity of the agent's choice is logged with it."""
    return replace(traffic, arms=np.where(is_hit(traffic, share), 0, traffic.arms))


FAULTS = {
    "Clicks stop": (reward_faults, lambda t: replace(t, arrived=t.arrived & ~is_hit(t))),
    "Every reward was logged, and now a quarter are lost": (
        reward_faults,
        lambda t: replace(t, arrived=~is_hit(t, 0.25)),
    ),
    "Rewards still come, but all are 0": (
        reward_faults,
        lambda t: replace(t, arrived=np.ones(len(t), bool), rewards=t.rewards * ~is_hit(t)),
    ),
    "A quarter of the requests lose a field": (
        field_faults,
        lambda t: without_field(t, "kind", 0.25),
    ),
    "A field that a third had is gone": (field_faults, lambda t: without_field(t, "coupon")),
    "Propensities are logged as 1": (propensity_faults, lambda t: with_propensities(t, 1.0)),
    "Propensities are halved": (
        propensity_faults,
        lambda t: with_propensities(t, t.propensities / 2),
    ),
    "Propensities are logged as uniform": (
        propensity_faults,
        lambda t: with_propensities(t, 1 / 3),
    ),
    "A rule overrides half of the choices": (propensity_faults, lambda t: overridden(t, 0.5)),
}


def readings(shop, logs, run, first=1):
    return (as_traffic(shop, logs, run, day * shop.daily) for day in range(first, DAYS + 1))


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 100
    print("| Healthy log | Fortnights with any warning |\n| --- | ---: |")
    for name, shop in HEALTHY.items():
        logs = simulate(shop, runs)
        warned = sum(
            any(reward_faults(t) or field_faults(t) or propensity_faults(t) for t in days)
            for days in (readings(shop, logs, run) for run in range(runs))
        )
        print(f"| {name} | {warned} of {runs} |", flush=True)
    print("\n| Fault | Caught on its first day | By its fourth |\n| --- | ---: | ---: |")
    logs = simulate(shop := Shop(), runs)
    for name, (check, spoil) in FAULTS.items():
        days = np.array(
            [
                next((n for n, t in enumerate(readings(shop, logs, run, 11)) if check(spoil(t))), 4)
                for run in range(runs)
            ]
        )
        print(f"| {name} | {np.mean(days == 0):.0%} | {np.mean(days < 4):.0%} |", flush=True)
