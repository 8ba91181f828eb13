"""A TableAgent's time for one request, beside Vowpal Wabbit's; and eight threads for a minute.

python -m benchmarks.serving [latency] [threads]   # pip install vowpalwabbit
"""

import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.shop import OFFERS, Shop, VowpalWabbit
from neucb_experiments import TableAgent, read_log

AGENTS = ("AutoBandit", "NeuFastCB", "LinUCB", "LinTS")


def microseconds(answer, requests):
    started = time.perf_counter()
    for request in requests:
        answer(request)
    return 1e6 * (time.perf_counter() - started) / len(requests)


def latency():
    """Each has learnt from 5,000 requests. They take turns, and each time is the best of seven."""
    shop = Shop(0)
    rows, chances = shop.visitors(7000)
    past, requests = rows[:5000], rows[5000:]
    rival = VowpalWabbit(shop, "--epsilon 0.05", 0)
    rival.serve(past, chances)
    text = [rival.lines(request) for request in requests]
    calls = {
        "Vowpal Wabbit, from the dict to the probabilities": (rival.probabilities, requests),
        "Vowpal Wabbit, from ready text": (rival.workspace.predict, text),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name in AGENTS:
            agent = TableAgent.create(OFFERS, past, name, seed=0, floor=0.05)
            offers = agent.act(past)
            agent.update(past, offers, shop.clicks(chances, offers))
            calls[f"{name}, act"] = agent.act, requests
            calls[f"{name}, act_with_propensity"] = agent.act_with_propensity, requests
            if name == AGENTS[0]:
                agent.save(Path(folder, "agent"))
                logging = TableAgent.load(Path(folder, "agent"))
                logging.log_to(Path(folder, "log.jsonl"))
                calls[f"{name}, act and log"] = lambda r, a=logging: a.act(r, id=1), requests
                calls[f"{name}, expected_rewards"] = agent.expected_rewards, requests[:200]
        times = np.min([[microseconds(*call) for call in calls.values()] for _ in range(7)], 0)
    print("| One request of 13 fields | µs | Ratio |\n| --- | ---: | ---: |")
    for label, own in zip(calls, times):
        print(f"| {label} | {own:,.0f} | {own / times[0]:.2f} |")


def threads(seconds=60):
    shop = Shop(0)
    rows, chances = shop.visitors(5000)
    agent, end = TableAgent.create(OFFERS, rows, seed=0, floor=0.05), time.monotonic() + seconds

    def work(thread):
        served = 0
        while time.monotonic() < end:
            place, id = served % len(rows), f"{thread}-{served}"
            offer = agent.act(rows[place], id=id)
            agent.update(rows[place], offer, shop.clicks(chances[[place]], [offer])[0], id=id)
            if (served := served + 1) % 500 == 0:
                agent.save(saved)
                TableAgent.load(saved).act(rows[place])
        return served

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(8) as pool:
        saved, log = Path(folder, "agent"), Path(folder, "log.jsonl")
        agent.log_to(log)
        served = sum(pool.map(work, range(8)))
        agent.save(saved)
        lines, learnt = len(log.read_text().splitlines()), TableAgent.load(saved).agent.updates
        read = len(read_log(log))
    print(f"{served:,} served, {learnt:,} learnt from, {lines:,} lines, {read:,} rounds read back")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for check in sys.argv[1:] or ("latency", "threads"):
        {"latency": latency, "threads": threads}[check]()
