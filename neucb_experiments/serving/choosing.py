"""A TableAgent's verbs that answer requests."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from neucb_agents import Agent, Budgeted
from neucb_agents.core.keyed_draws import KeyedDraws
from neucb_agents.ope.contexts import pick
from neucb_agents.parts import whole
from neucb_envs import checks
from neucb_experiments.encoding.requests import Offer, Rows, is_one, offers
from neucb_experiments.serving import paging
from neucb_experiments.serving.base import Base, Labels
from neucb_experiments.serving.journal import Decision, decisions_of, pages_of


class Choosing(Base):
    """Chooses arms and pages, and logs each decision."""

    def act(
        self, rows: Rows, available: Labels | None = None, *, id: object = None, **reading: Any
    ) -> Any:
        """Return the label of the arm to play. A candidate's is its ``id``, or else its place."""
        if self._journal or id is not None or not is_one(rows):
            return self.act_with_propensity(rows, available, id=id, **reading)[0]
        with self._lock, self._booking():
            (offer,) = self._offers(rows, available, reading)
            return offer.labels[self._choose(self._chooser.act, offer).item()]

    def act_with_propensity(
        self, rows: Rows, available: Labels | None = None, *, id: object = None, **reading: Any
    ) -> Any:
        """Return what ``act`` would, and the probability with which each label was chosen."""
        if is_one(rows) and not self._journal and id is None:
            with self._lock, self._booking():
                (offer,) = self._offers(rows, available, reading)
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

    def probabilities(
        self, rows: Rows, available: Labels | None = None, **reading: Any
    ) -> pd.DataFrame:
        """Return each label's probability of being chosen, with a row for each request."""
        with self._lock:
            found = self._offers(rows, available, reading)
            values = [self._chooser.probabilities(offer.obs, offer.mask) for offer in found]
            return _frame(found, values, self._removed)

    def expected_rewards(self, rows: Rows, **reading: Any) -> pd.DataFrame:
        """Return each label's estimated reward, with a row for each request."""
        with self._lock:
            found = offers(self._layout, rows, None, reading)
            values = [self.agent.expected_rewards(offer.obs) for offer in found]
            return _frame(found, values, self._removed)

    @property
    def _chooser(self) -> Agent | Budgeted:
        return self.agent if self._budget is None else self._budget.around(self.agent)

    def _offers(self, rows: Rows, available: object, reading: dict[str, Any]) -> list[Offer]:
        """Encode requests, and mask out the arms that were removed."""
        found = offers(self._layout, rows, available, reading)
        if not self._removed:
            return found
        (offer,) = found
        if not (allowed := offer.allowed() & self._in_use).any(1).all():
            removed = checks.listing(self._removed)
            raise ValueError(f"A request has no available arm, since these are removed: {removed}")
        return [offer._replace(mask=allowed if offer.is_batch else allowed[0])]

    def _booking(self) -> AbstractContextManager[None]:
        return nullcontext() if self._budget is None else self._budget.booking()

    def _pick(
        self, rows: Rows, k: int | None, available: object, id: object, reading: dict[str, Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Choose and log. Return labels and propensities, each of shape ``(requests, k or 1)``."""
        with self._lock, self._booking():
            found = self._offers(rows, available, reading)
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

    def _rank(self, offer: Offer, ids: list[str], rows: np.ndarray | None, k: int) -> Any:
        if rows is not None:
            offer, ids = offer.part(rows), [ids[row] for row in rows] if ids else []
        return self._choose(partial(self.agent.rank, k=k), offer, ids, k)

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


def _frame(found: list[Offer], values: list[np.ndarray], removed: Sequence[str]) -> pd.DataFrame:
    parts = [pd.DataFrame(np.atleast_2d(v), columns=list(o.labels)) for o, v in zip(found, values)]
    frame = parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)
    return frame.drop(columns=list(removed)) if removed else frame
