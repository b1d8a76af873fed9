"""What compiled loops call by address. Passed as an argument, it keeps them cacheable."""

import ctypes
import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

CLOCK_GETTIME = ctypes.c_size_t.from_buffer(ctypes.CDLL(None).clock_gettime).value


@intrinsic
def call(_: Any, address: Any, *buffers: Any) -> Any:
    """call(kernel.address, *arrays): run a kernel on contiguous arrays. Nothing is checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = zip(signature.args[1], cgutils.unpack_tuple(builder, arguments[1]), strict=True)
        pointers = [
            context.make_array(kind)(context, builder, array).data for kind, array in arrays
        ]
        kernel = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(arguments[0], kernel.as_pointer()), pointers)

    return types.void(types.int64, types.StarArgTuple.from_types(buffers)), generate


@intrinsic
def monotonic(_: Any, address: Any) -> Any:
    """monotonic(CLOCK_GETTIME): the value of time.monotonic(), in seconds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        clock, double = ir.IntType(32), ir.DoubleType()
        timespec = cgutils.alloca_once(builder, ir.ArrayType(ir.IntType(64), 2))
        function = ir.FunctionType(clock, [clock, timespec.type])
        pointer = builder.inttoptr(arguments[0], function.as_pointer())
        builder.call(pointer, [clock(time.CLOCK_MONOTONIC), timespec])
        seconds, nanoseconds = cgutils.unpack_tuple(builder, builder.load(timespec), 2)
        fraction = builder.fmul(builder.sitofp(nanoseconds, double), double(1e-9))
        return builder.fadd(builder.sitofp(seconds, double), fraction)

    return types.float64(types.int64), generate
