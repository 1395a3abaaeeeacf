"""Calling a model's compiled density from a kernel.

Kernels elsewhere take copies of this code. It is in this folder so that an edit renews their cache.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from tva_bayes.common.arrays import Floats
from tva_bayes.race.compiling import kernel

_DOUBLES = numba.types.CPointer(numba.float64)
DENSITY = numba.int64(numba.uint64, _DOUBLES, _DOUBLES, _DOUBLES, numba.types.CPointer(numba.int64))
NOT_FINITE = 3  # nutpie counts a positive status as a divergence, and stops at a negative one.


def _pointer_from(_context: Any, address: Any, dtype: Any) -> Any:
    result = numba.types.CPointer(dtype.dtype)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(result))

    return result(numba.int64, dtype), generate


pointer = intrinsic(_pointer_from)


@kernel
def array_at(address: int, dtype: Any, shape: Any) -> Any:
    return numba.carray(pointer(address, dtype), shape)


def _call(_context: Any, address: Any, table: Any, x: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integer, doubles = ir.IntType(64), ir.DoubleType().as_pointer()
        kind = ir.FunctionType(integer, [integer, doubles, doubles, doubles, integer])
        x, vector = (
            context.make_array(signature.args[i])(context, builder, values[i]) for i in (2, 3)
        )
        number = cgutils.alloca_once_value(builder, ir.DoubleType()(np.nan))
        function = builder.inttoptr(values[0], kind.as_pointer())
        builder.call(function, [x.nitems, x.data, vector.data, number, values[1]])
        return builder.load(number)

    return numba.float64(numba.int64, numba.int64, x, vector), generate


_call_address = intrinsic(_call)


@kernel
def call(handle: Any, x: Floats, vector: Floats) -> float:
    """Call a `BoundFunction.handle` from Numba: fills the contiguous `vector`, gives the number."""
    return _call_address(handle[0], handle[1], x, vector)  # type: ignore[no-any-return]
