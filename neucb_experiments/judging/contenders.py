"""The agents that ``neucb ope`` judges: new ones, and saved ones with encodings of their own."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neucb_agents import Agent
from neucb_agents.ope.pages import positions_of
from neucb_agents.ope.targets import Policy, policy_of
from neucb_envs import DataWarning, checks
from neucb_envs.data import cells, records
from neucb_envs.data.embedding import Embed
from neucb_experiments.encoding.building import build_agent, fields_for
from neucb_experiments.encoding.candidates import CandidateLayout, with_columns
from neucb_experiments.encoding.fields import Fields
from neucb_experiments.judging.affording import rehearse
from neucb_experiments.judging.single_arm import uniform
from neucb_experiments.logs.table_log import ParsedLog
from neucb_experiments.serving.paging import Slots
from neucb_experiments.serving.spending import Budget
from neucb_experiments.serving.table_agent import TableAgent
from neucb_experiments.studies.agents import read_agents
from neucb_experiments.studies.config import read_entries

FLOOR = 0.05


@dataclass
class Contender:
    label: str
    agent: Agent
    log: Any
    """The rounds in its own encoding, and with its own order of arms."""

    columns: np.ndarray
    """For each of its arms, the log's, or a negative number."""

    learns: bool
    notes: Sequence[str] = ()
    slots: Slots | None = None
    """What a saved agent knew of its pages."""

    prices: list[float] | None = None
    """What a saved agent knew of its arms' prices."""

    saved: TableAgent | None = None

    budget: Budget | None = None
    paced: Callable[..., Any] | None = None
    """Its policy under that budget."""

    def hold_to(self, budget: float, rounds: np.ndarray, costs: np.ndarray, seed: int) -> None:
        """Put it under a budget, at the price that suits these rounds and their expected costs."""
        has_candidates = isinstance(self.log.layout, CandidateLayout)
        self.budget = Budget(self.agent, budget, self.prices, has_candidates)
        self.paced = rehearse(self.budget, self.log[rounds], costs[:, self.columns], seed)

    @property
    def floor(self) -> float:
        return 0.0 if self.agent._floor is None else self.agent._floor.item()

    def policy(self, rounds: np.ndarray, arms: int) -> Policy:
        """Give its policy on these rounds, in terms of the log's arms."""
        own = policy_of(self.log[rounds], self.paced or self.agent)
        is_same = self.columns[:, None] == np.arange(arms)
        return lambda rows, left: own(rows, left[:, self.columns] & (self.columns >= 0)) @ is_same

    def served(self) -> TableAgent:
        """Give it as deployed. It keeps its position bias if the log's pages are like its own."""
        table, log, known = TableAgent(self.agent, self.log), self.log, self.slots
        table._slots, table._prices = None if self.budget else known, self.prices
        table._budget = self.budget
        if self.saved:  # or learn_from_log would learn its logs again
            table._backlog, table._marks = self.saved._backlog, self.saved._marks
        if log.feedback and not (known and known.kind == log.feedback and known.count >= log.slots):
            table.set_slots(log.slots, log.feedback)
        return table


def is_saved(entry: dict[str, Any]) -> bool:
    return entry["name"].endswith(".safetensors") or Path(entry["name"]).is_file()


def load_saved(entry: dict[str, Any], device: str, embed: Embed | None) -> TableAgent:
    """Keys other than ``name``, ``label`` and ``train`` change its settings."""
    saved = TableAgent.load(entry["name"], device, embed=embed)
    if changes := {k: v for k, v in entry.items() if k not in ("name", "label", "train")}:
        saved.agent.settings.update(changes)
    return saved


def saved_contender(
    entry: dict[str, Any],
    saved: TableAgent,
    rounds: ParsedLog,
    floor: float | None,
    budget: float | None,
) -> Contender:
    """It keeps a floor that it has, unless another is given. To learn, it gains the log's arms."""
    log, learns = rounds.log, entry.get("train", False)
    if not isinstance(learns, bool):
        raise ValueError(f"train must be true or false, not {learns!r}")
    if isinstance(saved._layout, CandidateLayout) != isinstance(log.layout, CandidateLayout):
        raise ValueError(f"Only one of the log and {entry['name']} has lists of candidates")
    if "floor" not in entry and saved.agent._has_our_floor():
        kept = saved.agent.settings["floor"]
        usual = FLOOR if kept == 0 or (kept == 1 and learns) else kept
        saved.agent.settings["floor"] = usual if floor is None else floor
    label = str(entry.get("label", entry["name"] + ", trained further" * learns))
    notes, absent = [], []
    if rounds.is_journal:
        rows = with_columns(rounds.rows, saved._layout.names)
        absent = list(rows)[rounds.rows.shape[1] :]
        rounds = rounds._replace(rows=rows)
    if saved.budget is not None and budget is None:
        notes.append(f"{label} was judged without its budget of {saved.budget:g}: give --budget.")
    elif saved.budget not in (None, budget):
        notes.append(f"{label} was judged under a budget of {budget:g}, not its {saved.budget:g}.")
    try:
        own, columns = _in_its_terms(saved, rounds, learns)
    except ValueError as error:
        raise ValueError(f"{entry['name']} does not suit this log: {error}") from error
    if isinstance(saved._layout, CandidateLayout):
        absent += _absent_from_candidates(saved._layout, rounds.rows)
    if absent:
        notes.append(f"{label} was judged with these fields missing: {checks.listing(absent)}.")
    unused = [arm for arm, column in zip(saved._all_labels, columns) if column < 0]
    if lacked := [arm for arm in unused if arm not in saved._removed]:
        notes.append(
            f"{label} was judged without arms that the log lacks: {checks.listing(lacked)}."
        )
    known = saved._slots, saved._prices, saved
    return Contender(label, saved.agent, own, columns, learns, notes, *known)


