"""A round's whole cost against an earlier commit's, side by side on one thread.

    python -m benchmarks.release 5e599f3 [WORD …]   # the rows whose label has any of these
    python -m benchmarks.release e41fac3 --cold     # the README's first example, from no cache

Each version runs in a process of its own. They take turns, and each time is the best of seven.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
ONE_STEP = ("NeuFastCB", "NeuSquareCB")
OTHERS = "NeuralUCB NeuralTS EENet NeuralLinear AutoBandit NeuralEpsilonGreedy LinUCB LinTS"
DEEP, TANH = {"network.depth": 3}, {"network.activation": "tanh"}
WORK = [  # agent, settings, env, runs (0 for gym.make), rounds, whether the loop is the user's own
    *((agent, {}, "Shuttle", 20, 10_000, False) for agent in ONE_STEP),
    *((agent, {}, "Shuttle", 0, 10_000, own) for own in (False, True) for agent in ONE_STEP),
    *((agent, {}, "Fashion", 20, 500, False) for agent in ONE_STEP),
    *((agent, {}, "Shuttle", 20, 2000, False) for agent in OTHERS.split()),
    ("NeuralUCB", DEEP, "Shuttle", 20, 200, False),
    ("NeuralUCB", DEEP, "MNIST", 5, 40, False),
    ("NeuralUCB", TANH, "Shuttle", 20, 300, False),
    ("NeuralUCB0", {}, "Cosine", 10, 500, False),
    ("AutoBandit", {}, "Fashion", 20, 200, False),
    ("AutoBandit", {}, "Fashion", 2, 5000, False),
    ("AutoBandit", {}, "Cosine", 20, 2000, False),
    ("AutoBandit", {}, "Cosine", 0, 10_000, True),
]
REPEATS = 7
WORKER = """
import json, sys, time, warnings, gymnasium as gym, neucb_agents, neucb_envs
warnings.simplefilter("ignore")
envs = {}
for line in sys.stdin:
    name, settings, problem, runs, rounds, is_own = json.loads(line)
    if (problem, runs) not in envs:
        make, count = (gym.make_vec, [runs]) if runs else (gym.make, [])
        envs[problem, runs] = make(f"neucb/{problem}-v0", *count)
    agent = neucb_agents.make(name, env := envs[problem, runs], seed=0, **settings)
    started = time.perf_counter()
    if is_own:
        obs, _ = env.reset(seed=0)
        for _ in range(rounds):
            action = agent.act(obs)
            next_obs, reward, *_ = env.step(action)
            agent.update(obs, action, reward)
            obs = next_obs
    else:
        neucb_agents.evaluate(agent, env, seed=0, horizon=rounds)
    print(1e6 * (time.perf_counter() - started) / rounds / (runs or 1), flush=True)
"""
FIRST_USE = """
import gymnasium as gym, neucb_agents, neucb_envs
env = gym.make("neucb/Digits-v0", horizon=1000)
agent = neucb_agents.AutoBandit(env.observation_space, env.action_space, seed=0)
obs, info = env.reset(seed=0)
for _ in range(1000):
    action = agent.act(obs)
    next_obs, reward, *_ = env.step(action)
    agent.update(obs, action, reward)
    obs = next_obs
"""


def checkout(commit):
    folder = Path(tempfile.gettempdir(), f"neucb-{commit}")  # kept, with its compiled kernels
    if not folder.exists():
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, folder], check=True)
        subprocess.run(["git", "-C", folder, "checkout", "--quiet", commit], check=True)
    return folder


def seconds_when_cold(folder):
    """The whole process, imports included."""
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | {"OMP_NUM_THREADS": "1", "NUMBA_CACHE_DIR": cache}
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", FIRST_USE], cwd=folder, env=variables, check=True)
        return time.perf_counter() - started


def start(folder):
    """A worker that imports the packages in ``folder``."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.Popen([sys.executable, "-c", WORKER], cwd=folder, env=one_thread, **pipes)


def microseconds(worker, work):
    print(json.dumps(work), file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def compare(old, new, words):
    print("| Agent | Env | Runs | Rounds | Then, µs | Now, µs | Gain |")
    print("| --- | --- |" + " ---: |" * 5)
    for work in WORK:
        agent, settings, env, runs, rounds, is_own = work
        agent += "".join(f", {key}={value}" for key, value in settings.items())
        label = f"{agent} | {env} | {'own loop' if is_own else runs or 'gym.make'} | {rounds:,}"
        if not words or any(word in label for word in words):
            times = [[microseconds(worker, work) for worker in (old, new)] for _ in range(REPEATS)]
            then, now = map(min, zip(*times))
            print(f"| {label} | {then:,.4g} | {now:,.4g} | {then / now:.2f}× |", flush=True)


if __name__ == "__main__":
    commit, *words = sys.argv[1:]
    folder = checkout(commit)
    if words == ["--cold"]:
        times = [[seconds_when_cold(version) for version in (folder, ROOT)] for _ in range(3)]
        print("Then {:.1f} s, now {:.1f} s".format(*map(min, zip(*times))))
    else:
        with start(folder) as old, start(ROOT) as new:
            compare(old, new, words)
