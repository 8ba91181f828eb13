"""Calls with varying numbers of rows keep one view of the model, which is dear to make."""

import numpy as np
from gymnasium import spaces

from neucb_agents import AutoBandit
from neucb_agents.parts import Plan


def test_the_loop_and_the_model_do_not_end_each_others_plans(monkeypatch):
    agent = AutoBandit(spaces.Box(-9, 9, (6, 3)), spaces.Discrete(6), seed=0)
    rng, started, start = np.random.default_rng(0), [], Plan.start
    rows = rng.normal(size=(66, 6, 3))  # refits end the plans, at 64, 96 and 128 rounds
    agent.update(rows, np.zeros(66, int), np.ones(66))
    monkeypatch.setattr(Plan, "start", lambda plan, plays: started.append(start(plan, plays)))
    for t in range(60):
        obs = rng.normal(size=(2 + t % 4, 3)).astype(np.float32)
        agent.update(obs, agent.act(obs), 1.0)
    assert agent.updates == 126 and 1 <= len(started) <= 4
