"""What both of Vowpal Wabbit's formats are parsed into."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from neucb_envs.data.dataset import MAX_ROW_BYTES
from neucb_envs.data.text import blocks

Key: TypeAlias = tuple[str, str | None]
"""A feature's field, such as "user.city", and its text if it is written as ``city=Oslo``."""

Features: TypeAlias = dict[Key, float | str | list[float]]
"""Each feature's value. A ``_text`` and an array of numbers stay whole."""

TAG, EVAL, TIME = "_tag", "_eval", "Timestamp"
EXTRAS = (TAG, EVAL, TIME)
"""These columns are no features, but may be named as the policy, the group or the time."""

KINDS = {"ccb": "conditional bandits (CCB)", "slates": "slates", "ca": "continuous actions"}


class LineError(ValueError):
    """Says what is wrong with a file that is known to be Vowpal Wabbit's."""

    def __init__(self, line: int, fault: str) -> None:
        super().__init__(f"line {line} {fault}")
        self.fault = fault


class Event(NamedTuple):
    """A decision. With ``actions``, its action is a place among them, from 0."""

    action: str
    cost: float
    probability: float
    shared: Features
    actions: list[Features] | None
    extras: dict[str, str]
    available: tuple[str, ...] = ()
    """The actions that a single line lists, if it lists several."""


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    lines = (line for block in blocks(text) for line in block.split("\n"))
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_ROW_BYTES:
            raise LineError(number, f"is over the limit of {MAX_ROW_BYTES >> 20} MB")
        yield number, line.removeprefix("\ufeff").removesuffix("\r")  # files may have been joined


def field(namespace: str, name: str) -> str:
    return f"{namespace}.{name}" if namespace else name


def add(features: Features, key: Key, value: float, line: int) -> None:
    """Add a feature. One that is repeated counts twice, and NaN counts as 0."""
    if abs(value) > 1e38:
        raise LineError(line, f"has the infinite or too large value {value} for {key[0]!r}")
    known = features.get(key, 0.0)
    if isinstance(known, str | list):
        raise LineError(line, f"has both a number and an array for {key[0]!r}")
    features[key] = known + (0.0 if math.isnan(value) else value)


def check_label(line: int, cost: float, probability: float) -> None:
    if abs(cost) > 1e38:
        raise LineError(line, f"has the cost {cost}, which must be a finite number")
    if not 0 < probability <= 1:
        raise LineError(
            line, f"has the probability {probability:g}, which must be above 0 and at most 1"
        )


def unsupported(line: int, kind: str) -> LineError:
    return LineError(
        line, f"is for Vowpal Wabbit's {KINDS[kind]}. Only its logs of one action a round are read"
    )


def left_out(reasons: Iterable[tuple[str, list[int]]]) -> list[str]:
    """Give a note for each reason that some lines were left out for."""
    return [
        f"Left out {len(lines):,} {what}, from line {lines[0]} on"
        for what, lines in reasons
        if lines
    ]
