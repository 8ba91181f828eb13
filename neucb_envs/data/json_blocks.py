"""Lets Arrow parse a block of JSON Lines that has the fields and types of an earlier block.

It is a fast path only. Whatever Arrow might read otherwise than Python does is left to Python.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from neucb_envs.data.gathering import Record

Piece = tuple[str, np.ndarray, Sequence[Any] | pa.Array]
"""A column's name, the rows of a block that have it, and their cells."""

_SCALARS = (pa.string(), pa.float64(), pa.int64(), pa.bool_())
_PLAIN = (pa.null(), *_SCALARS, *map(pa.list_, _SCALARS))


def schema_of(records: list[Record]) -> pa.Schema | None:
    """Give the records' types, if each field is a scalar or a list of scalars of one type."""
    try:
        schema = pa.schema(pa.infer_type(records))
    except (pa.ArrowException, TypeError, UnicodeError):
        return None
    leaves = _flattened(schema.empty_table()).schema
    is_plain = all(kind in _PLAIN for kind in leaves.types)
    return schema if is_plain and len(set(leaves.names)) == len(leaves) else None


def pieces(block: str, lines: int, schema: pa.Schema) -> list[Piece] | None:
    """Parse a block that has one object on each of its ``lines``, or give None."""
    if not block.startswith("{") or ("\\" in block and "\\u0000" in block):
        return None
    if "null" in block and any(f"{json.dumps(key)}: null" in block for key in _objects(schema)):
        return None  # Arrow cannot tell an object that is null from one that is absent
    content = block.encode()
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1)
    parsing = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")
    try:
        table = _flattened(pyarrow.json.read_json(pa.BufferReader(content), reading, parsing))
    except pa.ArrowException:
        return None
    floats = (column for column in table.columns if column.type == pa.float64())
    if any((pc.max(pc.abs(column)).as_py() or 0) >= 2**53 for column in floats):
        return None  # these may be long ids
    if len(table) != lines:
        return None
    return [
        (name, np.flatnonzero(column.is_valid()), _cells(column.drop_null().combine_chunks()))
        for name, column in zip(table.column_names, table.columns)
        if column.null_count < len(column)
    ]


def _objects(fields: pa.Schema | pa.StructType) -> Iterator[str]:
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from (field.name, *_objects(field.type))


def _flattened(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _cells(array: pa.Array) -> Sequence[Any] | pa.Array:
    """Keep scalars in their array. Equal lists of texts, such as the arms on offer, become one."""
    if array.type in _SCALARS:
        return array
    if array.type.value_type != pa.string() or array.flatten().null_count:
        return array.to_pylist()
    lengths = array.value_lengths().cast(pa.string())
    keys = pc.binary_join_element_wise(lengths, pc.binary_join(array, "\0"), "\0")
    _, firsts, codes = np.unique(keys.dictionary_encode().indices, True, True)
    return list(map(array.take(firsts).to_pylist().__getitem__, codes.tolist()))
