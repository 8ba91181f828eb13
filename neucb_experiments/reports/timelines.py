"""Small charts of values over time, which fit a phone. Their legends are text in the page."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator, PercentFormatter

from neucb_experiments.reports.charts import COLOURS, Chart, plain_numbers

_SIZE, _DPI = (4.6, 2.9), 220


def line_image(title: str, places: np.ndarray, values: np.ndarray) -> bytes:
    def draw(axes: Axes) -> None:
        axes.plot(places, values, color=COLOURS[0], marker="o", markersize=3)
        axes.axhline(0, color="#555", linewidth=0.8)
        plain_numbers(axes.yaxis)

    return _image(title, places, draw)


def band_image(
    title: str, places: np.ndarray, values: np.ndarray, lows: np.ndarray, highs: np.ndarray
) -> bytes:
    """The scale suits the later bounds, since the first are far wider."""

    def draw(axes: Axes) -> None:
        axes.fill_between(places, lows, highs, color=COLOURS[0], alpha=0.2, linewidth=0)
        axes.plot(places, values, color=COLOURS[0], marker="o", markersize=3)
        axes.axhline(0, color="#000", linewidth=1)
        known = np.flatnonzero(~np.isnan(lows))
        later = known[len(known) // 4 :]
        low, high = min(0, lows[later].min()), max(0, highs[later].max())
        axes.set_ylim(low - 0.15 * (high - low), high + 0.15 * (high - low))
        plain_numbers(axes.yaxis)

    return _image(title, places, draw)


def shares_image(
    title: str, places: np.ndarray, shares: np.ndarray, colours: Sequence[str]
) -> bytes:
    """Stack the rows of ``shares``, which is ``(series, places)``, with the first on top."""

    def draw(axes: Axes) -> None:
        width = 0.9 * (np.median(np.diff(places)) if len(places) > 1 else 1)
        for own, bottom, colour in zip(shares, 1 - shares.cumsum(0), colours):
            axes.bar(places, own, width, bottom, color=colour)
        axes.set_ylim(0, 1)
        axes.grid(False)
        axes.yaxis.set_major_formatter(PercentFormatter(1))

    return _image(title, places, draw)


def _image(title: str, places: np.ndarray, draw: Callable[[Axes], None]) -> bytes:
    """``places`` are dates, or else numbers of decisions."""

    def panel(axes: Axes) -> None:
        draw(axes)
        if places.dtype.kind == "M":
            axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
            days = ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%S"]
            zeros = ["", "%Y", "%b %d", "%b %d", "%H:%M", "%H:%M"]
            dates = ConciseDateFormatter(locator, None, days, None, zeros, show_offset=False)
            axes.xaxis.set_major_formatter(dates)
        else:
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            axes.set_xlabel("Decisions")
            plain_numbers(axes.xaxis)

    return Chart({title: panel}, [], size=_SIZE, dpi=_DPI).files("png")["png"]
