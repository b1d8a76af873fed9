"""A policy's value function near its goal, for use as the end cost of MPC."""

from dataclasses import replace

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_discrete_lyapunov

from lqbr_control.errors import ProblemError
from lqbr_control.optimize.gradient.objective import Objective
from lqbr_control.optimize.gradient.problem import Noise, Problem
from lqbr_control.policies.policy import Policy


def value_matrix(problem: Problem, policy: Policy, goal: ArrayLike) -> np.ndarray:
    """P (nx, nx): running the policy for ever from x costs about e'Pe / 2, where e = x - goal.

    It is the weighted mean over the models, with empty memory, and the last of timed blocks.
    The weight "end_state" of the standard costs takes it as it is.
    """
    state = problem.completed("goal", goal)[0]
    calm = replace(problem, starts=state, start_weights=None, noise=Noise(), constraints=())
    objective = Objective(calm, policy, threads=1)
    loop, knot, structure = objective.loop, objective.stage, policy.structure
    n, nx = loop.state.numel(), problem.plant.nx
    expansion = knot.expansion(exact=False)
    distance = ca.SX(0) if structure.distance is None else structure.distance
    outputs = loop.closed([expansion.jacobian[:, :n], expansion.curvature[:n, :n]])
    inputs = [port.expression for port in loop.ports[:5]]
    linearize = ca.Function("linearize", [*inputs, knot.weight], outputs)
    separation = ca.Function("separation", inputs, [distance])

    point, total = np.pad(state, (0, n - nx)), np.zeros((n, n))
    for index, share in enumerate(objective.model_weights):
        given = objective.models[index], objective.weights, objective.reference[-1]
        distances = [float(separation(point, block, *given)) for block in objective.blocks]
        block = objective.blocks[-1 if structure.timed else np.argmin(distances)]
        A, Q = (matrix.full() for matrix in linearize(point, block, *given, 1.0))
        A *= np.sqrt(problem.discount)
        if not (np.isfinite(A).all() and abs(np.linalg.eigvals(A)).max() < 1):
            raise ProblemError(
                f"The policy is not stable at the goal on model {index}, so its value is infinite: "
                "optimize it over a longer horizon."
            )
        total += share * solve_discrete_lyapunov(A.T, Q)
    return (total + total.T)[:nx, :nx] / 2