def new_contenders(
    entries: list[dict[str, Any]],
    parsed: ParsedLog,
    fields: Fields,
    floor: float | None,
    common: dict[str, Any],
) -> list[Contender]:
    """Each gets the log with tokens if it reads them, and else with their dense form."""
    log = parsed.log
    low, high = float(log.rewards.min()), float(log.rewards.max())
    reward_range = (0.0, 1.0) if low >= 0 and high <= 1 else (low, high + (high == low))
    found, logs, notes = [], {}, []
    for entry in read_entries("agents", entries, read_agents) if entries else ():
        owner = entry.owner
        if not issubclass(owner, Agent) or entry.grid:
            raise ValueError(
                f"{entry.label} must be a subclass of neucb_agents.Agent, with no grid"
            )
        if getattr(owner, "plays_slates", ()):
            raise ValueError(f"A log cannot judge {entry.label}, which picks pairs for duels")
        asked = fields_for(owner, entry.given, fields)
        if asked.as_tokens not in logs:
            own, said = parsed.encoded(asked)
            logs[asked.as_tokens] = replace(
                log, contexts=own.contexts, layout=own.layout, feature_names=None
            )
            notes += said
        own = logs[asked.as_tokens]
        settings = common | {"reward_range": reward_range, "horizon": len(log)} | entry.given
        agent = build_agent(owner, own.contexts, log.num_arms, settings, own.layout)
        if "floor" not in entry.given and agent._has_our_floor():
            agent.settings["floor"] = FLOOR if floor is None else floor
        found.append(Contender(entry.label, agent, own, np.arange(log.num_arms), True))
    for note in dict.fromkeys(notes):
        warnings.warn(note.replace("fields=", "--fields"), DataWarning, stacklevel=1)
    return found


def _absent_from_candidates(layout: CandidateLayout, rows: pd.DataFrame) -> list[str]:
    """List the fields that an agent reads from each candidate, and that none in ``rows`` has."""
    lists = rows[cells.find_column(rows, layout.field)]
    found = pd.DataFrame(columns=list({k for own in lists for i in own for k in records.flat(i)}))
    wanted = layout.item_names
    return [f"{layout.field}.{name}" for name in with_columns(found, wanted) if name not in found]


def _in_its_terms(saved: TableAgent, rounds: ParsedLog, learns: bool) -> tuple[Any, np.ndarray]:
    log = rounds.log
    if isinstance(layout := saved._layout, CandidateLayout):
        own = replace(log, contexts=layout.table(rounds.rows)[0], layout=layout)
        return own, np.arange(log.num_arms)
    labels = list(log.arm_labels or ())
    if learns and saved._removed:
        raise ValueError("it has removed arms, so train it with learn_from_log, not train=true")
    find = cells.Names(labels, blanks=False).find
    columns = [-1 if arm in saved._removed else find(arm) for arm in saved._all_labels]
    for column in sorted(set(range(len(labels))) - set(columns)) if learns else ():
        saved._budget = saved._prices = None  # it has no price for this arm, so all are learnt
        saved.add_arm(labels[column])
        columns.append(column)
    layout = replace(layout, arm_labels=saved._all_labels)
    masks = (uniform(log)[:, columns] > 0) & (np.array(columns) >= 0)
    if not masks.any(1).all():
        raise ValueError("some rounds offer none of its arms. With train=true it gains the log's")
    if (masks.sum(1) <= positions_of(log)).any():
        raise ValueError("some pages have more slots than arms that it knows. Give it train=true")
    # One that only is judged may lack the logged arm, and is asked for nothing but its policy.
    actions = (log.actions[:, None] == columns).argmax(1) if learns else masks.argmax(1)
    about: Any = {"num_arms": len(columns), "masks": masks, "arm_labels": saved._all_labels}
    own = replace(
        log, contexts=layout.contexts(rounds.rows), actions=actions, layout=layout, **about
    )
    return own, np.array(columns)
