"""Each operation on vectors gives what NumPy gives on arrays."""

import numpy as np
import pytest

from q2_taxoclass.runtime.jit import kernel
from q2_taxoclass.runtime.vectors import (
    CACHE_LINE,
    aligned_zeros,
    as_bits,
    convert,
    count_bits,
    first_bit,
    greatest,
    lane,
    load,
    prefetch,
    store,
    total,
    vector_of,
    where,
    zeros,
)

N = 16


@kernel
def on_numbers(numbers, out):
    a, b = load(numbers, 1, N), load(numbers, 1 + N, N)
    prefetch(numbers, 1 << 40)
    running = zeros(N, numbers.dtype)
    running += a
    running -= 3
    for row, vector in enumerate((a + b, 5 - b, a * b, min(a, b), max(a, 7), where(a < b, a, 1), running)):
        store(out, row * N, vector)
    conditions = as_bits(a < b), as_bits(a <= 9), as_bits(a == b), as_bits((a != b) & ~(a >= b) | (b > 9))
    return conditions, (total(a), greatest(a), lane(b, 5))


@kernel
def on_bits(numbers, out):
    a, b = load(numbers, 1, N), load(numbers, 1 + N, N)
    for row, vector in enumerate((a & b, a | b, a ^ 6, ~a, a << 3, a >> 2)):
        store(out, row * N, vector)


@kernel
def converted(numbers, out):
    store(out, 0, convert(load(numbers, 1, N), out.dtype))


@kernel
def on_words(word, out):
    store(out, 0, vector_of((count_bits(word), first_bit(word))))


def numbers_of(dtype):
    numbers = np.random.default_rng(0).integers(-120, 120, 2 * N + 1).astype(dtype)
    numbers[1] = numbers[1 + N]
    return numbers, numbers[1 : 1 + N], numbers[1 + N :]


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float32])
def test_arithmetic_and_comparisons(dtype):
    (numbers, a, b), out = numbers_of(dtype), np.zeros((7, N), dtype)
    conditions, results = on_numbers(numbers, out)
    expected = [a + b, 5 - b, a * b, np.minimum(a, b), np.maximum(a, 7), np.where(a < b, a, 1), a - 3]
    np.testing.assert_array_equal(out, expected)
    assert list(conditions) == [mask @ 2 ** np.arange(N) for mask in (a < b, a <= 9, a == b, (a < b) | (b > 9))]
    assert results == (a.sum(dtype=dtype), a.max(), b[5])


@pytest.mark.parametrize("dtype", [np.uint32, np.int16])
def test_bits(dtype):
    (numbers, a, b), out = numbers_of(dtype), np.zeros((6, N), dtype)
    on_bits(numbers, out)
    np.testing.assert_array_equal(out, [a & b, a | b, a ^ 6, ~a, a << 3, a >> 2])


@pytest.mark.parametrize("kinds", ["u1 u4", "i2 i8", "u8 u4", "u4 i4", "u2 f4", "i4 f8", "f4 i4", "f4 f8", "f8 f4"])
def test_conversions(kinds):
    old, new = kinds.split()
    (numbers, a, _), out = numbers_of(old), np.zeros(N, new)
    converted(numbers, out)
    np.testing.assert_array_equal(out, a.astype(new))


@pytest.mark.parametrize(("word", "expected"), [(0, [0, 64]), (0b101100, [3, 2]), (2**63, [1, 63])])
def test_counting_the_bits_of_a_word(word, expected):
    on_words(np.uint64(word), out := np.zeros(2, np.int64))
    assert out.tolist() == expected


def test_aligned_arrays_start_on_a_line_of_the_cache():
    arrays = [aligned_zeros((n, 3), np.int16) for n in range(1, 9)]
    assert [(one.ctypes.data % CACHE_LINE, one.shape, one.any()) for one in arrays] == [
        (0, (n, 3), False) for n in range(1, 9)
    ]
