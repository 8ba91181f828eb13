"""Serves pages for a TableAgent: fills their slots, and learns from those that the user saw."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch

from neucb_agents import Agent
from neucb_agents.parts import whole
from neucb_agents.wrappers.feedback import Feedback
from neucb_experiments.encoding.requests import Offer, as_list, checked_rewards, is_one

EMPTY = -1
"""The arm of a slot that a short page leaves empty."""

_BUCKETS = 128
"""Items are hashed into this many, to compare the slots in which the same item has stood."""

_MOST_SLOTS = 1000
_PREFIX = "page:"


class Page(NamedTuple):
    """One request, with the arms that were shown from the top, and their rewards."""

    offer: Offer
    arms: np.ndarray
    rewards: np.ndarray

    @property
    def labels(self) -> list[str]:
        return [str(self.offer.labels[arm]) for arm in self.arms]


class Slots:
    """The most slots that a page has, and what is known of how users read them."""

    def __init__(self, count: int, feedback: str, position_bias: Any = None) -> None:
        if feedback == "duel":
            raise ValueError("A TableAgent serves no duels: use 'each', 'position' or 'cascade'")
        if whole("slots", count, 1) > _MOST_SLOTS:
            raise ValueError(f"A page can have at most {_MOST_SLOTS:,} slots, not {count}")
        self.feedback = Feedback(feedback, count, position_bias, arms=_BUCKETS)
        self.count, self.kind = self.feedback.slots, feedback
        if (np.diff(self.feedback.position_bias) > 0).any():
            raise ValueError(
                "position_bias must not rise, since the best item goes first. List the slots from"
                " the most seen to the least"
            )

    def seen(
        self, labels: Sequence[str], rewards: np.ndarray, estimates: np.ndarray | None = None
    ) -> np.ndarray:
        """Learn the bias from one page, and say which of its slots to teach the agent."""
        buckets = [zlib.crc32(label.encode(errors="replace")) % _BUCKETS for label in labels]
        items = np.arange(len(labels)) * _BUCKETS + buckets  # distinct, even if a bucket is shared

        empty = (0, self.count - len(labels))
        repeating = np.pad(items, empty, "edge")  # a Feedback takes a repeat for an empty slot
        rated = None if estimates is None else np.pad(np.nan_to_num(estimates), empty)[None]
        seen = self.feedback.seen(repeating[None], np.pad(rewards, empty)[None], rated)
        return seen[0, : len(labels)]

    def encoded(self) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        """Give the JSON data and the tensors that a saved file holds."""
        given, state = self.feedback.given_bias, self.feedback.state()
        about = {"count": self.count, "feedback": self.kind}
        about["position_bias"] = None if given is None else given.tolist()
        return about, {_PREFIX + key: torch.tensor(value) for key, value in state.items()}

    @classmethod
    def decoded(cls, about: dict[str, Any], tensors: dict[str, torch.Tensor]) -> Self:
        slots = cls(**about)
        for key, value in slots.feedback.state().items():
            if (saved := tensors.get(_PREFIX + key)) is None or saved.shape != value.shape:
                raise ValueError(f"The saved position bias is damaged: its {key} does not fit")
            value[...] = saved.numpy()
        return slots


def fill(
    offer: Offer, k: int, rank: Callable[[np.ndarray | None, int], Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Give the ``(requests, k)`` arms and propensities. An empty slot has ``EMPTY`` and NaN.

    ``rank`` takes some of the offer's rows, or None for all, and the number of picks to make.
    """
    lengths = offer.allowed().sum(1).clip(1, k)  # the agent refuses a request with no arm
    arms, propensities = np.full((len(lengths), k), EMPTY), np.full((len(lengths), k), np.nan)
    for length in np.unique(lengths).tolist():
        rows = np.flatnonzero(lengths == length)
        picks = rank(None if len(rows) == len(lengths) else rows, length)
        arms[rows, :length], propensities[rows, :length] = picks
    return arms, propensities


def are_pages(rows: object, labels: object, rewards: object, slots: Slots | None) -> bool:
    """Whether an update is of pages, and not of single choices."""
    if slots is not None and slots.kind != "each":
        return True
    if is_one(rows):
        return slots is not None and pd.api.types.is_list_like(labels)
    return any(map(pd.api.types.is_list_like, _by_request(rewards)[:1]))


def slot_ids(id: str, count: int, slots: Slots | None) -> list[str]:
    """Give the log's ids for the top ``count`` slots of a page."""
    if slots is not None and count > slots.count:
        raise ValueError(f"There are {count} rewards for a page of {slots.count} slot(s)")
    return [f"{id}#{number}" for number in range(1, count + 1)]


def read_pages(
    found: list[Offer], labels: object, rewards: object, slots: Slots | None
) -> list[Page]:
    """Check a list of labels and a list of rewards for each request."""
    labels, rewards = _by_request(labels), _by_request(rewards)
    requests = [offer.part(row) for offer in found for row in range(len(offer.rows))]
    if not len(requests) == len(labels) == len(rewards):
        raise ValueError(
            f"There are {len(labels)} page(s) of labels and {len(rewards)} of rewards for"
            f" {len(requests)} request(s)"
        )
    return [_page(*parts, slots) for parts in zip(requests, labels, rewards)]


def seen_slots(agent: Agent, page: Page, slots: Slots | None) -> Iterator[tuple[Any, Any]]:
    """Learn the bias from a page, and give the arm and the reward of each slot that was seen."""
    if slots is None:
        return zip(page.arms, page.rewards)
    is_biased = slots.kind == "position"
    estimates = agent.expected_rewards(page.offer.obs)[page.arms] if is_biased else None
    seen = slots.seen(page.labels, page.rewards, estimates)
    return zip(page.arms[seen], page.rewards[seen])


def _page(offer: Offer, labels: object, rewards: object, slots: Slots | None) -> Page:
    if not (_is_in_order(labels) and _is_in_order(rewards)):
        raise ValueError(
            "A page is learnt from whole. Give the list of its labels from the top, and a list with"
            f" each one's reward, clicked or not; got {str(labels)[:60]} and {str(rewards)[:60]}"
        )
    shown, values = as_list(labels), as_list(rewards)
    while shown and pd.isna(shown[-1]) is True:  # as a batch of pages marks its empty slots
        if len(values) == len(shown) and pd.notna(stray := values.pop()) and stray != 0:
            raise ValueError(f"Slot {len(shown)} of a page is empty, but has the reward {stray}")
        shown.pop()
    most = slots.count if slots else len(offer.labels)
    if not 1 <= len(shown) <= most:
        raise ValueError(f"A page must have from 1 to {most} labels, not {len(shown)}")
    page = Page(offer, offer.arms(shown), checked_rewards(values, len(shown), "label(s) of a page"))
    if len(set(page.arms)) < len(shown):
        raise ValueError(f"A page cannot show a label twice, but has {page.labels}")
    if not offer.allowed()[0, page.arms].all():
        raise ValueError(f"The page {page.labels} has a label that its request rules out")
    if slots:
        slots.feedback.check(page.rewards)
    return page


def _is_in_order(values: object) -> bool:
    return pd.api.types.is_list_like(values, allow_sets=False) and not isinstance(values, Mapping)


def _by_request(values: object) -> list[Any]:
    return as_list(values.to_numpy() if isinstance(values, pd.DataFrame) else values)
