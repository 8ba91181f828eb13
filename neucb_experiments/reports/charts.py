"""Lays panels out as a figure, in one style. It uses no pyplot, so no window is involved."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import StrMethodFormatter

from neucb_experiments.reports.fonts import fonts_for
from neucb_experiments.reports.text import visible

# Okabe and Ito's colours for colour-blind readers. Dashes and markers tell repeats apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", ":", "-.")
_LEGEND_WIDTH = 46  # in characters
_MARKERS = "osD^vP*Xh<>pd"
_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,
    "font.size": 10,
}


@dataclass
class Chart:
    """A figure to draw. ``panels`` maps titles to drawing functions; ``names`` fill the legend."""

    panels: Mapping[str, Callable[[Axes], None]]
    names: list[str]
    note: str = ""
    math: bool = False
    """Whether text between dollar signs is a formula."""

    size: tuple[float, float] | None = None
    """In inches. By default it leaves room for the legend."""

    dpi: int = 110

    def draw(self, new_figure: Callable[..., Figure] = Figure) -> Figure:
        columns = 2 if len(self.panels) == 4 else min(3, len(self.panels))
        rows = math.ceil(len(self.panels) / columns)
        width = 4.7 + 0.065 * min(_LEGEND_WIDTH, max(map(len, self.names), default=0) + 8)
        lines = sum(len(textwrap.wrap(name, _LEGEND_WIDTH - 6)) for name in self.names)
        with self._styled():
            size = self.size or (width * columns, max(3.8, 0.21 * lines + 0.9) * rows)
            picture = new_figure(figsize=size, layout="constrained")
            for place, title in enumerate(self.panels, 1):
                self._draw_panel(picture.add_subplot(rows, columns, place), title)
            if self.note:
                picture.supxlabel(self.note, fontsize=9, color="#555")
        return picture

    def draw_on(self, axes: Axes) -> Figure:
        if len(self.panels) > 1:
            titles = "; ".join(list(self.panels)[:8])
            raise ValueError(f"ax= holds one panel, so narrow these down to one: {titles}")
        with self._styled():
            self._draw_panel(axes, *self.panels)
        return axes.figure.figure

    def files(self, *kinds: str) -> dict[str, bytes]:
        picture, files = self.draw(), {}
        with self._styled():
            for kind in kinds:
                picture.savefig(buffer := io.BytesIO(), format=kind, dpi=self.dpi)
                picture.set_layout_engine("none")  # once is enough
                files[kind] = buffer.getvalue()
        return files

    def _draw_panel(self, axes: Axes, title: str) -> None:
        axes.set_title(wrapped(title, 44), parse_math=self.math)
        axes.grid(alpha=0.25)
        self.panels[title](axes)

    @contextmanager
    def _styled(self) -> Iterator[None]:
        style = _STYLE | {"font.family": fonts_for([*self.panels, *self.names]).families}
        style["text.parse_math"] = self.math
        with matplotlib.rc_context(style), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the report has a note on it
            yield


def check_math(label: str) -> None:
    """Refuse a label whose formulas Matplotlib cannot draw."""
    try:
        if "$" in label:
            MathTextParser("path").parse(visible(label))
    except ValueError as error:
        raise ValueError(
            rf"With math on, the label {label!r} cannot be drawn. A plain dollar is \$. {error}"
        ) from None


def shows_math() -> bool:
    """Say whether the chart that is being drawn has ``math``."""
    return matplotlib.rcParams["text.parse_math"]


def wrapped(label: str, width: int) -> str:
    """Break a label into lines, unless that could cut a formula in two."""
    label = visible(label)
    return label if shows_math() and "$" in label else textwrap.fill(label, width)


def line_style(place: int) -> dict[str, Any]:
    """Return the colour, dashes and marker of the agent at this place in the list of agents."""
    return {
        "color": COLOURS[place % len(COLOURS)],
        "linestyle": _DASHES[place // len(COLOURS) % len(_DASHES)],
        "marker": _MARKERS[place % len(_MARKERS)],
        "markersize": 5,
    }


def legend(axes: Axes, entries: Sequence[tuple[float, Artist, str]]) -> None:
    """Add a legend of (value, line, label) entries, from the highest value to the lowest."""
    if entries:
        _, handles, labels = zip(*sorted(entries, key=lambda entry: -entry[0]))
        labels = tuple(wrapped(label, _LEGEND_WIDTH) for label in labels)
        axes.legend(handles, labels, loc=2, bbox_to_anchor=(1, 1), frameon=False, fontsize=9)


def plain_numbers(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
