"""What 0.2.0 stored. That release wrote the files here, so never write them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from neucb_agents import load
from neucb_experiments import TableAgent, load_results, read_log, report
from tests.agents.helpers import history

FOLDER = Path(__file__).with_name("format_2")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
ITEMS = [{"id": f"coat {i}", "price": 40.0 + 7 * i} for i in range(3)]
REQUESTS = {
    "table-arms": [{"user": {"age": 30}, "city": " OSLO"}, {"city": "Paris"}],
    "table-candidates": [{"user": {"age": 61}, "city": "Rome", "found": ITEMS}],
}


def go_on(agent, case):
    """Each round's action and estimates. A refit of TreeTS would depend on scikit-learn."""
    rounds, record = 1 if case == "TreeTS" else 10, []
    for obs, action, reward in zip(*history(rounds, "rows" in case, seed=1)):
        record += [int(agent.act(obs)), *agent.expected_rewards(obs).tolist()]
        agent.update(obs, action, reward)
    return record


def serve(agent, case):
    labels, propensities = agent.act_with_propensity(REQUESTS[case])
    agent.update(REQUESTS[case], labels, np.ones(len(labels)))
    estimates = agent.expected_rewards(REQUESTS[case]).to_numpy()
    return list(labels), np.append(propensities, estimates).tolist()


@pytest.mark.parametrize("case", EXPECTED["agents"])
def test_an_agent_goes_on(case):
    agent = load(FOLDER / f"{case}.safetensors")
    assert agent.updates == 40
    assert go_on(agent, case) == pytest.approx(EXPECTED["agents"][case], abs=1e-6)


@pytest.mark.parametrize("case", REQUESTS)
def test_a_table_agent_goes_on_and_its_log_opens(case):
    expected = EXPECTED[case]
    labels, numbers = serve(TableAgent.load(FOLDER / f"{case}.safetensors"), case)
    assert labels == expected["labels"] and numbers == pytest.approx(expected["numbers"], abs=1e-4)
    log = read_log(FOLDER / f"{case}.jsonl")
    assert log.rewards.tolist() == expected["rewards"]
    assert log.propensities.tolist() == expected["propensities"]
    assert log.masks.sum(1).tolist() == expected["available"]


def test_a_study_folder_opens(tmp_path):
    folder = shutil.copytree(FOLDER / "study", tmp_path / "study")
    stored = pd.read_csv(folder / "summary.csv")
    assert_frame_equal(report(folder)[stored.columns], stored, check_dtype=False)
    traces = load_results(folder, traces=True)
    assert len(traces) == 220 and "entropy" in set(traces.trace)
