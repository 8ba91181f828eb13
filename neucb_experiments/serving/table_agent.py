"""TableAgent is an agent together with its table's encoding: raw rows in, labels out."""

import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from neucb_agents import Agent, Budgeted, Ranker
from neucb_agents.algorithms.making import wrapper_settings
from neucb_agents.algorithms.registry import find
from neucb_agents.core import persistence
from neucb_agents.core.keyed_draws import KeyedDraws, reseed
from neucb_agents.core.new_arm import with_new_arm
from neucb_agents.inputs.weights import checked_weights
from neucb_agents.ope.contexts import pick
from neucb_agents.parts import whole
from neucb_agents.saving import files
from neucb_agents.spaces.env_attributes import read_attribute
from neucb_agents.wrappers.budgeted import LATER
from neucb_envs import Dataset, DataWarning
from neucb_envs.data import cells
from neucb_envs.data.embedding import Embed
from neucb_envs.data.reading import READING_ARGUMENTS, Reading, as_names
from neucb_experiments.encoding.building import build_agent, fields_for
from neucb_experiments.encoding.candidates import (
    MAX_CANDIDATES,
    CandidateLayout,
    candidates_field,
    fit_candidates,
)
from neucb_experiments.encoding.fields import Fields
from neucb_experiments.encoding.layout import Layout, availability_columns, fit_layout
from neucb_experiments.encoding.requests import (
    Offer,
    Played,
    Rows,
    as_list,
    checked_rewards,
    is_one,
    offers,
    to_table,
)
from neucb_experiments.logs.table_log import TableLog
from neucb_experiments.serving import paging, spending
from neucb_experiments.serving.journal import Decision, Journal, decisions_of, pages_of

Labels = Sequence[object]
Device = str | torch.device


