"""A policy's value function near its goal, for use as the end cost of MPC."""

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_discrete_lyapunov

from lqbr_control.errors import ProblemError
from lqbr_control.optimize.gradient.problem import Problem
from lqbr_control.optimize.linearization import LoopLinearizer
from lqbr_control.policies.policy import Policy


def value_matrix(problem: Problem, policy: Policy, goal: ArrayLike) -> np.ndarray:
    """P (nx, nx): running the policy for ever from x costs about e'Pe / 2, where e = x - goal.

    It solves P = d A'PA + Q for each model's closed loop, and takes the weighted mean. The memory
    starts at zero, and a timed policy keeps its last block. The weight "end_state" of the standard
    costs takes P as it is.
    """
    state = problem.completed("goal", goal)[0]
    blocks = problem.checked_blocks(policy)
    linearize = LoopLinearizer(problem.plant, policy.structure, problem.cost, saturating=True)
    settings = problem.weight_values(), problem.reference_rows()[-1]
    nx = problem.plant.nx
    mean = np.zeros((nx, nx))
    for index, (model, weight) in enumerate(
        zip(problem.model_rows(), problem.model_probabilities(), strict=True)
    ):
        active = _active_block(problem, policy, state, model)
        A, Q = linearize(state, blocks[active], model, *settings)
        A *= np.sqrt(problem.discount)
        if not (np.isfinite(A).all() and abs(np.linalg.eigvals(A)).max() < 1):
            raise ProblemError(
                f"The policy is not stable at the goal on model {index}, so its value is infinite: "
                "optimize it over a longer horizon."
            )
        mean += weight * solve_discrete_lyapunov(A.T, Q)[:nx, :nx]
    return (mean + mean.T) / 2


def _active_block(problem: Problem, policy: Policy, state: np.ndarray, model: np.ndarray) -> int:
    """The index of the block that stays in force at this state."""
    structure, plant, cost = policy.structure, problem.plant, problem.cost
    if structure.timed or structure.distance is None:
        return -1
    inputs = [
        (structure.block, np.atleast_2d(policy.blocks).T),
        (plant.x, state),
        (structure.memory, 0.0),
        (plant.parameters.symbol, model),
        (cost.weights.symbol, problem.weight_values()),
        (cost.reference.symbol, problem.reference_rows()[-1]),
    ]
    distance = ca.Function("distance", [symbol for symbol, _ in inputs], [structure.distance])
    return int(distance(*(values for _, values in inputs)).full().argmin())
