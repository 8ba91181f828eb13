"""Turns what a caller passes to a TableAgent into the calls that its agent can answer."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neucb_envs import DataWarning, checks
from neucb_envs.data import cells, records
from neucb_envs.data.files import read_table
from neucb_envs.data.reading import Reading
from neucb_experiments.offline.candidates import CandidateLayout, with_columns
from neucb_experiments.offline.journal import Decision
from neucb_experiments.offline.layout import Layout


class Offer(NamedTuple):
    """One request, or a batch of those that have the same arms."""

    obs: Any
    mask: np.ndarray | None
    labels: Sequence[Any]
    rows: Any
    """A list of dicts, or a frame."""

    @property
    def is_batch(self) -> bool:
        return (self.obs["context"] if isinstance(self.obs, dict) else self.obs).ndim > 1

    def requests(self) -> list[dict[Any, Any]]:
        if isinstance(self.rows, list):
            return self.rows
        return self.rows.astype(object).where(self.rows.notna(), None).to_dict("records")

    def arms(self, labels: Any) -> np.ndarray:
        """The places of these labels."""
        known, listed = cells.Names([*map(str, self.labels)], blanks=False), as_list(labels)
        arms = np.array([known.find(label) for label in listed], int)
        if (arms < 0).any():
            raise checks.unknown("arm", listed[arms.argmin()], [*map(str, self.labels)])
        return arms


def is_one(rows: Any) -> bool:
    return type(rows) is dict or isinstance(rows, Mapping | pd.Series)


def as_list(values: Any) -> list[Any]:
    return list(values) if pd.api.types.is_list_like(values) else [values]


def offers(
    layout: Layout | CandidateLayout, rows: Any, available: Any, reading: dict[str, Any]
) -> list[Offer]:
    if isinstance(layout, CandidateLayout):
        if available is not None:
            raise ValueError("Leave an item out of the candidates, in place of using available=")
        if not (is_one(rows) or (isinstance(rows, list) and rows)):
            rows = to_table(rows, reading).to_dict("records")
        requests = [dict(rows)] if is_one(rows) else rows
        encoded = zip(map(layout.one, requests), requests)
        return [Offer(obs, None, labels, [request]) for (obs, labels), request in encoded]
    if type(rows) is dict and not reading and (obs := layout.one(rows)) is not None:
        offer = Offer(obs, None, layout.arm_labels, [rows])
    else:
        frame = to_table(rows, reading)
        if is_one(rows) or isinstance(rows, list):
            frame = with_columns(frame, layout.names)
        obs = layout.contexts(frame, reading.get("decimal"))
        offer = Offer(
            obs, layout.masks(frame), layout.arm_labels, rows if isinstance(rows, list) else frame
        )
    if available is not None:
        allowed = np.isin(np.arange(len(offer.labels)), offer.arms(available))
        allowed = np.tile(allowed, (len(offer.rows), 1)) if offer.is_batch else allowed
        offer = offer._replace(mask=allowed & (True if offer.mask is None else offer.mask != 0))
    return [offer]


def decisions_of(
    layout: Any, offer: Offer, ids: list[str], arms: np.ndarray, chances: np.ndarray, ranks: bool
) -> Iterator[Decision]:
    """Each pick of a ranking is a decision among the arms that were left."""
    every = np.ones((len(arms), len(offer.labels)), bool)
    masks = every if offer.mask is None else every & (offer.mask != 0)
    about = {"categorical": layout.coded} if layout.coded else {}
    for id, request, mask, picks, own in zip(ids, offer.requests(), masks, arms, chances):
        left = np.flatnonzero(mask).tolist()
        for number, (arm, chance) in enumerate(zip(picks.tolist(), own.tolist()), 1):
            name = f"{id}#{number}" if ranks else id
            if isinstance(layout, CandidateLayout):
                fields = records.flat(request)
                fields[layout.field] = [fields[layout.field][place] for place in left]
                action = offer.labels[arm] if layout.has_ids else left.index(arm)
                yield Decision(
                    name, str(action), chance, fields, {"candidates": layout.field} | about
                )
            else:
                fields = {str(key): value for key, value in request.items()}
                available = {"available": [offer.labels[place] for place in left]}
                yield Decision(name, offer.labels[arm], chance, fields, available | about)
            left.remove(arm)


def to_table(rows: Any, reading: dict[str, Any]) -> pd.DataFrame:
    rows = [dict(rows)] if is_one(rows) else rows
    if isinstance(rows, list):
        if not rows or not all(map(is_one, rows)):
            raise ValueError(f"Requests must be a list of at least one dict; got {str(rows)[:60]}")
        rows = records.to_frame(rows)
    frame = read_table(rows, None, Reading.of(reading))
    if not len(frame):
        raise ValueError("There are no rows to answer")
    for note in frame.attrs.get("notes", ()):
        warnings.warn(note, DataWarning, stacklevel=5)
    return frame
