"""Rows as dicts, as in JSON Lines. A nested object gives columns such as ``user.age``."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from neucb_envs.data.dataset import check_size

OWN_LOG = "neucb"
"""The key that marks each line of a TableAgent's log, with its format."""


def flat(record: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    cells = {}
    for key, value in record.items():
        if type(value) is dict:
            cells.update(flat(value, f"{prefix}{key}."))
        else:
            cells[f"{prefix}{key}"] = value
    return cells


def to_frame(records: Iterable[Mapping[Any, Any]]) -> pd.DataFrame:
    rows = list(map(flat, records))
    check_size(len(rows), len(set().union(*rows)))
    return pd.DataFrame(rows, range(len(rows)))


def read_json_lines(text: str) -> pd.DataFrame:
    """A line that a crash cut short is left out: the last, or any of a TableAgent's log."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    records, damaged = [], []
    for number, line in lines:
        try:
            record = json.loads(line)
        except ValueError:
            record = None
        records.append(record) if isinstance(record, dict) else damaged.append(number)
    if not records or (damaged[:1] not in ([], [lines[-1][0]]) and OWN_LOG not in records[0]):
        raise ValueError(
            f"line {damaged[0]} is not a whole JSON object. JSON is read as JSON Lines, which has"
            " one object on each line"
        )
    frame = to_frame(records)
    note = (
        f"Left out {len(damaged)} line(s) that were cut short, from line {min(damaged or [0])} on"
    )
    frame.attrs["notes"] = (note,) * bool(damaged)
    return frame
