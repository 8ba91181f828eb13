"""Four workers and a trainer as real processes, which are killed at random. It needs Linux.

    python -m benchmarks.deployment [SECONDS] [AGENT]

This process is the front end. It hands each request to any free worker, and retries if that dies.
A click is logged a second later by any worker, and a miss never is. The log is rotated now and
then. Kills are aimed at processes that are at work, since most of the time they sleep.
"""

import json
import multiprocessing
import sys
import tempfile
import time
import warnings
from collections import Counter, deque
from multiprocessing import connection
from pathlib import Path

import numpy as np
from scipy.special import expit

from neucb_agents.core import persistence
from neucb_experiments import TableAgent

OFFERS, CITIES = ["books", "garden", "music", "sport", "travel"], ["Oslo", "Rome", "Lima", "Pune"]
RATE, CLICK_DELAY, WAIT, TRAIN_EVERY = 80, 1.0, 5.0, 3.0
KILL_WORKER_EVERY, KILL_TRAINER_EVERY, ROTATE_EVERY = 6.0, 8.0, 20.0
FORK = multiprocessing.get_context("fork")


def visitors(count):
    """Give requests, and each offer's chance of a click, which runs from 5% to 45%."""
    rng = np.random.default_rng(0)
    tastes = rng.standard_normal((6, len(OFFERS)))
    x, cities = rng.standard_normal((count, 2)), rng.integers(len(CITIES), size=count)
    rows = [
        {"age": round(45 + 12 * age), "basket": round(60 + 15 * basket, 2), "city": CITIES[city]}
        for (age, basket), city in zip(x.tolist(), cities)
    ]
    return rows, 0.05 + 0.4 * expit(x @ tastes[:2] + tastes[2 + cities])


def work(folder, pipe):
    agent = TableAgent.load(folder / "agent")
    agent.log_to(folder / "log.jsonl")
    while True:
        agent.reload()
        pipe.send(agent.agent.updates)  # which also says that it is free
        id, request = pipe.recv()
        pipe.send(agent.act(request, id=id) if request else agent.log_reward(id, 1))


def train(folder, is_busy):
    agent = TableAgent.load(folder / "agent")
    while True:
        is_busy.value = True
        if agent.learn_from_log(folder / "log.jsonl*", WAIT):
            agent.save(folder / "agent")
        is_busy.value = False
        time.sleep(TRAIN_EVERY)


class Fleet:
    def __init__(self, folder):
        self.folder, self.rng, self.counts = folder, np.random.default_rng(1), Counter()
        self.workers = [self.new_worker() for _ in range(4)]
        self.is_busy, self.lags = FORK.RawValue("b"), []
        self.trainer = self.start(train, self.is_busy)

    def start(self, target, argument):
        process = FORK.Process(target=target, args=(self.folder, argument), daemon=True)
        process.start()
        return process

    def new_worker(self):
        ours, theirs = FORK.Pipe()
        with theirs:
            return self.start(work, theirs), ours

    def ask(self, id, request=None, kills=False):
        """Give a worker's answer. One that dies without being killed ends the benchmark."""
        free = connection.wait(pipes := [pipe for _, pipe in self.workers])
        process, pipe = self.workers[number := pipes.index(free[self.rng.integers(len(free))])]
        learnt = pipe.recv()
        self.lags += [id - learnt] if request else []
        pipe.send((id, request))
        if not kills:
            return pipe.recv()
        time.sleep(self.rng.uniform(0, 0.002))
        process.kill(), process.join()
        self.workers[number] = self.new_worker()
        self.counts["workers killed"] += 1
        return self.ask(id, request)  # any answer is lost with the connection

    def kill_trainer(self):
        time.sleep(self.rng.uniform(0, 0.08))
        self.counts["trainers killed"] += 1
        self.counts["trainers killed while learning or saving"] += self.is_busy.value
        self.trainer.kill(), self.trainer.join()
        assert self.trainer.exitcode == -9
        self.trainer = self.start(train, self.is_busy)

    def stop(self):
        for process in (self.trainer, *(process for process, _ in self.workers)):
            process.kill(), process.join()


