"""Explicit vectors for kernels: LLVM vector types, which it lowers to whatever the CPU has.

Arithmetic works lane by lane, and a scalar operand takes the vector's type. A comparison gives a
*mask*, a uint64 with a bit for each lane, and `select` takes one. Nothing here checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 64

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    """The numba type of `lanes` numbers of one `dtype`."""

    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(picks))(picks))


def _broadcast(context: Any, builder: Any, value: Any, source: Any, vector: Vector) -> Any:
    if isinstance(source, Vector):
        return value
    element = context.cast(builder, value, source, vector.dtype)
    single = builder.insert_element(context.get_value_type(vector)(None), element, _I32(0))
    return _shuffle(builder, single, single, [0] * vector.lanes)


def _common(*operands: Any) -> Vector | None:
    """The one vector type among `operands`, if the rest are scalars."""
    others = {x for x in operands if not isinstance(x, types.Number)}
    return others.pop() if len(others) == 1 and isinstance(next(iter(others)), Vector) else None


def _define(symbol: Any, emit: Callable[..., Any], result: Any = None) -> None:
    """Give vectors a binary operator; `emit(builder, a, b, dtype)` writes its instructions."""

    @type_callable(symbol)
    def _(context: Any) -> Any:
        return lambda a, b: (vector := _common(a, b)) and (result or vector)

    @lower_builtin(symbol, Vector, Vector)
    @lower_builtin(symbol, Vector, types.Number)
    @lower_builtin(symbol, types.Number, Vector)
    def _(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector: Any = _common(*signature.args)
        pairs = zip(args, signature.args, strict=True)
        a, b = (_broadcast(context, builder, *pair, vector) for pair in pairs)
        return emit(builder, a, b, vector.dtype)


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any, dtype: Any) -> Any:
        if isinstance(dtype, types.Float):
            return getattr(builder, f"f{name}")(a, b, flags=["contract"])
        return getattr(builder, "ashr" if name == "lshr" and dtype.signed else name)(a, b)

    return emit


def _compare(builder: Any, symbol: str, a: Any, b: Any, dtype: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(symbol, a, b)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any, dtype: Any) -> Any:
        bits = builder.bitcast(_compare(builder, symbol, a, b, dtype), ir.IntType(a.type.count))
        return builder.zext(bits, _I64)

    return emit


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b, dtype: builder.select(_compare(builder, symbol, a, b, dtype), a, b)


def minimum(a: Any, b: Any) -> Any:
    """The smaller in each lane."""


def maximum(a: Any, b: Any) -> Any:
    """The larger in each lane."""


for _name in ("add", "sub", "mul", "and_", "or_", "xor"):
    _define(getattr(operator, _name), _arithmetic(_name))
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
for _name, _symbol in _COMPARISONS.items():
    _define(getattr(operator, _name), _comparison(_symbol), types.uint64)
_define(operator.truediv, _arithmetic("div"))
_define(operator.lshift, _arithmetic("shl"))
_define(operator.rshift, _arithmetic("lshr"))
_define(minimum, _extreme("<"))
_define(maximum, _extreme(">"))


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(
        builder.gep(array.data, [offset]), context.get_value_type(vector).as_pointer()
    )


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """A constant number of consecutive elements of a contiguous array, from a flat `offset`."""
    if not isinstance(lanes, types.IntegerLiteral) or array.layout != "C":
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=1)

    return vector(array, offset, lanes), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write the bytes of `vector` into a contiguous array, from a flat `offset`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=1)

    return types.void(array, offset, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to fetch array[offset]. It is harmless past the end of the array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        element = builder.gep(data, [context.cast(builder, args[1], offset, types.intp)])
        address = builder.bitcast(element, cgutils.voidptr_t)
        read, keep, is_data = map(cgutils.int32_t, (0, 3, 1))
        prototype = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(hint, [address, read, keep, is_data])

    return types.void(array, offset), emit


@intrinsic
def full(_: Any, value: Any) -> Any:
    """A vector of `LANES` copies of a scalar."""
    vector = Vector(types.unliteral(value))
    return vector(value), lambda context, builder, _, args: _broadcast(
        context, builder, args[0], value, vector
    )


@intrinsic(prefer_literal=True)
def swap_lanes(_: Any, vector: Any, mask: Any) -> Any:
    """The vector whose lane k is lane k ^ mask of `vector`, for a constant mask."""
    if not isinstance(mask, types.IntegerLiteral):
        return None
    picks = [lane ^ mask.literal_value for lane in range(vector.lanes)]
    return vector(vector, mask), lambda _, builder, __, args: _shuffle(
        builder, args[0], args[0], picks
    )


@intrinsic
def select(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes whose bit of `mask` is set, and `otherwise` in the rest."""
    vector: Any = _common(chosen, otherwise)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.trunc(args[0], ir.IntType(vector.lanes))
        return builder.select(
            builder.bitcast(bits, ir.VectorType(ir.IntType(1), vector.lanes)),
            _broadcast(context, builder, args[1], chosen, vector),
            _broadcast(context, builder, args[2], otherwise, vector),
        )

    return vector(types.uint64, chosen, otherwise), emit


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Each lane as another type: integers wrap, and floats are cut toward zero."""
    source, target = vector.dtype, dtype.instance_type
    if source == target:
        return vector(vector, dtype), lambda _, __, ___, args: args[0]
    if isinstance(source, types.Float):
        name = "fptosi"
    elif isinstance(target, types.Float):
        name = "sitofp" if source.signed else "uitofp"
    else:
        wider = "sext" if source.signed else "zext"
        name = "trunc" if target.bitwidth < source.bitwidth else wider
    return _cast(name, vector, dtype, Vector(target, vector.lanes))


@intrinsic
def view(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits, cut into lanes of another type."""
    lanes = vector.lanes * vector.dtype.bitwidth // dtype.instance_type.bitwidth
    return _cast("bitcast", vector, dtype, Vector(dtype.instance_type, lanes))


