"""A TableAgent under a budget."""

import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from benchmarks import workers
from neucb_agents import BudgetWarning, LinUCB, evaluate, load, make
from neucb_agents.saving import files
from neucb_experiments import TableAgent, read_log
from tests.experiments.test_journal import logging
from tests.experiments.test_serving import ARMS, searches, shop, visitors

pytestmark = pytest.mark.filterwarnings("ignore::neucb_envs.DataWarning")
PRICES = {"pasta": 1e-4, "skis": 9e-4, "tea": 3e-4}
QUALITY = {"pasta": 0.3, "skis": 0.8, "tea": 0.5, "wine": 0.95}
ROW = visitors(1)[0]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def serve(agent, count, seed=0, prices=PRICES, **named):
    """Give the labels chosen, and their mean cost."""
    rng, labels = np.random.default_rng(seed), []
    for row in visitors(count, seed):
        labels.append(label := agent.act(row, **named))
        agent.update(row, label, rng.random() < QUALITY[label], cost=prices[label])
    return labels, np.mean([prices[label] for label in labels])


def serve_candidates(agent, requests):
    rng, costs = np.random.default_rng(0), []
    for request in requests:
        costs.append(3.5 + int((label := agent.act(request)).split()[1]) * 7 % 30)
        agent.update(request, label, rng.random() < costs[-1] / 35, cost=costs[-1])
    return costs


def snapshot(agent):
    agent.save("snapshot")
    about, tensors = files.read("snapshot")
    about.pop("learnt", None)  # each copy marks its lines with a name of its own
    logged = Path("log.jsonl").read_text() if Path("log.jsonl").exists() else None
    return about, {key: tensor.numpy().tobytes() for key, tensor in tensors.items()}, logged


def test_spending_follows_the_budget_as_it_is_changed_and_lifted():
    agent = shop(floor=0.05, budget=4e-4, horizon=50)
    assert serve(agent, 1000)[1] == pytest.approx(4e-4, rel=0.04)
    agent.set_budget(2e-4)
    assert serve(agent, 1000, 1)[1] == pytest.approx(2e-4, rel=0.06)
    agent.set_budget(None)
    assert agent.budget is None and serve(agent, 200, 2)[1] > 7e-4


def test_a_cap_on_one_arms_share_is_a_budget():
    counted = {"pasta": 0, "skis": 1, "tea": 0}
    labels, share = serve(shop(floor=0.05, budget=0.2, prices=counted), 2000, prices=counted)
    assert 0.19 < share <= 0.2 and labels.count("tea") > 3 * labels.count("pasta")


def test_a_propensity_is_the_chance_that_the_choice_had():
    serve(agent := shop(budget=3e-4), 300)
    assert agent.probabilities(ROW).loc[0].idxmax() != agent.expected_rewards(ROW).loc[0].idxmax()
    surprises = np.zeros(3)
    for number, row in enumerate(visitors(300, 1)):
        available = [None, ["skis", "tea"], ["pasta", "skis"]][number % 3]
        chances = agent.probabilities(row, available).loc[0]
        label, propensity = agent.act_with_propensity(row, available)
        assert propensity == pytest.approx(chances[label]) and label in (available or ARMS)
        surprises += (chances.index == label) - chances.to_numpy()
    assert np.abs(surprises).max() < 3 * np.sqrt(300 / 4)


def test_a_batch_is_its_requests_in_order():
    serve(agent := shop(budget=3e-4), 100)
    single, rows = pickle.loads(pickle.dumps(agent)), visitors(60, 1)
    labels, propensities = agent.act_with_propensity(rows, ["pasta", "skis"])
    answers = [single.act_with_propensity(row, ["pasta", "skis"]) for row in rows]
    assert answers == list(zip(labels, propensities))
    agent.update(pd.json_normalize(rows), labels, [1] * 60, cost=[PRICES[own] for own in labels])
    for row, label in zip(rows, labels):
        single.update(row, label, 1, cost=PRICES[label])
    assert snapshot(agent) == snapshot(single)


def test_a_request_may_say_which_arms_it_allows():
    agent = shop(budget=3e-4, prices=PRICES)
    assert {agent.act(ROW | {"available:pasta": 0}) for _ in range(20)} == {"skis", "tea"}


