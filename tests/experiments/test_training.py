"""A trainer learns each logged round once, as ``update`` would have in the order of decisions."""

import gzip
import json
import pickle
import shutil
import warnings
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from neucb_agents.core import persistence
from neucb_envs import DataWarning
from neucb_experiments import TableAgent, read_log
from neucb_experiments.cli import main
from neucb_experiments.serving import lines
from neucb_experiments.serving.silence import Silence
from tests.conftest import ROOT
from tests.experiments.test_journal import KINDS, pickled
from tests.experiments.test_serving import searches, visitors

pytestmark = pytest.mark.filterwarnings("error::neucb_envs.DataWarning")
LOG, ROWS = Path("log.jsonl"), visitors(40, 1)
RELEASED = ROOT / "tests" / "released" / "format_2"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def copy(kind="arms", log=None):
    with warnings.catch_warnings(action="ignore"):
        (agent := pickle.loads(pickled(kind))).log_to(log)
    return agent


def restarted(agent):
    agent.save("agent")
    return TableAgent.load("agent")


def serve(worker, numbers):
    """Log decisions, each with a reward of its own. Give the arguments of their updates."""
    rounds = []
    for number in numbers:
        rounds.append((ROWS[number], worker.act(ROWS[number], id=number), (1 + number) / 64))
        worker.log_reward(number, rounds[-1][2])
    return rounds


def assert_alike(first, second):
    assert first.agent.updates == second.agent.updates
    ours, theirs = (persistence.encode(own.agent).tensors for own in (first, second))
    assert ours and all(ours[key].equal(theirs[key]) for key in ours)


def assert_learnt(trainer, rounds, kind="arms"):
    reference = copy(kind)
    for own in rounds:
        reference.update(*own)
    assert_alike(trainer, reference)


def line(id, ago, action=None, row=ROWS[0], **fields):
    """Write a line by hand, as of some seconds ago."""
    time = (datetime.now(UTC) - timedelta(seconds=ago)).isoformat()
    decision = {"action": action, "propensity": 0.5, "request": row} if action else {}
    return json.dumps({"neucb": 2, "time": time, "id": id, **decision, **fields}) + "\n"


def append(*texts, to=LOG):
    with open(to, "a") as file:
        file.write("".join(texts))


@pytest.mark.parametrize("kind", KINDS)
def test_rewards_in_any_order_and_any_file_are_learnt_in_the_order_of_decisions(kind):
    rng, trainer = np.random.default_rng(0), copy(kind)
    workers, rows = [copy(kind, f"{n}.jsonl") for n in range(3)], searches(30, 1)
    rounds = [(r, workers[n % 3].act(r, id=n), n / 32) for n, r in enumerate(rows)]
    arrived, count = set(), 0
    for number in rng.permutation(30).tolist():
        workers[rng.integers(3)].log_reward(number, rounds[number][2])
        arrived.add(number)
        count += trainer.learn_from_log("*.jsonl")
        assert count == min(set(range(31)) - arrived)
        trainer = restarted(trainer) if number % 4 == 0 else pickle.loads(pickle.dumps(trainer))
    assert trainer.learn_from_log([Path(f"{n}.jsonl") for n in range(3)], 0) == 0
    assert_learnt(trainer, rounds, kind)


@pytest.mark.parametrize("missing", [0, 0.25, None])
def test_a_round_with_no_reward_holds_back_later_ones_until_its_wait_is_over(missing):
    append(line("a", 300, "tea"), line("b", 200, "skis"), line("c", 100, "pasta"))
    append(line("a", 10, reward=0.5), line("c", 5, reward=0.5), line("c", 4, reward=1))
    trainer = copy()
    assert trainer.learn_from_log(LOG, 250, missing) == 1
    trainer = restarted(trainer)
    assert trainer.learn_from_log(LOG, 150, missing) == 2 - (missing is None)
    append(line("b", 0, reward=1), line("c", 0, reward=1))
    assert trainer.learn_from_log(LOG, 150) == 0  # b's may yet find a decision, and c's is the same
    append(line("c", 0, reward=0))
    with pytest.warns(DataWarning) as caught:
        assert trainer.learn_from_log(LOG, 0) == 0
    assert [str(own.message)[-3:] for own in caught] == ["'c'", "'b'"]
    rounds = [("tea", 0.5), ("skis", missing), ("pasta", 1)]
    assert_learnt(trainer, [(ROWS[0], *own) for own in rounds if own[1] is not None])


