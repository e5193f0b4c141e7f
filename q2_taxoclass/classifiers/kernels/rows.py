"""Counting the set bits in each column of chosen rows of a table, which is where naive Bayes spends its time.

numba would keep the running counts in memory. Written as operations on vectors, they stay in registers, and LLVM picks
the instructions for whatever processor it finds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

ROW_BYTES = 64  # one cache line
N_COLUMNS = 8 * ROW_BYTES  # Column c is bit c // ROW_BYTES of byte c % ROW_BYTES.
MAX_COUNT = 255
ROWS_PER_STEP = 16
LOOK_AHEAD = 48  # rows that are fetched into the cache ahead of their turn

_VECTOR = ir.VectorType(ir.IntType(64), ROW_BYTES // 8)


def _count_columns(typing_context: Any, table: Any, rows: Any, shift: Any, sums: Any) -> Any:
    """Add to sums[c] the number of table[rows] that have column c set, times 2 ** shift. The arrays are contiguous.

    The number of rows must be a multiple of ROWS_PER_STEP, and no count may exceed MAX_COUNT. LOOK_AHEAD more entries
    must follow `rows` in memory.
    """

    narrow, wide = (ir.VectorType(ir.IntType(bits), ROW_BYTES) for bits in (8, sums.dtype.bitwidth))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = [context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 1, 3)]
        source, target = (
            builder.bitcast(arrays[0].data, _VECTOR.as_pointer()),
            builder.bitcast(arrays[2].data, wide.as_pointer()),
        )
        indices, n_rows = arrays[1].data, arrays[1].nitems
        # digits[d] holds binary digit d of every column's count.
        digits = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(8)]
        with cgutils.for_range_slice(builder, n_rows.type(0), n_rows, n_rows.type(ROWS_PER_STEP)) as (first, _):

            def address(i: int) -> Any:
                index = builder.load(builder.gep(indices, [builder.add(first, first.type(i))]))
                return builder.gep(source, [builder.zext(index, cgutils.intp_t)])

            def row(i: int) -> Any:
                _prefetch(builder, address(i + LOOK_AHEAD))
                return builder.load(address(i), align=1)

            _add_rows(builder, row, digits)
        first_lane = builder.insert_element(wide(None), builder.trunc(arguments[2], wide.element), cgutils.int32_t(0))
        shifts = builder.shuffle_vector(first_lane, first_lane, ir.VectorType(cgutils.int32_t, ROW_BYTES)(None))
        for i, counts in enumerate(_transposed(builder, [builder.load(digit) for digit in digits])):
            place = builder.gep(target, [cgutils.intp_t(i)])
            added = builder.shl(builder.zext(builder.bitcast(counts, narrow), wide), shifts)
            builder.store(builder.add(builder.load(place, align=1), added), place, align=1)

    return types.void(table, rows, types.int64, sums), generate


def _prefetch(builder: Any, address: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch")
    for_reading, to_nearest_cache, as_data = map(cgutils.int32_t, (0, 3, 1))
    builder.call(prefetch, [builder.bitcast(address, cgutils.voidptr_t), for_reading, to_nearest_cache, as_data])


def _add_rows(builder: Any, row: Any, digits: list[Any]) -> None:
    """Add ROWS_PER_STEP rows to the counts by a tree of carry-save adders, as in the Harley-Seal population count."""

    def carry_from(digit: int, first: int) -> Any:
        """Add 2 ** (digit + 1) rows to the digits up to this one, and return what is carried to the next."""
        if digit < 0:
            return row(first)
        one, other = carry_from(digit - 1, first), carry_from(digit - 1, first + 2**digit)
        before, either = builder.load(digits[digit]), builder.xor(one, other)
        builder.store(builder.xor(before, either), digits[digit])
        return builder.or_(builder.and_(one, other), builder.and_(before, either))

    n_low = ROWS_PER_STEP.bit_length() - 1
    carry = carry_from(n_low - 1, 0)
    for digit in digits[n_low:]:
        before = builder.load(digit)
        builder.store(builder.xor(before, carry), digit)
        carry = builder.and_(before, carry)


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """In every byte, exchange bit b of vector d with bit d of vector b. That turns eight digits into whole counts."""
    for distance, pattern in (1, 0x55), (2, 0x33), (4, 0x0F):
        shift, mask = (_VECTOR([value] * _VECTOR.count) for value in (distance, pattern * 0x0101010101010101))
        for low in (i for i in range(8) if not i & distance):
            high = low + distance
            changes = builder.and_(builder.xor(builder.lshr(vectors[low], shift), vectors[high]), mask)
            vectors[low] = builder.xor(vectors[low], builder.shl(changes, shift))
            vectors[high] = builder.xor(vectors[high], changes)
    return vectors


count_columns: Any = intrinsic(_count_columns)


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Return a table of bytes that starts on a cache line, so that no row lies across two."""
    size = int(np.prod(shape))
    memory = np.zeros(size + ROW_BYTES, np.uint8)
    return memory[-memory.ctypes.data % ROW_BYTES :][:size].reshape(shape)
