"""A TableAgent's verbs that take rewards and costs."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from neucb_agents.inputs.weights import checked_weights
from neucb_agents.wrappers.budgeted import LATER
from neucb_experiments.encoding.requests import (
    Played,
    Rows,
    as_list,
    checked_rewards,
    is_one,
    offers,
)
from neucb_experiments.serving import paging, spending
from neucb_experiments.serving.base import Base


class Learning(Base):
    """Learns from outcomes, and logs them."""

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
                outcomes = {"reward": rewards, "cost": given, "weight": weights}
                self._journal.add_outcomes(ids, played.labels, self._marks.take(), **outcomes)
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
                self._journal.add_outcomes(ids, played.labels, self._marks.take(), cost=paid)
            self._settle(played, paid)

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
                lengths = [len(page.arms) for page in pages]
                self._journal.add_outcomes(
                    [own for own, page in zip(ids, pages) for _ in page.arms],
                    [label for page in pages for label in page.labels],
                    self._marks.take(),
                    reward=np.concatenate([page.rewards for page in pages]),
                    weight=None if weights is None else weights.repeat(lengths),
                )
            for number, page in enumerate(pages):
                options = {} if weights is None else {"weight": weights[number]}
                for arm, reward in paging.seen_slots(self.agent, page, self._slots):
                    self.agent.update(page.offer.obs, arm, reward, page.offer.mask, **options)
