"""What a TableAgent holds, and how its pages, its budget and its log are set."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neucb_agents import Agent, Budgeted, Ranker
from neucb_agents.core.keyed_draws import KeyedDraws
from neucb_agents.parts import whole
from neucb_agents.spaces.env_attributes import read_attribute
from neucb_envs import Dataset
from neucb_envs.data.embedding import Embed
from neucb_experiments.encoding.candidates import MAX_CANDIDATES, CandidateLayout
from neucb_experiments.encoding.layout import Layout
from neucb_experiments.encoding.requests import as_list
from neucb_experiments.logs.table_log import TableLog
from neucb_experiments.serving import paging, spending
from neucb_experiments.serving.backlog import Backlog
from neucb_experiments.serving.journal import Journal
from neucb_experiments.serving.marks import Marks

Labels = Sequence[object]


class Base:
    """The state that all of a TableAgent's verbs share."""

    def __init__(
        self, agent: Agent | Budgeted, source: object, *, embed: Embed | None = None
    ) -> None:
        trained, agent = (agent, agent.agent) if isinstance(agent, Budgeted) else (None, agent)
        if isinstance(agent, Ranker):
            raise ValueError("A TableAgent ranks by itself: pass ranker.agent, and call set_slots")
        if getattr(agent, "plays_slates", ()):
            raise ValueError(f"A TableAgent serves no duels, so not {type(agent).__name__}")
        self.agent, layout = agent, _layout_of(source)
        self._set_layout(layout if embed is None else replace(layout, embed=embed))
        self._layout.names  # noqa: B018 (an encoding that lacks its embed says so now)
        self._journal: Journal | None = None
        self._slots: paging.Slots | None = None
        self._lock, self._draws = threading.RLock(), KeyedDraws(agent)
        self._file_lock = threading.RLock()  # taken first, and held while others are answered
        self._source = "", ""  # the file last loaded, and its stamp
        self._backlog: Backlog | bytes = b""  # it stays packed in a worker
        self._marks = Marks()
        if agent.stack.vector:
            raise ValueError("A TableAgent needs a single agent: pass agent.replica(i)")
        if self._all_labels and agent.stack.arms != len(self._all_labels):
            raise ValueError(f"The agent has {agent.stack.arms} arms, not {len(self._all_labels)}")
        self._budget = None if trained is None else spending.Budget.after_run(trained)
        self._prices: list[float] | None = trained._arguments()["prices"] if trained else None

    def set_slots(self, slots: int, feedback: str = "each", position_bias: Any = None) -> None:
        """Say how many slots a page has at most, and how users read them, as for a ``Ranker``.

        Under "position" or "cascade", ``update`` takes whole pages, and learns from the slots that
        were seen. The agent keeps what it has learnt, but any position bias is learnt afresh.
        """
        self._check_length("slots", slots)
        with self._lock:
            self._refuse_pages_under_a_budget()
            self._slots = paging.Slots(slots, feedback, position_bias)

    def set_budget(self, budget: float | None, prices: Mapping[Any, float] | None = None) -> None:
        """Say what a request may cost on average from now on. None lifts the budget.

        ``prices`` maps each fixed arm's label to its known price, and holds until it is given
        again. Without prices, the costs are learnt from those given to ``update`` and ``charge``.
        A cut drops any savings. Lifting the budget also drops its debts and the learnt costs.
        """
        with self._lock:
            known = self._prices
            if prices is not None:
                known = spending.checked_prices(prices, self._all_labels, self._removed)
            spending.require_affordable(budget, known, self._layout)
            if budget is None:
                self._budget = None
            elif self._slots is not None:
                raise ValueError(f"{spending.NO_PAGES}, and this agent has had set_slots")
            elif self._budget is None:
                self._budget = spending.Budget(self.agent, budget, known, not self.arm_labels)
            else:
                self._budget.change(budget, known)
            self._prices = known

    @property
    def budget(self) -> float | None:
        """What a request may cost on average, or None if there is no limit."""
        budget = self._budget
        return None if budget is None else budget.budget

    @property
    def position_bias(self) -> np.ndarray | None:
        """How often each slot is seen, with the first at 1. It is None before ``set_slots``."""
        with self._lock:
            return None if self._slots is None else self._slots.feedback.position_bias[0]

    def log_to(self, path: str | os.PathLike | None, *, sync: bool = False) -> None:
        """Append each decision to this JSON Lines file before answering. None stops the logging.

        ``sync`` waits for the disk, so that the lines also outlive a power cut.
        """
        with self._lock:
            self._journal = None if path is None else Journal(path, sync)

    def _set_layout(self, layout: Layout | CandidateLayout) -> None:
        self._layout, self._all_labels = layout, tuple(getattr(layout, "arm_labels", ()))
        self._removed = tuple(getattr(layout, "removed", ()))
        self.arm_labels = tuple(arm for arm in self._all_labels if arm not in self._removed)
        self._in_use = np.array([arm not in self._removed for arm in self._all_labels])

    def _refuse_pages_under_a_budget(self) -> None:
        if self._budget is not None:
            raise ValueError(f"{spending.NO_PAGES}. set_budget(None) lifts it")

    def _check_length(self, name: str, slots: Any) -> None:
        """Refuse a page that no request could fill."""
        if whole(name, slots, 1) > (most := len(self._all_labels) or MAX_CANDIDATES):
            raise ValueError(f"{name}={slots} is more than the {most:,} arms that there can be")

    def _ids(self, id: object, count: int) -> list[str]:
        if self._journal is None and id is not None:
            raise ValueError("An id is for the log: call log_to first")
        ids = [] if id is None else list(map(_id_text, as_list(id)))
        if self._journal and len(ids) != count:
            raise ValueError(f"The log needs an id= for each of the {count} request(s)")
        return ids


def _id_text(id: object) -> str:
    """The id 5.0 is written as 5, since a merge in pandas turns whole numbers into floats."""
    return str(int(id) if isinstance(id, float) and id.is_integer() else id)


def _layout_of(source: object) -> Layout | CandidateLayout:
    if isinstance(source, Layout | CandidateLayout | TableLog):
        return source.layout if isinstance(source, TableLog) else source
    dataset = read_attribute(source, "dataset") if hasattr(source, "unwrapped") else None
    if not isinstance(dataset, Dataset):
        raise ValueError("source must be an env on a table of contexts, or a log from read_log")
    return Layout(dataset.encoding, read_attribute(source, "arm_labels"))
