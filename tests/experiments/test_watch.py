"""``neucb watch``, from the command line and in its parts."""

import html
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import daily_warnings
from benchmarks.fortnights import Shop, as_traffic, simulate
from neucb_experiments import TableAgent
from neucb_experiments.cli import main
from neucb_experiments.logs.rewards import RewardOptions
from neucb_experiments.watching import faults
from neucb_experiments.watching.gain import judge
from neucb_experiments.watching.periods import periods_of
from neucb_experiments.watching.reading import Source, read_traffic
from neucb_experiments.watching.rules import find_rules
from tests.conftest import ROOT

ARMS = ["pasta", "skis", "tea"]
COLUMNS = {"action": "offer", "reward": "bought", "propensity": "p", "time": "when"}
START = pd.Timestamp("2026-03-02", tz="UTC")
pytestmark = pytest.mark.filterwarnings("ignore::neucb_envs.DataWarning")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shop_table(days=5, arms=ARMS):
    """A rule with a floor of 0.3 gives each visitor what they want. Its true gain is 0.7 × 0.4."""
    rng, count = np.random.default_rng(0), 288 * days
    rows = pd.DataFrame({"when": pd.date_range(START, periods=count, freq="5min")})
    rows["age"], rows["city"] = rng.integers(18, 80, count), rng.choice(["Oslo", "Rome"], count)
    wanted = np.where(rows.city == "Rome", 0, np.where(rows.age < 45, 1, 2))
    played = np.where(rng.random(count) < 0.3, rng.integers(3, size=count), wanted)
    rows["offer"], rows["p"] = np.array(arms)[played], np.where(played == wanted, 0.8, 0.1)
    return rows.assign(bought=1 * (rng.random(count) < np.where(played == wanted, 0.7, 0.1)))


def journal_lines(table, arms=ARMS, delay=0):
    """Only clicks are logged, each ``delay`` decisions late."""
    lines, rows = [], list(table.itertuples())
    for n, row in enumerate(rows):
        line = {"neucb": 2, "time": row.when.isoformat(), "floor": 0.3, "id": str(row.Index)}
        line |= {"action": row.offer, "propensity": row.p, "available": arms}
        lines.append(line | {"request": {"age": row.age, "city": row.city}})
        if n >= delay and (due := rows[n - delay]).bought:
            lines.append({"neucb": 2, "id": str(due.Index), "reward": due.bought})
    return lines