def serve(fleet, rows, chances, luck):
    """Give the offer that answered each request."""
    offers, clicks, rng = [], deque(), np.random.default_rng(2)
    kill_chance = 1 / (KILL_WORKER_EVERY * RATE)
    turn, is_trainer_due = time.monotonic(), False
    for id, row in enumerate(rows):
        time.sleep(max(0, turn - time.monotonic()))
        turn = max(turn + 1 / RATE, time.monotonic() - 0.2)  # a stall is not made up in a burst
        offers.append(fleet.ask(id, row, rng.random() < kill_chance))
        if luck[id] < chances[id, OFFERS.index(offers[-1])]:
            clicks.append((time.monotonic() + CLICK_DELAY, id))
        while clicks and (clicks[0][0] < time.monotonic() or id == len(rows) - 1):
            fleet.ask(clicks.popleft()[1], None, rng.random() < kill_chance)
        is_trainer_due |= rng.random() < 1 / (KILL_TRAINER_EVERY * RATE)
        if is_trainer_due and fleet.is_busy.value:
            fleet.kill_trainer()
            is_trainer_due = False
        if id % int(ROTATE_EVERY * RATE) == RATE:
            (fleet.folder / "log.jsonl").rename(fleet.folder / f"log.jsonl.{id}")
    return offers


def alone(agent, rows, chances, luck):
    """Give the offers of one process, which hears of each request when its wait is over."""
    offers, lag = [], int(WAIT * RATE)
    for id, row in enumerate(rows):
        offers.append(agent.act(row))
        if (old := id - lag) >= 0:
            agent.update(
                rows[old], offers[old], luck[old] < chances[old, OFFERS.index(offers[old])]
            )
    return offers


def logged_offers(folder):
    texts = (line for path in folder.glob("log.jsonl*") for line in path.read_text().splitlines())
    records = (json.loads(text) for text in texts if text.endswith("}"))
    return [(own["id"], own["action"]) for own in records if "action" in own]


def main(seconds=180, name="AutoBandit"):
    rows, chances = visitors(count := int(seconds) * RATE)
    luck = np.random.default_rng(3).random(count)

    def create(seed):
        return TableAgent.create(OFFERS, rows[:500], name, seed, floor=0.05)

    def chances_of(offers):
        return chances[np.arange(count), list(map(OFFERS.index, offers))]

    singles = [chances_of(alone(create(seed), rows, chances, luck)).mean() for seed in range(3)]
    with tempfile.TemporaryDirectory() as name_of_folder:
        create(0).save((folder := Path(name_of_folder)) / "agent")
        fleet = Fleet(folder)
        try:
            offers = serve(fleet, rows, chances, luck)
        finally:
            fleet.stop()
        trained, logged = TableAgent.load(folder / "agent"), logged_offers(folder)
        trained.learn_from_log(folder / "log.jsonl*", wait=0)
    reference = create(0)  # it is told what the front end saw, and reads no log
    for lesson in zip(rows, offers, luck < chances_of(offers)):
        reference.update(*lesson)
    ours, theirs = (persistence.encode(own.agent).tensors for own in (trained, reference))
    reward = chances_of(offers).mean()
    figures = fleet.counts | Counter({"requests answered": count})
    print(*(f"{what}: {number:,}" for what, number in figures.items()), sep="\n")
    print(f"of those, in the log: {len({*logged} & {*zip(map(str, range(count)), offers)}):,}")
    print(f"tries logged but never answered: {len(logged) - count}")
    print(f"rounds learnt: {trained.agent.updates:,}")
    print(f"workers lagged by {np.mean(fleet.lags):.0f} requests, one process by {WAIT * RATE:.0f}")
    print("equal to the bit:", all(ours[key].equal(theirs[key]) for key in theirs))
    print(f"expected reward: {reward:.4f}, or {reward / np.mean(singles):.1%} of one process's")
    print(f"one process: {np.round(singles, 4)}; uniform: {chances.mean():.4f}", end="; ")
    print(f"best: {chances.max(1).mean():.4f}")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".* were retried")
    warnings.filterwarnings("error", category=RuntimeWarning)  # a reload must never fail
    main(*sys.argv[1:])
