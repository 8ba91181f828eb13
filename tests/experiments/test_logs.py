"""From a log to a decision, and on to serving."""

import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from neucb_agents import Log, evaluate, load, make
from neucb_agents.ope import ips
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
    assert server.act_with_propensity(rows[1], available=["Tea"]) == ("tea", pytest.approx(1))
    server.update(rows, answers, [1, 1, 0])
    assert server.agent.updates == load("agent").updates + 3
    with pytest.raises(ValueError, match="Unknown column 'age'"):
        server.act(pd.DataFrame({"city": ["Oslo"]}))


def test_the_saved_agent_has_the_floor_that_it_was_judged_with(capsys):
    write_log(2000)
    summary, _ = ope(capsys, "log.csv", *LOGGED, "--agents", "LinUCB", "--floor", "0.3")
    bare, printed = ope(capsys, "log.csv", *LOGGED, "--agents", "LinUCB", "--floor", "0")
    assert bare.value["LinUCB"] == pytest.approx(
        summary.value["LinUCB"] + summary.floor_cost["LinUCB"]
    )
    assert "Personalising pays" in printed and "with a floor of 0." in printed
    ope(capsys, "log.csv", *LOGGED, "--agents", "LinUCB")
    chances = TableAgent.load("out/agent.safetensors").probabilities({"age": 0})
    assert chances.min(axis=None) == pytest.approx(0.05 / 3)


def test_hillstroms_outcomes_are_named_and_one_arm_is_as_good(shared, capsys):
    log = pd.read_csv(shared / "data" / "hillstrom.csv.gz")[:24_000].assign(p=1 / 3)
    log.to_parquet("log.parquet")
    columns = ["--action", "segment", "--reward", "visit", "--propensity", "p"]
    with pytest.warns(UserWarning, match="look like outcomes.*: 'conversion', 'spend'\\."):
        read_log("log.parquet", "segment", "visit", "p")
    columns += ["--drop", "conversion", "spend", "--agents", "LinUCB"]
    printed = " ".join(ope(capsys, "log.parquet", *columns)[1].split())
    assert "has not been shown to pay. 'Always Mens E-Mail'" in printed
    assert "outcomes" not in printed


def test_weights_mend_a_model_that_a_skewed_log_misleads(capsys):
    """Tea is better for all, but skis went mostly to the keen, and so have the higher mean."""
    rng = np.random.default_rng(0)
    is_keen, is_usual = rng.random((2, 6000)) < [[0.5], [0.9]]
    is_tea = is_keen != is_usual
    log = pd.DataFrame({"keen": is_keen, "action": np.where(is_tea, "tea", "ski")})
    log["reward"] = 1 * (rng.random(6000) < 0.1 + 0.5 * is_keen + 0.25 * is_tea)
    assert log.groupby("action").reward.mean().idxmax() == "ski"
    log.assign(propensity=np.where(is_usual, 0.9, 0.1)).to_csv("log.csv", index=False)
    summary, _ = ope(capsys, "log.csv", *LOGGED, "--agents", "ContextFreeTS")
    assert summary.recommended["ContextFreeTS"] and "weighted" in summary.fit["ContextFreeTS"]
    assert summary.value_low["ContextFreeTS"] < 0.594 < summary.value_high["ContextFreeTS"]


def test_a_saved_agent_is_judged_as_it_is_or_trained_further(capsys):
    log = customers().assign(action=np.resize(["pasta", "ski", "tea"], 2000), propensity=1 / 3)
    log.assign(reward=1 * (log.pop("offer") == log.action)).to_csv("log.csv", index=False)
    TableAgent.create(["tea", "ski"], log[["age", "city"]], "LinUCB", 0).save("a.safetensors")
    agents = ["a.safetensors,label=idle", "a.safetensors,label=busy,train=true"]
    summary, _ = ope(capsys, "log.csv", *LOGGED, "--agents", *agents)
    assert summary.value_high["idle"] < 0.35 and summary.recommended["busy"]
    assert TableAgent.load("out/agent.safetensors").act({"city": "Rome"}) == "pasta"


