"""The time and memory that ``read_log`` takes on a TableAgent's log, against an earlier commit's.

    python -m benchmarks.reading_logs [COMMIT] [KIND:DECISIONS …]   # such as arms:400000

Each reading has a process of its own. Time is CPU time, and memory is the rise of the process's
peak, both from after the imports. The two versions must give the same log and the same notes.
It needs Linux.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.release import ROOT, checkout

WORK = ["arms:100000", "arms:400000", "pages:50000", "candidates:50000"]
OFFERS = ["books", "garden", "music", "sport", "travel"]
SERVED = 2000
BEFORE = "48886d2"  # the last commit that read a log one cell at a time
READER = """
import hashlib, json, re, sys, time, warnings
from neucb_agents.ope.contexts import flat
from neucb_experiments import read_log
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1e3
before, started = peak(), time.process_time()
with warnings.catch_warnings(record=True) as notes:
    log = read_log(sys.argv[1])
seconds, megabytes = time.process_time() - started, peak() - before
parts = flat(log.contexts), log.actions, log.rewards, log.propensities, log.masks
digest = hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()
print(json.dumps([seconds, megabytes, digest, [str(note.message) for note in notes]]))
"""


def request(kind, rng):
    fields = {
        "age": int(rng.integers(18, 80)),
        "visits": int(rng.poisson(5)),
        "basket": round(rng.lognormal(3), 2),
        "is_member": bool(rng.random() < 0.3),
        "city": f"city {rng.integers(12)}",
        "device": str(rng.choice(["phone", "tablet", "desktop"])),
        "source": {"channel": str(rng.choice(["mail", "search"])), "hour": int(rng.integers(24))},
    }
    found = [{"id": f"item {i}", "price": 1.5 * int(i)} for i in rng.choice(40, 6, replace=False)]
    return fields | ({"found": found} if kind == "candidates" else {})


def write_log(path, kind, decisions):
    """An agent serves 2,000 requests and logs their rewards, and those lines recur with new ids."""
    from neucb_experiments import TableAgent

    rng = np.random.default_rng(0)
    requests = [request(kind, rng) for _ in range(SERVED)]
    arms = None if kind == "candidates" else OFFERS
    agent = TableAgent.create(arms, requests, "LinUCB", 0, floor=0.2)
    agent.log_to(path)
    for number, own in enumerate(requests):
        id = f"@{number:06}"
        labels = agent.rank(own, 3, id=id)[0] if kind == "pages" else [agent.act(own, id=id)]
        agent.update(own, labels, 1 * (rng.random(len(labels)) < 0.1), id=id)
    lines = path.read_text()
    with path.open("w") as file:
        for copy in range(decisions // SERVED):
            file.write(lines.replace('"@', f'"{copy:06}-'))


def measure(folder, path):
    variables = os.environ | {"OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", READER, path]
    return json.loads(subprocess.check_output(command, cwd=folder, env=variables))


if __name__ == "__main__":
    work = [word for word in sys.argv[1:] if ":" in word]
    commit = next((word for word in sys.argv[1:] if ":" not in word), BEFORE)
    print("| Log | Decisions | File, MB | Then, s | Now, s | Then, MB | Now, MB |")
    print("| --- |" + " ---: |" * 6)
    for kind, count in (text.split(":") for text in work or WORK):
        with tempfile.TemporaryDirectory() as folder:
            write_log(path := Path(folder, "log.jsonl"), kind, int(count))
            then, now = (measure(version, path) for version in (checkout(commit), ROOT))
            assert then[2:] == now[2:], (then, now)
            sizes = f"{int(count):,} | {path.stat().st_size / 1e6:.0f}"
        costs = f"{then[0]:.1f} | {now[0]:.1f} | {then[1]:,.0f} | {now[1]:,.0f}"
        print(f"| {kind} | {sizes} | {costs} |", flush=True)
