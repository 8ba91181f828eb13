"""Time and memory to load tables and to evaluate logs, each in a fresh process (Linux).

python -m benchmarks.data

The tables are random, in the shapes of shuttle, covertype and Fashion-MNIST.
"""

import gc
import multiprocessing
import tempfile
import time
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd

import neucb_envs.data.labelled  # noqa: F401 (imported now, so that it is not measured)


def write_table(path, rows, columns):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(256, size=(rows, columns), dtype=np.uint8)).add_prefix("x")
    frame["y"] = rng.integers(7, size=rows)
    frame.to_csv(path, index=False) if path.suffix == ".csv" else frame.to_parquet(path)


def write_log(path, rows, columns):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((rows, columns)).round(4)).add_prefix("x")
    frame["a"] = rng.integers(7, size=rows)
    frame.assign(r=1 * (frame.x0 * (frame.a - 3) > 1), p=1 / 7).to_csv(path, index=False)


def load(path, runs):
    envs = gym.make_vec("neucb/Classification-v0", runs, data=path, target="y")
    envs.reset(seed=0)
    return envs


def estimate(path, runs):
    from neucb_agents import ope
    from neucb_experiments import read_log

    log = read_log(path, "a", "r", "p")
    target, predicted = np.full((len(log), 7), 1 / 7), ope.predict_rewards(log)
    ope.ips(log, target), ope.snips(log, target)
    return ope.direct_method(log, target, predicted), ope.doubly_robust(log, target, predicted)


def megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1000


def measure(work, path, runs):
    warnings.simplefilter("ignore")
    if work is estimate:
        import neucb_experiments.logs.table_log  # noqa: F401
    gc.collect()
    before, started = megabytes("VmRSS"), time.perf_counter()
    work(path, runs)
    return time.perf_counter() - started, megabytes("VmHWM") - before


if __name__ == "__main__":
    print(
        "| Work | Rows × columns | Runs | Seconds | Peak MB |\n| --- | ---: | ---: | ---: | ---: |"
    )
    with tempfile.TemporaryDirectory() as folder:
        for work, suffix, rows, columns, runs in (
            *((load, "csv", 58_000 * times, 9, 1) for times in (1, 3, 10)),
            (load, "csv", 580_000, 9, 20),
            (load, "csv", 30_000, 10, 1),
            (load, "csv", 100, 3_000, 1),
            (load, "parquet", 581_012, 54, 1),
            (load, "parquet", 70_000, 784, 1),
            (load, "parquet", 70_000, 784, 20),
            *((estimate, "csv", rows, 9, 1) for rows in (250_000, 1_000_000)),
        ):
            path = Path(folder, f"{work.__name__}-{rows}.{suffix}")
            if not path.exists():
                (write_table if work is load else write_log)(path, rows, columns)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                seconds, peak = pool.apply(measure, (work, path, runs))
            shape = f"{rows:,} × {columns}"
            print(f"| {work.__name__} {suffix} | {shape} | {runs} | {seconds:.1f} | {peak:,.0f} |")
