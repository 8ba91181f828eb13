"""Writes a report's files, and prints its main tables."""

import base64
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
from rich.console import Console

from neucb_agents.saving.atomic import write_atomically
from neucb_experiments.reports.tables import Table
from neucb_experiments.reports.text import markdown_text, visible

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("neucb_experiments.reports"), autoescape=True, trim_blocks=True
)


@dataclass
class Section:
    """``images`` maps alt texts to PNG files. A ``folded`` section is only in the HTML page."""

    title: str
    tables: list[Table] = field(default_factory=list)
    images: dict[str, bytes] = field(default_factory=dict)
    note: str = ""
    folded: bool = False
    points: list[str] = field(default_factory=list)
    """Sentences that the HTML page lists below the note."""

    is_compact: bool = False
    """Whether the images and tables can shrink to a phone's width."""


@dataclass
class Document:
    """``alerts`` come first, ``legend`` explains the tables, and the terminal gets ``printed``."""

    title: str
    alerts: list[str]
    legend: str
    sections: list[Section]
    printed: list[Table]
    files: dict[str, bytes]
    math: bool = False
    """Whether text between dollar signs is a formula in the Markdown and LaTeX tables."""

    headline: str = ""
    printed_points: list[str] = field(default_factory=list)

    def write(self, folder: Path) -> None:
        shown = [section for section in self.sections if not section.folded]
        tables = [table for section in shown for table in section.tables]
        texts = [self.legend, *(section.note for section in shown if section.tables), *self.alerts]
        notes = [markdown_text(text) + "\n" for text in texts if text]
        files = {}
        markdown = [table.markdown(math=self.math) for table in tables]
        files["summary.md"] = "\n".join([*markdown, *notes]).encode()
        latex = (  # a table is pasted into a paper alone, so its caption explains its bold
            table.latex(self.legend if table.bold or table.bold_cells else section.note, self.math)
            for section in shown
            for table in section.tables
        )
        files["summary.tex"] = "\n".join(latex).encode()
        self.write_page(folder)
        for name, content in files.items():
            write_atomically(folder / name, content)

    def write_page(self, folder: Path) -> None:
        """Write the HTML page and ``files``, but no tables in Markdown or LaTeX."""
        template = _TEMPLATES.get_template("report.html.jinja")
        page = template.render(document=self, base64=base64.b64encode, visible=visible).encode()
        for name, content in (self.files | {"report.html": page}).items():
            write_atomically(folder / name, content)

    def show(self, folder: Path) -> None:
        console = Console(markup=False, highlight=False, emoji=False)
        if not console.is_terminal:
            console.width = 160
        for line in filter(None, [self.headline, *self.printed_points]):
            console.print(visible(line), soft_wrap=True)
        for table in self.printed:
            console.print(table.terminal())
        console.print(self.legend.replace("Bold", "A star"), style="dim")
        for alert in self.alerts:
            console.print(visible(alert), style="yellow", soft_wrap=True)
        console.print(visible(f"Report: {folder / 'report.html'}"), soft_wrap=True)
