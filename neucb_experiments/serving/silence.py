"""Notices when a trainer's rounds stop getting rewards, as in an outage of whatever logs them."""

import math
from dataclasses import dataclass

_LEAST_RUN, _LEAST_FIRST_RUN = 100, 1000
_SURPRISE = 30.0
"""Minus the logarithm of a run's chance. It is large, since rewards may be rarer at night."""

_REMEMBERED = 200


@dataclass
class Silence:
    """The latest ``run`` of rounds got no reward. Before it, ``rewarded`` of ``rounds`` got one."""

    run: int = 0
    rewarded: float = 0.0
    rounds: float = 0.0

    def add(self, has_reward: bool) -> None:
        if not has_reward:
            self.run += 1
            return
        self.rewarded, self.rounds, self.run = self.rewarded + 1, self.rounds + self.run + 1, 0
        if self.rewarded >= _REMEMBERED:  # so that the rate is a recent one
            self.rewarded, self.rounds = self.rewarded / 2, self.rounds / 2

    @property
    def is_outage(self) -> bool:
        """Whether the run is far too long for chance."""
        if not self.rewarded:
            return self.run >= _LEAST_FIRST_RUN
        surprise = self.rewarded * math.log1p(self.run / self.rounds)
        return self.run >= _LEAST_RUN and surprise > _SURPRISE

    def warning(self, missing_reward: float | None) -> str:
        before = f"{self.rewarded / self.rounds:.1%}" if self.rewarded else "none"
        found = (
            f"Rewards have stopped arriving: {self.run:,} rounds in a row got none, where {before}"
            " of the earlier ones did."
        )
        fate = "skipped" if missing_reward is None else f"learnt as {missing_reward:g}"
        return (
            f"{found} They were {fate}. If their rewards are only delayed, do not save this agent:"
            " log them, and learn from the log again with the saved one"
        )