def test_copies_draw_apart_for_other_ids():
    (agent := shop(floor=1, budget=1)).save("shop")
    copies = [agent, TableAgent.load("shop"), TableAgent.load("shop")]
    for copy in copies:
        copy.log_to("log.jsonl")
    a, b, c = (own.act([ROW] * 90, id=range(n, n + 90)) for own, n in zip(copies, (0, 0, 90)))
    assert (a == b).all() and (a == c).mean() < 0.5


def test_a_candidates_cost_is_learnt_from_its_id():
    requests = searches(620)
    fields = {"found.price": "ignore", "found.id": "id"}
    agent = TableAgent.create(None, requests[:100], seed=0, fields=fields, budget=13)
    costs = serve_candidates(agent, requests[:600])
    assert np.mean(costs) == pytest.approx(13, rel=0.04)
    agent.save("shop")
    loaded = TableAgent.load("shop")
    assert serve_candidates(loaded, requests[600:]) == serve_candidates(agent, requests[600:])
    with pytest.raises(ValueError, match="prices= is for fixed arms"):
        agent.set_budget(13, {"item 1": 3})


@pytest.mark.parametrize("prices", [PRICES, None])
def test_a_copy_goes_on_as_the_original(prices):
    serve(agent := shop(budget=3e-4, prices=prices), 200)
    agent.act(visitors(5))  # whose costs are still to come
    agent.save("shop")
    copies = [TableAgent.load("shop"), pickle.loads(pickle.dumps(agent)), agent]
    assert len({tuple(serve(own, 100, 1)[0]) for own in copies}) == 1
    assert snapshot(copies[0]) == snapshot(agent) and type(load("shop")) is LinUCB


@pytest.mark.parametrize("known", [True, False])
def test_a_new_arm_joins_the_books(known):
    serve(agent := shop(floor=0.05, budget=4e-4, prices=PRICES if known else None), 400)
    before, books = snapshot(agent), agent._budget._pacer.ledgers.copy()
    with pytest.raises(ValueError, match="price= if the others have one"):
        agent.add_arm("wine", None if known else 1e-3)
    assert snapshot(agent) == before
    agent.add_arm("wine", 1e-3 if known else None)
    assert agent._budget._pacer.ledgers == books
    labels, cost = serve(agent, 1000, 1, PRICES | {"wine": 1e-3})
    assert cost == pytest.approx(4e-4, rel=0.06) and labels.count("wine") > 50


def test_threads_book_every_round_once():
    agent = shop(floor=0.05, budget=4e-4)
    with ThreadPoolExecutor(4) as pool:
        costs = [cost for _, cost in pool.map(lambda seed: serve(agent, 200, seed), range(4))]
    pacer = agent._budget._pacer
    assert pacer.ledgers["rounds"] == 800 and not pacer.arms["pending"].any()
    assert pacer.ledgers["balance"] == pytest.approx(800 * (4e-4 - np.mean(costs)))


def test_a_cost_may_come_before_or_after_the_reward():
    agents = [shop(budget=3e-4) for _ in range(3)]
    for number, agent in enumerate(agents):
        agent.log_to(f"{number}.jsonl")
    for id, row in enumerate(visitors(40)):
        (label,) = {agent.act(row, id=id) for agent in agents}
        agents[0].update(row, label, id % 2, cost=(cost := PRICES[label] * (1 + id)), id=id)
        agents[1].charge(row, label, cost, id=id)
        for agent in agents[1:]:
            agent.update(row, label, id % 2, cost="later", id=id)
        agents[2].charge(row, label, cost, id=id)
    assert snapshot(agents[0]) == snapshot(agents[1]) == snapshot(agents[2])
    for log in (read_log(f"{number}.jsonl") for number in range(3)):
        assert log.costs == pytest.approx(np.take([*PRICES.values()], log.actions) * range(1, 41))
        assert log.budget == 3e-4 and log.rewards.tolist() == [0, 1] * 20
        assert len(log.feature_names) == len(agents[0]._layout.fitted.feature_names)


