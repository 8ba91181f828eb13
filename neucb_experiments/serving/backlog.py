"""Holds the rounds that a trainer has read, joins outcomes to them, and releases them in order.

Rounds leave in the order of their decisions. If each left as soon as its reward came, an agent
would learn the clicks at once and the misses an hour later, and so overrate whatever it had
tried of late.
"""

import bisect
import heapq
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, field
from itertools import pairwise
from operator import attrgetter
from typing import Self

from neucb_experiments.serving.lines import Choice, Notes, Outcome
from neucb_experiments.serving.log_files import SKEW, LogFiles, Place
from neucb_experiments.serving.marks import Marks
from neucb_experiments.serving.silence import Silence

COST = -1
"""Stands for the cost, among the slots of a round."""

_RETRY_SECONDS = 60.0
_time = attrgetter("time")


@dataclass(slots=True, order=True)
class Round:
    """A decision with the outcomes that have come. Its ``text`` is dropped once it is learnt."""

    time: float
    number: int
    id: str
    labels: list[str]
    is_page: bool
    text: str
    checksum: int
    rewards: list[float | None]
    cost: float | None = None
    weight: float | None = None
    taught: list[int] = field(default_factory=list)
    """The slots whose outcomes the agent learnt as it logged them."""

    is_retried: bool = False

    @property
    def was_never_served(self) -> bool:
        return self.is_retried and self.cost is None and set(self.rewards) == {None}


class Backlog:
    """A trainer's place in its logs. It remembers a round for as long as the wait, and no more."""

    def __init__(self) -> None:
        self.files, self.silence = LogFiles(), Silence()
        self._waiting: list[Round] = []  # both are heaps
        self._learnt: list[Round] = []
        self._by_id: dict[str, list[Round]] = {}
        self._strays: list[Outcome] = []
        self._count = 0

    def add(self, lines: Iterable[Choice | Outcome], marks: Marks, notes: Notes) -> None:
        ordered = sorted([*self._strays, *lines], key=_time)
        for choice in (line for line in ordered if isinstance(line, Choice)):
            self._add_choice(choice)
        outcomes = (line for line in ordered if isinstance(line, Outcome))
        self._strays = [own for own in outcomes if not self._join(own, own.mark in marks, notes)]

    def due(self, cutoff: float, needs_costs: bool, notes: Notes) -> Iterator[Round]:
        """Yield rounds up to the first that lacks an outcome, and was decided after ``cutoff``.

        A round counts as learnt when the next is asked for, so one that raises is kept.
        """
        while self._waiting:
            first = self._waiting[0]
            lacks_cost = needs_costs and first.cost is None and not first.is_page
            if first.was_never_served:
                notes.add("decision(s) were retried, and only the last try counts", repr(first.id))
            elif first.time <= cutoff or not (lacks_cost or None in first.rewards):
                yield first
            else:
                return
            first.text = ""
            heapq.heappush(self._learnt, heapq.heappop(self._waiting))

    def forget(self, cutoff: float, marks: Marks, notes: Notes) -> None:
        """Drop the learnt rounds, and the outcomes with no decision, whose wait is over."""
        while self._learnt and self._learnt[0].time <= cutoff:
            same = self._by_id[(old := heapq.heappop(self._learnt)).id]
            same.remove(old)
            if not same:
                del self._by_id[old.id]
        for stray in (own for own in self._strays if own.time <= cutoff and own.mark not in marks):
            notes.add(
                "reward(s) or cost(s) were left out, as they came after the wait, or no decision"
                " has their id and label",
                repr(stray.id),
            )
        self._strays = [stray for stray in self._strays if stray.time > cutoff]

    def packed(self) -> bytes:
        rounds = list(map(attrgetter(*Round.__slots__), [*self._waiting, *self._learnt]))
        parts = [self.files.places, self.files.stamps, rounds, self._strays, self._count]
        return zlib.compress(json.dumps([*parts, astuple(self.silence)]).encode(), 1)

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        made = cls()
        places, stamps, rounds, strays, made._count, silence = json.loads(zlib.decompress(packed))
        made.silence = Silence(*silence)
        made.files.places = {first: Place(*place) for first, place in places.items()}
        made.files.stamps = {path: tuple(own) for path, own in stamps.items()}
        made._strays = [Outcome(*stray) for stray in strays]
        for own in sorted(Round(*fields) for fields in rounds):
            (made._waiting if own.text else made._learnt).append(own)
            made._by_id.setdefault(own.id, []).append(own)
        return made

    def _add_choice(self, choice: Choice) -> None:
        same, checksum = self._by_id.setdefault(choice.id, []), zlib.crc32(choice.text.encode())
        place = bisect.bisect(same, choice.time, key=_time)
        if place and same[place - 1].checksum == checksum:  # the very line, in another file
            return
        self._count += 1
        new = Round(choice.time, self._count, *choice[1:], checksum, [None] * len(choice.labels))
        same.insert(place, new)
        for earlier, later in pairwise(same[max(place - 1, 0) : place + 2]):
            if earlier.text and later.text and later.time - earlier.time <= _RETRY_SECONDS:
                first, second = (json.loads(own.text)["request"] for own in (earlier, later))
                earlier.is_retried |= first == second
        heapq.heappush(self._waiting, new)

    def _join(self, outcome: Outcome, is_taught: bool, notes: Notes) -> bool:
        """Give an outcome to its round. Say if it has one."""
        if (found := self._owner(outcome)) is None:
            return False
        owner, slot = found
        reward = owner.rewards[slot] if outcome.reward is None else outcome.reward
        if not owner.text:
            if reward != owner.rewards[slot] and not is_taught:
                what = "reward(s) were left out, as their round had been learnt with another"
                notes.add(what, repr(outcome.id))
            return True
        if outcome.reward is not None:
            owner.rewards[slot], owner.weight = reward, outcome.weight
            owner.taught += [slot] * is_taught
        if outcome.cost is not None:
            owner.cost = outcome.cost
            owner.taught += [COST] * is_taught
        return True

    def _owner(self, outcome: Outcome) -> tuple[Round, int] | None:
        """Find the latest decision before an outcome that fits it, and the slot that it is for."""
        for own in self._near(outcome.id, outcome):
            if outcome.label in own.labels:
                return own, own.labels.index(outcome.label)
            if outcome.label is None and len(own.labels) == 1:
                return own, 0
        page, _, number = outcome.id.rpartition("#")
        slot = int(number) - 1 if number.isdecimal() and len(number) < 6 else -1
        for own in self._near(page, outcome) if slot >= 0 else ():
            if own.is_page and slot < len(own.labels) and outcome.label in (None, own.labels[slot]):
                return own, slot
        return None

    def _near(self, id: str, outcome: Outcome) -> Iterator[Round]:
        """Yield an id's rounds back from the outcome's time, and then the next, if clocks allow."""
        same = self._by_id.get(id, [])
        place = bisect.bisect(same, outcome.time, key=_time)
        yield from (same[earlier] for earlier in reversed(range(place)))
        for own in same[place : place + 1]:
            if own.time - outcome.time <= SKEW or not outcome.has_time:
                yield own
