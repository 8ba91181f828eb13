"""Turns what a caller passes to a TableAgent into the calls that its agent can answer."""

import os
import warnings
from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from neucb_agents.ope.contexts import pick
from neucb_envs import DataWarning, checks
from neucb_envs.data import cells, records
from neucb_envs.data.files import read_table
from neucb_envs.data.reading import Reading
from neucb_experiments.encoding.candidates import CandidateLayout, with_columns
from neucb_experiments.encoding.layout import Contexts, Layout, Request

Rows: TypeAlias = Request | Sequence[Request] | pd.Series | pd.DataFrame | str | os.PathLike

_NUMBERS = (int, float, np.number, np.bool_)


class Offer(NamedTuple):
    """What the agent is asked: one request, or a batch of requests that have the same arms."""

    obs: Contexts
    mask: np.ndarray | None
    labels: Sequence[Any]
    rows: list[Request] | pd.DataFrame

    @property
    def is_batch(self) -> bool:
        return (self.obs["context"] if isinstance(self.obs, dict) else self.obs).ndim > 1

    def allowed(self) -> np.ndarray:
        """Say which of the ``(requests, arms)`` may be chosen."""
        every = np.ones((len(self.rows), len(self.labels)), bool)
        return every if self.mask is None else every & (self.mask != 0)

    def part(self, rows: int | np.ndarray) -> "Offer":
        """Take one request of a batch, or a smaller batch."""
        if not self.is_batch:
            return self
        listed, own = np.atleast_1d(rows), self.rows
        own = [own[row] for row in listed] if isinstance(own, list) else own.iloc[listed]
        mask = None if self.mask is None else self.mask[rows]
        return Offer(pick(self.obs, rows), mask, self.labels, own)

    def requests(self) -> list[Request]:
        if isinstance(self.rows, list):
            return self.rows
        return self.rows.astype(object).where(self.rows.notna(), None).to_dict("records")

    def keys(self, ids: Sequence[str]) -> list[str]:
        """Give a text for each request and any id, which is the same in every process."""
        keys = list(map(_identity, self.requests()))
        return [f"{id!r} {key}" for id, key in zip(ids, keys)] or keys

    def arms(self, labels: object) -> np.ndarray:
        """Return the number of the arm that each label names."""
        known, listed = cells.Names([*map(str, self.labels)], blanks=False), as_list(labels)
        arms = np.array([known.find(label) for label in listed], int)
        if (arms < 0).any():
            raise checks.unknown("arm", listed[arms.argmin()], [*map(str, self.labels)])
        return arms


class Played(NamedTuple):
    """Past requests: each offer, the places of its requests among all, and their arms."""

    offers: list[Offer]
    places: list[np.ndarray]
    arms: list[np.ndarray]

    @classmethod
    def of(cls, found: list[Offer], labels: object) -> "Played":
        count, listed = sum(len(offer.rows) for offer in found), as_list(labels)
        if len(listed) != count:
            raise ValueError(f"There are {len(listed)} label(s) for {count} request(s)")
        places = np.array_split(np.arange(count), len(found))
        arms = [offer.arms([listed[i] for i in own]) for offer, own in zip(found, places)]
        return cls(found, places, arms)

    @property
    def labels(self) -> list[str]:
        return [str(offer.labels[arm]) for offer, own in zip(self.offers, self.arms) for arm in own]


def _identity(request: Request) -> str:
    """Spell the filled fields in order. 30 and 30.0 are alike, since a frame may hold either."""
    fields = []
    for name, value in records.flat(request).items():
        if type(value) is str:
            fields.append(f"{name}:{value}")
        elif isinstance(value, _NUMBERS):
            if value == value:  # unlike a text's hash, that of a number but NaN is never salted
                fields.append(f"{name}={hash(value)}")
        elif isinstance(value, set | frozenset):
            fields.append(f"{name}:{sorted(map(str, value))}")
        elif value is not None:
            fields.append(f"{name}:{value.tolist() if isinstance(value, np.ndarray) else value}")
    return "\0".join(sorted(fields))


