"""Turns a log's column of rewards or costs, some of which may be missing, into rewards."""

import re
from dataclasses import dataclass

import numpy as np

from neucb_envs import checks

_NAMES_A_COST = re.compile("(?i:costs?|loss(es)?)(?![a-z])")


@dataclass(frozen=True)
class RewardOptions:
    """How to read rewards and spending. None stands for an option that the user has not given."""

    costs: bool | None = None
    missing_reward: float | None = None
    missing_spend: float | None = None

    def __post_init__(self) -> None:
        if self.costs is not None:
            checks.flag("costs", self.costs)
        if self.missing_reward is not None:
            checks.real("missing_reward", self.missing_reward, -1e15, 1e15)
        if self.missing_spend is not None:
            checks.real("missing_spend", self.missing_spend, 0, 1e15)

    def rewards(self, values: np.ndarray) -> np.ndarray:
        """Negate ``values`` if they are costs, and then fill in those that are NaN."""
        signed = 0.0 - values if self.costs else values
        return np.where(np.isnan(values), self.missing_reward or 0.0, signed)

    def notes(self, values: np.ndarray) -> list[str]:
        if not (count := np.isnan(values).sum()):
            return []
        reward = self.missing_reward or 0.0
        as_cost = f", which is a cost of {0.0 - reward:g}" if self.costs else ""
        return [f"{count:,} decision(s) have no reward, and count as {reward:g}{as_cost}"]

    def doubts(self, name: str, values: np.ndarray) -> list[str]:
        """Give any reason to think that the rewards would rank policies the wrong way round."""
        doubts, missing = [], np.isnan(values)
        if self.costs is None and _NAMES_A_COST.search(name):
            doubts.append(
                f"{name!r} sounds like a cost, but was read as a reward. Give --costs (costs=True)"
                " if less is better, or --no-costs (costs=False) if more is"
            )
        logged = self.rewards(values[~missing])
        is_zero_best = (logged < 0).any() and not (logged > 0).any()
        if self.missing_reward is None and missing.any() and is_zero_best:
            doubts.append(
                "A missing reward counts as 0, and no logged reward is higher, so an arm looks"
                " better the more of its rewards are missing. Say what one is worth, with"
                " --missing-reward (missing_reward=)"
            )
        return doubts
