"""Vowpal Wabbit's logs are read as its own parser reads them."""

import gzip
import json
import re
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from neucb_agents import ope
from neucb_envs import DataWarning
from neucb_experiments import TableAgent, read_log
from neucb_experiments.cli import main
from neucb_experiments.encoding.requests import offers
from neucb_experiments.logs.vowpal import table

pytestmark = pytest.mark.filterwarnings("ignore::neucb_envs.DataWarning")
OFFERS = ["pasta", "skis", "tea"]
OPTIONS = {
    "single": "--cb_explore 3",
    "adf": "--cb_explore_adf -q ::",
    "dsjson": "--cb_explore_adf -q :: --dsjson",
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def vowpal_wabbit(options):
    """Run it over a file, and give its average loss."""
    from vowpalwabbit import Workspace

    workspace = Workspace(f"{options} --quiet")
    loss = workspace.get_sum_loss() / workspace.get_weighted_examples()
    workspace.finish()
    return loss


def write(form, rounds=300, policy=None):
    """Romans want pasta, and in Oslo members want skis and the others want tea."""
    rng, lines = np.random.default_rng(0), []
    for row in range(rounds):
        age, city, member = int(rng.integers(18, 80)), rng.choice(["Oslo", "Rome"]), row % 2
        order = [0, 1, 2] if form == "single" else rng.permutation(3).tolist()
        chances = rng.permutation([0.5, 0.3, 0.2])
        place = int(rng.choice(3, p=chances))
        is_wanted = order[place] == (0 if city == "Rome" else 2 - member)
        cost, chance = -1.5 * (rng.random() < (0.8 if is_wanted else 0.1)), chances[place]
        label = f"{place + 1}:{cost}:{chance}"
        user = f"|user age:{age / 100} city={city}" + " member" * member
        if form == "single":
            lines.append(f"{'' if policy is None else policy[row]} {label} 'row{row}{user}".strip())
        elif form == "adf":
            own = [f"{label * (n == place)} |offer {OFFERS[arm]}" for n, arm in enumerate(order)]
            lines += [f"shared {user}", *own, ""]
        else:
            user = {"age": age / 100, "city": city} | ({"member": True} if member else {})
            ranked = [place, *(n for n in range(3) if n != place)]
            event = {"_label_cost": cost, "_label_probability": chance, "_label_Action": place + 1}
            event |= {"_labelIndex": place, "Timestamp": f"2024-03-01T10:00:00.{row:07}Z"}
            event |= {"a": [n + 1 for n in ranked], "p": chances[ranked].tolist(), "pdrop": 0.25}
            event["c"] = {"user": user, "_multi": [{"offer": {OFFERS[arm]: 1}} for arm in order]}
            event["_skipLearn"] = row % 50 == 7
            lines.append(json.dumps(event, separators=(",", ":")))
            lines += ['{"RewardValue":1.0,"EventId":"late"}'] * (row % 100 == 3)
    Path("log").write_text("\n".join(lines) + "\n")


@pytest.mark.parametrize("form", OPTIONS)
def test_the_ips_value_of_its_policy_is_its_own(form):
    write(form)
    common = f"-d log {OPTIONS[form]} --cb_type ips --epsilon 0.2"
    vowpal_wabbit(f"{common} -f model --predict_only_model")
    loss = vowpal_wabbit(f"{common} -t -i model -p chances")
    lines = Path("chances").read_text().split("\n")
    pairs = (sorted(re.findall(r"(\d):([\d.]+)", line)) for line in lines if line)
    chances = [[float(chance) for _, chance in own] for own in pairs]
    log = read_log("log")
    value = ope.ips(log, np.array(chances)).value
    assert value == pytest.approx(-loss, rel=1e-5) and value > 1.3 * log.rewards.mean()


def test_so_is_that_of_a_policy_given_for_eval(capsys):
    write("single", policy=(policy := np.random.default_rng(1).integers(1, 4, 300)))
    loss = vowpal_wabbit("-d log --cb 3 --eval --cb_type ips")
    log = read_log("log")
    assert log.feature_names == ("user.age", "user.member", "user.city=Rome") and log.masks is None
    assert ope.ips(log, policy.astype(str)).value == pytest.approx(-loss, rel=1e-5)
    flags = ["--policy", "_eval", "--group", "_tag", "--agents", "LinUCB", "--out", "out"]
    assert main(["ope", "log", *flags]) == 0
    assert "Your policy (_eval) " in capsys.readouterr().out


def audited(options, capfd):
    """The features of each example or action as Vowpal Wabbit names them, with their values."""
    vowpal_wabbit(f"-d log {options} --audit --noconstant -t")
    for line in re.findall(r"(?m)^\t.*", capfd.readouterr().out):
        features = Counter()
        for feature in line.strip("\t").split("\t"):
            name, _, value, _ = feature.rsplit(":", 3)
            features[re.sub(r"[=^.]", "", name.replace(" ^", ""))] += float(value)
        yield pytest.approx({name: value for name, value in features.items() if value})


def as_audited(cells):
    features = {}
    for name, cell in cells.items():
        if name.endswith("._text") and isinstance(cell, str):
            features |= Counter(name[:-6] + word for word in cell.split())
        elif isinstance(cell, list) and name != "_multi":
            features |= {f"{name}[{place}]": value for place, value in enumerate(cell) if value}
        elif not name.startswith(("_", "available:")) and cell and pd.notna(cell):
            name, cell = (name + cell, 1) if isinstance(cell, str) else (name, cell)
            features[re.sub("[=.]", "", name)] = cell
    return features


def test_a_lines_features_are_those_that_it_finds(capfd):
    content = (
        "1:2:0.4 | a c:-1.5e-1 c |user:2 age:.25 new city:Oslo |b\tk=v k=w n=1:3\r\n"
        "3:0.5:0.2 'a|user age:0 city:Rome é\u00a0x:+4 |user:0.5 new  big:1E3 gone:nan\n"
        "\n"
        "2:1:1 12:30:45| a: 7 7:2 url:a:b\n"
        "1 2:-1:0.5 |b n=1 |\n"
    )
    Path("log").write_text(content.replace("\n\n", "\n"), newline="")
    frame = table.read(content)
    assert list(map(as_audited, frame.to_dict("records"))) == list(audited("--cb 1 ", capfd))
    assert frame["_tag"].tolist()[1:3] == ["a", "12:30:45"]
    Path("log").write_text(content)
    log = read_log("log")
    assert log.arm_labels == ("1", "2", "3") and log.actions.tolist() == [0, 2, 1, 1]
    assert log.masks.tolist() == [[1, 1, 1]] * 3 + [[1, 1, 0]]
    assert log.rewards.tolist() == [-2, -0.5, -1, 1]


ADF = (
    "shared |u:3 a b:2\n|x id=p f:1\n0:1:0.5 |x id=q\n\n\n7:-1:0.2 | f:2\n|x id=q g\n| h\n\n",
    "--cb_adf",
)
CONTEXT = {"u": {"s": "v", "t": True, "f": False, "z": None, "_note": 3, "_text": "a b a"}, "n": -2}
CONTEXT |= {"list": [{"p": 1.5}, {"q": "r"}, {"p": 1}], "v": [0.5, 0, None, 2]}
CONTEXT["_multi"] = [{"_tag": "one", "x": {"k": "a"}}, {"x": {"k": "b", "w": 4}}]
EVENT = {"_label_cost": -1, "_label_probability": 0.5, "_label_Action": 2, "_labelIndex": 1}
EVENT |= {"a": [2, 1], "c": CONTEXT, "p": [0.5, 0.5], "o": [{"v": 1}], "VWState": {"m": "N/A"}}
DSJSON = json.dumps(EVENT, separators=(",", ":")) + "\n", "--cb_adf --dsjson --chain_hash"


@pytest.mark.parametrize(("content", "options"), [ADF, DSJSON], ids=["adf", "dsjson"])
def test_so_are_those_of_each_action(content, options, capfd):
    Path("log").write_text(content)
    rows = table.read(content).to_dict("records")
    ours = [as_audited(row | item) for row in rows for item in row["_multi"]]
    assert ours == list(audited(options, capfd))
    assert read_log("log").actions.tolist() == [1, 0][: len(rows)]


@pytest.mark.parametrize("form", OPTIONS)
def test_a_file_as_it_is_really_saved_gives_the_same_log(form):
    write(form, 30)
    clean, content = read_log("log"), Path("log").read_text()
    Path("log").write_bytes(
        gzip.compress(content.strip().replace("\n", "\r\n").encode("utf-8-sig"))
    )
    Path("twice").write_bytes(content.encode("utf-8-sig") * 2)
    for log, copies in ((read_log("log"), 1), (read_log("twice"), 2)):
        assert log.rewards.tolist() == clean.rewards.tolist() * copies
        assert log.actions.tolist() == clean.actions.tolist() * copies
        assert log.layout.names == clean.layout.names
    assert read_log("log", costs=False).rewards.tolist() == (-clean.rewards).tolist()


def test_an_agent_is_chosen_and_serves_requests_that_leave_out_their_zeros(capsys):
    write("single", 1500)
    assert main(["ope", "log", "--agents", "LinUCB", "--out", "out"]) == 0
    assert "minus a cost" in " ".join(capsys.readouterr().out.split())
    agent, user = TableAgent.load("out/agent.safetensors"), {"age": 0.3, "city": "Oslo"}
    values = agent.expected_rewards([{"user": user | own} for own in ({}, {"member": 0})])
    assert values.loc[0].tolist() == values.loc[1].tolist() and values.loc[0].idxmax() == "3"
    assert agent.expected_rewards({"user": user}).loc[0].tolist() == values.loc[0].tolist()


def test_so_is_one_for_the_actions_of_dsjson():
    write("dsjson", 1500)
    assert main(["ope", "log", "--agents", "LinUCB", "--out", "out", "--time", "Timestamp"]) == 0
    agent, context = TableAgent.load("out/agent.safetensors"), {"user": {"city": "Rome"}}
    short, full = (
        agent.expected_rewards(context | {"_multi": [{"offer": zeros | {o: 1}} for o in OFFERS]})
        for zeros in ({}, dict.fromkeys(OFFERS, 0))
    )
    assert short.equals(full) and short.iloc[0].idxmax() == 0


def event(**changes):
    return json.dumps({key: v for key, v in (EVENT | changes).items() if v is not None})


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("ccb shared | a\nccb action | b\nccb slot 0:1:0.5 |", r"line 1 .* conditional bandits"),
        ("slates shared 0.8 | a\nslates action 0 | b\nslates slot 0:0.8 |", "line 1 .* slates"),
        ("ca 185.1:0.6:0.0002 | a", "line 1 .* continuous actions"),
        (event(c={"_multi": [{}], "_slots": [{}]}), "conditional bandits"),
        (event(c={"_multi": [{"_slot_id": 0}], "_slots": [{}]}), "slates"),
        ('{"_label_ca": {"cost": 1}, "c": {"a": 1}}', "continuous actions"),
        ("1:0:0.5 | a\n1:0:1.3 | a", "line 2 has the probability 1.3"),
        ("1:0:0.5 | a\n1:0.5 2:1 | a", "line 2 has '1:0.5 2:1' in place of"),
        ("1:0:0.5 | a\n1:nan:0.5 | a", "line 2 has '1:nan:0.5' in place of"),
        ("1:0:0.5 | a\n2:1:0.5| a", "line 2 needs a space after '2:1:0.5'"),
        ("1:0:0.5 | a\n2:1:0.", r"line 2 has no '\|'"),
        ("1:0:0.5 | a\n2:1:0.5 | a:inf", "line 2 has the infinite"),
        ("shared | a\n0:1:0.5 | b\n| c\nshared | a\n", "line 4 .* empty line between"),
        ("shared | a\n0:1:0.5 | b\n0:1:0.5 | c\n", "line 3 .* one label"),
        ("shared | a\n| b\n", "no decision with a cost"),
        (event(_labelIndex=2), "line 1 chooses the index 2, but has 2"),
        (event(pdrop=1), "line 1 has the pdrop 1"),
        (event(_label_cost="x"), "line 1 has 'x' for its cost"),
        (event(_label_cost=None), "--missing-reward"),
        (event(c={"_multi": [{"__aid": 5}, {}]}), "__aid"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(content, words):
    Path("log").write_text(content)
    with pytest.raises(ValueError, match=words):
        read_log("log")


def test_no_column_may_be_named_for_its_label():
    write("adf", 5)
    with pytest.raises(ValueError, match="have their own reward"):
        read_log("log", reward="cost")
    with pytest.raises(ValueError, match=r"Vowpal Wabbit's log .* no column is named"):
        read_log("log", "action", "cost")


def test_what_is_left_out_is_counted():
    unjoined = {key: None for key in EVENT if key.startswith("_label")} | {"p": [0.8, 0.2]}
    lines = [event(), event(_skipLearn=True), '{"RewardValue": 1}', event(**unjoined), event()[:50]]
    Path("log").write_text("\n".join(lines))
    with warnings.catch_warnings(record=True, action="always") as caught:
        log = read_log("log", missing_reward=-3)
    notes = " ".join(str(note.message) for note in caught)
    assert re.search("_skipLearn, from line 2.*too late, from line 3.*JSON.*line 5", notes)
    assert (log.rewards.tolist(), log.propensities.tolist()) == ([1, -3], [0.5, 0.8])
    assert log.actions.tolist() == [1, 1]


def test_a_log_that_dropped_its_failures_is_evened_out():
    """Half of 4,000 decisions paid, and a quarter of the others were logged."""
    Path("log").write_text("\n".join([event()] * 2000 + [event(_label_cost=0, pdrop=0.75)] * 500))
    with pytest.warns(DataWarning, match="pdrop runs from 0 to 0.75"):
        assert read_log("log").rewards.mean() == pytest.approx(0.5, abs=0.03)


def test_ids_name_the_actions_and_rare_words_are_left_out():
    lines = (f"shared | w{i} u={i % 7}\n| id=a\n0:1:0.5 | id=A\n" for i in range(300))
    Path("log").write_text("\n".join(lines))
    with pytest.warns(DataWarning, match="the 200 rarest features"):
        log = read_log("log")
    assert log.layout.has_ids and set(log.actions) == {1}
    assert log.contexts["context"].shape == (300, 107)


def test_a_context_with_arrays_of_objects_is_served_as_it_was_read():
    rng, contexts = np.random.default_rng(0), []
    for a, b, c, d in rng.random((30, 4)).tolist():
        items = [{"j": [{"_title": "x"}, {"tags": {"q": q}}, {"tags": {"q": d}}]} for q in (a, b)]
        contexts.append({"user": [{"age": c}, {"seen": d}], "_multi": items})
    label = {"_label_cost": -1, "_label_probability": 0.5, "_labelIndex": 0}
    Path("log").write_text("".join(json.dumps(label | {"c": c}) + "\n" for c in contexts))
    log = read_log("log")
    for row, context in enumerate(contexts):
        obs = offers(log.layout, context, None, {})[0].obs
        for name in ("context", "items"):
            np.testing.assert_allclose(obs[name], log.contexts[name][row], atol=1e-5)
