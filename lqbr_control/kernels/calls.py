"""Lets Numba loops call kernels and the clock by address.

The address is an argument, not a constant, so a loop is compiled once for all robots and can be
cached on disk.
"""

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
        _, array_types = signature.args
        target, packed_arrays = arguments
        arrays = zip(array_types, cgutils.unpack_tuple(builder, packed_arrays), strict=True)
        pointers = [
            context.make_array(kind)(context, builder, array).data for kind, array in arrays
        ]
        kernel = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(target, kernel.as_pointer()), pointers)

    return types.void(types.int64, types.StarArgTuple.from_types(buffers)), generate


@intrinsic
def monotonic(_: Any, address: Any) -> Any:
    """monotonic(CLOCK_GETTIME): the value of time.monotonic(), in seconds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (target,) = arguments
        c_int, double = ir.IntType(32), ir.DoubleType()
        timespec = cgutils.alloca_once(builder, ir.ArrayType(ir.IntType(64), 2))
        function = ir.FunctionType(c_int, [c_int, timespec.type])
        pointer = builder.inttoptr(target, function.as_pointer())
        builder.call(pointer, [c_int(time.CLOCK_MONOTONIC), timespec])
        seconds, nanoseconds = cgutils.unpack_tuple(builder, builder.load(timespec), 2)
        fraction = builder.fmul(builder.sitofp(nanoseconds, double), double(1e-9))
        return builder.fadd(builder.sitofp(seconds, double), fraction)

    return types.float64(types.int64), generate
