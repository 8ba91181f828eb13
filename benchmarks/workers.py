"""What several workers spend in all, as a share of their budget, by where each outcome goes.

    python -m benchmarks.workers [SEEDS]

Each worker is a copy of one TableAgent, as a process would hold. A request goes to any of them. Its
cost is lognormal about the arm's price, and comes with its reward 50 requests later. "The learner"
is one more copy, which never acts, and which the workers may reload now and then.
"""

import sys
import tempfile
import warnings
from collections import deque
from pathlib import Path

import numpy as np

from neucb_agents import BudgetWarning
from neucb_envs import DataWarning
from neucb_experiments import TableAgent

PRICES, QUALITY = {"s": 1.0, "m": 3.0, "l": 9.0}, {"s": 0.3, "m": 0.5, "l": 0.8}
BUDGET, DELAY = 3.0, 50


def spending(goes_to, prices, rounds=20_000, count=4, reload_every=None, seed=0):
    rng = np.random.default_rng(seed)
    requests = [{"length": length} for length in rng.random(rounds).tolist()]
    money = {"budget": BUDGET, "prices": prices}
    learner = TableAgent.create([*PRICES], requests[:200], "LinUCB", seed, floor=0.05, **money)
    waiting, total = deque(), 0.0
    folder = tempfile.TemporaryDirectory()
    learner.save(path := Path(folder.name, "agent"))
    copies = [TableAgent.load(path) for _ in range(count)]
    for t, request in enumerate(requests):
        if t and t % (reload_every or rounds) == 0:
            learner.save(path)
            for worker in copies:
                worker.reload()
        actor, other = (copies[number] for number in rng.integers(count, size=2))
        label = actor.act(request)
        total += (cost := PRICES[label] * rng.lognormal(-0.125, 0.5))
        hearer = {"the same worker": actor, "any worker": other, "the learner": learner}[goes_to]
        waiting.append((hearer, request, label, rng.random() < QUALITY[label], cost))
        if len(waiting) > DELAY:
            hearer, *outcome, cost = waiting.popleft()
            hearer.update(*outcome, cost=cost)
    folder.cleanup()
    return total / rounds / BUDGET


if __name__ == "__main__":
    for category in (DataWarning, BudgetWarning):
        warnings.simplefilter("ignore", category)
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 3)
    print("| Outcomes go to | Workers reload | Learnt costs | Known prices |")
    print("| --- | --- | ---: | ---: |")
    cases = [("the same worker", None), ("any worker", None), ("the learner", None)]
    for goes_to, every in [*cases, ("the learner", 4000), ("the learner", 400)]:
        shares = [
            np.mean([spending(goes_to, prices, reload_every=every, seed=seed) for seed in seeds])
            for prices in (None, PRICES)
        ]
        reloads = f"every {every:,} requests" if every else "never"
        print(f"| {goes_to} | {reloads} | {shares[0]:.1%} | {shares[1]:.1%} |", flush=True)
