"""The decisions that a page is made from, whatever kind of log they came in."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from neucb_experiments.reports.text import visible

_LONGEST_LABEL = 60


@dataclass(frozen=True)
class Traffic:
    """Decisions in the order in which they were made. A page is known by its top slot.

    ``arms`` are places in ``labels``, and ``offered`` has a 1 for each decision's available arms.
    A floor is 0 where there was none, and NaN where nobody has said. Rewards that have not
    ``arrived`` are filled in. Only the first ``settled`` decisions have had time to get theirs.
    """

    labels: list[str]
    arms: np.ndarray
    offered: csr_array
    propensities: np.ndarray | None
    floors: np.ndarray
    rewards: np.ndarray
    arrived: np.ndarray
    settled: int
    fields: pd.DataFrame
    times: pd.DatetimeIndex | None = None
    item_fields: pd.DataFrame | None = None
    """The fields of the first candidate on offer, under names like ``items.price``."""

    page_rewards: np.ndarray | None = None
    """The sum over a page's slots, where the log has whole pages."""

    is_top_slot: bool = False
    costs: np.ndarray | None = None
    budget: float | None = None
    doubts: list[str] = field(default_factory=list)
    """Reasons to think that the rewards do not mean what they are taken to."""

    def __len__(self) -> int:
        return len(self.arms)

    @property
    def earned(self) -> np.ndarray:
        return self.rewards if self.page_rewards is None else self.page_rewards

    @property
    def choices(self) -> np.ndarray:
        """How many arms each decision had."""
        return np.diff(self.offered.indptr)

    def moment(self, row: int) -> str:
        """Say when a decision was made."""
        if self.times is None:
            return f"decision {row + 1:,}"
        return f"{self.times[row]:%Y-%m-%d %H:%M} UTC"


def shown(text: object) -> str:
    """Make a user's label fit for a page. A long one keeps its two ends."""
    whole = visible(str(text)).encode(errors="backslashreplace").decode()
    half = _LONGEST_LABEL // 2
    return whole if len(whole) <= _LONGEST_LABEL else f"{whole[:half]}…{whole[1 - half :]}"


def is_filled(column: pd.Series) -> np.ndarray:
    """Say which cells hold anything but a blank or an empty list."""
    filled = column.notna().to_numpy(copy=True)
    if column.dtype.kind == "O":
        filled[filled] = [not _is_empty(cell) for cell in column[filled].tolist()]
    return filled


def _is_empty(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return isinstance(cell, list | np.ndarray) and not len(cell)
