"""Short vectors for kernels. They stay in the processor's registers, and one instruction works on all their lanes.

A kernel loads a vector from an array, computes with Python's operators and with `min` and `max`, and stores it. A
number beside a vector stands for a vector of that number. Lanes keep their type, so whole numbers wrap around. LLVM
picks the instructions for whatever processor it finds, and the results are the same on all of them.

Arrays must be contiguous, and positions count their items as if they were flat. Nothing checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model
from numpy.typing import DTypeLike

CACHE_LINE = 64  # bytes

Lanes = Any  # a vector, in the annotations of a kernel
Generator = Callable[[Any, Any, Any, Any], Any]  # numba's (context, builder, signature, arguments) -> LLVM value


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return an array for a table that kernels read at random.

    It starts on a line of the cache, because a vector that lies across two takes twice as long to load.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    # Large pages of memory halve the time of a look-up. NumPy asks for them for a large array, but not in `np.zeros`.
    memory = np.full(size + CACHE_LINE, 0, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


class Vector(types.Type):
    def __init__(self, dtype: Any, size: int) -> None:
        self.dtype = dtype
        self.size = size
        super().__init__(f"Vector({dtype}, {size})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.size))


def _instruction(function: Callable[..., Any]) -> Any:
    """Define a function for kernels. It gets its arguments' types, and returns its signature and a Generator."""
    return intrinsic(prefer_literal=True)(function)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    """Return a pointer to item arguments[1] of the array arguments[0]."""
    items = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(items, [arguments[1]]), pointee.as_pointer())


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    number = context.cast(builder, value, given, vector.dtype)
    first = builder.insert_element(context.get_value_type(vector)(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, vector.size)(None))


@_instruction
def load(typing_context: Any, array: Any, start: Any, size: Any) -> Any:
    """Return array[start : start + size] as a vector. The size is a constant."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, arguments, kind), align=1)

    return Vector(array.dtype, size.literal_value)(array, types.int64, size), generate


@_instruction
def store(typing_context: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write a vector to the array, from `start` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, arguments[2].type), align=1)

    return types.void(array, types.int64, Vector(array.dtype, vector.size)), generate


@_instruction
def prefetch(typing_context: Any, array: Any, position: Any) -> Any:
    """Start to bring an item into the cache, without waiting for it. The position may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        for_reading, to_nearest_cache, as_data = map(cgutils.int32_t, (0, 3, 1))
        address = _address(context, builder, signature, arguments, cgutils.int8_t)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch")
        builder.call(function, [address, for_reading, to_nearest_cache, as_data])

    return types.void(array, types.int64), generate


@_instruction
def zeros(typing_context: Any, size: Any, dtype: Any) -> Any:
    vector = Vector(dtype.dtype, size.literal_value)
    return vector(size, dtype), lambda context, *_: context.get_value_type(vector)(None)


@_instruction
def vector_of(typing_context: Any, numbers: Any) -> Any:
    """Make a vector of a tuple of numbers that have one type."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = context.get_value_type(signature.return_type)(None)
        for i, number in enumerate(cgutils.unpack_tuple(builder, arguments[0])):
            lanes = builder.insert_element(lanes, number, cgutils.int32_t(i))
        return lanes

    return Vector(numbers.dtype, len(numbers))(numbers), generate


@_instruction
def convert(typing_context: Any, vector: Any, dtype: Any) -> Any:
    """Give the lanes another type, as `astype` does. A float may become only another float or a signed integer."""
    old = vector.dtype
    new = dtype.dtype

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        method = getattr(builder, _conversion(old, new))
        return method(arguments[0], context.get_value_type(signature.return_type))

    return Vector(new, vector.size)(vector, dtype), generate


def _conversion(old: Any, new: Any) -> str:
    """Return the method of LLVM's builder that turns one type of number into another."""
    if isinstance(old, types.Float) and isinstance(new, types.Float):
        return "fpext" if new > old else "fptrunc"
    if isinstance(old, types.Float):
        return "fptosi"
    if isinstance(new, types.Float):
        return "sitofp" if old.signed else "uitofp"
    if new.bitwidth < old.bitwidth:
        return "trunc"
    return "sext" if old.signed else "zext"