def zipped(source, target):
    Path(target).write_bytes(gzip.compress(Path(source).read_bytes()))
    Path(source).unlink()


def rewritten(edit):
    return lambda: LOG.write_bytes(b"".join(edit(LOG.read_bytes().splitlines(True))))


ROTATIONS = {
    "renamed": lambda: LOG.rename("log.jsonl.1"),
    "copied and emptied": lambda: (shutil.copy(LOG, "log.jsonl.1"), LOG.write_text("")),
    "only copied": lambda: shutil.copy(LOG, "log.jsonl.1"),
    "half copied": lambda: Path("log.jsonl.1").write_bytes(LOG.read_bytes()[:900]),
    "compressed": lambda: zipped(LOG, "log.jsonl.1.gz"),
    "from Windows": rewritten(lambda own: [b"\xef\xbb\xbf", *(o[:-1] + b"\r\n" for o in own)]),
    "an early round deleted": rewritten(lambda own: own[:4] + own[6:]),
    "the last round read deleted": rewritten(lambda own: own[:18] + own[20:]),
}


@pytest.mark.parametrize("wait", [0, 3600])
@pytest.mark.parametrize("rotate", ROTATIONS.values(), ids=ROTATIONS)
def test_a_rotated_log_is_learnt_once(rotate, wait):
    worker, trainer = copy(log=LOG), copy()
    rounds = serve(worker, range(10))
    assert trainer.learn_from_log("log.jsonl*", wait) == 10
    rounds += serve(worker, range(10, 15))
    rotate()
    rounds += serve(worker, range(15, 40))
    trainer = restarted(trainer)
    assert trainer.learn_from_log("log.jsonl*", wait) == 30
    for path in Path().glob("log.jsonl*"):
        path.touch()
    assert trainer.learn_from_log("log.jsonl*", wait) == 0
    assert_learnt(trainer, rounds)


def test_logs_that_were_joined_or_lost_their_head_are_not_learnt_again():
    workers, trainer = [copy(log="a"), copy(log="b")], copy()
    rounds = serve(workers[0], range(5)) + serve(workers[1], range(5, 10))
    assert trainer.learn_from_log(["a", "b"], 0) == 10
    rounds += serve(workers[0], range(10, 12)) + serve(workers[1], range(12, 15))
    LOG.write_text(Path("a").read_text() + Path("b").read_text())
    assert trainer.learn_from_log(LOG, 0) == 5
    rounds += serve(workers[0], range(15, 17)) + serve(workers[1], range(17, 20))
    LOG.write_text(Path("a").read_text() + Path("b").read_text())
    assert trainer.learn_from_log(LOG, 0) == 5
    rounds += serve(copy(log=LOG), range(20, 25))
    Path("tail").write_text("".join(LOG.read_text().splitlines(True)[-14:]))
    assert trainer.learn_from_log("tail", 0) == 5
    assert_learnt(trainer, rounds)


def test_a_piece_that_no_path_names_gets_a_warning():
    serve(worker := copy(log=LOG), range(3))
    (trainer := copy()).learn_from_log(LOG)
    serve(worker, [3])
    LOG.rename("old")
    serve(worker, [4])
    with pytest.warns(DataWarning, match="began anew"):
        assert trainer.learn_from_log(LOG) == 1
    assert trainer.learn_from_log([LOG, "old"]) == 1


def test_a_log_that_grows_by_odd_bytes_gives_the_same_agent():
    rounds, trainer = serve(copy(log="whole"), range(4)), copy()
    content = Path("whole").read_text()
    for start in range(0, len(content), 7):
        append(content[start : start + 7])
        trainer.learn_from_log(LOG)
    assert_learnt(trainer, rounds)


def test_bad_lines_are_counted_and_block_nothing():
    append('{"neu\n', " " * 50, "\n", line("a", 9, "tea"), line("a", 9, reward="1"), "[1]\n")
    append(line("b", 8, "wine"), line("c", 7, "tea", {"user": {"age": 10**400}}), "\0\0\n")
    append(line("torn", 6, "tea")[:60], line("d", -1e9, "skis"), line("d", -1e9, reward=1))
    with pytest.warns(DataWarning) as caught:
        trainer = copy()
        assert trainer.learn_from_log(LOG, 0) == 2
    damaged, unfit = (str(own.message) for own in caught)
    assert damaged.startswith("4 damaged") and "line 1 of" in damaged
    assert unfit.startswith("2 round(s) do not suit") and "wine" in unfit
    assert trainer.learn_from_log(LOG, 0) == 0
    assert_learnt(trainer, [(ROWS[0], "tea", 0), (ROWS[0], "skis", 1)])


