"""Summing chosen rows of a narrow table, which is where naive Bayes spends its time.

numba would keep the running sums in memory. Said as one vector addition per row, they stay in registers, and LLVM
picks the instructions for whatever processor it finds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

ROWS_PER_SUM = 256  # so many 8-bit values fit in 16 bits, and so many 24-bit values in 32
CACHE_LINE = 64


def _sum_rows(typing_context: Any, table: Any, width: Any, rows: Any, sums: Any) -> Any:
    """sums[:] = table[rows].sum(axis=0), for contiguous unsigned arrays and a constant width."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    narrow = ir.VectorType(ir.IntType(table.dtype.bitwidth), width.literal_value)
    wide = ir.VectorType(ir.IntType(sums.dtype.bitwidth), width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, indices, target = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 2, 3)
        )
        vectors = builder.bitcast(source.data, narrow.as_pointer())
        total = cgutils.alloca_once_value(builder, wide(None))
        with cgutils.for_range(builder, indices.nitems) as loop:
            row = builder.zext(builder.load(builder.gep(indices.data, [loop.index])), cgutils.intp_t)
            vector = builder.zext(builder.load(builder.gep(vectors, [row]), align=1), wide)
            builder.store(builder.add(builder.load(total), vector), total)
        builder.store(builder.load(total), builder.bitcast(target.data, wide.as_pointer()), align=1)

    return types.void(table, width, rows, sums), generate


sum_rows: Any = intrinsic(prefer_literal=True)(_sum_rows)


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Return a table that starts on a cache line, so that no row straddles more lines than it must."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)
