"""Lays panels out as a figure, in one style. It uses no pyplot, so no window is involved."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from neucb_experiments.reports.fonts import fonts_for

# Okabe and Ito's colours for colour-blind readers. Dashes and markers tell repeats apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", ":", "-.")
_LABEL = 46
"""Characters in a line of a legend."""

_MARKERS = "osD^vP*Xh<>pd"
_STYLE: Any = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,
    "font.size": 10,
}


@dataclass
class Chart:
    """``panels`` draw on an axes, under their titles. ``names`` are the entries of a legend."""

    panels: dict[str, Callable[[Any], None]]
    names: list[str]
    note: str = ""

    def draw(self, new_figure: Callable[..., Any] = Figure) -> Figure:
        columns = 2 if len(self.panels) == 4 else min(3, len(self.panels))
        rows = math.ceil(len(self.panels) / columns)
        width = 4.7 + 0.065 * min(_LABEL, max(map(len, self.names), default=0) + 8)
        lines = sum(len(textwrap.wrap(name, _LABEL - 6)) for name in self.names)
        with self._styled():
            size = width * columns, max(3.8, 0.21 * lines + 0.9) * rows
            picture = new_figure(figsize=size, layout="constrained")
            for place, title in enumerate(self.panels, 1):
                self._draw_panel(picture.add_subplot(rows, columns, place), title)
            if self.note:
                picture.supxlabel(self.note, fontsize=9, color="#555")
        return picture

    def draw_on(self, axes: Any) -> Figure:
        if len(self.panels) > 1:
            titles = "; ".join(list(self.panels)[:8])
            raise ValueError(f"ax= holds one panel, so narrow these down to one: {titles}")
        with self._styled():
            self._draw_panel(axes, *self.panels)
        return axes.get_figure(root=True)

    def files(self, *kinds: str) -> dict[str, bytes]:
        picture, files = self.draw(), {}
        with self._styled():
            for kind in kinds:
                picture.savefig(buffer := io.BytesIO(), format=kind, dpi=110)
                picture.set_layout_engine("none")  # once is enough
                files[kind] = buffer.getvalue()
        return files

    def _draw_panel(self, axes: Any, title: str) -> None:
        axes.set_title(textwrap.fill(title, 44), parse_math=False)
        axes.grid(alpha=0.25)
        self.panels[title](axes)

    @contextmanager
    def _styled(self) -> Iterator[None]:
        style = _STYLE | {"font.family": fonts_for([*self.panels, *self.names]).families}
        with matplotlib.rc_context(style), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the report has a note on it
            yield


def look(place: int) -> dict[str, Any]:
    """How the line at this place in a list is drawn."""
    return {
        "color": COLOURS[place % len(COLOURS)],
        "linestyle": _DASHES[place // len(COLOURS) % len(_DASHES)],
        "marker": _MARKERS[place % len(_MARKERS)],
        "markersize": 5,
    }


def legend(axes: Any, entries: list[tuple[float, Any, str]]) -> None:
    """Beside the panel, from the highest value to the lowest, as the lines lie."""
    if entries:
        _, handles, labels = zip(*sorted(entries, key=lambda entry: -entry[0]))
        labels = tuple(textwrap.fill(label, _LABEL) for label in labels)
        axes.legend(handles, labels, loc=2, bbox_to_anchor=(1, 1), frameon=False, fontsize=9)


def plain_numbers(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
