"""Writes a table for the terminal, Markdown and LaTeX. Users' text stays text in each."""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from math import ceil
from typing import Literal, Self

import numpy as np
import pandas as pd
import rich.box
import rich.table
from rich.text import Text
from tabulate import tabulate

from neucb_agents.ope.log import spreadsheet_text
from neucb_experiments.reports.text import latex_text, markdown_text, visible

_LATEX_COLUMNS = 8


@dataclass
class Table:
    """A table whose cells are text. The first ``text_columns`` align left, and the rest right."""

    title: str
    header: list[str]
    rows: list[list[str]]
    bold: set[int] = field(default_factory=set)
    text_columns: int = 1
    bold_cells: set[tuple[int, int]] = field(default_factory=set)
    """These (row, column) pairs are bold, as are the first two cells of each row in ``bold``."""

    colours: list[str] = field(default_factory=list)
    """A colour for each row, which makes the HTML table the legend of a chart."""

    def is_bold(self, row: int, column: int) -> bool:
        return (row in self.bold and column < 2) or (row, column) in self.bold_cells

    def terminal(self) -> rich.table.Table:
        title = Text(visible(self.title))
        table = rich.table.Table(title=title, box=rich.box.SIMPLE_HEAD, pad_edge=False)
        for name, side in zip(self.header, self.sides):
            table.add_column(Text(visible(name)), justify=side, overflow="fold")
        for number, row in enumerate(self.rows):
            mark = "* " if number in self.bold else "  " * bool(self.bold)
            cells = map(visible, [mark + row[0], *row[1:]])
            table.add_row(*map(Text, cells), style="bold" * (mark == "* "))
        return table

    def markdown(self, note: str = "", math: bool = False) -> str:
        """``note`` follows the table. With ``math``, text between dollar signs is a formula."""
        escape = partial(markdown_text, math=math)
        parts = f"### {escape(self.title)}", self._text("pipe", escape, "**{}**"), escape(note)
        return "\n\n".join(filter(None, parts)) + "\n"

    def latex(self, note: str = "", math: bool = False) -> str:
        """``note`` ends the caption. With ``math``, text between dollar signs is a formula."""
        if len(self.header) > _LATEX_COLUMNS:
            return "\n".join(part.latex(note, math) for part in self._parts())
        escape = partial(latex_text, math=math)
        body = self._text("latex_raw", escape, r"\textbf{{{}}}")
        caption = escape(f"{self.title}. {note}" if note else self.title)
        start = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
        return "\n".join([*start, body, r"\end{table}", ""])

    @property
    def sides(self) -> list[Literal["left", "right"]]:
        return ["left" if n < self.text_columns else "right" for n in range(len(self.header))]

    def _parts(self) -> Iterator[Self]:
        """Split the table into tables that fit a page's width. Each repeats the first column."""
        count = ceil((len(self.header) - 1) / (_LATEX_COLUMNS - 1))
        for number, own in enumerate(np.array_split(range(1, len(self.header)), count), 1):
            columns = [0, *own]
            places = itertools.product(range(len(self.rows)), range(len(columns)))
            header, *rows = ([row[c] for c in columns] for row in (self.header, *self.rows))
            bold = {(r, c) for r, c in places if self.is_bold(r, columns[c])}
            yield type(self)(f"{self.title} ({number} of {count})", header, rows, bold_cells=bold)

    def _text(self, style: str, escape: Callable[[str], str], bold: str) -> str:
        """Write the table in one of tabulate's styles."""
        header, *rows = (list(map(escape, row)) for row in (self.header, *self.rows))
        for number, row in enumerate(rows):
            row[:] = (bold.format(c) if self.is_bold(number, n) else c for n, c in enumerate(row))
        sides = self.sides if rows else None
        return tabulate(rows, header, style, disable_numparse=True, colalign=sides)


def csv_bytes(frame: pd.DataFrame) -> bytes:
    def safe(cell: object) -> object:
        return spreadsheet_text(visible(cell)) if isinstance(cell, str) else cell

    return frame.map(safe).rename(columns=safe).to_csv(index=False).encode()


def figure(value: float) -> str:
    """Format a number with at least three significant digits, or a dash for none."""
    if pd.isna(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def interval(low: float, high: float) -> str:
    return "–" if pd.isna(low) else f"{figure(low)} to {figure(high)}"


def pairs(settings: str | Mapping[str, object]) -> str:
    """Format settings, or their JSON, as ``key=value, …``."""
    values = json.loads(settings) if isinstance(settings, str) else settings
    return ", ".join(f"{key}={str(value)[:80]}" for key, value in values.items())


def labelled(name: str, settings: Mapping[str, object]) -> str:
    return f"{name} ({pairs(settings)})" if settings else name
