"""SciPy's LAPACK and BLAS from compiled code."""

import functools
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

_CHAR, _INT = ir.IntType(8), ir.IntType(32)
_ROUTINES = {"lapack": ("dpotrf", "dtrtri", "dlauum"), "blas": ("sgemm", "dgemm")}


@functools.cache
def link() -> None:
    """Before any code is compiled or loaded. It finds them by name, since their addresses vary."""
    for library, names in _ROUTINES.items():
        for name in names:
            address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
            binding.add_symbol(f"gaussmix_{name}", address)


def _call(builder: Any, name: str, *values: Any) -> list[Any]:
    """Fortran takes everything by address. Returns the addresses."""
    arguments = [
        value if value.type.is_pointer else cgutils.alloca_once_value(builder, value)
        for value in values
    ]
    kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"gaussmix_{name}"), arguments
    )
    return arguments


def _matrix(context: Any, builder: Any, kind: Any, value: Any) -> tuple[Any, ...]:
    """Its cells, its height and its width."""
    array = context.make_array(kind)(context, builder, value)
    return array.data, *(builder.trunc(n, _INT) for n in cgutils.unpack_tuple(builder, array.shape))


def _triangular(name: str, options: bytes) -> Any:
    """A routine that overwrites a lower triangle, and returns `info`."""

    @intrinsic
    def call(typing: Any, matrix: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            cells, _, side = _matrix(context, builder, matrix, values[0])
            flags = map(_CHAR, options)
            return builder.load(_call(builder, name, *flags, side, cells, side, _INT(0))[-1])

        return (types.int32(matrix), lower) if matrix == types.float64[:, ::1] else None

    return call


# Our lower triangle is Fortran's upper one.
potrf, lauum = _triangular("dpotrf", b"U"), _triangular("dlauum", b"U")
trtri = _triangular("dtrtri", b"UN")


@intrinsic
def inner_products(typing: Any, left: Any, right: Any, out: Any) -> Any:
    """Write left @ right.T into the first columns of `out`. All are in C order, and of one type."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (a, k, d), (b, n, _), (c, _, width) = (
            _matrix(context, builder, *pair) for pair in zip(signature.args, values, strict=True)
        )
        one, zero = (context.get_constant(out.dtype, number) for number in (1, 0))
        name = "sgemm" if out.dtype == types.float32 else "dgemm"
        _call(builder, name, *map(_CHAR, b"TN"), n, k, d, one, b, d, a, d, zero, c, width)
        return context.get_dummy_value()

    return (types.none(left, right, out), lower) if left == right == out.copy(layout="C") else None
