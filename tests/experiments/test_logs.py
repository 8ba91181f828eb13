"""From a log to a decision, and on to serving."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from neucb_agents import evaluate, load, make
from neucb_experiments import TableAgent, read_log
from neucb_experiments.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::neucb_envs.DataWarning")
COLUMNS = ["--action", "action", "--reward", "reward"]
LOGGED = [*COLUMNS, "--propensity", "propensity"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def customers(rows=2000):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": rng.normal(0, 1, rows), "city": rng.choice(["Oslo", "Rome"], rows)}
    )
    offer = np.where(table.city == "Rome", "pasta", np.where(table.age.abs() > 0.7, "ski", "tea"))
    return table.assign(offer=offer)


def write_log(rounds, name="RandomAgent", env=None, **settings):
    table = {"data": customers(), "target": "offer"}
    env = env or gym.make("neucb/Classification-v0", horizon=rounds, **table)
    (log,) = evaluate(make(name, env, seed=0, **settings), env, seed=0, log=True).logs
    log.write("log.csv")
    return log


def ope(capsys, *arguments):
    assert main(["ope", *arguments, "--out", "out"]) == 0
    return pd.read_csv("out/summary.csv").set_index("agent"), capsys.readouterr().out


@pytest.mark.parametrize(("columns", "kind"), [(LOGGED, "logged"), (COLUMNS, "estimated")])
def test_the_truly_best_agent_is_recommended_and_saved(columns, kind, capsys):
    write_log(3000)
    agents = ["--agents", "LinUCB", "NeuralUCB", "RandomAgent"]
    summary, printed = ope(capsys, "log.csv", *columns, *agents)
    assert summary.index[summary.recommended].tolist() == ["NeuralUCB"]
    assert set(summary.propensities) == {kind} and ("are estimated" in printed) == (
        kind != "logged"
    )
    assert summary.value_low["RandomAgent"] < 1 / 3 < summary.value_high["RandomAgent"]
    assert summary.value["NeuralUCB"] > 0.9
    rome = {"age": 0.1, "city=Rome": 1}
    assert TableAgent.load("out/agent.safetensors").act(rome) == "pasta"


def test_no_winner_from_forty_clicks(shared, capsys, tmp_path):
    columns = ["--action", "item_id", "--reward", "click", "--propensity", "propensity_score"]
    for name in ("random", "bts"):
        log = str(shared / "data" / f"open-bandit-{name}.csv.gz")
        summary, printed = ope(capsys, log, *columns, "--agents", "LinUCB", "NeuFastCB")
        assert not summary.recommended.any() and "too small to tell" in printed
    assert not (tmp_path / "out" / "agent.safetensors").exists()


def test_poor_overlap_is_reported_and_not_recommended(capsys):
    log = write_log(6000)
    rare = (log.actions == 0) | (np.arange(len(log)) % 100 == 0)
    frame = log[rare].to_frame().assign(propensity=np.where(log.actions[rare], 1, 100) / 102)
    frame.to_csv("log.csv", index=False)
    summary, printed = ope(capsys, "log.csv", *LOGGED, "--agents", "LinUCB")
    assert "poor overlap" in printed and not summary.recommended.any()


def test_propensities_that_are_too_low_are_doubted(capsys):
    write_log(3000).to_frame().assign(propensity=0.1).to_csv("log.csv", index=False)
    summary, printed = ope(capsys, "log.csv", *LOGGED, "--agents", "LinUCB")
    assert "propensities look too low" in printed and not summary.recommended.any()


def test_a_log_with_arm_features_and_masks_reads_back(capsys):
    env = gym.make("neucb/Linear-v0", horizon=2000, context_dim=3, availability=0.7, noise_std=0.1)
    log, back = write_log(0, env=env), read_log("log.csv", "action", "reward", "propensity")
    for name in ("actions", "rewards", "propensities", "masks"):
        np.testing.assert_array_equal(getattr(back, name), getattr(log, name))
    standard = (log.contexts - log.contexts.mean((0, 1))) / log.contexts.std((0, 1))
    np.testing.assert_allclose(back.contexts, standard, atol=1e-4)
    assert ope(capsys, "log.csv", *LOGGED, "--agents", "LinUCB")[0].recommended["LinUCB"]


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("propensity", "0", "at most 1, but data row 8 has '0'"),
        ("propensity", "1.3", "data row 8 has '1.3'"),
        ("reward", "", "must be a number, but data row 8"),
        ("reward", "lots", "data row 8 has 'lots'"),
    ],
)
def test_bad_cells_are_refused_with_their_row(column, value, words, capsys):
    frame = write_log(50).to_frame().astype(str)
    frame.loc[7, column] = value
    frame.to_csv("log.csv", index=False)
    assert main(["ope", "log.csv", *LOGGED]) == 2 and words in capsys.readouterr().err


def test_raw_rows_get_labels_in_another_process(python):
    envs = gym.make_vec("neucb/Classification-v0", 2, data=customers(), target="offer", horizon=900)
    evaluate(agent := make("AutoBandit", envs, seed=0), envs, seed=0)
    (server := TableAgent(agent.replica(1), envs)).save("agent")
    rows = [
        {"city": " oslo", "age": "2,0"},
        {"age": None, "city": "Rome", "extra": 1},
        {"age": 0, "city": "Paris"},
    ]
    code = f"from neucb_experiments import TableAgent; print(*TableAgent.load('agent').act({rows}))"
    answers = python("-c", code).stdout.split()
    assert answers[:2] == ["ski", "pasta"] and answers[2] in server.arm_labels
    assert server.act_with_propensity(rows[1], available=["Tea"]) == ("tea", 1.0)
    server.update(rows, answers, [1, 1, 0])
    assert server.agent.updates == load("agent").updates + 3
    with pytest.raises(ValueError, match="Unknown column 'age'"):
        server.act({"city": "Oslo"})