def test_json_lines_with_objects_and_candidates(capsys):
    rng = np.random.default_rng(0)
    with open("log.jsonl", "w") as file:
        for _ in range(1500):
            prices = rng.random(rng.integers(2, 5)).round(2).tolist()
            items, pick = [{"price": price} for price in prices], int(rng.integers(len(prices)))
            row = {"user": {"age": rng.random()}, "ads": items, "shown": {"place": pick}}
            row |= {"reward": int(rng.random() > prices[pick]), "propensity": 1 / len(prices)}
            print(json.dumps(row), file=file)
    columns = [*LOGGED[2:], "--action", "shown.place", "--agents", "LinUCB"]
    assert ope(capsys, "log.jsonl", *columns)[0].recommended["LinUCB"]
    request = {"user": {"age": 0.5}, "ads": [{"price": p} for p in (0.9, 0.8, 0.7, 0.6, 0.1, 0.5)]}
    assert TableAgent.load("out/agent.safetensors").probabilities(request).loc[0].idxmax() == 4


def test_another_format_is_told_what_is_accepted(capsys, tmp_path):
    (tmp_path / "log.vw").write_text("1:0:0.5 | age:3 city=Oslo\n2:-1:0.5 | age:4 city=Rome\n" * 9)
    assert main(["ope", "log.vw", *LOGGED]) == 2
    assert "JSON Lines file, with a row for each decision" in capsys.readouterr().err


def test_time_keeps_the_future_from_the_fit(capsys):
    """The best arm changes halfway, so what was learnt from the past is worth nothing."""
    days = np.random.default_rng(0).permutation(1000)
    log = pd.DataFrame({"day": pd.Timestamp("2020") + pd.to_timedelta(days, "D"), "x": days % 7})
    log["action"], log["propensity"] = days % 2, 0.5
    log.assign(reward=1 * (log.action == (days < 500))).to_csv("log.csv", index=False)
    summary, _ = ope(capsys, "log.csv", *LOGGED, "--time", "day", "--agents", "LinUCB")
    assert summary.value["LinUCB"] < 0.1 and not summary.recommended.any()


def test_groups_keep_an_agent_from_being_paid_for_its_memory(capsys):
    rng = np.random.default_rng(0)
    users, actions = rng.integers(40, size=3000), rng.integers(2, size=3000)
    log = pd.DataFrame(rng.standard_normal((40, 60))[users]).add_prefix("x")
    log = log.assign(user=users, action=actions, reward=1 * (users % 2 == actions), propensity=0.5)
    log.to_parquet("log.parquet")
    common = "log.parquet", *LOGGED, "--agents", "LinUCB"
    assert ope(capsys, *common, "--drop", "user")[0].value["LinUCB"] > 0.9
    summary, _ = ope(capsys, *common, "--group", "user")
    assert summary.value_low["LinUCB"] < 0.5 < summary.value_high["LinUCB"]


def test_intervals_cover_when_users_return():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        users = rng.integers(100, size=2000)
        rounds = np.ones((2000, 1)), rng.integers(2, size=2000), rng.integers(2, size=100)[users]
        logs = (Log(*rounds, np.full(2000, 0.5), num_arms=2, groups=own) for own in (users, None))
        found = [ips(log, np.tile([1.0, 0.0], (2000, 1))) for log in logs]
        covered.append([estimate.low < 0.5 < estimate.high for estimate in found])
    with_groups, without = np.mean(covered, 0)
    assert with_groups > 0.92 and without < 0.7


def test_a_rival_with_further_arms_and_fields_spoils_nothing(capsys):
    rows = customers(1500)[["age"]]
    live = TableAgent.create(["ski", "tea"], rows.assign(coupon=rows.age > 0), "LinUCB", 0, floor=1)
    live.log_to("log.jsonl")
    offers = live.act(rows.to_dict("records"), id=range(1500))
    live.log_reward(range(1500), (offers == "tea") & (np.arange(1500) % 3 > 0))
    live.add_arm("wine")
    live.save("live.safetensors")
    alone, printed = ope(capsys, "log.jsonl", "--agents", "LinUCB")
    assert "has not been shown to pay. 'Always tea'" in printed
    both, printed = ope(capsys, "log.jsonl", "--agents", "LinUCB", "live.safetensors,train=true")
    assert both.value["LinUCB"] == alone.value["LinUCB"]
    assert both.value["live.safetensors, trained further"] > 0.6
    assert "the log lacks: 'wine'" in printed and "fields missing: 'coupon'" in printed
