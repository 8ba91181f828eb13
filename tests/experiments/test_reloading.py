"""A worker takes up a trainer's newer agent, and arms are retired."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import workers
from neucb_experiments import TableAgent, read_log
from neucb_experiments.cli import main
from tests.experiments.test_serving import ARMS, visitors
from tests.experiments.test_training import LOG, ROWS, assert_learnt, copy, restarted, serve

pytestmark = pytest.mark.filterwarnings("ignore::neucb_envs.DataWarning", "error::RuntimeWarning")
PRICES = {"pasta": 1, "skis": 9, "tea": 3}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_worker_follows_the_trainer_and_keeps_its_log():
    (worker := restarted(trainer := copy())).log_to(LOG)
    rounds = serve(worker, range(5))
    assert not worker.reload() and trainer.learn_from_log(LOG) == 5
    trainer.save("agent")
    assert worker.reload() and not worker.reload()
    assert_learnt(worker, rounds)
    trainer.add_arm("wine")
    trainer.remove_arm("tea")
    trainer.save("agent")
    assert worker.reload() and worker.arm_labels == ("pasta", "skis", "wine")
    assert {label for _, label, _ in serve(worker, range(5, 40))} == {"pasta", "skis", "wine"}
    assert len(read_log(LOG)) == 40 and worker.learn_from_log(LOG) == 35
    with pytest.raises(ValueError, match="give reload a path"):
        trainer.reload()


def diverged():
    (agent := copy()).agent.failed.fill_(True)
    agent.save("agent")


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda: Path("agent").unlink(), "no saved agent"),
        (lambda: Path("agent").write_bytes(b""), "damaged"),
        (lambda: Path("agent").write_bytes(Path("agent").read_bytes()[:-9]), "damaged"),
        (lambda: Path("agent").write_bytes(Path("agent").read_bytes()[:-1] + b"\7"), "checksum"),
        (lambda: copy().agent.save("agent"), "no table encoding"),
        (lambda: copy("ids").save("agent"), "other requests"),
        (diverged, "diverged"),
    ],
)
def test_a_bad_file_gets_one_warning_and_changes_nothing(spoil, message):
    worker, twin = restarted(copy()), restarted(copy())
    spoil()
    with pytest.warns(RuntimeWarning, match=message):
        assert not worker.reload()
    assert not worker.reload() and (worker.act(ROWS) == twin.act(ROWS)).all()
    copy().save("agent")
    assert worker.reload()


def test_workers_keep_draws_of_their_own_and_never_repeat_them():
    (trainer := copy()).agent.settings["floor"] = 1
    trainer.save("agent")
    seeded, answers = [TableAgent.load("agent", seed=seed) for seed in range(2)], set()
    for _ in range(3):
        trainer.save("agent")
        answers |= {tuple(worker.act(ROWS)) for worker in seeded if worker.reload()}
    assert len(answers) == 6


def test_a_worker_keeps_its_embed():
    def embed(texts):
        return np.array([[len(text), text.count("a")] for text in texts], float)

    rows = [{"note": "a word " * (1 + n % 7) + f"and {n}"} for n in range(30)]
    trainer = TableAgent.create(ARMS, rows, "LinUCB", 0, text=["note"], embed=embed)
    trainer.save("agent")
    worker = TableAgent.load("agent", embed=embed)
    trainer.update(rows, ["tea"] * 30, [1] * 30)
    trainer.add_arm("wine")
    trainer.save("agent")
    assert worker.reload() and worker.expected_rewards(rows).equals(trainer.expected_rewards(rows))


def test_no_request_fails_while_other_threads_save_and_reload():
    (worker := restarted(trainer := copy())).log_to(LOG)

    def train():
        for _ in range(15):
            trainer.learn_from_log(LOG)
            trainer.save("agent")

    with ThreadPoolExecutor(3) as pool:
        training, served = pool.submit(train), pool.submit(serve, worker, range(40))
        while not training.done():
            worker.reload()
    training.result(), trainer.learn_from_log(LOG)
    assert_learnt(trainer, served.result())


def test_workers_that_reload_often_keep_their_budget():
    assert workers.spending("the learner", workers.PRICES, 2400, 2, 100) == pytest.approx(
        1, abs=0.04
    )


def test_a_removed_arm_is_never_chosen_but_still_learnt():
    agent = copy(log=LOG)
    rounds = serve(agent, range(20))
    agent.remove_arm("skis")
    assert "skis" in [label for _, label, _ in rounds] and agent.learn_from_log(LOG) == 20
    agent.update(ROWS[0], "skis", 1)
    (reference := copy()).update(*map(list, zip(*rounds, (ROWS[0], "skis", 1))))
    for own in (restarted(agent), pickle.loads(pickle.dumps(agent))):
        assert own.arm_labels == ("pasta", "tea") and set(own.act(ROWS)) == {"pasta", "tea"}
        assert own.act_with_propensity(ROWS[0], ["skis", "tea"]) == ("tea", pytest.approx(1))
        assert sorted(own.rank(ROWS[0], 3)[0]) == list(own.expected_rewards(ROWS)) == ARMS[::2]
        expected = reference.probabilities(ROWS, ARMS[::2])
        assert own.probabilities(ROWS).equals(expected.drop(columns="skis"))
        own.add_arm("skis")
        assert own.probabilities(ROWS).equals(reference.probabilities(ROWS))
    agent.act(ROWS[0], id="new")
    assert json.loads(LOG.read_text().splitlines()[-1])["available"] == ARMS[::2]
    assert len(read_log(LOG)) == 21


def test_a_table_needs_no_columns_for_a_removed_arm():
    table = pd.DataFrame(np.random.default_rng(0).random((30, 3)), columns=[f"p@{a}" for a in ARMS])
    (agent := TableAgent.create(ARMS, table, "LinUCB", 0)).remove_arm("tea")
    agent.add_arm("wine")
    assert "tea" not in agent.act(table.rename(columns={"p@tea": "p@wine"}))


def test_what_cannot_be_removed_is_refused():
    (agent := copy()).set_budget(2, PRICES)
    with pytest.raises(ValueError, match="cheapest arm that is left, which costs 3"):
        agent.remove_arm("pasta")
    agent.remove_arm("skis")
    agent.set_budget(4, {"pasta": 1, "tea": 3})
    agent.remove_arm("pasta")
    for call, message in [
        (lambda: agent.remove_arm("skis"), "removed already"),
        (lambda: agent.remove_arm("teas"), "Did you mean"),
        (lambda: agent.remove_arm("tea"), "last arm"),
        (lambda: agent.act(ROWS, ["skis"]), "no available arm"),
        (lambda: agent.set_budget(2), "cheapest arm that is left"),
        (lambda: agent.add_arm("skis"), "price="),
        (lambda: copy("ids").remove_arm("item 1"), "own candidates"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    agent.add_arm("skis", 5)
    assert restarted(agent)._prices == [1, 5, 3]


def test_ope_judges_an_agent_without_its_removed_arm(capsys):
    (agent := copy(log=LOG)).agent.settings["floor"] = 1
    labels = agent.act(rows := visitors(1000), id=range(1000))
    agent.log_reward(range(1000), [{"pasta": 0, "skis": 1, "tea": 0.9}[own] for own in labels])
    agent.learn_from_log(LOG)
    agent.remove_arm("skis")
    agent.agent.settings["floor"] = 0.1
    agent.save("agent")
    assert main(["ope", str(LOG), "--agents", "agent", "--out", "out"]) == 0
    summary = pd.read_csv("out/summary.csv").set_index("agent")
    assert summary.loc["agent", "value"] == pytest.approx(0.95 * 0.9, abs=0.03)
    served = TableAgent.load("out/agent.safetensors")
    assert "skis" not in served.act(rows) and served.learn_from_log(LOG) == 0
    assert main(["ope", str(LOG), "--agents", "agent,train=true", "--out", "again"]) != 0
    assert "removed arms" in capsys.readouterr().err
