import json

from neucb_experiments import TableAgent


def test_a_decision_is_logged_with_its_floor(tmp_path):
    shop = TableAgent.create(["a", "b"], [{"x": 0.5}, {"x": 2}], "LinUCB", seed=0, floor=0.05)
    shop.log_to(tmp_path / "log.jsonl")
    shop.act({"x": 1}, id=1)
    assert json.loads((tmp_path / "log.jsonl").read_text())["floor"] == 0.05
