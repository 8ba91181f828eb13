"""A TableAgent's verbs that change its fixed arms.

A removed arm keeps its place in the agent, and is masked out of every choice. So its late rewards
and its old logs can still be learnt from.
"""

from dataclasses import replace

import pandas as pd

from neucb_agents.core.new_arm import with_new_arm
from neucb_envs import checks
from neucb_envs.data import cells
from neucb_experiments.encoding.layout import Layout
from neucb_experiments.serving import spending
from neucb_experiments.serving.base import Base, Labels


class Arms(Base):
    """Adds and removes arms."""

    def add_arm(self, label: object, price: float | None = None) -> None:
        """Add an arm, of which nothing is known yet. ``agent`` is then a new object.

        It has a ``price`` if the other arms do. An arm that was removed comes back with all that
        was learnt of it.
        """
        with self._lock:
            layout = self._fixed_layout("add the item to those")
            if (price is None) != (self._prices is None):
                have = "no prices" if self._prices is None else "prices"
                raise ValueError(
                    f"Give a new arm a price= if the others have one. They have {have}"
                )
            if str(label) in layout.removed:
                return self._bring_back(layout, str(label), price)
            labels = distinct([*layout.arm_labels, label], len(layout.arm_labels))
            prices = self._prices and [*self._prices, spending.amount("price", price)]
            grown = with_new_arm(self.agent)
            if (old := self._budget) is not None:
                self._budget = spending.Budget(grown, old.budget, prices, False)
                self._budget.carry_on(old)
            self.agent, self._prices = grown, prices
            self._set_layout(replace(layout, arm_labels=labels))

    def remove_arm(self, label: object) -> None:
        """Stop choosing an arm, even if it is ``available``. Its past rounds are still learnt from.

        ``add_arm`` brings it back.
        """
        with self._lock:
            layout = self._fixed_layout("leave the item out of those")
            if (arm := cells.Names(layout.arm_labels, blanks=False).find(label)) < 0:
                raise checks.unknown("arm", label, self.arm_labels)
            if (name := layout.arm_labels[arm]) in layout.removed:
                raise ValueError(f"{name!r} has been removed already")
            if len(self.arm_labels) == 1:
                raise ValueError(f"{name!r} is the last arm, so it cannot be removed")
            layout = replace(layout, removed=[*layout.removed, name])
            spending.require_affordable(self.budget, self._prices, layout)
            self._set_layout(layout)

    def _fixed_layout(self, advice: str) -> Layout:
        if not isinstance(self._layout, Layout):
            raise ValueError(f"Requests bring their own candidates: {advice}")
        return self._layout

    def _bring_back(self, layout: Layout, label: str, price: float | None) -> None:
        if self._prices is not None:
            prices = list(self._prices)
            prices[layout.arm_labels.index(label)] = spending.amount("price", price)
            if self._budget is not None:
                self._budget.change(self._budget.budget, prices)
            self._prices = prices
        self._set_layout(replace(layout, removed=[arm for arm in layout.removed if arm != label]))


def distinct(arms: Labels, known: int = 0) -> list[str]:
    """Return the labels as text. Past the first ``known``, none may be blank or like another."""
    labels = [str(label) for label in arms]
    keys = list(map(cells.key, labels))
    for place in range(known, len(labels)):
        if arms[place] is None or not keys[place] or pd.api.types.is_list_like(arms[place]):
            raise ValueError(f"An arm's label must be a text or a number, not {arms[place]!r}")
        if (first := keys.index(keys[place])) < place:
            pair = f"{labels[place]!r} is too like {labels[first]!r}"
            raise ValueError(f"Each arm needs a label of its own, but {pair}")
    if len(labels) < 2:
        raise ValueError(f"arms must be a list of at least two labels, not {arms}")
    return labels
