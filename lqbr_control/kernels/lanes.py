"""Sums across the lanes of one vector, which Numba would loop over one at a time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from lqbr_control.kernels.target import host


@intrinsic
def dot_lanes(_: Any, left: Any, right: Any) -> Any:
    """The dot product of two contiguous arrays of `host().lanes` doubles. Nothing is checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width, index = host().lanes, ir.IntType(32)
        vector = ir.VectorType(ir.DoubleType(), width)

        def load(kind: Any, array: Any) -> Any:
            data = context.make_array(kind)(context, builder, array).data
            return builder.load(builder.bitcast(data, vector.as_pointer()), align=8)

        def part(terms: Any, first: int, count: int) -> Any:
            picks = ir.Constant(ir.VectorType(index, count), list(range(first, first + count)))
            return builder.shuffle_vector(terms, terms, picks)

        terms = builder.fmul(*map(load, signature.args, arguments))
        while width > 1:  # add the upper half to the lower
            width //= 2
            terms = builder.fadd(part(terms, 0, width), part(terms, width, width))
        return builder.extract_element(terms, index(0))

    return types.float64(left, right), generate
