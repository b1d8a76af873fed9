"""Policy optimization by analytic gradients, for any structure, over many starts and models."""

from lqbr_control.optimize.gradient.comparison import Comparison, compare, stabilized_share
from lqbr_control.optimize.gradient.continuous import continuous_gradient
from lqbr_control.optimize.gradient.first_policy import lqbr_policy, robot_policy
from lqbr_control.optimize.gradient.growth import optimize_policy
from lqbr_control.optimize.gradient.methods import Curvature
from lqbr_control.optimize.gradient.optimizer import Optimizer, Progress, Solution
from lqbr_control.optimize.gradient.problem import Noise, Problem
from lqbr_control.optimize.gradient.value import value_matrix
from lqbr_control.policies.recipe import Recipe
from lqbr_control.policies.storage import load_policy, save_policy

__all__ = [
    "Comparison",
    "Curvature",
    "Noise",
    "Optimizer",
    "Problem",
    "Progress",
    "Recipe",
    "Solution",
    "compare",
    "continuous_gradient",
    "load_policy",
    "lqbr_policy",
    "optimize_policy",
    "robot_policy",
    "save_policy",
    "stabilized_share",
    "value_matrix",
]
