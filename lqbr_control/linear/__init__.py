"""Optimal output feedback for linear plants, through Lyapunov equations."""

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
