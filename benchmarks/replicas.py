"""The cost of a round at 1, 20 and 1,000 replicas, against the plain loop on the same device.

python -m benchmarks.replicas --device cuda
"""

import argparse
from functools import partial

import torch

from benchmarks.speed import best_of, make_env, ours, plainly
from neucb_experiments.reports.tables import Table, figure

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--env", default="Shuttle")
    parser.add_argument("--rounds", type=int, default=300)
    options = parser.parse_args()
    torch.set_num_threads(1)
    rows = []
    for name in ("NeuFastCB", "NeuralUCB"):
        envs = [make_env(options.env, runs, options.rounds) for runs in (None, 1, 20, 1000)]
        works = [partial(ours, name, env, device=options.device) for env in envs[1:]]
        (slow, _), *rest = best_of(
            partial(plainly, name, envs[0], options.device), *works, repeats=2
        )
        rows.append([name, figure(slow), *(f"{figure(t)} ({figure(slow / t)}×)" for t, _ in rest)])
    header = ["Agent", "Plain", "1 replica", "20", "1,000"]
    print(Table(f"µs a run and round on {options.device}", header, rows).markdown())
