"""Keeps a TableAgent to a budget, and checks the prices and costs that it is given."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
import torch

from neucb_agents import Agent, Budgeted, BudgetWarning
from neucb_agents.wrappers.pacing import Pacer
from neucb_envs import checks
from neucb_experiments.encoding.requests import Offer, as_list

NO_PAGES = "Pages under a budget are not supported: a budget needs one choice a request"

_PREFIX = "budget:"
_BUCKETS = 256
"""A candidate's tokens are folded into this many features of its cost."""

_MOST_BLIND_ROUNDS = 1000


class Budget(Budgeted):
    """A ``Budgeted`` for one agent that serves, and so has no horizon.

    A candidate's place in its list means nothing. So all candidates share one mean cost, and are
    told apart by their features and tokens.
    """

    def __init__(
        self, agent: Agent, budget: float, prices: Sequence[float] | None, has_candidates: bool
    ) -> None:
        super().__init__(agent, budget, prices)
        self._horizon, self._has_candidates = 0, has_candidates
        if has_candidates:
            self._pacer = Pacer(1, 1, 1, 0)

    def around(self, agent: Agent) -> Self:
        """Follow ``TableAgent.agent``, which may be replaced by one with the same arms."""
        if agent is not self.agent:
            self._agents, self._takes_offsets = [agent], agent._takes_offsets()
        return self

    def carry_on(self, other: Budgeted) -> None:
        """Take over the books of another budget, which may have fewer arms."""
        self._pacer.carry_on(other._pacer)

    def keep_pace(self, old: "Budget", places: Sequence[int]) -> None:
        """Go on from a worker's old books. ``places`` has each arm's number in those, or -1."""
        self._pacer.keep_pace(old._pacer, np.array(places))
        if self.budget < old.budget:
            self._pacer.forget_savings()

    @classmethod
    def after_run(cls, trained: Budgeted) -> Self:
        """Keep what a run taught of costs and their price, but none of its debts or savings."""
        budget = cls(trained.agent, trained.budget, trained._arguments()["prices"], False)
        budget.carry_on(trained)
        budget.clear_balance()
        return budget

    def clear_balance(self) -> None:
        self._pacer.clear_balance()

    def change(self, budget: float, prices: Sequence[float] | None) -> None:
        """Set the budget and any new prices, or if they do not go together, neither."""
        old, self._prices = self._prices, None if prices is None else np.array(prices)
        try:
            self.budget = budget
        except ValueError:
            self._prices = old
            raise
        if self._prices is not None and not np.array_equal(old, self._prices):  # type: ignore[arg-type]
            self._pacer.know(self._prices)

    @contextmanager
    def booking(self) -> Iterator[None]:
        """Book the rounds of a call only if it succeeds, since they are otherwise never served."""
        before = self._pacer.blind_rounds
        with self._pacer.undone_on_error():
            yield
            self._warn_if_blind(before)

    def encoded(self) -> dict[str, torch.Tensor]:
        return {_PREFIX + key: torch.tensor(value.copy()) for key, value in self._state().items()}

    def decode(self, tensors: Mapping[str, torch.Tensor]) -> None:
        own = (key for key in tensors if key.startswith(_PREFIX))
        state = {key.removeprefix(_PREFIX): tensors[key].numpy() for key in own}
        if self._has_candidates and "weights" in state:
            self._pacer.resize(1, state["weights"].shape[-1])
        try:
            self._restore(state)
        except ValueError as error:
            raise ValueError(f"The saved budget is damaged: {error}") from error

    def _features(self, obs: Any) -> tuple[np.ndarray, tuple[int, ...], int]:
        if not self._has_candidates:
            return super()._features(obs)
        stack, context, items = self.agent.stack, obs["context"], obs["items"]
        context = context[..., None, : context.shape[-1] - sum(stack.context_tokens)]
        dense, tokens = np.split(items, [items.shape[-1] - sum(stack.item_tokens)], -1)
        shared = np.broadcast_to(context, (*items.shape[:-1], context.shape[-1]))
        x = np.concatenate([dense, shared, *_folded(tokens, stack.item_tokens)], -1)
        if self._pacer.weights.shape[3] != x.shape[-1]:
            self._pacer.resize(1, x.shape[-1])
        return x.reshape(-1, 1, *x.shape[-2:]), items.shape[:-2], items.shape[-2]

    def _warn_if_blind(self, rounds_before: float) -> None:
        if rounds_before < _MOST_BLIND_ROUNDS <= self._pacer.blind_rounds and self._prices is None:
            message = (
                f"No cost has come in {_MOST_BLIND_ROUNDS:,} rounds, so the budget is not being"
                " kept. Give prices=, or give each cost to the process that made the choice"
            )
            warnings.warn(message, BudgetWarning, stacklevel=2)


def _folded(tokens: np.ndarray, widths: Sequence[int]) -> list[np.ndarray]:
    """Count the tokens of each row in buckets. Every field weighs the same, however long it is."""
    if not widths:
        return []
    rows = tokens.reshape(-1, tokens.shape[-1]).astype(np.int64)
    counts = np.zeros((len(rows), _BUCKETS), np.float32)
    for field in np.split(rows, np.cumsum(widths)[:-1], 1):
        row, place = np.nonzero(field)
        np.add.at(counts, (row, field[row, place] % _BUCKETS), np.bincount(row)[row] ** -0.5)
    return [counts.reshape(*tokens.shape[:-1], _BUCKETS)]


def checked_prices(given: Any, labels: Sequence[str], removed: Sequence[str]) -> list[float]:
    """Give the price of each arm, from a mapping that has all but those ``removed``."""
    if not labels:
        raise ValueError(
            "prices= is for fixed arms. What a candidate costs is learnt from its fields, so give"
            " it a field that holds its price"
        )
    if not hasattr(given, "items"):
        raise ValueError(f"prices must map each label to its price, not be {str(given)[:60]}")
    arms = Offer(np.empty(0), None, labels, []).arms([label for label, _ in given.items()])
    unpriced = [label for arm, label in enumerate(labels) if arm not in arms]
    if lacking := [label for label in unpriced if label not in removed]:
        raise ValueError(f"prices has none for {checks.listing(lacking)}")
    if len(set(arms)) < len(arms):
        raise ValueError(f"prices names {labels[int(np.bincount(arms).argmax())]!r} twice")
    prices = [amount(f"The price of {label!r}", price) for label, price in given.items()]
    by_arm = dict(zip(arms.tolist(), prices))
    return [by_arm.get(arm, max(prices)) for arm in range(len(labels))]


def require_affordable(budget: Any, prices: Sequence[float] | None, layout: Any) -> None:
    """Refuse a budget that only a removed arm could keep."""
    if isinstance(budget, Real) and prices and layout.removed:
        left = [price for arm, price in zip(layout.arm_labels, prices) if arm not in layout.removed]
        if float(budget) < min(left):
            raise ValueError(
                f"budget={budget:g} is below the cheapest arm that is left, which costs"
                f" {min(left):.3g} a round"
            )


def checked_costs(given: Any, count: int) -> np.ndarray:
    costs = as_list(given.tolist() if isinstance(given, np.ndarray) else given)
    if len(costs) != count:
        raise ValueError(f"There are {len(costs)} cost(s) for {count} request(s)")
    return np.array([amount("A cost", cost) for cost in costs])


def amount(name: str, given: Any) -> float:
    if not (isinstance(given, Real | Decimal | np.bool_) and 0 <= float(given) < 1e15):
        raise ValueError(f"{name} must be a finite number of at least 0, not {given!r}")
    return float(given)
