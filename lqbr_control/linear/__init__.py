"""LQBR, the linear (dynamics) quadratic (cost) bilinear (policy) regulator.

It finds optimal output feedback u = -K y for linear plants, by Newton's method on Lyapunov
equations. `design` is the interface, `restarts` the global search and `newton` one descent.
"""

from lqbr_control.linear.design import lqbr
from lqbr_control.linear.following import ExplicitModel, ImplicitModel
from lqbr_control.linear.margins import Margins
from lqbr_control.linear.plants import LinearModel
from lqbr_control.linear.result import Compensator, LinearDesign

__all__ = [
    "Compensator",
    "ExplicitModel",
    "ImplicitModel",
    "LinearDesign",
    "LinearModel",
    "Margins",
    "lqbr",
]
