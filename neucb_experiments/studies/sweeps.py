"""Expands a sweep or a grid, which is a table of lists of values, into its points."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

from neucb_agents.settings.declaring import flatten

MAX_SWEEP = 1000
Settings = dict[str, Any]


def lists(name: str, table: object, fixed: Settings) -> Settings:
    """Check the table's lists of values, and give them under dotted keys."""
    if not isinstance(table, Mapping):
        raise ValueError(f"{name} must be a table, such as {name} = {{ nu = [0.1, 0.01] }}")
    table, taken = flatten(table), flatten(fixed)
    for key, values in table.items():
        if not (isinstance(values, list | tuple) and values) or key in taken:
            raise ValueError(f"{name}.{key} must be a list of values, and not also a fixed setting")
    return table


def points(name: str, table: object, fixed: Settings, limit: int) -> list[Settings]:
    """List every combination of the table's values, under dotted keys."""
    table = lists(name, table, fixed)
    if (count := math.prod(map(len, table.values()))) > limit:
        raise ValueError(f"the {name} has {count:,} points, over the limit of {limit:,}")
    return [dict(zip(table, values)) for values in itertools.product(*table.values())]


def nested(entry: Settings, point: Settings) -> Settings:
    """Add a point's values to an entry, each in the table that its dotted key leads to."""
    merged = dict(entry)
    for key, value in point.items():
        head, _, rest = key.partition(".")
        if rest and not isinstance(merged.setdefault(head, {}), Mapping):
            raise ValueError(f"To sweep {key}, write {head} as a table, such as {{ name = … }}")
        merged[head] = nested(merged[head], {rest: value}) if rest else value
    return merged
