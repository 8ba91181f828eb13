"""Writes a TableAgent's own log, or journal: JSON Lines of decisions, rewards and costs."""

import errno
import json
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypedDict

import numpy as np
import pandas as pd

from neucb_agents.ope.log import NO_OVERLAP, SURE
from neucb_envs.data.records import OWN_LOG, OWN_START, flat
from neucb_experiments.encoding.candidates import CandidateLayout
from neucb_experiments.encoding.layout import Layout, Request
from neucb_experiments.encoding.requests import Offer, readable, trimmed
from neucb_experiments.logs.joining import FORMAT
from neucb_experiments.serving.paging import EMPTY

Picks = tuple[np.ndarray, np.ndarray]
"""The arms that were picked and their propensities, each of shape ``(requests, picks)``."""

_SURE_DECISIONS = 10
_TO_SPACES = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))


class Decision(TypedDict, total=False):
    """A decision's line lists the ``available`` arms, or names the field of the ``candidates``.

    A page has ``actions`` and ``propensities`` from the top, in place of one of each.
    """

    id: str
    action: str
    propensity: float
    actions: list[str]
    propensities: list[float]
    feedback: str
    available: list[str]
    candidates: str
    by_place: bool
    """The candidates have no ids, so each one's label is its place in the list."""

    budget: float
    price: float
    """The action's known price, which stands unless a cost is logged."""

    categorical: list[str]
    request: Request


def decisions_of(
    layout: Layout | CandidateLayout,
    offer: Offer,
    ids: list[str],
    picks: Picks,
    budget: float | None,
    prices: Sequence[float] | None,
) -> Iterator[Decision]:
    """Yield a line for each single choice."""
    for id, offered, (arm,), (propensity,) in zip(ids, _offered(layout, offer), *picks):
        line = Decision(id=id, action=str(offer.labels[arm]), propensity=float(propensity))
        if budget is not None:
            line["budget"] = budget
        if prices is not None:
            line["price"] = prices[arm]
        yield line | offered


def pages_of(
    layout: Layout | CandidateLayout,
    offer: Offer,
    ids: list[str],
    picks: Picks,
    feedback: str | None,
) -> Iterator[Decision]:
    """Yield a line for each page."""
    for id, offered, arms, propensities in zip(ids, _offered(layout, offer), *picks):
        actions = [str(offer.labels[arm]) for arm in arms if arm != EMPTY]
        page = Decision(id=id, actions=actions, propensities=propensities[arms != EMPTY].tolist())
        yield page | (Decision(feedback=feedback) if feedback else Decision()) | offered


def _offered(layout: Layout | CandidateLayout, offer: Offer) -> Iterator[Decision]:
    """Yield the part of each line that holds the request and its arms."""
    for request, allowed in zip(offer.requests(), offer.allowed()):
        if isinstance(layout, CandidateLayout):
            line = Decision(candidates=layout.field)
            if not layout.has_ids:
                line["by_place"] = True
        else:
            line = Decision(
                available=[offer.labels[arm] for arm in np.flatnonzero(allowed).tolist()]
            )
        if layout.numeric_categories:
            line["categorical"] = layout.numeric_categories
        yield line | {"request": _fields(layout, request)}


def _fields(layout: Layout | CandidateLayout, request: Request) -> Request:
    """Give a request as it is logged. A candidate's id is written as its label is."""
    fields = trimmed(given := flat(request))
    if isinstance(layout, Layout):
        return dict(request) if fields is given else fields
    if layout.has_ids:
        fields[layout.field] = [
            item if type(item["id"]) in (str, int) else item | {"id": str(item["id"])}
            for item in fields[layout.field]
        ]
    return fields


class Journal:
    """Appends to a journal. Each call's lines go in one write, so they outlive the process."""

    def __init__(self, path: str | os.PathLike, sync: bool) -> None:
        self._path, self._sync = Path(path).expanduser().resolve(), sync
        self._sure = 0  # decisions in a row whose propensity was 1
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a+b") as file:
            file.seek(0)
            for line in iter(partial(file.readline, 4096), b""):
                if line.startswith(OWN_START):
                    break
                if not OWN_START.startswith(line.strip()):  # it was neither erased nor cut short
                    raise ValueError(f"{path} is not a TableAgent's log: choose another file")

    def add_decisions(self, decisions: list[Decision], floor: float) -> None:
        shared = {"time": datetime.now(UTC).isoformat()} | ({"floor": floor} if floor else {})
        self._append([{**shared, **decision} for decision in decisions])
        for decision in decisions if not floor else ():
            if self._sure < _SURE_DECISIONS:
                least = min(decision.get("propensities") or [decision["propensity"]])
                self._sure = self._sure + 1 if least > SURE else 0
                if self._sure == _SURE_DECISIONS:
                    warnings.warn(NO_OVERLAP, stacklevel=4)

    def add_outcomes(
        self, ids: list[str], labels: Sequence[str] = (), mark: str = "", **outcomes: Any
    ) -> None:
        """Log each id's ``reward``, ``cost`` or both. A label says which arm they must be of.

        A ``mark`` says who has learnt them.
        """
        known = {name: values.tolist() for name, values in outcomes.items() if values is not None}
        lines = [dict(zip(["id", *known], line)) for line in zip(ids, *known.values())]
        lines = [line | {"label": label} for line, label in zip(lines, labels)] or lines
        shared = ({"learnt": mark} if mark else {}) | {"time": datetime.now(UTC).isoformat()}
        self._append([line | shared for line in lines])

    def _append(self, records: list[dict[str, Any]]) -> None:
        """Write all the lines or none. The file is opened each time, so it may be moved away."""
        content = "".join(f"{_line({OWN_LOG: FORMAT, **own})}\n" for own in records).encode()
        with self._path.open("a+b", buffering=0) as file:
            if file.tell() and file.seek(-1, os.SEEK_END) >= 0 and file.read(1) != b"\n":
                content = b"\n" + content  # the last line was cut short
            written = file.write(content)
            try:
                if written < len(content):
                    reason = "The log has no room, so nothing of this call was logged"
                    raise OSError(errno.ENOSPC, reason, str(self._path))
                if self._sync:
                    os.fsync(file.fileno())
            except OSError:
                self._erase(file, file.tell() - written, content[:written])
                raise

    def _erase(self, file: BinaryIO, start: int, content: bytes) -> None:
        """Overwrite lines with spaces. Truncating could take another process's later lines too."""
        with self._path.open("r+b") as editor:
            if os.path.sameopenfile(file.fileno(), editor.fileno()):
                editor.seek(start)
                editor.write(content.translate(_TO_SPACES))


def _line(record: Mapping[str, object]) -> str:
    """Write a record as JSON. That has no NaN or infinity, so those become null."""
    line = json.dumps(readable(record), default=_plain)
    if "NaN" in line or "Infinity" in line:
        return json.dumps(json.loads(line, parse_constant=lambda _: None))
    return line


def _plain(value: object) -> object:
    if hasattr(value, "tolist") and not isinstance(value, np.datetime64):
        return readable(value.tolist())
    return None if pd.isna(value) is True else readable(str(value))