def _cast(name: str, vector: Vector, dtype: Any, result: Vector) -> Any:
    return result(vector, dtype), lambda context, builder, _, args: getattr(builder, name)(
        args[0], context.get_value_type(result)
    )


# A byte shuffle by a variable has no portable instruction: (CPU feature, intrinsic, lanes).
_SHUFFLES = [
    ("+avx512bw", "llvm.x86.avx512.pshuf.b.512", 64),
    ("+avx2", "llvm.x86.avx2.pshuf.b", 32),
    ("+ssse3", "llvm.x86.ssse3.pshuf.b.128", 16),
]


@intrinsic
def lookup(_: Any, table: Any, index: Any) -> Any:
    """table[index] in each lane, for a vector of 16 bytes and a vector of bytes below 16."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        features = context.codegen().magic_tuple()[2].split(",")
        for feature, name, lanes in _SHUFFLES:
            if feature in features:
                return _lookup_by_shuffle(builder, name, lanes, *args)
        result = args[1]
        for lane in map(_I32, range(LANES)):
            entry = builder.extract_element(args[0], builder.extract_element(args[1], lane))
            result = builder.insert_element(result, entry, lane)
        return result

    return index(table, index), emit


def _lookup_by_shuffle(builder: Any, name: str, lanes: int, table: Any, index: Any) -> Any:
    table = _shuffle(builder, table, table, [lane % 16 for lane in range(lanes)])
    prototype = ir.FunctionType(table.type, [table.type] * 2)
    shuffle = cgutils.get_or_insert_function(builder.module, prototype, name)
    parts = [
        builder.call(shuffle, [table, _shuffle(builder, index, index, range(at, at + lanes))])
        for at in range(0, LANES, lanes)
    ]
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [_shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return parts[0]


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """The position of the lowest set bit of a mask that is not zero."""
    return types.uint64(types.uint64), lambda _, builder, __, args: builder.cttz(
        args[0], cgutils.true_bit
    )


@intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    """The number of set bits of a mask."""
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def plus(_: Any, total: Any, term: Any) -> Any:
    """total + term, in a sum of scalars whose order the compiler may change to vectorise it."""
    return total(total, term), lambda _, builder, __, args: builder.fadd(
        *args, flags=["reassoc", "nsz"]
    )


def aligned(shape: tuple[int, ...], value: float = 0, dtype: type = np.uint8) -> np.ndarray:
    """An array of `value` that starts on a cache line, with a spare line on either side."""
    size, line = math.prod(shape), LANES // np.dtype(dtype).itemsize
    buffer: np.ndarray = np.zeros(size + 3 * line, dtype)  # which touches no memory yet
    if value:
        buffer[:] = value
    offset = line + -buffer.ctypes.data % LANES // buffer.itemsize
    return buffer[offset : offset + size].reshape(shape)
