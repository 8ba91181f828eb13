"""Lets a TableAgent learn from the logs of the workers that serve its copies."""

import json
import math
import time
import warnings
from numbers import Real
from typing import Any

import numpy as np

from neucb_envs import DataWarning
from neucb_experiments.encoding.requests import Offer, offers
from neucb_experiments.serving import paging
from neucb_experiments.serving.backlog import COST, Backlog, Round
from neucb_experiments.serving.base import Base
from neucb_experiments.serving.lines import Notes
from neucb_experiments.serving.log_files import Paths


class Training(Base):
    """Learns from logs."""

    def learn_from_log(
        self, path: Paths, wait: float = 3600, missing_reward: float | None = 0
    ) -> int:
        """Learn once from each logged round, and return how many were new. A page is one round.

        ``path`` is a log, a pattern like ``"logs/*.jsonl*"``, or a list of them. Rounds are learnt
        in the order of their decisions. One that lacks its reward holds back those after it until
        it is ``wait`` seconds old. It then counts as ``missing_reward``, or if that is None, is
        skipped.

        ``save`` keeps the place in the logs, and the rounds that wait. A ``DataWarning`` counts
        whatever had to be left out, and another says when rewards have stopped arriving.
        """
        self._check_training(wait, missing_reward)
        notes, count, outage = Notes(), 0, ""
        with self._lock:
            if not isinstance(backlog := self._backlog, Backlog):
                self._backlog = backlog = Backlog.unpacked(backlog) if backlog else Backlog()
            now = time.time()  # before reading, so that every reward logged by then is seen
            lines, files = backlog.files.read(path, now, notes)
            backlog.add(lines, self._marks, notes)
            backlog.files = files
            del lines  # so that each round's text is freed as it is learnt
            needs_costs = self._budget is not None and self._prices is None
            for own in backlog.due(now - wait, needs_costs, notes):
                record = json.loads(own.text)
                self._require_slots(record.get("feedback"))
                try:
                    count += self._learn_round(own, record, missing_reward, notes)
                except (ValueError, TypeError) as error:
                    what = "round(s) do not suit this agent, and were left out"
                    notes.add(what, f"{own.id!r}: {error}")
                backlog.silence.add(any(reward is not None for reward in own.rewards))
                if backlog.silence.is_outage:
                    outage = backlog.silence.warning(missing_reward)
            backlog.forget(now - wait, self._marks, notes)
        notes.warn()
        if outage:
            warnings.warn(outage, DataWarning, stacklevel=2)
        return count

    def _check_training(self, wait: Any, missing: Any) -> None:
        if not (isinstance(wait, Real) and 0 <= float(wait) < math.inf):
            raise ValueError(f"wait must be a finite number of seconds, at least 0, not {wait!r}")
        if missing is not None:
            if not (isinstance(missing, Real) and abs(float(missing)) < 1e15):
                raise ValueError(f"missing_reward must be a finite number or None, not {missing!r}")
            if self._slots:
                self._slots.feedback.check(np.array([missing]))

    def _require_slots(self, feedback: object) -> None:
        if feedback in ("position", "cascade") and self._slots is None:
            raise ValueError(
                f"The log has pages with feedback={feedback!r}, whose slots were not all seen."
                " Call set_slots as the workers did, and then learn_from_log again"
            )

    def _learn_round(
        self, own: Round, record: dict[str, Any], missing: float | None, notes: Notes
    ) -> bool:
        """Learn what is new of one round, and say if any reward was."""
        rewards = [missing if reward is None else reward for reward in own.rewards]
        new = [i for i, reward in enumerate(rewards) if reward is not None and i not in own.taught]
        slots = self._slots if own.is_page and self._slots and self._slots.kind != "each" else None
        if slots and len(new) < len(rewards):  # such a page is learnt from whole, or not at all
            new = []
        if not new and self._budget is None:
            return False
        (offer,) = offers(self._layout, record["request"], None, {})
        offer = offer.part(0)
        arms = offer.arms(own.labels)
        if slots and new:
            (page,) = paging.read_pages([offer], [own.labels], [rewards], slots)
            lessons = paging.seen_slots(self.agent, page, slots)
        else:
            lessons = ((arms[slot], float(rewards[slot] or 0)) for slot in new)
        options = {} if own.weight is None else {"weight": own.weight}
        for arm, reward in lessons:
            self.agent.update(offer.obs, arm, reward, offer.mask, **options)
        if not own.is_page:
            self._learn_cost(own, offer, arms[0], notes)
        return bool(new)

    def _learn_cost(self, own: Round, offer: Offer, arm: int, notes: Notes) -> None:
        if self._budget is None or COST in own.taught:
            return
        if own.cost is not None:
            self._budget.charge(offer.obs, arm, own.cost)
        elif self._prices is None:
            notes.add("round(s) had no cost when their wait was over", repr(own.id))
        elif not own.taught:  # or else its update has booked the price
            self._budget.charge(offer.obs, arm, self._prices[arm])
