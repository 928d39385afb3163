"""SIMD vectors as Numba values, so that kernels decide what stays in registers.

A vector supports + - * / with another vector or a scalar. `load` reads one register's worth of
an array's last axis; `load_strip` reads several, which hides the latency of a chain of operations.
"""

import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

_CHOSEN = numba.config.CPU_FEATURES
_FEATURES = (binding.get_host_cpu_features().flatten() if _CHOSEN is None else _CHOSEN).split(",")
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
# Four strips of sums and one of data must fit in the register file: 32 registers, or AVX's 16.
STRIP_BYTES = REGISTER_BYTES * (2 if REGISTER_BYTES == 32 else 4)
CACHE_LINE = 64

_FUSE = ("contract",)
_INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


class _Emitter:
    """Writes LLVM instructions for one vector type."""

    def __init__(self, context: Any, builder: Any, vector: Vector) -> None:
        self.context, self.builder, self.vector = context, builder, vector
        self.type = context.get_value_type(vector)
        self.format = np.finfo(np.dtype(vector.dtype.name))
        self.integers = ir.VectorType(ir.IntType(self.format.bits), vector.count)

    def lanes(self, value: Any, kind: Any) -> Any:
        """`value` itself if it is a vector, or else the scalar in every lane."""
        if isinstance(kind, Vector):
            return value
        scalar = self.context.cast(self.builder, value, kind, self.vector.dtype)
        first = self.builder.insert_element(self.type(ir.Undefined), scalar, _INT32(0))
        everywhere = ir.VectorType(_INT32, self.vector.count)(None)
        return self.builder.shuffle_vector(first, first, everywhere)

    def number(self, value: float) -> Any:
        return self.type([float(value)] * self.vector.count)

    def integer(self, value: int) -> Any:
        return self.integers([value] * self.vector.count)

    def call(self, name: str, x: Any) -> Any:
        """One of LLVM's own functions."""
        name = f"llvm.{name}.v{self.vector.count}f{self.format.bits}"
        kind = ir.FunctionType(self.type, [self.type])
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, kind, name), [x]
        )

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self.builder.fadd(self.builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)

    def polynomial(self, x: Any, coefficients: list[float]) -> Any:
        result = self.number(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            result = self.multiply_add(result, x, self.number(coefficient))
        return result

    def address(
        self, array_type: Any, array: Any, index_type: Any, index: Any, down: int = 0
    ) -> Any:
        context, builder = self.context, self.builder
        parts = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
        indices = [context.cast(builder, value, kind, types.intp) for value, kind in parts]
        indices[0] = builder.add(indices[0], indices[0].type(down))
        array = context.make_array(array_type)(context, builder, array)
        element = cgutils.get_item_pointer(context, builder, array_type, array, indices)
        return builder.bitcast(element, self.type.as_pointer())


def _lanewise(function: Any, emit: Callable[..., Any]) -> None:
    """Teach Numba a function of vectors, in which scalar arguments stand for every lane."""

    def result_type(*arguments: Any) -> Vector | None:
        return next((kind for kind in arguments if isinstance(kind, Vector)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emitter = _Emitter(context, builder, signature.return_type)
        return emit(emitter, *map(emitter.lanes, values, signature.args))

    _, *operands = inspect.signature(emit).parameters.values()
    result_type.__signature__ = inspect.Signature(operands)  # type: ignore[attr-defined]
    type_callable(function)(lambda context: result_type)
    lower_builtin(function, Vector, *[types.Any] * (len(operands) - 1))(lower)
    if len(operands) == 2:
        lower_builtin(function, types.Number, Vector)(lower)


def _instruction(name: str) -> Callable[..., Any]:
    return lambda emitter, a, b: getattr(emitter.builder, name)(a, b, flags=_FUSE)


for _name, _operators in {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub, operator.isub),
    "fmul": (operator.mul, operator.imul),
    "fdiv": (operator.truediv,),
}.items():
    for _operator in _operators:
        _lanewise(_operator, _instruction(_name))


def _vector_function(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Turn an emitter into the function of vectors that it describes."""

    def compiled_only(*arguments: Any) -> Any:
        raise TypeError(f"{emit.__name__} works only in compiled code")

    _lanewise(compiled_only, emit)
    return compiled_only


@_vector_function
def if_greater(emitter: _Emitter, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return emitter.builder.select(emitter.builder.fcmp_ordered(">", a, b), then, otherwise)


@_vector_function
def filled(emitter: _Emitter, like: Any, value: Any) -> Any:
    return value


@_vector_function
def absolute(emitter: _Emitter, x: Any) -> Any:
    return emitter.call("fabs", x)


@_vector_function
def sqrt(emitter: _Emitter, x: Any) -> Any:
    return emitter.call("sqrt", x)


@_vector_function
def exp(emitter: _Emitter, x: Any, cutoff: Any) -> Any:
    """e^x for cutoff < x <= 0, and 0 below. The cutoff must keep e^x a normal number."""
    builder, fraction_bits = emitter.builder, emitter.format.nmant
    # Adding this rounds to an integer, and leaves it in the low bits with the exponent's bias.
    rounder = emitter.number(1.5 * 2.0**fraction_bits + emitter.format.maxexp - 1)
    rounded = emitter.multiply_add(x, emitter.number(1 / math.log(2)), rounder)
    remainder = emitter.multiply_add(
        builder.fsub(rounded, rounder, flags=_FUSE), emitter.number(-math.log(2)), x
    )
    power_of_two = builder.shl(
        builder.bitcast(rounded, emitter.integers), emitter.integer(fraction_bits)
    )
    terms = 12 if emitter.format.bits == 64 else 8
    series = emitter.polynomial(remainder, [1 / math.factorial(n) for n in range(terms)])
    result = builder.fmul(series, builder.bitcast(power_of_two, emitter.type))
    return builder.select(builder.fcmp_ordered(">", x, cutoff), result, emitter.number(0))


@_vector_function
def log(emitter: _Emitter, x: Any) -> Any:
    """The natural logarithm of a positive, normal x = 2^e m, with m between √½ and √2."""
    builder, fraction_bits = emitter.builder, emitter.integer(emitter.format.nmant)
    bits = builder.bitcast(x, emitter.integers)
    root_half = builder.bitcast(emitter.number(math.sqrt(0.5)), emitter.integers)
    e = builder.ashr(builder.sub(bits, root_half), fraction_bits)
    m = builder.bitcast(builder.sub(bits, builder.shl(e, fraction_bits)), emitter.type)
    s = builder.fdiv(builder.fsub(m, emitter.number(1)), builder.fadd(m, emitter.number(1)))
    terms = 10 if emitter.format.bits == 64 else 5
    series = emitter.polynomial(builder.fmul(s, s), [2 / (2 * n + 1) for n in range(terms)])
    return emitter.multiply_add(
        builder.sitofp(e, emitter.type), emitter.number(math.log(2)), builder.fmul(s, series)
    )


def _load(vector: Vector, array: Any, index: Any) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _Emitter(context, builder, vector).address(array, values[0], index, values[1])
        return builder.load(address, align=1)

    return lower


def _loader(n_bytes: int) -> Any:
    @intrinsic
    def load(typing: Any, array: Any, index: Any) -> Any:
        vector = Vector(array.dtype, 8 * n_bytes // array.dtype.bitwidth)
        return vector(array, index), _load(vector, array, index)

    return load


load = _loader(REGISTER_BYTES)
load_strip = _loader(STRIP_BYTES)
load_line = _loader(CACHE_LINE)


@intrinsic
def load_like(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """As many lanes as `vector` has."""
    return vector(array, index, vector), _load(vector, array, index)


def _writer(adding: bool) -> Any:
    @intrinsic
    def write(typing: Any, array: Any, index: Any, vector: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            emitter = _Emitter(context, builder, Vector(array.dtype, vector.count))
            address = emitter.address(array, values[0], index, values[1])
            value = builder.fpext(values[2], emitter.type)
            if adding:
                value = builder.fadd(builder.load(address, align=1), value, flags=_FUSE)
            builder.store(value, address, align=1)
            return context.get_dummy_value()

        return types.none(array, index, vector), lower

    return write


# Both widen a float32 vector on its way into a float64 array.
store = _writer(adding=False)
add_to = _writer(adding=True)


@intrinsic
def transpose_square(typing: Any, source: Any, corner: Any, target: Any, destination: Any) -> Any:
    """Copy a square, one register wide, from `source` to `target`, with rows becoming columns."""
    vector = Vector(source.dtype, 8 * REGISTER_BYTES // source.dtype.bitwidth)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emitter, half = _Emitter(context, builder, vector), vector.count // 2
        lanes = [
            (source, values[0], corner, values[1]),
            (target, values[2], destination, values[3]),
        ]
        reads, writes = ([emitter.address(*a, row) for row in range(2 * half)] for a in lanes)
        rows = [builder.load(address, align=1) for address in reads]
        mask = ir.VectorType(_INT32, vector.count)
        zips = [
            mask([first + i // 2 + i % 2 * 2 * half for i in range(2 * half)])
            for first in (0, half)
        ]
        for _ in range(half.bit_length()):  # log₂ perfect shuffles make a transpose.
            rows = [
                builder.shuffle_vector(rows[i], rows[i + half], z)
                for i in range(half)
                for z in zips
            ]
        for row, address in zip(rows, writes, strict=True):
            builder.store(row, address, align=1)
        return context.get_dummy_value()

    return types.none(source, corner, target, destination), lower


@intrinsic
def aligned_zeros(typing: Any, shape: Any, like: Any) -> Any:
    """A matrix of the type of `like` that begins on a cache line. An empty one costs nothing."""
    matrix, itemsize = types.Array(like.dtype, 2, "C"), like.dtype.bitwidth // 8

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        height, width = cgutils.unpack_tuple(builder, values[0])
        strides = [builder.mul(width, width.type(itemsize)), width.type(itemsize)]
        n_bytes = builder.mul(height, strides[0])
        array = context.make_array(matrix)(context, builder)
        with builder.if_then(cgutils.is_not_null(builder, n_bytes)):
            array.meminfo = context.nrt.meminfo_alloc_aligned(builder, n_bytes, CACHE_LINE)
            memory = context.nrt.meminfo_data(builder, array.meminfo)
            cgutils.memset(builder, memory, n_bytes, 0)
            array.data = builder.bitcast(memory, array.data.type)
        populate_array(array, array.data, [height, width], strides, itemsize, array.meminfo)
        return array._getvalue()

    return matrix(types.UniTuple(types.intp, 2), like), lower


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, as a float64."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = vector.count
        value = builder.fpext(values[0], ir.VectorType(ir.DoubleType(), count))
        while count := count // 2:
            half = ir.VectorType(_INT32, count)
            low = builder.shuffle_vector(value, value, half(list(range(count))))
            high = builder.shuffle_vector(value, value, half(list(range(count, 2 * count))))
            value = builder.fadd(low, high, flags=_FUSE)
        return builder.extract_element(value, _INT32(0))

    return types.float64(vector), lower


@intrinsic
def positive_lanes(typing: Any, vector: Any) -> Any:
    """A mask with bit i set where lane i is above zero."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        above = builder.fcmp_ordered(">", values[0], values[0].type(None))
        return builder.zext(builder.bitcast(above, ir.IntType(vector.count)), ir.IntType(64))

    return types.int64(vector), lower


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """The position of the lowest bit set in a non-zero mask."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(mask), lower
