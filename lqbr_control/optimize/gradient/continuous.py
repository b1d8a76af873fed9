"""The gradient in continuous time, by an adaptive integrator and the adjoint equations

    -dVx/dt = Hx - r Vx,    -dVp/dt = Hp - r Vp,    H = L + Vx' f

where f and L are the closed loop's rates, and r is the discount rate. It shows what the time step
costs in accuracy. `Optimizer` is much faster, and exact for the step that it simulates.
"""

import math
from itertools import product

import casadi as ca
import numpy as np
import scipy  # Its subpackages load on first use, which spares every node the slow `integrate`.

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
        probability = objective.start_weights[i] * objective.model_weights[j]
        V, Vp = equations.solve(objective.starts[i], objective.models[j])
        cost += probability * V
        gradient += probability * Vp
    return float(cost), gradient


class _Equations:
    """The closed loop's differential equation and its adjoint, compiled."""

    def __init__(self, objective: Objective, tolerance: float) -> None:
        loop, problem = objective.loop, objective.problem
        plant = problem.plant
        self._objective = objective
        self._tolerance = tolerance
        self._duration = problem.horizon * problem.dt
        decay = -math.log(problem.discount) / problem.dt

        step = ca.vertcat(plant.next_state - plant.x, total(problem.cost.stage))
        # The jump is what a step of no length changes, which must be nothing.
        jump, rates = loop.closed([ca.substitute(step, plant.dt, ca.SX(0)), plant.rate(step)])
        motion, loss = rates[: plant.nx], rates[plant.nx]
        end = total(problem.cost.end)

        inputs = [
            loop.state,
            loop.structure.block,
            plant.parameters.symbol,
            loop.cost.weights.symbol,
            problem.cost.reference.symbol,
        ]
        point = ca.vertcat(plant.x, loop.tuned)
        adjoint = ca.SX.sym("adjoint", point.numel() + 1)  # Vx, Vp, V
        hamiltonian = loss + ca.dot(adjoint[: plant.nx], motion)
        backward = decay * adjoint - ca.vertcat(ca.gradient(hamiltonian, point), loss)
        self._forward = CompiledFunction("motion", inputs, [motion, jump])
        self._backward = CompiledFunction("adjoint", [*inputs, adjoint], [backward])
        self._end = CompiledFunction("end", inputs, [ca.vertcat(ca.gradient(end, point), end)])

    def solve(self, start: np.ndarray, model: np.ndarray) -> tuple[float, np.ndarray]:
        """V and Vp at the start."""
        objective, duration = self._objective, self._duration
        settings = objective.blocks[0], model, objective.weights, objective.reference[0]
        _, jump = self._forward(start, *settings)
        if not abs(jump).max() <= 1e-12:
            raise ProblemError(
                "The plant or the cost changes in a step of no length, so it has no continuous "
                "limit: use a continuous plant without delay, and stage costs proportional to dt."
            )
        options = {"method": "DOP853", "rtol": self._tolerance, "atol": self._tolerance / 100}
        path = scipy.integrate.solve_ivp(
            lambda _, x: self._forward(x, *settings)[0],
            (0, duration),
            start,
            dense_output=True,
            **options,
        )
        if not path.success:
            raise ProblemError("The closed loop diverges: begin from a stabilizing policy.")
        adjoint = scipy.integrate.solve_ivp(
            lambda t, adjoint: self._backward(path.sol(t), *settings, adjoint)[0],
            (duration, 0),
            self._end(path.y[:, -1], *settings)[0],
            **options,
        ).y[:, -1]
        return adjoint[-1], adjoint[len(start) : -1]