def test_a_retried_request_is_one_round_and_a_reused_id_is_two():
    append(line("a", 50, "tea"), line("b", 40, "tea"), line("b", 30, "skis", ROWS[1]), to="1")
    append(line("a", 49, "skis"), line("a", 20, reward=1), line("b", 35, reward=0.5), to="2")
    append(line("c", 10, "pasta"), to="1")
    append(line("c", 12, reward=0.25), to="2")  # by a clock that is behind
    with pytest.warns(DataWarning, match="1 decision.* retried"):
        trainer = copy()
        assert trainer.learn_from_log("[12]", 0) == 4
    rounds = [(0, "skis", 1), (0, "tea", 0.5), (1, "skis", 0), (0, "pasta", 0.25)]
    assert_learnt(trainer, [(ROWS[row], *own) for row, *own in rounds])


def test_what_update_learnt_is_new_only_to_copies_that_lack_it():
    agent, rounds = copy(log=LOG), []
    for number, row in enumerate(ROWS[:9]):
        if number == 4:
            agent.save("before the crash")
        rounds.append((row, agent.act(row, id=number), number / 8))
        agent.update(*rounds[-1], id=number)
    copies = [pickle.loads(pickle.dumps(agent)), TableAgent.load("before the crash"), copy(), agent]
    assert [own.learn_from_log(LOG) for own in copies] == [0, 5, 9, 0]
    for own in copies[1:3]:
        assert_learnt(own, rounds)


def test_a_logged_weight_is_kept():
    worker = copy(log=LOG)
    worker.update(ROWS[0], label := worker.act(ROWS[0], id=0), 1, id=0, weight=3)
    trainer = copy()
    assert trainer.learn_from_log(LOG) == 1
    assert_learnt(trainer, [(ROWS[0], label, 1)] * 3)


@pytest.mark.parametrize("feedback", ["each", "position", "cascade"])
@pytest.mark.parametrize("kind", KINDS)
def test_pages_are_learnt_as_update_learns_them(kind, feedback):
    worker, trainer, reference = copy(kind, LOG), copy(kind), copy(kind)
    for agent in (worker, reference):
        agent.set_slots(3, feedback)
    for number, row in enumerate(searches(9, 1)):
        page, clicks = worker.rank(row, id=number)[0], [int(number % 4 == s) for s in range(3)]
        reference.update(row, page, clicks)
        if number < 3:
            worker.update(row, page, clicks, id=number)
        elif 1 in clicks:
            worker.log_reward(f"{number}#{1 + clicks.index(1)}", 1)
    if feedback != "each":
        with pytest.raises(ValueError, match="Call set_slots"):
            trainer.learn_from_log(LOG, 0)
    trainer.set_slots(3, feedback)
    assert trainer.learn_from_log(LOG) == 3 and trainer.learn_from_log(LOG, 0) == 6
    assert_alike(trainer, reference)
    np.testing.assert_array_equal(trainer.position_bias, reference.position_bias)
    assert worker.learn_from_log(LOG, 0) == 6


@pytest.mark.parametrize("prices", [None, {"pasta": 1, "skis": 3, "tea": 2}])
def test_a_trainer_learns_costs(prices):
    worker, trainer, reference = agents = [copy(log=LOG), copy(), copy()]
    for agent in agents:
        agent.set_budget(2, prices)
    rounds = serve(worker, range(12))
    assert trainer.learn_from_log(LOG) == (12 if prices else 0)
    for number, (row, label, reward) in enumerate(rounds):
        reference.update(row, label, reward, cost=None if prices else number)
        if not prices:
            worker.charge(row, label, number, id=number)
    trainer.learn_from_log(LOG)
    assert_alike(trainer, reference)
    ours, theirs = trainer._budget.encoded(), reference._budget.encoded()
    assert all(ours[key].equal(theirs[key]) for key in ours)
    assert worker.learn_from_log(LOG) == 12 and worker._budget._pacer.ledgers["costs_seen"] == 12


