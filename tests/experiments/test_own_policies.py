"""A user's own policy is judged beside the agents, from its choices or its probabilities."""

import json

import numpy as np
import pandas as pd
import pytest

from neucb_agents import Log, ope
from neucb_experiments import TableAgent
from neucb_experiments.cli import main
from neucb_experiments.logs.rankings import PageOptions
from neucb_experiments.logs.rewards import RewardOptions
from neucb_experiments.logs.table_log import parse_log

pytestmark = pytest.mark.filterwarnings("ignore::neucb_envs.DataWarning")
ARMS = np.array(["pasta", "skis", "tea"])
ROLES = {"action": "offer", "reward": "bought", "propensity": "p"}
FLAGS = [f"--{role}={column}" for role, column in ROLES.items()]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shop(rows=6):
    """The rule knows what each visitor wants, and nothing else in the table does."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"day": rng.random(rows), "rule": rng.choice(ARMS, rows), "p": 1 / 3})
    table["offer"] = rng.permutation(np.resize(ARMS, rows))
    chances = np.where(table.offer == table.rule, 0.9, np.where(table.offer == "tea", 0.4, 0.05))
    return table.assign(bought=1 * (rng.random(rows) < chances))


def parsed(source, policy, roles=ROLES, **pages):
    options = RewardOptions(), PageOptions(**pages)
    return parse_log(source, {"action": None} | roles, (), True, {}, *options, True, [policy])


def test_it_is_judged_on_the_held_out_rounds_and_is_no_feature(capsys):
    (table := shop(2000).assign(copy=lambda own: own.offer)).to_csv("log.csv", index=False)
    flags = ["--policy", "rule", "copy", "--time", "day", "--agents", "LinUCB", "--out", "out"]
    assert main(["ope", "log.csv", *FLAGS, *flags]) == 0
    summary = pd.read_csv("out/summary.csv").set_index("agent")
    held = table.sort_values("day")[1000:]
    own = summary.loc["Your policy (rule)"]
    assert own.ips == pytest.approx(((held.offer == held.rule) * held.bought * 3).mean())
    assert own.value_low < 0.9 < own.value_high and not own.recommended
    assert summary.value["LinUCB"] < 0.65
    printed = " ".join(capsys.readouterr().out.split())
    assert "It beats LinUCB by" in printed and "filled in from the logged action" in printed


def test_probabilities_come_in_columns_or_in_objects():
    table, rows = shop().drop(columns="rule"), [[0.33, 0.33, 0.33], [0, 0.25, 0.75]] * 3
    objects = [{arm: p for arm, p in zip(ARMS.tolist(), row) if p} for row in rows]
    pd.DataFrame(objects).add_prefix("q@").join(table).to_csv("columns.csv", index=False)
    table.assign(q=list(map(json.dumps, objects))).to_csv("cells.csv", index=False)
    table.assign(q=objects).to_json("objects.jsonl", orient="records", lines=True)
    for source in ("columns.csv", "cells.csv", "objects.jsonl"):
        found = parsed(source, "q")
        assert found.policies["q"] == pytest.approx(np.array([[1 / 3] * 3, rows[1]] * 3))
        assert list(found.rows) == ["day"]


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_policy_among_candidates_is_read_from_a_tableagents_log(has_ids):
    items = [{"price": 1.5 * i, "q": i / 3} for i in range(3)]
    items = [item | ({"id": f"item {i}"} if has_ids else {}) for i, item in enumerate(items)]
    requests = [{"found": items, "rule": "item 2" if has_ids else 2}] * 4
    requests += [{"found": items[:0:-1], "rule": "item 2" if has_ids else 0}] * 4
    (agent := TableAgent.create(None, requests, "LinUCB", 0, floor=1)).log_to("log.jsonl")
    agent.act(requests, id=range(8))
    found = parsed("log.jsonl", "rule", {})
    assert found.policies["rule"].argmax(1).tolist() == [2] * 4 + [0] * 4
    assert "rule" not in found.rows
    found = parsed("log.jsonl", "found.q", {})
    assert 3 * found.policies["found.q"][[0, 4]] == pytest.approx(np.array([[0, 1, 2], [2, 1, 0]]))
    assert "q" not in found.log.layout.item_names


@pytest.mark.parametrize(
    ("columns", "policy", "words"),
    [
        ({}, "rules", "Did you mean 'rule'"),
        ({}, "offer", "another role"),
        ({"rule": ["tea"] * 5 + ["wine"]}, "rule", "data row 6 has 'wine'"),
        ({"rule": ["tea"] * 5 + [None]}, "rule", "must be one of .* data row 6"),
        ({"rule": 0.3}, "rule", "a column rule@ARM for each arm"),
        ({"q@tea": 0.5, "q@skis": 0.4}, "q", "do not sum to 1, in data row 1"),
        ({"q@tea": 1.5, "q@skis": -0.5}, "q", "below 0"),
        ({"q@tea": 0.5, "q@wine": 0.5}, "q", "'wine', which the log does not offer"),
        ({"rule": "wine", "available:wine": [1] * 5 + [0]}, "rule", "not available, in data row 6"),
        ({"rule": "wine", "available:wine": 1}, "rule", "never plays the logged action"),
    ],
)
def test_what_cannot_be_judged_is_refused(columns, policy, words):
    with pytest.raises(ValueError, match=words):
        parsed(shop().assign(**columns), policy)


def test_so_are_pages():
    with pytest.raises(ValueError, match="--policy cannot judge a log of pages"):
        parsed(shop().assign(slot=[1, 2] * 3), "rule", ROLES | {"position": "slot"})


def test_the_estimators_take_a_vector_of_actions():
    rng = np.random.default_rng(0)
    actions, chosen, masks = rng.integers(3, size=40), rng.integers(3, size=40), np.ones((40, 4))
    masks[:, 3] = 0
    about = {"num_arms": 4, "masks": masks, "arm_labels": [*"4321"], "costs": rng.random(40)}
    log = Log(np.zeros((40, 1)), actions, rng.random(40), np.full(40, 1 / 3), **about)
    assert ope.ips(log, chosen).value == pytest.approx(
        3 * (log.rewards * (actions == chosen)).mean()
    )
    labels = pd.Series(4 - chosen).astype(str)
    for estimate in (ope.ips, ope.snips, ope.direct_method, ope.doubly_robust, ope.expected_cost):
        assert estimate(log, labels) == estimate(log, chosen) == estimate(log, np.eye(4)[chosen])
    faults = {
        "39 action": chosen[1:],
        "not float64": chosen / 3,
        "row 1, which is no arm": [-1] * 40,
    }
    for words, target in (faults | {"not available": ["1"] * 40}).items():
        with pytest.raises(ValueError, match=words):
            ope.ips(log, target)
