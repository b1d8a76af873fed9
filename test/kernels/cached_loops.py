"""Numba functions for the tests of the cache, which must lie in a file."""

from lqbr_control.kernels.jit import compiled


@compiled
def square(x):
    return x * x


@compiled
def fourth_power(x):
    return square(square(x))
