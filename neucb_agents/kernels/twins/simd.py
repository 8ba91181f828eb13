"""The two innermost loops, in LLVM's vector types.

Each keeps a tile of columns in registers while it walks down the rows, which Numba's own
vectoriser will not do. LLVM maps a tile to whatever registers the CPU has. All arrays must be
C-contiguous and of one float type, and nothing is bounds-checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

TILES = (100, 20, 4, 1)
"""Columns are taken in the widest tiles that fit. The first two are the default widths."""


def _walk(scatter: bool) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, matrix, index, value = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in range(4)
        )
        top, start, stop = arguments[4:]
        whole, width = top.type, builder.extract_value(matrix.shape, 1)
        real = context.get_data_type(signature.args[0].dtype)
        first = whole(0)
        for lanes in TILES:
            tile = ir.VectorType(real, lanes)

            def at(array: Any, offset: Any, tile: Any = tile) -> Any:
                return builder.bitcast(builder.gep(array.data, [offset]), tile.as_pointer())

            last = builder.sub(width, builder.srem(builder.sub(width, first), whole(lanes)))
            held = cgutils.alloca_once(builder, tile)
            with cgutils.for_range_slice(builder, first, last, whole(lanes)) as (column, _):
                builder.store(builder.load(at(vector, column), align=1), held)
                with cgutils.for_range_slice(builder, start, stop, whole(1)) as (i, _):
                    row = builder.add(top, builder.load(builder.gep(index.data, [i])))
                    cells = at(matrix, builder.add(builder.mul(row, width), column))
                    if not scatter and lanes == TILES[0]:
                        _prefetch(builder, cells, lanes * context.get_abi_sizeof(real))
                    factor = _splat(builder, builder.load(builder.gep(value.data, [i])), tile)
                    source, target = (held, cells) if scatter else (cells, held)
                    product = builder.fmul(
                        factor, builder.load(source, align=1), flags=["contract"]
                    )
                    total = builder.fadd(builder.load(target, align=1), product, flags=["contract"])
                    builder.store(total, target, align=1)
                if not scatter:
                    builder.store(builder.load(held), at(vector, column), align=1)
            first = last
        return context.get_dummy_value()

    def typed(
        _: Any, vector: Any, matrix: Any, index: Any, value: Any, top: Any, start: Any, stop: Any
    ) -> Any:
        arrays = (vector, matrix, index, value)
        if any(a.layout != "C" for a in arrays) or not vector.dtype == matrix.dtype == value.dtype:
            return None
        return types.none(*arrays, types.int64, types.int64, types.int64), generate

    return intrinsic(typed)


def _prefetch(builder: Any, cells: Any, size: int) -> None:
    """Ask for the bytes a page ahead, where the CPU's own prefetcher does not look."""
    byte, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [byte, flag, flag, flag])
    prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for ahead in range(4096, 4096 + size, 64):
        address = builder.gep(builder.bitcast(cells, byte), [flag(ahead)])
        builder.call(prefetch, [address, flag(0), flag(3), flag(1)])  # read, keep, data


def _splat(builder: Any, scalar: Any, tile: Any) -> Any:
    lane = ir.IntType(32)
    single = builder.insert_element(ir.Constant(tile, None), scalar, lane(0))
    return builder.shuffle_vector(
        single, single, ir.Constant(ir.VectorType(lane, tile.count), None)
    )


sum_rows = _walk(scatter=False)
"""(vector, matrix, index, value, top, start, stop): vector += Σ value[i]·matrix[top + index[i]]."""

spread_row = _walk(scatter=True)
"""With the same arguments: matrix[top + index[i]] += value[i]·vector, for i in start..stop."""
