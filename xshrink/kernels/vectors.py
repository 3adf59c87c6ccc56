"""Vectors as values in numba kernels, which LLVM maps onto whatever registers the processor has.

Loops that carry vectors from one iteration to the next are beyond the automatic vectoriser. A vector is
64 bytes as eight words, 64 float32 or 32 float64: floats fill several registers, so that their long chains of
instructions overlap. Arrays must be contiguous, positions in them are flat, and nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from xshrink.kernels.jit import Function

LANES = 64  # bytes in a vector of bits

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def inlined(function: Function) -> Function:
    """Compile a part of a hot loop into its callers. It counts no references, so it cannot make an array."""
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(fastmath={"contract", "nsz"}, error_model="numpy", **options)(function))


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"xshrink.Vector({element} x {count})")


_BITS = _Vector(types.int64, LANES // 8)
_FLOATS = {types.float32: _Vector(types.float32, LANES), types.float64: _Vector(types.float64, LANES // 2)}


@register_model(_Vector)  # type: ignore[untyped-decorator]
def _model(manager: Any, kind: _Vector) -> Any:
    return models.PrimitiveModel(manager, kind, ir.VectorType(manager[kind.element].get_value_type(), kind.count))


def _instruction(typed: Callable[..., Any]) -> Any:
    return intrinsic(typed)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, layout: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), layout.as_pointer())


def _spread(context: Any, builder: Any, value: Any, given: Any, kind: _Vector) -> Any:
    """A vector of copies of a number; a vector is left as it is."""
    if given == kind:
        return value
    empty, number = ir.Constant(context.get_value_type(kind), None), context.cast(builder, value, given, kind.element)
    first = builder.insert_element(empty, number, _I32(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_I32, kind.count), None))


def _elementwise(kind: _Vector, given: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """The signature and the code of ``emit(builder, *vectors)``, where numbers may stand for vectors."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair, kind) for pair in pairs))

    return kind(*map(types.unliteral, given)), build


@_instruction
def load(_: Any, array: Any, at: Any) -> Any:
    """Floats from an array of floats, and otherwise 64 bytes."""
    kind = _FLOATS.get(array.dtype, _BITS)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, context.get_value_type(kind)), align=1)

    return kind(array, types.int64), build


@_instruction
def load_counts(_: Any, array: Any, at: Any, like: Any) -> Any:
    """Elements of an int32 array, as floats of the type of the array ``like``."""
    kind = _FLOATS[like.dtype]

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, ir.VectorType(_I32, kind.count))
        return builder.sitofp(builder.load(address, align=1), context.get_value_type(kind))

    return kind(array, types.int64, like), build


@_instruction
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, arguments[2].type), align=1)

    return types.void(array, types.int64, vector), build


@_instruction
def store_counts(_: Any, array: Any, at: Any, vector: Any, add: Any) -> Any:
    """Store 64 bytes as int32, or add them to those that are there."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        wide = ir.VectorType(_I32, LANES)
        address = _address(context, builder, signature, arguments, wide)
        counts = builder.zext(builder.bitcast(arguments[2], ir.VectorType(ir.IntType(8), LANES)), wide)
        with builder.if_else(arguments[3]) as (adding, replacing):
            with adding:
                builder.store(builder.add(builder.load(address, align=1), counts), address, align=1)
            with replacing:
                builder.store(counts, address, align=1)

    return types.void(array, types.int64, _BITS, types.boolean), build


@_instruction
def repeated(_: Any, number: Any, like: Any) -> Any:
    """Copies of a number, in the kind of vector that is loaded from the array ``like``."""
    kind = _FLOATS.get(like.dtype, _BITS)
    return kind(number, like), lambda context, builder, signature, arguments: _spread(
        context, builder, arguments[0], signature.args[0], kind
    )


@_instruction
def width(_: Any, vector: Any) -> Any:
    """The number of elements, as a constant."""
    return types.int64(vector), lambda *_: _I64(vector.count)


@_instruction
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return _elementwise(
        a,
        (a, b, then, otherwise),
        lambda builder, x, y, *choices: builder.select(builder.fcmp_ordered("<", x, y), *choices),
    )


@_instruction
def split(_: Any, vector: Any) -> Any:
    """m and e such that a value, not below 0, is m 2^e, with m within a factor of root 2 of 1."""
    number = np.finfo(vector.element.name)
    digits, bias = number.nmant, number.maxexp - 1
    root_half = int(np.array(0.5**0.5, number.dtype).view(f"i{number.bits // 8}"))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words, layout = ir.VectorType(ir.IntType(number.bits), vector.count), arguments[0].type

        def each(word: int) -> Any:
            return ir.Constant(words, [word] * vector.count)

        raw = builder.add(builder.bitcast(arguments[0], words), each((bias << digits) - root_half))
        mantissa = builder.add(builder.and_(raw, each(2**digits - 1)), each(root_half))
        # AVX2 cannot convert 64-bit integers; as the last bits of 2^digits they need no conversion.
        raised = builder.or_(builder.lshr(raw, each(digits)), each(bias + digits << digits))
        exponent = builder.fsub(
            builder.bitcast(raised, layout), ir.Constant(layout, [2.0**digits + bias] * vector.count)
        )
        return context.make_tuple(builder, signature.return_type, [builder.bitcast(mantissa, layout), exponent])

    return types.UniTuple(vector, 2)(vector), build


def _define(function: Any, on_bits: str | None, on_floats: str | None = None) -> None:
    """An operator on two vectors, or on a vector and a number."""

    @_instruction
    def apply(_: Any, a: Any, b: Any) -> Any:
        kind = a if isinstance(a, _Vector) else b
        name, flags = (on_bits, []) if kind == _BITS else (on_floats, ["contract"])
        return name and _elementwise(kind, (a, b), lambda builder, x, y: getattr(builder, name)(x, y, flags=flags))

    def choose(a, b):  # type: ignore[no-untyped-def]  # numba wants the signature of what is returned
        return (lambda a, b: apply(a, b)) if isinstance(a, _Vector) or isinstance(b, _Vector) else None

    overload(function, jit_options={"forceinline": True})(choose)


_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.lshift, "shl")
_define(operator.rshift, "lshr")
_define(operator.sub, "sub", "fsub")
_define(operator.add, None, "fadd")
_define(operator.mul, None, "fmul")
_define(operator.truediv, None, "fdiv")