def readable(value: Any) -> Any:
    """Copy dicts and lists, writing as text what a table cannot hold.

    That is a key that is no text, a whole number beyond 64 bits, and half of a surrogate pair.
    """
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {readable(str(key)): readable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(readable, value))
    return str(value) if isinstance(value, int) and abs(value) >= 2**63 else value


def trimmed(fields: dict[str, Any]) -> dict[str, Any]:
    """Trim the names as a table's reader does. One that would then repeat another gains a prime."""
    if not (untidy := [name for name in fields if name != " ".join(name.split())]):
        return fields
    fields = dict(fields)
    for name in untidy:
        tidy, value = " ".join(name.split()), fields.pop(name)
        while tidy in fields:
            tidy += "'"
        fields[tidy] = value
    return fields


def is_one(rows: object) -> bool:
    return type(rows) is dict or isinstance(rows, Mapping | pd.Series)


def as_list(values: Any) -> list[Any]:
    return list(values) if pd.api.types.is_list_like(values) else [values]


def checked_rewards(given: ArrayLike, count: int, each: str = "request(s)") -> np.ndarray:
    if count == 1 and isinstance(given, float | int) and abs(given) < 1e15:
        return np.array([given], float)
    rewards = np.atleast_1d(given)
    if rewards.dtype == object and all(isinstance(r, Real | Decimal) for r in rewards):
        rewards = rewards.astype(float)
    is_real = rewards.dtype.kind in "fiub" and (np.abs(rewards * 1.0) < 1e15).all()
    if not is_real or rewards.shape != (count,):
        raise ValueError(f"There must be a finite reward for each of the {count} {each}")
    return rewards.astype(float)


def offers(
    layout: Layout | CandidateLayout, rows: Any, available: object, reading: dict[str, Any]
) -> list[Offer]:
    try:
        return _offers(layout, rows, available, reading)
    except OverflowError as error:
        raise ValueError(f"A request holds a number that is too large: {error}") from error


def _offers(
    layout: Layout | CandidateLayout, rows: Any, available: object, reading: dict[str, Any]
) -> list[Offer]:
    if isinstance(layout, CandidateLayout):
        if available is not None:
            raise ValueError("Leave an item out of the candidates, in place of using available=")
        if not (is_one(rows) or (isinstance(rows, list) and rows)):
            rows = to_table(rows, reading).to_dict("records")
        requests = [dict(rows)] if is_one(rows) else rows
        requests = list(map(layout.merged, requests)) if layout.merges_arrays else requests
        encoded = zip(map(layout.encode_one, requests), requests)
        return [Offer(obs, None, labels, [request]) for (obs, labels), request in encoded]
    if type(rows) is dict and not reading and (obs := layout.encode_one(rows)) is not None:
        offer = Offer(obs, None, layout.arm_labels, [rows])
    else:
        frame = to_table(rows, reading)
        if is_one(rows) or isinstance(rows, list):
            frame = with_columns(frame, layout.names)
        elif unneeded := [f"{stem}@{arm}" for stem in layout.per_arm for arm in layout.removed]:
            frame = with_columns(frame, unneeded)
        contexts = layout.contexts(frame, reading.get("decimal"))
        requests = rows if isinstance(rows, list) else frame
        offer = Offer(contexts, layout.masks(frame), layout.arm_labels, requests)
    if available is not None:
        allowed = np.isin(np.arange(len(offer.labels)), offer.arms(available))
        allowed = np.tile(allowed, (len(offer.rows), 1)) if offer.is_batch else allowed
        offer = offer._replace(mask=allowed & (True if offer.mask is None else offer.mask != 0))
    return [offer]


def to_table(rows: Any, reading: dict[str, Any]) -> pd.DataFrame:
    rows = [dict(rows)] if is_one(rows) else rows
    if isinstance(rows, list):
        if not rows or not all(map(is_one, rows)):
            raise ValueError(f"Requests must be a list of at least one dict; got {str(rows)[:60]}")
        rows = records.to_frame(readable(trimmed(records.flat(row))) for row in rows)
    frame = read_table(rows, None, Reading.of(reading))
    if not len(frame):
        raise ValueError("There are no rows to answer")
    for note in frame.attrs.get("notes", ()):
        warnings.warn(note, DataWarning, stacklevel=5)
    return frame