class TableAgent:
    """A single agent that answers raw requests.

    ``create`` makes a new one. The constructor wraps an agent that was trained on ``source``,
    which is an env on a table or a log from ``read_log``, and needs that env's ``embed`` again.
    A ``Budgeted`` brings its budget and what it has learnt of costs.

    Rows are one dict, a list of dicts, a DataFrame or a file. Columns are found by name, and others
    are ignored. A missing key is a missing value, and words, tags, ids and categories may be
    new. One dict gets one answer, and anything else an array. ``available`` lists the
    labels that may be chosen, and ``id`` names each request in the log. Further keywords say how to
    read a file, as in ``read_log``. Calls from several threads take turns.

    A choice's random draws depend on the request and its id, so copies of one saved agent choose
    independently unless they are given the very same calls.
    """

    def __init__(
        self, agent: Agent | Budgeted, source: object, *, embed: Embed | None = None
    ) -> None:
        trained, agent = (agent, agent.agent) if isinstance(agent, Budgeted) else (None, agent)
        if isinstance(agent, Ranker):
            raise ValueError("A TableAgent ranks by itself: pass ranker.agent, and call set_slots")
        if getattr(agent, "plays_slates", ()):
            raise ValueError(f"A TableAgent serves no duels, so not {type(agent).__name__}")
        self.agent, self._layout = agent, _layout_of(source)
        if embed is not None:
            self._layout = replace(self._layout, embed=embed)
        self._layout.names  # noqa: B018 (an encoding that lacks its embed says so now)
        self.arm_labels = tuple(getattr(self._layout, "arm_labels", ()))
        self._journal: Journal | None = None
        self._slots: paging.Slots | None = None
        self._lock, self._draws = threading.RLock(), KeyedDraws(agent)
        if agent.stack.vector:
            raise ValueError("A TableAgent needs a single agent: pass agent.replica(i)")
        if self.arm_labels and agent.stack.arms != len(self.arm_labels):
            raise ValueError(f"The agent has {agent.stack.arms} arms, not {len(self.arm_labels)}")
        self._budget = None if trained is None else spending.Budget.after_run(trained)
        self._prices: list[float] | None = trained._arguments()["prices"] if trained else None

    @classmethod
    def create(
        cls,
        arms: Labels | None = None,
        examples: Rows | None = None,
        agent: str | type = "AutoBandit",
        seed: int | None = None,
        *,
        fields: Mapping[str, str] | None = None,
        candidates: str | None = None,
        text: Sequence[str] = (),
        embed: Embed | None = None,
        **settings: Any,
    ) -> Self:
        """Make an agent that has learnt nothing. Further keywords are its settings, like ``floor``.

        ``examples`` are requests, which fix the fields, their kinds and their scales, so give some
        hundreds. Leave out ``arms`` if each brings a list of ``candidates``.

        A note says how the fields are read. ``fields`` overrules that, by mapping a name to
        "number", "category", "text", "tags", "id", "time" or "ignore". A candidate's field is named
        like ``items.title``. ``text`` lists fields of text, and ``embed`` is a function, or the
        name of a sentence-transformers model, that turns a list of texts into vectors.

        ``budget`` and ``prices`` are as in ``set_budget``, unless the agent has such a setting.
        """
        if examples is None:
            raise ValueError("examples must be some requests: a list of dicts, a frame or a file")
        reading = {key: settings.pop(key) for key in READING_ARGUMENTS if key in settings}
        frame, options = to_table(examples, reading), Reading.of(reading)
        frame, owner = frame.drop(columns=list(availability_columns(frame))), find(agent)
        money = _take_budget(owner, settings)
        kinds = dict.fromkeys(as_names(text), "text") | dict(Fields(fields or {}).kinds)
        asked = fields_for(owner, settings, Fields(kinds, embed))
        layout: Layout | CandidateLayout
        wanted = {cells.find_column(frame, name) for name in options.categorical}
        if arms is None:
            field = cells.find_column(frame, candidates) if candidates else candidates_field(frame)
            if not field:
                raise ValueError("Give arms, or examples that have a list of candidate dicts")
            layout, notes = fit_candidates(frame, field, options.decimal, wanted, asked)
            contexts, masks = layout.table(frame)
            count = masks.shape[1]
        elif candidates:
            raise ValueError("Give either arms or candidates, not both")
        else:
            count = len(labels := _distinct(as_list(arms)))
            layout, contexts, notes = fit_layout(
                frame, labels, options.decimal, wanted, True, asked
            )
        for note in notes:
            warnings.warn(note, DataWarning, stacklevel=2)
        made = cls(build_agent(owner, contexts, count, settings | {"seed": seed}, layout), layout)
        made.set_budget(money.get("budget"), money.get("prices"))
        return made

    def act(
        self, rows: Rows, available: Labels | None = None, *, id: object = None, **reading: Any
    ) -> Any:
        """Return the label of the arm to play. A candidate's is its ``id``, or else its place."""
        if self._journal or id is not None or not is_one(rows):
            return self.act_with_propensity(rows, available, id=id, **reading)[0]
        with self._lock, self._booking():
            (offer,) = offers(self._layout, rows, available, reading)
            return offer.labels[self._choose(self._chooser.act, offer).item()]

    def act_with_propensity(
        self, rows: Rows, available: Labels | None = None, *, id: object = None, **reading: Any
    ) -> Any:
        """Return what ``act`` would, and the probability with which each label was chosen."""
        if is_one(rows) and not self._journal and id is None:
            with self._lock, self._booking():
                (offer,) = offers(self._layout, rows, available, reading)
                arm, propensity = self._choose(self._chooser.act_with_propensity, offer)
            return offer.labels[arm.item()], propensity.item()
        labels, propensities = self._pick(rows, None, available, id, reading)
        if is_one(rows):
            return labels.item(), propensities.item()
        return labels[:, 0], propensities[:, 0]

    def rank(
        self,
        rows: Rows,
        k: int | None = None,
        available: Labels | None = None,
        *,
        id: object = None,
        **reading: Any,
    ) -> Any:
        """Return a page: the top ``k`` labels, and each one's probability given those before it.

        ``k`` defaults to the number given to ``set_slots``. With fewer arms on offer the page is
        shorter, and in a batch it ends in None and NaN.
        """
        self._refuse_pages_under_a_budget()
        if k is None and self._slots is None:
            raise ValueError("Say how many slots a page has: give k, or call set_slots")
        if self._slots is not None:
            k = self._slots.count if k is None else k
            if whole("k", k, 1) > self._slots.count:
                raise ValueError(f"k={k} is more than the {self._slots.count} slot(s) of a page")
        self._check_length("k", k)
        labels, propensities = self._pick(rows, k, available, id, reading)
        if is_one(rows):
            is_filled = ~np.isnan(propensities[0])
            return labels[0, is_filled].tolist(), propensities[0, is_filled].tolist()
        return labels, propensities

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
                known = spending.checked_prices(prices, self.arm_labels)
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

    def probabilities(
        self, rows: Rows, available: Labels | None = None, **reading: Any
    ) -> pd.DataFrame:
        """Return each label's probability of being chosen, with a row for each request."""
        with self._lock:
            found = offers(self._layout, rows, available, reading)
            return _frame(found, [self._chooser.probabilities(o.obs, o.mask) for o in found])

    def expected_rewards(self, rows: Rows, **reading: Any) -> pd.DataFrame:
        """Return each label's estimated reward, with a row for each request."""
        with self._lock:
            found = offers(self._layout, rows, None, reading)
            return _frame(found, [self.agent.expected_rewards(offer.obs) for offer in found])

    def update(
        self,
        rows: Rows,
        labels: object,
        rewards: ArrayLike,
        *,
        id: object = None,
        weight: ArrayLike | None = None,
        cost: ArrayLike | None = None,
        **reading: Any,
    ) -> None:
        """Learn from past requests. With their ``id``, the rewards and costs are logged too.

        Under a budget each request needs its ``cost``, unless the arms have known prices. If that
        has yet to arrive, say ``cost="later"``, and give it to ``charge`` when it does.

        A page has a list of labels and a list of rewards. Unless its feedback is "position" or
        "cascade", any of its picks will do, in any order. In the log, each reward goes to the
        decision that chose its label.
        """
        if paging.are_pages(rows, labels, rewards, self._slots):
            self._refuse_pages_under_a_budget()
            if cost is not None:
                raise ValueError("A cost is for a single choice: the cost of a page is not kept")
            return self._learn_pages(rows, labels, rewards, id, weight, reading)
        if is_one(rows) and pd.api.types.is_list_like(labels):
            rows = [rows] * len(labels := as_list(labels))
            if id is not None and not pd.api.types.is_list_like(id):
                id = [id] * len(rows)
        with self._lock:
            found = offers(self._layout, rows, None, reading)
            count = sum(len(offer.rows) for offer in found)
            rewards = checked_rewards(rewards, count)
            ids = None if id is None else self._ids(id, count)
            played = Played.of(found, labels)
            weights = None if weight is None else checked_weights(weight, count)
            given, paid = self._costs(cost, played)
            if ids and self._journal:
                self._journal.add_outcomes(ids, played.labels, reward=rewards, cost=given)
            for offer, own, arms in zip(*played):
                options = {} if weights is None else {"weight": weights[own]}
                at = slice(None) if offer.is_batch else 0
                self.agent.update(offer.obs, arms[at], rewards[own][at], offer.mask, **options)
            self._settle(played, paid)

    def charge(
        self, rows: Rows, labels: object, costs: ArrayLike, *, id: object = None, **reading: Any
    ) -> None:
        """Give the costs of past requests, before or after an ``update`` with ``cost="later"``.

        With their ``id``, the costs are logged too.
        """
        with self._lock:
            played = Played.of(offers(self._layout, rows, None, reading), labels)
            paid = spending.checked_costs(costs, len(played.labels))
            if id is not None and (ids := self._ids(id, len(paid))) and self._journal:
                self._journal.add_outcomes(ids, played.labels, cost=paid)
            self._settle(played, paid)

    def add_arm(self, label: object, price: float | None = None) -> None:
        """Add an arm, of which nothing is known yet. ``agent`` is then a new object.

        It has a ``price`` if the other arms do.
        """
        with self._lock:
            if isinstance(self._layout, CandidateLayout):
                raise ValueError("Requests bring their own candidates: add the item to those")
            labels = _distinct([*self.arm_labels, label], len(self.arm_labels))
            if (price is None) != (self._prices is None):
                have = "no prices" if self._prices is None else "prices"
                raise ValueError(
                    f"Give a new arm a price= if the others have one. They have {have}"
                )
            prices = self._prices and [*self._prices, spending.amount("price", price)]
            grown = with_new_arm(self.agent)
            if (old := self._budget) is not None:
                self._budget = spending.Budget(grown, old.budget, prices, False)
                self._budget.carry_on(old)
            self.agent, self._prices = grown, prices
            self._layout, self.arm_labels = replace(self._layout, arm_labels=labels), tuple(labels)

    def log_to(self, path: str | os.PathLike | None, *, sync: bool = False) -> None:
        """Append each decision to this JSON Lines file before answering. None stops the logging.

        ``sync`` waits for the disk, so that the lines also outlive a power cut.
        """
        with self._lock:
            self._journal = None if path is None else Journal(path, sync)

    def log_reward(self, id: object, reward: ArrayLike, *, cost: ArrayLike | None = None) -> None:
        """Log the rewards of one or more decisions, and any costs, without learning from them.

        A page's id takes a list of rewards from the top, and ``ID#2`` is its second slot alone.
        """
        with self._lock:
            ids = self._ids(id, len(as_list(id)))
            if ids and not pd.api.types.is_list_like(id) and len(as_list(reward)) > 1:
                ids = paging.slot_ids(ids[0], len(as_list(reward)), self._slots)
            if self._journal:
                rewards = checked_rewards(reward, len(ids))
                if self._slots:
                    self._slots.feedback.check(rewards)
                costs = None if cost is None else spending.checked_costs(cost, len(ids))
                self._journal.add_outcomes(ids, reward=rewards, cost=costs)

    def save(self, path: str | os.PathLike) -> None:
        """Write one file, which ``neucb_agents.load`` also opens as the bare agent."""
        with self._lock:
            about, tensors = persistence.encode(self.agent)
            about["table"] = asdict(replace(self._layout, embed=None))
            if self._slots:
                about["slots"], own = self._slots.encoded()
                tensors |= own
            if self._budget or self._prices:
                about["spending"] = {"budget": self.budget, "prices": self._prices}
                tensors |= self._budget.encoded() if self._budget else {}
        files.write(path, about, tensors)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike,
        device: Device = "cpu",
        network: Any = None,
        *,
        seed: int | None = None,
        embed: Embed | None = None,
        **code: Any,
    ) -> Self:
        """Read what ``save`` or ``neucb ope`` wrote. The agent logs nothing until ``log_to``.

        With a ``seed``, it makes draws of its own, even for the same requests and ids. If it was
        made with ``embed``, pass that again: a file runs no code, and fetches no model.
        """
        about, tensors = encoded = files.read(path)
        if (table := about.get("table")) is None:
            raise ValueError(f"{path} holds an agent with no table encoding: use neucb_agents.load")
        owner, code = code.pop("agent_class", None), code | {"network": network}
        agent = persistence.decode(encoded, path, Agent, owner, device, code)[0]
        if seed is not None:
            reseed(agent, whole("seed", seed, 0))
        layout = CandidateLayout(**table) if "field" in table else Layout(**table)
        loaded = cls(agent, layout, embed=embed)
        loaded._slots = paging.Slots.decoded(about["slots"], tensors) if "slots" in about else None
        if money := about.get("spending"):
            prices = money["prices"] and dict(zip(loaded.arm_labels, money["prices"]))
            loaded.set_budget(money["budget"], prices)
        if loaded._budget:
            loaded._budget.decode(tensors)
        return loaded

    def __repr__(self) -> str:
        budget = f", budget={self.budget:g}" if self._budget else ""
        return f"TableAgent({list(self.arm_labels) or 'candidates'}, {self.agent!r}{budget})"

    def __reduce__(self) -> tuple[object, ...]:
        state = {"_slots": self._slots, "_budget": self._budget, "_prices": self._prices}
        return type(self), (self.agent, replace(self._layout)), state

    @property
    def _chooser(self) -> Agent | Budgeted:
        return self.agent if self._budget is None else self._budget.around(self.agent)

    def _booking(self) -> AbstractContextManager[None]:
        return nullcontext() if self._budget is None else self._budget.booking()

    def _refuse_pages_under_a_budget(self) -> None:
        if self._budget is not None:
            raise ValueError(f"{spending.NO_PAGES}. set_budget(None) lifts it")

    def _costs(self, cost: Any, played: Played) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Give the costs that an update brings, and those to book, which may be known prices."""
        if isinstance(cost, str) and cost == LATER:
            return None, None
        if cost is not None:
            return (given := spending.checked_costs(cost, len(played.labels))), given
        if self._budget is None:
            return None, None
        if self._prices is None:
            raise ValueError(
                "The request's cost is missing. Give update cost=, or cost='later' and then call"
                " charge, or give set_budget the prices"
            )
        return None, np.take(self._prices, np.concatenate(played.arms))

    def _settle(self, played: Played, paid: np.ndarray | None) -> None:
        if self._budget is not None and paid is not None:
            for offer, own, arms in zip(*played):
                at = slice(None) if offer.is_batch else 0
                self._budget.charge(offer.obs, arms[at], paid[own][at])

    def _pick(
        self, rows: Rows, k: int | None, available: object, id: object, reading: dict[str, Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Choose and log. Return labels and propensities, each of shape ``(requests, k or 1)``."""
        with self._lock, self._booking():
            found = offers(self._layout, rows, available, reading)
            ids, agent = self._ids(id, sum(len(offer.rows) for offer in found)), self.agent
            labels, propensities = [], []
            decisions: list[Decision] = []
            for offer in found:
                mine, ids = ids[: len(offer.rows)], ids[len(offer.rows) :]
                if k is None:
                    picks = self._choose(self._chooser.act_with_propensity, offer, mine)
                else:
                    picks = paging.fill(offer, k, partial(self._rank, offer, mine))
                arms, own = (np.reshape(part, (len(offer.rows), -1)) for part in picks)
                labels.append(np.fromiter([*offer.labels, None], object)[arms])  # EMPTY is last
                propensities.append(own)
                if self._journal and k is None:
                    money = self.budget, self._prices
                    decisions += decisions_of(self._layout, offer, mine, (arms, own), *money)
                elif self._journal:
                    feedback = self._slots.kind if self._slots else None
                    decisions += pages_of(self._layout, offer, mine, (arms, own), feedback)
            if self._journal:
                floor = 0.0 if agent._floor is None else float(f"{agent._floor.item():.6g}")
                self._journal.add_decisions(decisions, floor)
        return np.concatenate(labels), np.concatenate(propensities)

    def _check_length(self, name: str, slots: Any) -> None:
        """Refuse a page that no request could fill."""
        if whole(name, slots, 1) > (most := len(self.arm_labels) or MAX_CANDIDATES):
            raise ValueError(f"{name}={slots} is more than the {most:,} arms that there can be")

    def _rank(self, offer: Offer, ids: list[str], rows: np.ndarray | None, k: int) -> Any:
        if rows is not None:
            offer, ids = offer.part(rows), [ids[row] for row in rows] if ids else []
        return self._choose(partial(self.agent.rank, k=k), offer, ids, k)

    def _learn_pages(
        self, rows: Rows, labels: object, rewards: object, id: object, weight: Any, reading: dict
    ) -> None:
        with self._lock:
            found = offers(self._layout, rows, None, reading)
            if is_one(rows):
                labels, rewards = [labels], [rewards]
            pages = paging.read_pages(found, labels, rewards, self._slots)
            weights = None if weight is None else checked_weights(weight, len(pages))
            if id is not None and (ids := self._ids(id, len(pages))) and self._journal:
                self._journal.add_outcomes(
                    [own for own, page in zip(ids, pages) for _ in page.arms],
                    [label for page in pages for label in page.labels],
                    reward=np.concatenate([page.rewards for page in pages]),
                )
            for number, page in enumerate(pages):
                options = {} if weights is None else {"weight": weights[number]}
                for arm, reward in paging.seen_slots(self.agent, page, self._slots):
                    self.agent.update(page.offer.obs, arm, reward, page.offer.mask, **options)

    def _choose(
        self, verb: Callable[..., Any], offer: Offer, ids: Sequence[str] = (), picks: int = 1
    ) -> Any:
        """Call one of the agent's verbs, with draws that depend on the requests and their ids."""
        if not self._draws.fits(self.agent):
            self._draws = KeyedDraws(self.agent)
        keys, choose = offer.keys(ids), self._draws.choose
        if self._budget is None or not offer.is_batch:
            return choose(keys, picks, verb, offer.obs, offer.mask)
        rounds = enumerate(zip(keys, offer.allowed()))  # each moves the price for the next
        answers = [
            choose([key], 1, verb, pick(offer.obs, row), mask) for row, (key, mask) in rounds
        ]
        return np.array(answers) if np.isscalar(answers[0]) else tuple(map(np.array, zip(*answers)))

    def _ids(self, id: object, count: int) -> list[str]:
        if self._journal is None and id is not None:
            raise ValueError("An id is for the log: call log_to first")
        ids = [] if id is None else list(map(_id_text, as_list(id)))
        if self._journal and len(ids) != count:
            raise ValueError(f"The log needs an id= for each of the {count} request(s)")
        return ids


