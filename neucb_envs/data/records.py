"""Reads rows that are dicts, as in JSON Lines. A nested object gives columns like ``user.age``."""

import json
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic_core import from_json

from neucb_envs import checks
from neucb_envs.data import json_blocks
from neucb_envs.data.dataset import MAX_COLUMNS, MAX_ROW_BYTES, check_size
from neucb_envs.data.gathering import Column, Record, collector_paused, gather, release_memory
from neucb_envs.data.gathering import flat as flat
from neucb_envs.data.text import blocks, file_blocks

OWN_LOG = "neucb"
"""The key that marks each line of a TableAgent's log, with its format."""

OWN_START = f'{{"{OWN_LOG}":'.encode()
"""Every line of such a log begins so."""

MAX_JSON_LINES = MAX_SPARSE_CELLS = 10_000_000
_SPARSE = 100  # a table is nearly empty if it has more cells than this for each value
_BATCH, _MOST_FAST_COLUMNS = 2048, 1000
_LONG = 100_000
MOST_APART = 50  # pandas warns of a frame whose many columns are not one block
_PATIENCE = 20_000  # lines in which to find a block that Arrow could have parsed


def to_frame(records: Iterable[Record], leave_rare: bool = False) -> pd.DataFrame:
    """Make a table of dicts, and refuse one that is large and nearly empty.

    With ``leave_rare``, such a table loses its rare nested fields instead, with a note.
    """
    values: dict[str, Column] = {}
    with collector_paused():
        count = _gather(values, records, 0)
    return _frame(values, count, leave_rare)


def _gather(values: dict[str, Column], records: Iterable[Record], count: int) -> int:
    """Add records to columns that have ``count`` rows, and give how many they then have."""
    rest = iter(records)
    while batch := list(islice(rest, _BATCH)):
        gather(values, batch, count)
        count += len(batch)
        if len(values) > MAX_COLUMNS:
            check_size(1, len(values))
    return count


def _frame(values: dict[str, Column], count: int, leave_rare: bool) -> pd.DataFrame:
    notes = []
    if count * len(values) > max(MAX_SPARSE_CELLS, _SPARSE * sum(map(len, values.values()))):
        rare = [name for name, own in values.items() if len(own) * _SPARSE < count]
        rare = [name for name in rare if "." in name or not leave_rare]  # a log's rewards stay
        found = f"{len(rare):,} fields that under 1% of the rows have: {checks.listing(rare, 3)}"
        if not leave_rare:
            raise ValueError(
                f"The table would have {count * len(values):,} cells, over the limit of"
                f" {MAX_SPARSE_CELLS:,} for one that is 99% empty. Remove the {found}"
            )
        notes.append(f"Left out {found}")
        for name in rare:
            del values[name]
    check_size(count, len(values))
    columns = {}
    for name in list(values):
        columns[name] = values.pop(name).series(count)
        if count > _LONG and len(values) < _MOST_FAST_COLUMNS:
            release_memory()
    frame = pd.DataFrame(columns, range(count), copy=len(columns) > MOST_APART)
    frame.attrs = {"notes": tuple(notes)} if notes else {}
    return frame


def json_object(line: str) -> dict[str, Any] | None:
    """Parse a line, or give None if it is not one whole JSON object."""
    try:
        record = from_json(line)
    except ValueError:
        try:
            record = json.loads(line)  # it is slower, but takes half of a surrogate pair
        except ValueError:
            return None
    return record if type(record) is dict else None


def read_json_lines(text: str) -> pd.DataFrame:
    """Parse JSON Lines. A line cut short is left out if it is last, or in a TableAgent's log.

    Such a log may also have lines of any length and fields however rare, since they were served.
    """
    _check_lines((last := text.count("\n") + 1) - text.endswith("\n"))
    return _json_frame(blocks(text), f'"{OWN_LOG}":' in text[:MAX_ROW_BYTES], last)


def read_own_log(path: Path) -> pd.DataFrame | None:
    """Stream a TableAgent's log that is as it was written, and give None for any other file."""
    with path.open("rb") as file:
        if file.read(len(OWN_START)) != OWN_START:
            return None
    count = 0
    for block in file_blocks(path):
        if not block.isascii():
            return None
        _check_lines(count := count + block.count(b"\n") + 1)
    return _json_frame(map(bytes.decode, file_blocks(path)), True, count)


def _check_lines(count: int) -> None:
    if count > MAX_JSON_LINES:
        raise ValueError(
            f"it has over {MAX_JSON_LINES:,} lines, the limit for JSON Lines. Split it, or save it"
            " as Parquet"
        )


def _json_frame(texts: Iterable[str], is_own_log: bool, last: int) -> pd.DataFrame:
    with collector_paused():
        values, count, damaged = _read_blocks(texts, is_own_log)
    frame = _frame(values, count, leave_rare=is_own_log)
    if not len(frame) or (damaged not in ([], [last]) and not is_own_log):
        raise ValueError(
            f"line {damaged[0]} is not a whole JSON object. JSON is read as JSON Lines, which has"
            " one object on each line"
        )
    if damaged:
        note = f"Left out {len(damaged)} line(s) that were cut short, from line {damaged[0]} on"
        frame.attrs["notes"] = (*frame.attrs.get("notes", ()), note)
    return frame


def _read_blocks(
    texts: Iterable[str], is_own_log: bool
) -> tuple[dict[str, Column], int, list[int]]:
    """Give the columns, their length, and the numbers of the lines that are no whole object."""
    values: dict[str, Column] = {}
    count, number, damaged, schema = 0, 0, [], None
    records: list[Record] = []
    for block in texts:
        may_be_plain = len(values) <= _MOST_FAST_COLUMNS and (schema or count < _PATIENCE)
        if is_own_log and records and may_be_plain:
            schema = json_blocks.schema_of(records) or schema
        records, size = [], block.count("\n") + 1
        if schema and (pieces := json_blocks.pieces(block, size, schema)):
            for name, rows, cells in pieces:
                values[name].add(rows + count, cells)
            count, number = count + size, number + size
            continue
        for line in block.split("\n"):
            number += 1
            if not is_own_log and len(line.encode()) >= MAX_ROW_BYTES:
                raise ValueError(f"line {number} is over the limit of {MAX_ROW_BYTES >> 20} MB")
            if (record := json_object(line)) is not None:
                records.append(record)
            elif line.strip():
                damaged.append(number)
                if not is_own_log:
                    return values, _gather(values, records, count), damaged
        count = _gather(values, records, count)
    return values, count, damaged