def write(name, lines):
    Path(name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return name


def read(*paths, **options):
    return read_traffic(Source(paths, **options))[0]


def verdict_on(traffic, bounds=None):
    return judge(traffic, periods_of(traffic).counts(traffic.settled).cumsum(), bounds, False)


def page():
    return Path("results/watch/report.html").read_text("utf-8")


def test_a_healthy_log_gets_its_page_in_which_labels_stay_text(capsys):
    arms = ["<script>alert(1)</script>", "$\\frac{$ 寿司\x1b[2J", " " + "W" * 500]
    table = shop_table(arms=arms)
    assert main(["watch", write("log.jsonl", journal_lines(table, arms)), "--wait", "0"]) == 0
    summary, days = pd.read_csv("results/watch/summary.csv"), table.groupby(table.when.dt.date)
    np.testing.assert_allclose(summary.reward, days.bought.mean())
    assert (summary.gain_low < 0.28).all() and (summary.gain_high > 0.28).all()
    text, printed = html.unescape(page()), capsys.readouterr().out
    assert "has earned more than" in text and "has earned more than" in printed
    assert f"If city is “Rome”, then “{arms[0]}”" in text and "$\\frac{$ 寿司\\x1b[2J" in text
    assert f"{(table.offer == arms[0]).mean():.1%}" in text
    assert "<script" not in page() and "\x1b" not in page() and "W" * 100 not in page()
    assert set(re.findall(r'(?:src|href)="(\w*)', page())) == {"data"}


def test_faults_have_an_exit_code_of_their_own(capsys):
    table = shop_table()
    table.loc[1152:, ["bought", "city"]] = 0, ""
    table.loc[1152:, "p"] /= 2
    table.to_csv("log.csv", index=False)
    flags = [word for role, name in COLUMNS.items() for word in (f"--{role}", name)]
    assert main(["watch", "log.csv", *flags]) == 3
    for words in ("Rewards have stopped", "“city” has gone missing. Since 2026-03-06", "not match"):
        assert words in page()
    assert "is not known" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("log.csv", "Name the action's column with --action"),
        ("log.csv log.jsonl", "give one kind"),
        ("log.jsonl copy.jsonl", "288 decision(s) are in two of these logs"),
        ("empty.jsonl", "no decisions"),
        ("log.jsonl --drop agee", "Did you mean 'age'"),
        ("log.jsonl --floor 5", "--floor must be"),
        ("log.jsonl --reward-range 1 0", "a low and then a high"),
        ("log.jsonl --time age", "its own times"),
        ("log.csv --action offer --reward bought --wait 60", "--wait needs dates"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, message, capsys):
    shop_table(1).to_csv("log.csv", index=False)
    for name in ("log.jsonl", "copy.jsonl"):
        write(name, journal_lines(shop_table(1)))
    write("empty.jsonl", [])
    assert main(["watch", *arguments.split()]) == 2
    assert message in capsys.readouterr().err and not Path("results").exists()


def test_yesterdays_figures_stand_although_clicks_come_late():
    lines = journal_lines(shop_table(), delay=24)
    logs = write("before.jsonl", lines[: len(lines) * 7 // 10]), write("now.jsonl", lines)
    before, now = (read(log, wait=7200) for log in logs)
    assert len(now) - now.settled == 24 and not faults.reward_faults(now)
    old, new = (np.array(verdict_on(traffic).gains) for traffic in (before, now))
    np.testing.assert_allclose(old[:, :3], new[:, :3], rtol=1e-12)
    assert len(now) - read("now.jsonl").settled == 12  # an hour


def test_workers_logs_and_a_table_read_as_one_log_does():
    table, rng = shop_table(), np.random.default_rng(1)
    whole = read(write("whole.jsonl", lines := journal_lines(table)), wait=0)
    workers = rng.integers(3, size=len(lines))  # a reward goes to any worker
    paths = [write(f"{n}.jsonl", np.array(lines)[workers == n]) for n in range(3)]
    shuffled = table.sample(frac=1, random_state=0)
    shuffled[:500].to_csv("a.csv", index=False)
    shuffled[500:].to_csv("b.csv", index=False)
    table.assign(when=(table.when - pd.Timestamp(0, tz="UTC")).dt.total_seconds()).to_parquet("c")
    for other in (
        read(*paths, write("idle.jsonl", []), paths[0], wait=0),
        read("a.csv", "b.csv", columns=COLUMNS, floor=0.3),
        read("c", columns=COLUMNS, floor=0.3),
    ):
        assert (other.times == whole.times).all()
        assert other.fields.to_dict("list") == whole.fields.to_dict("list")
        np.testing.assert_allclose(verdict_on(other).gains, verdict_on(whole).gains)


def test_a_reward_finds_its_decision_although_its_workers_clock_is_slow():
    lines = journal_lines(table := shop_table(1))
    rewards = [line | {"time": "2026-03-01T23:59:00+00:00"} for line in lines if "reward" in line]
    paths = write("a.jsonl", rewards), write("b.jsonl", [own for own in lines if "action" in own])
    np.testing.assert_array_equal(read(*paths).rewards, table.bought)


def test_rotated_logs_may_use_their_ids_again():
    table = shop_table(2)
    days = [day.reset_index(drop=True) for day in (table[:288], table[288:])]
    days[0].loc[287, "bought"], days[1].loc[287, "bought"] = 1, 0
    paths = [write(f"{n}.jsonl", journal_lines(day)) for n, day in enumerate(days)]
    np.testing.assert_array_equal(read(*paths[::-1]).rewards, pd.concat(days).bought)


def test_other_rewards_need_their_range_and_scale_the_gain():
    table = shop_table()
    clicks = read(write("clicks.jsonl", journal_lines(table)), wait=0)
    write("sales.jsonl", journal_lines(table.assign(bought=45 * table.bought)))
    sales = read("sales.jsonl", wait=0, rewards=RewardOptions(missing_reward=-5))
    assert verdict_on(sales).gains is None and "--reward-range" in verdict_on(sales).details[0]
    expected = np.array(verdict_on(clicks).gains)
    np.testing.assert_allclose(verdict_on(sales, (-5, 45)).gains, 50 * expected)
    capped = verdict_on(sales, (-5, 15))
    np.testing.assert_allclose(capped.gains, 20 * expected)
    assert f"{table.bought.sum()} reward(s) lie outside" in capped.details[1]


def test_a_column_of_costs_is_judged_only_once_it_is_declared():
    shop_table().eval("loss = 1 - bought").drop(columns="bought").to_csv("log.csv", index=False)
    options = {"columns": COLUMNS | {"reward": "loss"}, "floor": 0.3}
    assert "sounds like a cost" in verdict_on(read("log.csv", **options)).details[0]
    gains = verdict_on(read("log.csv", rewards=RewardOptions(costs=True), **options)).gains
    assert 0.2 < gains.low[-1] < 0.28 < gains.high[-1]


def test_a_policy_that_never_explores_is_not_said_to_gain():
    shop_table(20).query("p > 0.5").assign(p=1).to_csv("log.csv", index=False)
    assert "--floor 0" in faults.propensity_faults(read("log.csv", columns=COLUMNS))[0]
    traffic = read("log.csv", columns=COLUMNS, floor=0)
    gains = verdict_on(traffic).gains
    assert not faults.propensity_faults(traffic) and np.isnan(gains.value).all()
    assert gains.low[-1] < -0.2 and gains.high[-1] > 0.46  # the others may pay 1, or 0
    assert "the floor" in faults.propensity_faults(replace(traffic, floors=traffic.floors + 4))[0]


def test_an_agents_own_log_with_masks_a_new_arm_and_a_budget():
    rows = shop_table(1)[["age", "city"]]
    shop = TableAgent.create(ARMS, rows, "LinUCB", seed=0, floor=0.05)
    shop.log_to("log.jsonl")
    chosen = [*shop.act(rows[:10], ARMS[1:], id=range(10))]
    shop.add_arm("soup")
    chosen += [*shop.act(rows[:10], id=range(10, 20))]
    shop.set_budget(2, prices := {"pasta": 1, "skis": 6, "tea": 2, "soup": 1})
    chosen += [*shop.act(rows[:10], id=range(20, 30))]
    shop.log_reward(range(30), np.arange(30) % 2)
    traffic = read("log.jsonl")
    assert [traffic.labels[arm] for arm in traffic.arms] == chosen
    assert traffic.choices.tolist() == [2] * 10 + [4] * 20
    assert traffic.floors.tolist() == [0.05] * 20 + [0] * 10
    assert traffic.costs[20:].tolist() == [prices[label] for label in chosen[20:]]
    assert main(["watch", "log.jsonl"]) == 0 and "The budget is 2" in page()


@pytest.mark.parametrize("has_ids", [True, False])
def test_pages_of_candidates_are_known_by_their_top_slot(has_ids):
    items = [{"price": n / 7} | ({"id": f"item {n}"} if has_ids else {}) for n in range(300)]
    visits = [{"age": n % 9, "items": items[n * 7 : n * 7 + 3 + n % 4]} for n in range(40)]
    news = TableAgent.create(examples=visits, agent="LinUCB", seed=0, floor=0.5)
    news.log_to("log.jsonl")
    pages = [news.rank(visit, 3, id=n) for n, visit in enumerate(visits)]
    for n in range(40):
        news.log_reward(n, [n % 2, 1, 1])
    traffic = read("log.jsonl")
    assert [traffic.labels[arm] for arm in traffic.arms] == [str(p[0][0]) for p in pages]
    np.testing.assert_allclose(traffic.propensities, [p[1][0] for p in pages])
    assert traffic.choices.tolist() == [len(visit["items"]) for visit in visits]
    assert traffic.rewards.tolist() == [0, 1] * 20 and traffic.earned.tolist() == [2, 3] * 20
    assert [*traffic.fields, *traffic.item_fields] == ["age", "items.price"]


def test_a_table_of_pages_of_candidates():
    items = [{"id": name, "price": n} for n, name in enumerate("zyxw")]
    rows = [
        {"items": items[n % 2 :], "slot": slot, "a": "xw"[(n + slot) % 2], "r": slot - 1, "p": 0.25}
        for n in range(20)
        for slot in (1, 2)
    ]
    columns = {"action": "a", "reward": "r", "propensity": "p", "position": "slot"}
    traffic = read(write("log.jsonl", rows), columns=columns)
    assert [traffic.labels[arm] for arm in traffic.arms] == ["w", "x"] * 10
    assert traffic.choices.tolist() == [4, 3] * 10 and not traffic.rewards.any()


def test_vowpal_wabbits_logs_give_the_same_gain():
    table = shop_table().assign(arm=lambda rows: pd.Index(ARMS).get_indexer(rows.offer))
    text, events = [], []
    for row in table.itertuples():
        text.append(f"{row.arm + 1}:{-row.bought}:{row.p} | age:{row.age} city={row.city}\n")
        label = {"_label_cost": -row.bought, "_label_probability": row.p, "_labelIndex": row.arm}
        context = {"city": row.city, "_multi": [{"id": arm} for arm in ARMS]}
        events.append(label | {"Timestamp": row.when.isoformat(), "c": context})
    Path("log.vw").write_text("".join(text))
    expected = verdict_on(read(write("own.jsonl", journal_lines(table)), wait=0)).gains
    np.testing.assert_allclose(verdict_on(read(write("ds", events), floor=0.3)).gains, expected)
    assert verdict_on(read("log.vw", floor=0.3)).gains.low[-1] == pytest.approx(expected.low[-1])
    with pytest.raises(ValueError, match="one at a time"):
        read("log.vw", "ds")


def test_a_log_of_format_1_is_read():
    path = ROOT / "tests" / "released" / "format_2" / "table-candidates.jsonl"
    tops = pd.read_json(path, lines=True, dtype=False).query("id.str.endswith('#1')")
    traffic = read(path, floor=0.1, wait=0)
    assert [traffic.labels[arm] for arm in traffic.arms] == tops.action.dropna().tolist()
    assert (traffic.floors == 0.1).all()


def test_each_fault_is_caught_and_a_healthy_log_is_left_alone():
    logs = simulate(shop := Shop(changes=True, night=0.5), runs=1)
    for traffic in daily_warnings.readings(shop, logs, 0, first=8):
        assert not any(check(traffic) for check in dict(daily_warnings.FAULTS.values()))
    healthy = as_traffic(shop, logs, 0)
    assert [
        n for n, (check, spoil) in daily_warnings.FAULTS.items() if not check(spoil(healthy))
    ] == []


def test_a_drop_is_dated_and_forgotten_once_it_is_over():
    assert faults.find_drop(np.repeat([True, False], [5000, 700])) == (5000, 1, 0)
    assert faults.find_drop(np.repeat([True, False, True], [5000, 700, 300])) is None
    assert faults.find_drop(np.repeat([False, True], [5000, 700])) is None


def conditions(fields, arms):
    found = find_rules(pd.DataFrame(fields), np.asarray(arms, int))
    return {" and ".join(rule.conditions): rule.arm for rule in found.rules}


def test_the_rules_are_those_that_the_policy_follows_lately():
    table = shop_table(10).eval("age = age // 15 * 15 + 14")
    arms = pd.Index(ARMS).get_indexer(table.offer)
    arms[:2000] = 2
    assert conditions(table[["age", "city"]], arms) == {
        "city is “Rome”": 0,
        "city is “Oslo” and age is at most 44": 1,
        "city is “Oslo” and age is over 44": 2,
    }
    found = find_rules(table[["age", "city"]], arms)
    assert found.fit == pytest.approx(0.8, abs=0.06) and found.commonest == 0
    assert found.baseline == pytest.approx(0.45, abs=0.08)


def test_rules_read_tags_words_and_gaps_but_invent_nothing():
    rng = np.random.default_rng(1)
    n = rng.permutation(600)
    odd = n % 2 == 1
    assert conditions({"t": [["a", "b"][: 1 + k] for k in odd]}, odd)["t includes “b”"] == 1
    cities = [["Oslo", "Rome", "oslo ", "Rome"][k % 4] for k in n]
    assert len(rules := conditions({"city": cities}, odd)) == 2 and rules["city is “Rome”"] == 1
    texts = [f"order {k} is {'Broken' if k % 2 else ''} here" for k in n]
    assert conditions({"q": texts}, odd)["q mentions “broken”"] == 1
    assert conditions({"x": np.where(odd, np.nan, n)}, odd) == {"x is missing": 1, "x is given": 0}
    gaps = np.where(n < 100, np.nan, n // 100)
    assert conditions({"x": gaps}, n < 300)["x is at most 2 (or missing)"] == 1
    noise = {"user": [f"u{k}" for k in n], "x": rng.random(600)}
    assert conditions(noise, odd) == conditions(noise, n) == conditions({}, odd) == {}


def test_clicks_that_cost_0_and_misses_that_cost_1_are_watched_too():
    costs = 1 - shop_table().bought
    for is_broken in (False, True):
        own = costs.mask(is_broken & (costs.index >= 1000), 1)
        Path("log.vw").write_text("".join(f"{1 + n % 2}:{c}:0.5 | a:{n}\n" for n, c in own.items()))
        found = faults.reward_faults(read("log.vw"))
        assert len(found) == is_broken and all("0.0% of them are above -1" in f for f in found)


def test_uniform_choices_with_rounded_propensities_get_no_estimate_of_a_gain():
    verdict = verdict_on(read(write("log", journal_lines(shop_table(1).assign(p=0.3333)))))
    assert "at random, so" in verdict.headline and "estimate" not in verdict.details[0]


def test_a_retired_arm_is_no_fault_and_is_named_if_a_new_agent_has_it(capsys):
    table = shop_table(3).assign(offer=np.resize(ARMS, 864), p=1 / 3)
    table.loc[720:, ["offer", "p"]] = list(zip(np.resize(["pasta", "tea"], 144), [0.5] * 144))
    table["bought"] = 1 * (table.offer == "tea")
    write("log", journal_lines(table[:720]) + journal_lines(table[720:], ["pasta", "tea"]))
    assert not faults.propensity_faults(read("log"))
    assert main(["ope", "log", "--agents", "LinUCB", "--passes", "1"]) == 0
    assert "stops offering 'skis', which" in " ".join(capsys.readouterr().out.split())
