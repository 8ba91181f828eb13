"""Checks one line of a journal, and keeps what a trainer needs to join it with others."""

import json
import warnings
from datetime import UTC, datetime
from typing import Any, NamedTuple

from neucb_envs import DataWarning
from neucb_envs.data.records import OWN_LOG, OWN_START
from neucb_experiments.logs.joining import FORMAT


class Choice(NamedTuple):
    """A decision. Its request stays in the ``text`` of its line until it is learnt from."""

    time: float
    id: str
    labels: list[str]
    is_page: bool
    text: str


class Outcome(NamedTuple):
    """A reward, a cost or both. One that had no time takes that of the lines above it."""

    time: float
    id: str
    label: str | None
    reward: float | None
    cost: float | None
    weight: float | None
    mark: str
    has_time: bool


class NewerFormatError(ValueError):
    """A line is not damaged, but of a format that a later release wrote."""


class Notes:
    """Counts what was left out, to give one warning for each cause."""

    def __init__(self) -> None:
        self._found: dict[str, list[Any]] = {}

    def add(self, what: str, example: str) -> None:
        self._found.setdefault(what, [0, example])[0] += 1

    def warn(self) -> None:
        for what, (count, example) in self._found.items():
            warnings.warn(f"{count:,} {what}. The first: {example}", DataWarning, stacklevel=3)


def parse(line: bytes, clock: float) -> Choice | Outcome:
    """Raise ValueError if the line is damaged. ``clock`` stands in for an outcome's time."""
    try:
        return _checked(line.decode("utf-8-sig"), clock)
    except (KeyError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f"a field is missing or wrong: {error}") from error


def after_torn_start(line: bytes) -> bytes:
    """Give the whole line that another process appended to one that was cut short, if any."""
    start = line.find(OWN_START, 1)
    while start > 0:
        try:
            json.loads(line[start:])
        except (ValueError, RecursionError):
            start = line.find(OWN_START, start + 1)
        else:
            return line[start:]
    return b""


def _checked(text: str, clock: float) -> Choice | Outcome:
    record = json.loads(text)
    if (version := int(record[OWN_LOG])) > FORMAT:
        raise NewerFormatError(f"it has format {version}, from a newer neucb: upgrade to read it")
    id = str(record["id"])
    if "action" in record or "actions" in record:
        labels = record["actions"] if (is_page := "actions" in record) else [record["action"]]
        if not (labels and type(labels) is list and type(record["request"]) is dict):
            raise ValueError("a decision needs its action and its request")
        return Choice(_seconds(record["time"]), id, list(map(str, labels)), is_page, text)
    reward, cost, weight = (_number(record, name) for name in ("reward", "cost", "weight"))
    if reward is None and cost is None:
        raise ValueError("it has no action, reward or cost")
    time = _seconds(record["time"]) if (has_time := "time" in record) else clock
    label = None if record.get("label") is None else str(record["label"])
    return Outcome(time, id, label, reward, cost, weight, str(record.get("learnt", "")), has_time)


def _seconds(time: str) -> float:
    moment = datetime.fromisoformat(time)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _number(record: dict[str, Any], name: str) -> float | None:
    if (value := record.get(name)) is None:
        return None
    if not (isinstance(value, int | float) and abs(value) < 1e15):
        raise ValueError(f"its {name} is {str(value)[:40]!r}, not a finite number")
    if value < 0 and name != "reward":
        raise ValueError(f"its {name} is below 0")
    return float(value)