@_instruction
def where(typing_context: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """Take each lane from `chosen` where the condition holds, and else from `other`. One of them may be a number."""
    vector = _common_type(chosen, other)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sides = (_as_vector(context, builder, arguments[i], signature.args[i], vector) for i in (1, 2))
        return builder.select(arguments[0], *sides)

    return vector(condition, chosen, other), generate


@_instruction
def lane(typing_context: Any, vector: Any, position: Any) -> Any:
    return vector.dtype(vector, types.int64), lambda _, builder, __, arguments: builder.extract_element(*arguments)


@_instruction
def as_bits(typing_context: Any, condition: Any) -> Any:
    """Return a uint64 whose bit i is set if the condition holds in lane i."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(condition.size)), ir.IntType(64))

    return types.uint64(condition), generate


@_instruction
def count_bits(typing_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


@_instruction
def first_bit(typing_context: Any, word: Any) -> Any:
    """Return the position of the lowest set bit, or 64 if there is none."""
    return types.int64(types.uint64), lambda _, builder, __, arguments: builder.cttz(arguments[0], cgutils.false_bit)


_UNSIGNED, _SIGNED, _FLOAT = range(3)
# The methods of LLVM's builder for each operator: on unsigned integers or conditions, signed integers, and floats.
_ARITHMETIC = {
    "add": ("add", "add", "fadd"),
    "sub": ("sub", "sub", "fsub"),
    "mul": ("mul", "mul", "fmul"),
    "and": ("and_", "and_", ""),
    "or": ("or_", "or_", ""),
    "xor": ("xor", "xor", ""),
    "lshift": ("shl", "shl", ""),
    "rshift": ("lshr", "ashr", ""),
}
_COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}
_COMPARING = ("icmp_unsigned", "icmp_signed", "fcmp_ordered")


def _common_type(*operands: Any) -> Any:
    """Return the type of the vectors among the operands, or None unless there is exactly one such type."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _kind(dtype: Any) -> int:
    if isinstance(dtype, types.Float):
        return _FLOAT
    return _SIGNED if dtype in types.signed_domain else _UNSIGNED


def _define(function: Any, apply: Callable[..., Any], n_operands: int = 2, compares: bool = False) -> None:
    """Make a Python function work on vectors, as apply(builder, kind of number, *operands)."""

    class Typing(AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            if len(operands) == n_operands and (vector := _common_type(*operands)):
                return (Vector(types.boolean, vector.size) if compares else vector)(*operands)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _common_type(*signature.args)
        operands = (_as_vector(context, builder, *pair, vector) for pair in zip(arguments, signature.args, strict=True))
        return apply(builder, _kind(vector.dtype), *operands)

    infer_global(function)(Typing)
    pairs = [(Vector, Vector), (Vector, types.Number), (types.Number, Vector), (Vector, types.Boolean)]
    for operands in pairs if n_operands == 2 else [(Vector,)]:
        lower_builtin(function, *operands)(generate)


def _arithmetic(methods: tuple[str, ...]) -> Callable[..., Any]:
    return lambda builder, kind, *operands: getattr(builder, methods[kind])(*operands)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, kind, *operands: getattr(builder, _COMPARING[kind])(symbol, *operands)


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda builder, kind, *operands: builder.select(_comparison(symbol)(builder, kind, *operands), *operands)


def _reduction(apply: Callable[..., Any]) -> Any:
    """Combine one half of the lanes with the other until one is left. Their number must be a power of two."""

    def reduce(typing_context: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            (lanes,) = arguments
            while size := lanes.type.count // 2:
                halves = (ir.VectorType(cgutils.int32_t, size)([*range(start, start + size)]) for start in (0, size))
                lanes = apply(builder, _kind(vector.dtype), *(builder.shuffle_vector(lanes, lanes, h) for h in halves))
            return builder.extract_element(lanes, cgutils.int32_t(0))

        return vector.dtype(vector), generate

    return _instruction(reduce)


total = _reduction(_arithmetic(_ARITHMETIC["add"]))
greatest = _reduction(_extreme(">"))

for _name, _methods in _ARITHMETIC.items():
    _define(getattr(operator, f"__{_name}__"), _arithmetic(_methods))
    _define(getattr(operator, f"__i{_name}__"), _arithmetic(_methods))
for _name, _symbol in _COMPARISONS.items():
    _define(getattr(operator, _name), _comparison(_symbol), compares=True)
_define(operator.invert, lambda builder, _, operand: builder.not_(operand), n_operands=1)
_define(min, _extreme("<"))
_define(max, _extreme(">"))
