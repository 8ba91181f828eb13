"""Cuts traffic into hours, days or weeks, or else into blocks of decisions."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from neucb_experiments.watching.traffic import Traffic

_MONDAY = pd.Timestamp("1970-01-05", tz="UTC")
_LEAST_PERIODS, _MOST_BLOCKS = 3, 25
# A unit's name, its length, and the longest log that is cut into it, in days.
_UNITS = (("hour", "1h", 3), ("day", "1D", 120), ("week", "7D", np.inf))


class Periods(NamedTuple):
    """``places`` put the periods on a chart, and ``of_rows`` gives each decision's period."""

    unit: str
    names: list[str]
    places: np.ndarray
    of_rows: np.ndarray

    def counts(self, rows: int | None = None) -> np.ndarray:
        """Count each period's decisions, among the first ``rows``."""
        return np.bincount(self.of_rows[:rows], minlength=len(self.names))

    def means(self, values: np.ndarray) -> np.ndarray:
        """Average the values of the first decisions by period. A period with none gets NaN."""
        means = pd.Series(values, dtype=float).groupby(self.of_rows[: len(values)]).mean()
        return means.reindex(range(len(self.names))).to_numpy()


def periods_of(traffic: Traffic) -> Periods:
    if (times := traffic.times) is not None:
        days = (times[-1] - times[0]) / pd.Timedelta("1D")
        is_dates = (times == times.normalize()).all()
        units = _UNITS[1:] if is_dates else _UNITS
        unit, length = next((name, pd.Timedelta(step)) for name, step, most in units if days < most)
        numbers, of_rows = np.unique((times - _MONDAY) // length, return_inverse=True)
        if len(numbers) >= _LEAST_PERIODS:
            starts = pd.DatetimeIndex([_MONDAY + number * length for number in numbers])
            names = starts.strftime("%Y-%m-%d %H:00" if unit == "hour" else "%Y-%m-%d")
            return Periods(unit, list(names), starts.tz_localize(None).to_numpy(), of_rows)
    sizes = (digit * 10**power for power in range(1, 12) for digit in (1, 2, 5))
    size = next(size for size in sizes if size * _MOST_BLOCKS >= len(traffic))
    firsts = np.arange(0, len(traffic), size)
    lasts = np.minimum(firsts + size, len(traffic))
    names = [f"{first + 1:,}–{last:,}" for first, last in zip(firsts, lasts)]
    return Periods("block", names, lasts, np.arange(len(traffic)) // size)