@pytest.mark.parametrize(
    "call, message",
    [
        *(
            (lambda a, cost=cost: a.update(ROW, "tea", 1, cost=cost, id=0), "cost must be a finite")
            for cost in (-1e-9, np.inf, np.nan, "3", [None])
        ),
        (lambda a: a.update(ROW, "tea", 1, id=0), "cost is missing"),
        (lambda a: a.update([ROW] * 2, ["tea"] * 2, [1, 1], cost=1, id=[0, 0]), "1 cost.* for 2"),
        (lambda a: a.update(ROW, "tea", np.nan, cost=1, id=0), "finite reward"),
        (lambda a: a.charge([ROW] * 2, ["tea"] * 2, [1, -1], id=[0, 0]), "not -1"),
        (lambda a: a.charge(ROW, "tea", None, id=0), "not None"),
        (lambda a: a.log_reward(0, 1, cost=-1), "not -1"),
        (lambda a: a.set_budget(5e-5, PRICES), "below the cheapest arm"),
        (lambda a: a.set_budget(0), "above 0"),
        (lambda a: a.set_budget(1, {"tea": 1}), "has none for"),
        (lambda a: a.set_budget(1, PRICES | {"te": 1}), "Did you mean"),
        (lambda a: a.set_budget(1, PRICES | {"tea": np.inf}), "price of 'tea' must be"),
        (lambda a: a.set_budget(1, [1, 2, 3]), "must map each label"),
        (lambda a: a.rank(ROW, 2, id=1), "Pages under a budget"),
        (lambda a: a.set_slots(2), "Pages under a budget"),
        (lambda a: a.update([ROW], [ARMS], [[0, 1, 0]]), "Pages under a budget"),
    ],
)
def test_a_refused_call_changes_nothing(call, message):
    (agent := logging("arms")).set_budget(3e-4)
    agent.act(ROW, id=0)
    before = snapshot(agent)
    with pytest.raises(ValueError, match=message):
        call(agent)
    assert snapshot(agent) == before


def test_a_choice_that_cannot_be_logged_is_not_booked():
    (agent := shop(budget=3e-4)).log_to("logs/log.jsonl")
    shutil.rmtree("logs")
    with pytest.raises(OSError):
        agent.act([ROW] * 3, id=range(3))
    pacer = agent._budget._pacer
    assert not pacer.ledgers["rounds"] and not pacer.arms["pending"].any()


def test_an_agent_of_pages_takes_no_budget():
    (agent := shop()).set_slots(2)
    with pytest.raises(ValueError, match="Pages under a budget"):
        agent.set_budget(1)


def test_a_budget_below_the_learnt_costs_gets_a_warning():
    with pytest.warns(BudgetWarning, match="below the cheapest arm"):
        assert serve(shop(budget=5e-5), 300)[0][-100:] == ["pasta"] * 100


def test_kernel_ucb_keeps_its_own_budget():
    agent = TableAgent.create(ARMS, visitors(50), "KernelUCB", budget=20)
    assert agent.agent.settings["budget"] == 20 and agent.budget is None
    with pytest.raises(ValueError, match="KernelUCB has a setting of its own named budget"):
        TableAgent.create(ARMS, visitors(50), "KernelUCB", budget=20, prices=PRICES)


def test_a_known_price_is_logged_unless_a_cost_comes():
    (agent := shop(prices=PRICES)).log_to("log.jsonl")
    labels = agent.act(visitors(3), id=range(3))
    agent.log_reward(1, 1, cost=5)
    assert "budget" not in json.loads(Path("log.jsonl").read_text().splitlines()[0])
    assert read_log("log.jsonl").costs.tolist() == [PRICES[labels[0]], 5, PRICES[labels[2]]]


def test_an_agent_that_was_trained_under_a_budget_serves_under_it():
    table = pd.json_normalize(rows := visitors(600)).assign(**{a: QUALITY[a] for a in ARMS})
    money = {"prices": [*PRICES.values()], "budget": 4e-4}
    env = gym.make("neucb/RewardTable-v0", data=table, rewards=ARMS, **money)
    evaluate(trained := make("LinUCB", env, seed=0), env, seed=0)
    labels = TableAgent(trained, env).act(rows)
    assert np.mean([PRICES[label] for label in labels]) == pytest.approx(4e-4, rel=0.08)


def test_workers_keep_the_budget_unless_they_know_no_costs():
    assert workers.spending("any worker", None, 1200, 2) == pytest.approx(1, abs=0.08)
    assert workers.spending("the learner", workers.PRICES, 1000, 1) < 1.03
    with pytest.warns(BudgetWarning, match="No cost has come"):
        assert workers.spending("the learner", None, 1000, 1) > 1.1
