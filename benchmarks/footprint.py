"""A worker's start-up time and memory beside Vowpal Wabbit's, and a trainer's time. It needs Linux.

python -m benchmarks.footprint [start] [trainer]   # pip install vowpalwabbit

Times are CPU times, and the least of three. Each agent has learnt from 5,000 requests.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks.deployment import OFFERS, visitors
from neucb_experiments import TableAgent

OURS = """
from neucb_experiments import TableAgent
worker = TableAgent.load("agent")
worker.act({"age": 30, "basket": 50.0, "city": "Oslo"})
"""
FORKED = f"""{OURS}
import os
if os.fork():
    os.wait(), os._exit(0)
worker.act({{"age": 40, "basket": 70.0, "city": "Rome"}})
"""
THEIRS = f"""
from vowpalwabbit import Workspace
worker = Workspace("-i model --quiet")
worker.predict(["shared |U age:0.3 basket:0.5 city=Oslo", *("|A " + o for o in {OFFERS})])
"""
REPORT = """
import re, time
print(time.process_time(), re.search(r"{}:\\s*(\\d+)", open("/proc/self/{}").read())[1])
"""


def measure(label, program, folder):
    """A fork's memory is what it does not share, and another process's is its peak."""
    memory = ("Private_Dirty", "smaps_rollup") if program is FORKED else ("VmHWM", "status")
    command = [sys.executable, "-c", program + REPORT.format(*memory)]
    runs = [subprocess.check_output(command, cwd=folder).split() for _ in range(3)]
    seconds, kilobytes = np.array(runs, float).min(0)
    print(f"| {label} | {seconds:.2f} | {kilobytes / 1024:.0f} |", flush=True)


def start(folder):
    from vowpalwabbit import Workspace

    rows, chances = visitors(5000)
    arms = np.arange(len(rows)) % len(OFFERS)
    clicks = np.random.default_rng(0).random(len(rows)) < chances[np.arange(len(rows)), arms]
    rival = Workspace("--cb_explore_adf -q UA --quiet")
    for row, arm, click in zip(rows, arms, clicks.tolist()):
        lines = [f"|A {offer}" for offer in OFFERS]
        lines[arm] = f"0:{-click}:0.2 {lines[arm]}"
        shared = f"age:{row['age'] / 100} basket:{row['basket'] / 100} city={row['city']}"
        rival.learn([f"shared |U {shared}", *lines])
    rival.save(folder / "model")
    agent = TableAgent.create(OFFERS, rows, seed=0, floor=0.05)
    agent.update(rows, np.take(OFFERS, arms), clicks)
    agent.save(folder / "agent")
    print("| From a new process to the first answer | Seconds | MB |\n| --- | ---: | ---: |")
    measure("Vowpal Wabbit, in Python", THEIRS, folder)
    measure("AutoBandit", OURS, folder)
    measure("Only importing torch", "import torch", folder)
    measure("AutoBandit, forked from a parent that has answered", FORKED, folder)


def seconds(call, *arguments):
    started = time.process_time()
    call(*arguments)
    return time.process_time() - started


def trainer(folder):
    rows, _ = visitors(40_000)
    agent = TableAgent.create(OFFERS, rows[:500], seed=0, floor=0.05)
    agent.update(rows[0], OFFERS[0], 0)
    agent.save(saved := folder / "agent")
    (worker := TableAgent.load(saved)).log_to(log := folder / "log.jsonl")
    for first, last in ((0, 1000), (1000, 39_000), (39_000, 40_000)):
        worker.act(rows[first:last], id=range(first, last))
        worker.log_reward(range(first, last, 3), [1] * len(range(first, last, 3)))
        each = 1e6 * seconds(agent.learn_from_log, log, 0) / (last - first)
        print(f"{last - first:,} new rounds after {first:,}: {each:.0f} µs each")
    print(f"no new round: {1e3 * seconds(agent.learn_from_log, log, 0):.2f} ms")
    agent.save(saved)
    print(f"reload of a new file: {1e3 * seconds(worker.reload):.0f} ms")
    each = 1e3 * seconds(lambda: [worker.reload() for _ in range(1000)])
    print(f"reload of the same: {each:.0f} µs")
    size = saved.stat().st_size
    worker.act(rows, id=range(40_000, 80_000))
    agent.learn_from_log(log)
    spent, grown = seconds(agent.save, saved), saved.stat().st_size - size
    print(f"40,000 waiting rounds add {grown / 1e6:.1f} MB to {size / 1e6:.1f}; save {spent:.2f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for check in sys.argv[1:] or ("start", "trainer"):
        with tempfile.TemporaryDirectory() as name:
            {"start": start, "trainer": trainer}[check](Path(name))
