"""Holds spending to a budget, by putting a price on money (Agrawal and Devanur, 2016).

An arm's expected cost is its recent mean, times a linear function of the context. Its penalty is λ
times what it costs over the cheapest arm. log λ rises while rounds spend more than their share of
what is left, and falls while they spend less. Money is counted in units of what a round may spend
over the cheapest arm, so its own unit does not matter.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from neucb_agents.kernels.numba import pacing

_WEIGHT_OF_KNOWN_PRICES = 100


class Quote(NamedTuple):
    """One round's ``(R, K)`` arrays. Penalties are in lengths of the reward range."""

    costs: np.ndarray
    penalties: np.ndarray
    allowed: np.ndarray


class Pacer:
    """The books of R replicas. ``groups`` is K if the arms share a context, and else 1."""

    def __init__(self, replicas: int, arms: int, groups: int, features: int) -> None:
        self.ledgers = np.zeros(replicas, pacing.LEDGER)
        self.arms = np.zeros((replicas, arms), pacing.ARM)
        self.resize(groups, features)

    def resize(self, groups: int, features: int) -> None:
        """Begin the regression anew: for each feature, a weight of 0 and a variance of 1."""
        self.weights = np.zeros((len(self.ledgers), groups, 2, features))
        self.weights[:, :, 1] = 1

    def know(self, prices: np.ndarray) -> None:
        self.arms["level"], self.arms["costs_seen"] = prices, _WEIGHT_OF_KNOWN_PRICES

    def forget_savings(self) -> None:
        self.ledgers["balance"] = self.ledgers["balance"].clip(max=0)

    def clear_balance(self) -> None:
        """Drop all debts and savings, and what is booked for costs that have yet to come."""
        self.ledgers["balance"] = self.arms["pending"] = self.arms["booked"] = 0

    def carry_on(self, other: "Pacer") -> None:
        """Take over the books of another, which may have fewer arms."""
        self.resize(self.weights.shape[1], other.weights.shape[3])
        self.ledgers[:], self.arms[:, : other.arms.shape[1]] = other.ledgers, other.arms
        self.weights[:, : other.weights.shape[1]] = other.weights

    def keep_pace(self, other: "Pacer", places: np.ndarray) -> None:
        """Take another's debts and price of money, but keep what is known of costs.

        ``places`` has each arm's number in the other's books, or -1 if it is not there.
        """
        for name in ("rounds", "balance", "pressure", "cheapest"):
            self.ledgers[name] = other.ledgers[name]
        for name in ("pending", "booked"):
            self.arms[name] = np.where(places >= 0, other.arms[name][:, places], 0)

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """Take back the rounds that a block has booked, if it fails."""
        ledgers, arms = self.ledgers.copy(), self.arms.copy()
        try:
            yield
        except BaseException:
            self.ledgers[:], self.arms[:] = ledgers, arms
            raise

    @property
    def blind_rounds(self) -> float:
        """How many rounds the first replica has booked, if it has yet to see a cost."""
        return 0 if self.ledgers["costs_seen"][0] else self.ledgers["rounds"][0]

    def quote(
        self, x: np.ndarray, masks: np.ndarray, budget: float, horizon: int, most: float
    ) -> tuple[Quote, bool]:
        """Price a round, with no side effects, and say if any available arm is ruled out."""
        found = Quote(np.empty(masks.shape), np.empty(masks.shape), np.empty(masks.shape, bool))
        books = self.ledgers, self.arms, self.weights
        return found, pacing.quote(*books, x, masks, budget, horizon, most, *found)

    def book(
        self, masks: np.ndarray, budget: float, horizon: int, quote: Quote, played: np.ndarray
    ) -> None:
        pacing.book(self.ledgers, self.arms, masks, budget, horizon, *quote[:2], played)

    def settle(self, x: np.ndarray, played: np.ndarray, paid: np.ndarray) -> None:
        pacing.settle(self.ledgers, self.arms, self.weights, x, played, paid)

    def state(self) -> dict[str, np.ndarray]:
        """The live arrays, each of which begins with the replicas."""
        found: dict[str, np.ndarray] = {"weights": self.weights}
        for name, table in (("ledger", self.ledgers), ("arm", self.arms)):
            found |= {f"{name}.{field}": table[field] for field in table.dtype.names or ()}
        return found
