"""The gradient in continuous time, by an adaptive integrator and the adjoint equations

    -dVx/dt = Hx - r Vx,    -dVp/dt = Hp - r Vp,    H = L + Vx' f

where f and L are the closed loop's rates and r is the discount's. It shows what the time step costs
in accuracy; `Optimizer` is much faster, and exact for the step that it simulates.
"""

import math
from itertools import product

import casadi as ca
import numpy as np
import scipy  # its subpackages load on first use, which spares every node the slow integrate

from lqbr_control.costs.cost import total
from lqbr_control.errors import ProblemError
from lqbr_control.kernels.function import CompiledFunction
from lqbr_control.optimize.gradient.objective import Objective
from lqbr_control.optimize.gradient.problem import Problem
from lqbr_control.policies.policy import Policy


def continuous_gradient(
    problem: Problem, policy: Policy, tolerance: float = 1e-9
) -> tuple[float, np.ndarray]:
    """The limits of the cost and its gradient as dt goes to 0 with the duration held."""
    objective = Objective(problem, policy, threads=1)
    loop, reference = objective.loop, objective.reference
    changing = len(objective.blocks) > 1 or (reference != reference[0]).any()
    if changing or loop.draws.numel() or loop.names or policy.structure.memory.numel():
        raise ProblemError(
            "Continuous time takes one block without memory, one reference, and no noise or "
            "constraints: use Optimizer for the rest."
        )
    equations = _Equations(objective, tolerance)
    cost, gradient = 0.0, np.zeros(loop.tuned.numel())
    for i, j in product(range(len(objective.starts)), range(len(objective.models))):
        share = objective.start_weights[i] * objective.model_weights[j]
        value, slope = equations.solve(objective.starts[i], objective.models[j])
        cost, gradient = cost + share * value, gradient + share * slope
    return float(cost), gradient


class _Equations:
    def __init__(self, objective: Objective, tolerance: float) -> None:
        loop, problem = objective.loop, objective.problem
        plant, self._objective, self._tolerance = problem.plant, objective, tolerance
        self._duration = problem.horizon * problem.dt
        decay = -math.log(problem.discount) / problem.dt

        # A rate is the slope in dt of one step, at dt = 0.
        step = ca.vertcat(plant.next_state - plant.x, total(problem.cost.stage))
        both = ca.substitute(ca.horzcat(step, ca.jacobian(step, plant.dt)), plant.dt, ca.SX(0))
        jump, rates = loop.closed([both[:, 0], both[:, 1]])
        motion, loss, end = rates[: plant.nx], rates[plant.nx], total(problem.cost.end)

        inputs = [port.expression for port in loop.ports[:5]]
        point = ca.vertcat(plant.x, loop.tuned)
        carried = ca.SX.sym("carried", point.numel() + 1)  # Vx, Vp, V
        slopes = ca.gradient(loss + ca.dot(carried[: plant.nx], motion), point)
        backward = decay * carried - ca.vertcat(slopes, loss)
        self._forward = CompiledFunction("motion", inputs, [motion, jump])
        self._backward = CompiledFunction("adjoint", [*inputs, carried], [backward])
        self._end = CompiledFunction("end", inputs, [ca.vertcat(ca.gradient(end, point), end)])

    def solve(self, start: np.ndarray, model: np.ndarray) -> tuple[float, np.ndarray]:
        """V and Vp at the start."""
        objective, duration = self._objective, self._duration
        given = objective.blocks[0], model, objective.weights, objective.reference[0]
        if not abs(self._forward(start, *given)[1]).max() <= 1e-12:
            raise ProblemError(
                "The plant or the cost changes in a step of no length, so it has no continuous "
                "limit: use a continuous plant without delay, and stage costs proportional to dt."
            )
        options = {"method": "DOP853", "rtol": self._tolerance, "atol": self._tolerance / 100}
        path = scipy.integrate.solve_ivp(
            lambda _, x: self._forward(x, *given)[0],
            (0, duration),
            start,
            dense_output=True,
            **options,
        )
        if not path.success:
            raise ProblemError("The closed loop diverges: begin from a stabilizing policy.")
        carried = scipy.integrate.solve_ivp(
            lambda t, carried: self._backward(path.sol(t), *given, carried)[0],
            (duration, 0),
            self._end(path.y[:, -1], *given)[0],
            **options,
        ).y[:, -1]
        return carried[-1], carried[len(start) : -1]