def _take_budget(owner: type, settings: dict[str, Any]) -> dict[str, Any]:
    """Take ``budget`` and ``prices`` out of the settings, unless they are the agent's own."""
    given = [key for key in ("budget", "prices") if key in settings]
    ours = [key for key in given if key in wrapper_settings(owner)]
    if ours and ours != given:
        raise ValueError(
            f"{owner.__name__} has a setting of its own named {({*given} - {*ours}).pop()}. To"
            " limit its spending, create it and then call set_budget(budget, prices)"
        )
    return {key: settings.pop(key) for key in ours}


def _frame(found: list[Offer], values: list[np.ndarray]) -> pd.DataFrame:
    parts = [pd.DataFrame(np.atleast_2d(v), columns=list(o.labels)) for o, v in zip(found, values)]
    return parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)


def _id_text(id: object) -> str:
    """The id 5.0 is written as 5, since a merge in pandas turns whole numbers into floats."""
    return str(int(id) if isinstance(id, float) and id.is_integer() else id)


def _distinct(arms: Labels, known: int = 0) -> list[str]:
    """Return the labels as text. Past the first ``known``, none may be blank or like another."""
    labels = [str(label) for label in arms]
    keys = list(map(cells.key, labels))
    for place in range(known, len(labels)):
        if arms[place] is None or not keys[place] or pd.api.types.is_list_like(arms[place]):
            raise ValueError(f"An arm's label must be a text or a number, not {arms[place]!r}")
        if (first := keys.index(keys[place])) < place:
            pair = f"{labels[place]!r} is too like {labels[first]!r}"
            raise ValueError(f"Each arm needs a label of its own, but {pair}")
    if len(labels) < 2:
        raise ValueError(f"arms must be a list of at least two labels, not {arms}")
    return labels


def _layout_of(source: object) -> Layout | CandidateLayout:
    if isinstance(source, Layout | CandidateLayout | TableLog):
        return source.layout if isinstance(source, TableLog) else source
    dataset = read_attribute(source, "dataset") if hasattr(source, "unwrapped") else None
    if not isinstance(dataset, Dataset):
        raise ValueError("source must be an env on a table of contexts, or a log from read_log")
    return Layout(dataset.encoding, read_attribute(source, "arm_labels"))