@pytest.mark.filterwarnings("ignore::neucb_envs.DataWarning")
@pytest.mark.parametrize("name", ["table-arms", "table-candidates", "experiments/ranked-places"])
def test_a_log_of_format_1_is_learnt(name):
    log = RELEASED / f"{name}.jsonl"
    records = list(map(json.loads, log.read_text().splitlines()))
    rewards = {own["id"]: own["reward"] for own in records if "reward" in own}
    saved = TableAgent.load(RELEASED / f"{name}.safetensors")
    decisions = [own for own in records if "action" in own]
    requests = [own["request"] for own in decisions]
    trainer, reference = (
        TableAgent.create(saved.arm_labels or None, requests, "LinUCB", 0) for _ in range(2)
    )
    for own in decisions:
        reference.update(own["request"], own["action"], rewards.get(own["id"], 0))
    assert trainer.learn_from_log(log) == len(decisions)
    assert_alike(trainer, reference)


def test_only_new_lines_are_parsed_and_nothing_is_kept_past_the_wait(monkeypatch):
    worker, trainer, parsed, parse = copy(log=LOG), copy(), [], lines.parse
    monkeypatch.setattr(lines, "parse", lambda *given: parsed.append(1) or parse(*given))
    sizes = []
    for start in range(0, 40, 10):
        serve(worker, range(start, start + 10))
        (trainer := restarted(trainer)).learn_from_log(LOG, 0)
        sizes.append(len(trainer._backlog.packed()))
    assert len(parsed) == 80 and max(sizes) < 400


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        (["nowhere*"], FileNotFoundError, "no log at"),
        (["."], ValueError, "is a folder"),
        ([[]], ValueError, "a file, a pattern or a list"),
        ([[LOG, "table.csv"]], ValueError, "table.csv is not a TableAgent's log"),
        ([[LOG, "newer"]], ValueError, "format 9, from a newer neucb"),
        *(([LOG, wait], ValueError, "wait must be") for wait in (-1, np.inf, np.nan, "1h")),
        ([LOG, 0, np.nan], ValueError, "missing_reward must be"),
    ],
)
def test_a_refused_call_loses_nothing(arguments, error, message):
    serve(copy(log=LOG), range(3))
    Path("table.csv").write_text("a,b\n1,2\n")
    Path("newer").write_text('{"neucb": 9}\n')
    with pytest.raises(error, match=message):
        (trainer := copy()).learn_from_log(*arguments)
    assert trainer.learn_from_log(LOG) == 3


def test_an_outage_of_rewards_gets_a_warning_in_time_to_lose_nothing():
    append(*(line(n, 9000 if n < 180 else 5000, "tea") for n in range(260)))
    append(*(line(n, 600, reward=1) for n in range(0, 120, 2)))
    trainer = copy()
    assert trainer.learn_from_log(LOG, 7000, None) == 60  # a run of 61 may be chance
    trainer.save("agent")
    with pytest.warns(DataWarning, match="stopped arriving: 141 rounds .* 50.4% .* learnt as 0"):
        TableAgent.load("agent").learn_from_log(LOG, 0)
    append(*(line(n, 0, reward=1) for n in range(180, 260, 2)))
    assert TableAgent.load("agent").learn_from_log(LOG, 0, None) == 40


def test_rare_clicks_and_quiet_nights_are_no_outage_but_no_reward_ever_is():
    rates, silence = np.tile(np.repeat([0.03, 0.01], [4000, 2000]), 5), Silence()
    for is_clicked in np.random.default_rng(0).random(len(rates)) < rates:
        silence.add(is_clicked)
        assert not silence.is_outage
    assert Silence(1000).is_outage and not Silence(999).is_outage
    assert Silence(1200, 150, 5000).is_outage


@pytest.mark.filterwarnings("default::neucb_envs.DataWarning")
def test_the_logs_of_two_machines_are_judged_as_one(capsys):
    workers = [copy(log=name) for name in "ab"]
    for number, row in enumerate(ROWS):
        workers[number % 2].act(row, id=number)
        workers[1 - number % 2].log_reward(number, number / 64)
    Path("b.gz").write_bytes(gzip.compress(Path("b").read_bytes()))
    Path("b").write_text("")
    assert read_log(["b", "b.gz", "a"]).rewards.tolist() == [n / 64 for n in range(40)]
    assert main(["ope", "a", "b.gz", "a.missing"]) == 2
    assert "no file at a.missing" in capsys.readouterr().err
