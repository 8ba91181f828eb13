"""From a log to a decision: fits agents on one half, and judges them on the other."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from neucb_agents import Agent, DivergenceError, Log, ope
from neucb_experiments.offline.logs import TableLog
from neucb_experiments.offline.recommendation import Assessment, recommend
from neucb_experiments.offline.report import log_document
from neucb_experiments.offline.serving import TableAgent
from neucb_experiments.studies.agents import StudyAgent, read_agents
from neucb_experiments.studies.config import read_entries

_CHUNK = 4096


def select(
    log: TableLog, agents: list[dict[str, Any]], out: str | os.PathLike, seed: int, device: str
) -> int:
    """Write the report and any recommended agent to ``out``; return 1 if an agent failed."""
    study_agents = read_entries("agents", agents, read_agents)
    if len(log) < 20:
        raise ValueError(f"A log of {len(log)} rows is too small to tell anything")
    learners = {entry.label: _build(entry, log, seed, device) for entry in study_agents}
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
    recommendation, folder = recommend(held, assessments), Path(out)
    saved = folder / "agent.safetensors"
    if recommendation.winner:
        TableAgent(learners[recommendation.winner], log).save(saved)
        recommendation.alerts[0] += f" It is saved as {saved}."
    elif saved.exists():
        recommendation.alerts.append(
            f"{saved} is from an earlier command, and is not a recommendation."
        )
    recommendation.alerts.extend(failures)
    settings = {label: agent.settings for label, agent in learners.items()}
    document = log_document(held, assessments, recommendation, settings)
    document.write(folder)
    document.show(folder)
    return int(bool(failures))


def _build(entry: StudyAgent, log: Log, seed: int, device: str) -> Agent:
    if not issubclass(entry.owner, Agent) or entry.grid[0]:
        raise ValueError(f"{entry.label} must be a subclass of neucb_agents.Agent, with no grid")
    low, high = float(log.rewards.min()), float(log.rewards.max())
    reward_range = (0.0, 1.0) if low >= 0 and high <= 1 else (low, high + (high == low))
    settings: dict[str, Any] = {"reward_range": reward_range, "horizon": len(log)} | entry.given
    pair = _space_of(log.contexts), spaces.Discrete(log.num_arms)
    return entry.owner(*pair, seed=seed, device=device, **settings)


def _space_of(contexts: Any) -> spaces.Space:
    if isinstance(contexts, dict):
        return spaces.Dict({name: _space_of(part) for name, part in contexts.items()})
    return spaces.Box(-np.inf, np.inf, contexts.shape[1:])


def _policy(agent: Agent, log: Log) -> np.ndarray:
    chunks = (log[start : start + _CHUNK] for start in range(0, len(log), _CHUNK))
    return np.concatenate([agent.probabilities(part.contexts, part.masks) for part in chunks])
