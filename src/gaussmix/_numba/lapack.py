"""SciPy's LAPACK from compiled code. Each overwrites a lower triangle, and returns `info`."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

_CHAR, _INT = ir.IntType(8), ir.IntType(32)


def _routine(name: str, options: bytes) -> Any:
    symbol = f"gaussmix_{name}"  # Cached code finds it by name, since its address varies.
    binding.add_symbol(symbol, get_cython_function_address("scipy.linalg.cython_lapack", name))

    @intrinsic
    def call(typing: Any, matrix: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            array = context.make_array(matrix)(context, builder, values[0])
            side = builder.trunc(builder.extract_value(array.shape, 1), _INT)
            given = *map(_CHAR, options), side, _INT(0)
            *flags, size, info = (cgutils.alloca_once_value(builder, value) for value in given)
            arguments = [*flags, size, array.data, size, info]
            kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), arguments)
            return builder.load(info)

        return (types.int32(matrix), lower) if matrix == types.float64[:, ::1] else None

    return call


# Our lower triangle is Fortran's upper one.
potrf, trtri, lauum = _routine("dpotrf", b"U"), _routine("dtrtri", b"UN"), _routine("dlauum", b"U")
