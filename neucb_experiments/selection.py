"""From a log to a decision: fits agents on one half, and judges them on the other."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from neucb_agents import Agent, DivergenceError, Log, ope
from neucb_experiments.entrants import Entrant, make_entrant
from neucb_experiments.log_tables import TableLog
from neucb_experiments.reports.log_report import log_document
from neucb_experiments.serving import TableAgent
from neucb_experiments.study import read_entries
from neucb_experiments.verdict import Assessment, judge

_CHUNK = 4096


def select(
    log: TableLog, agents: list[dict[str, Any]], out: str | os.PathLike, seed: int, device: str
) -> int:
    """Write the report and any recommended agent to ``out``; return 1 if an agent failed."""
    entrants = read_entries("agents", agents, make_entrant)
    if len(log) < 20:
        raise ValueError(f"A log of {len(log)} rows is too small to tell anything")
    learners = {entrant.label: _build(entrant, log, seed, device) for entrant in entrants}
    if log.propensities is None:
        log = ope.fit_propensities(log, seed=seed)  # type: ignore[assignment]
    predicted = ope.predict_rewards(log, seed=seed)
    order = np.random.default_rng(seed).permutation(len(log))
    train, held = log[order[: len(log) // 2]], log[order[len(log) // 2 :]]
    predicted = predicted[order[len(log) // 2 :]]
    assessments, failures = [], []
    for label, agent in learners.items():
        try:
            agent.update(train.contexts, train.actions, train.rewards, train.masks)
            assessments.append(Assessment.of(label, held, _policy(agent, held), predicted))
        except DivergenceError as error:
            failures.append(f"{label} failed: {error}")
    verdict, folder = judge(held, assessments), Path(out)
    saved = folder / "agent.safetensors"
    if verdict.winner:
        TableAgent(learners[verdict.winner], log).save(saved)
        verdict.alerts[0] += f" It is saved as {saved}."
    elif saved.exists():
        verdict.alerts.append(f"{saved} is from an earlier command, and is not a recommendation.")
    verdict.alerts.extend(failures)
    settings = {label: agent.settings for label, agent in learners.items()}
    document = log_document(held, assessments, verdict, settings)
    document.write(folder)
    document.show(folder)
    return int(bool(failures))


def _build(entrant: Entrant, log: Log, seed: int, device: str) -> Agent:
    if not issubclass(entrant.owner, Agent) or entrant.grid:
        raise ValueError(f"{entrant.label} must be a subclass of neucb_agents.Agent, with no grid")
    low, high = float(log.rewards.min()), float(log.rewards.max())
    reward_range = (0.0, 1.0) if low >= 0 and high <= 1 else (low, high + (high == low))
    settings: dict[str, Any] = {"reward_range": reward_range, "horizon": len(log)} | entrant.given
    pair = spaces.Box(-np.inf, np.inf, log.contexts.shape[1:]), spaces.Discrete(log.num_arms)
    return entrant.owner(*pair, seed=seed, device=device, **settings)


def _policy(agent: Agent, log: Log) -> np.ndarray:
    chunks = (log[start : start + _CHUNK] for start in range(0, len(log), _CHUNK))
    return np.concatenate([agent.probabilities(part.contexts, part.masks) for part in chunks])
