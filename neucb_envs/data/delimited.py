"""Splits delimited text into cells: finds the delimiter and the header, and guesses no types."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from neucb_envs.data.cells import key
from neucb_envs.data.dataset import check_size

_DELIMITERS = "\t;|,"  # of those that fit equally well, the first wins: "1,5;2,5" has two cells
_SAMPLE_ROWS = 200


class Header(NamedTuple):
    """A possible header. The greater of two is the likelier."""

    has_expected: bool
    agreement: float
    row: int


def find_header(rows: list[list[str]], expect: str | None) -> Header | None:
    """The first row that is as wide as the table and mostly filled, which a title is not."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    widths = Counter(len(row) for row, count in zip(rows, filled) if count)
    wide = [i for i, count in enumerate(filled) if count >= 2]
    if not wide:
        return None
    full = [i for i in wide if filled[i] > max(filled) / 2]
    named = [i for i in wide if expect is not None and key(expect) in map(key, rows[i])]
    row = ([i for i in named if i in full] or named or full)[0]
    return Header(bool(named), widths[len(rows[row])] / widths.total(), row)


def read_delimited(text: str, expect: str | None) -> pd.DataFrame:
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    declared = re.match(r"sep=(.)\n", text, re.IGNORECASE)  # Excel's way to name the delimiter
    delimiter, names, lines_above = _sniff(text, declared[1] if declared else _DELIMITERS, expect)
    check_size(text.count("\n") - lines_above, len(names) - 1)
    body = "".join(text.split("\n", lines_above)[lines_above:])
    if not body.strip():
        return pd.DataFrame(columns=names, dtype=str)
    if re.search(f'[{re.escape(delimiter)}] +"', body):
        body = _requote(body, delimiter)
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(delimiter + " \t"):
            return "skip"
        ragged.append(row)
        return "error"

    places = [str(place) for place in range(len(names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader((body + "\n").encode()),
            pyarrow.csv.ReadOptions(column_names=places, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        line = lines_above + 1 + f"\n{body}\n".split(f"\n{row.text}\n")[0].count("\n")
        raise ValueError(
            f"line {line} has {row.actual_columns} cell(s) separated by {delimiter!r}, but the"
            f" header has {row.expected_columns}: {row.text[:80]!r}. Remove or complete the line,"
            " and quote any cell that holds the separator"
        ) from None
    _check_quotes(body, delimiter, lines_above)
    return table.to_pandas().set_axis(names, axis=1)


def _sniff(text: str, delimiters: str, expect: str | None) -> tuple[str, list[str], int]:
    """The delimiter, the header's cells, and the number of lines up to its end."""
    candidates = []
    for delimiter in delimiters:
        lines = io.StringIO(text[: 1 << 22])
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            sample = [(row, reader.line_num) for row in islice(reader, _SAMPLE_ROWS)]
        except csv.Error:
            continue
        if header := find_header([row for row, _ in sample], expect):
            candidates.append((header[:2], delimiter, *sample[header.row]))
    if not candidates:
        if not text.strip():
            raise ValueError("the file is empty: it has no rows and no columns")
        raise ValueError(
            "found no columns separated by commas, semicolons, tabs or bars, or a quote is never"
            f" closed. The file begins {text[:80]!r}"
        )
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _requote(body: str, delimiter: str) -> str:
    """Remove spaces before opening quotes, which the fast parser would take for text."""
    out = io.StringIO()
    rows = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True)
    csv.writer(out, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return out.getvalue()


def _check_quotes(body: str, delimiter: str, lines_above: int) -> None:
    """Refuse a quote that is left open: it would swallow the rows after it without a word."""
    if '"' not in body:
        return
    end = re.escape(delimiter) + "\n"
    for cell in re.finditer(f'(?<![^{end}])"(?:[^"]++|"")*+("? *(?![^{end}]))?', body):
        if not (cell[1] or "").startswith('"') and "\n" in cell[0]:
            line = lines_above + 1 + body.count("\n", 0, cell.start())
            raise ValueError(f"the quote that opens on line {line} is never closed")
