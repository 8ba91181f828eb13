"""Tells which outcomes in a log an agent has learnt already, because its ``update`` logged them.

Each live copy of an agent takes a name, and marks the lines of its nth call ``NAME:n``. It is saved
with the last n of that name, and of the names of the copies that it came from. So what a worker
learnt is new to the trainer, and what a killed process learnt after its last save is new again.
"""

import os
import secrets


class Marks:
    def __init__(self, counts: dict[str, int] | None = None) -> None:
        self.counts = dict(counts or {})
        self._name, self._process = "", 0

    def take(self) -> str:
        """Give the mark for the lines of one call."""
        if self._process != os.getpid():  # a fork is another copy
            self._name, self._process = secrets.token_hex(6), os.getpid()
        self.counts[self._name] = count = self.counts.get(self._name, 0) + 1
        return f"{self._name}:{count}"

    def __contains__(self, mark: str) -> bool:
        name, _, count = mark.partition(":")
        return count.isdecimal() and int(count) <= self.counts.get(name, 0)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.counts,)
