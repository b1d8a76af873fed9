"""The layout of an affine block. A block is the flat vector that holds one sub-policy's numbers."""

from lqbr_control.kernels.layout import Layout


def affine_layout(nx: int, nu: int) -> Layout:
    """The block of u = effort + gain (x - state), which a knot and a regulator both have."""
    return Layout(state=nx, effort=nu, gain=(nu, nx))
