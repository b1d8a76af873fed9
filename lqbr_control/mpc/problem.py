"""The control problem that the settings describe: its cost, references and regulator."""

from typing import NamedTuple

import casadi as ca
import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.costs.cost import expansion
from lqbr_control.costs.tracking import tracking_cost
from lqbr_control.errors import ProblemError
from lqbr_control.kernels.function import BatchFunction
from lqbr_control.linear import lqbr
from lqbr_control.models.limits import Limits
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.models.wrappers import with_input_memory
from lqbr_control.mpc.constraints import Constraints

UNBOUNDED = 1e15  # stands for an infinite limit, since a problem takes finite numbers only


class Linearization(NamedTuple):
    """x+ = A x + B u, and a stage cost of (x'Qx + u'Ru) / 2, about a state and its effort."""

    A: np.ndarray
    B: np.ndarray
    Q: np.ndarray
    R: np.ndarray


class Regulator(NamedTuple):
    state: np.ndarray
    effort: np.ndarray
    gain: np.ndarray  # u = effort + gain (x - state); zero if the goal cannot be stabilized
    value: np.ndarray  # the cost to go is e' value e / 2

    @property
    def block(self) -> np.ndarray:
        return np.concatenate([self.state, self.effort, self.gain.ravel()])


class MpcInput(NamedTuple):
    """All that one solve depends on."""

    state: np.ndarray
    effort: np.ndarray  # that acts now
    references: np.ndarray  # a row a knot, or one for all, from `MpcProblem.references`
    regulator: Regulator
    parameters: np.ndarray  # of the plant, for the likeliest model
    weights: np.ndarray
    limit: np.ndarray  # on efforts
    models: np.ndarray  # rows of parameters
    model_weights: np.ndarray


class MpcProblem:
    def __init__(self, robot: Robot, settings: Config) -> None:
        self.robot, frame = robot, settings.goal.frame or None
        self.plant = plant = robot.plant(settings.mpc.dt, settings.mpc.integrator)
        self.cost = cost = tracking_cost(robot, plant, frame=frame, frame_orientation=0.0)
        self._tracking = list(cost.stage)
        self._tracked = len(cost.reference)
        # What the time-varying solver plans on.
        self.planned = with_input_memory(plant) if settings.constraints.effort_rate else plant
        self.constraints = Constraints(robot, settings, self.planned, cost)

        point = ca.SX.sym("point", 3 * robot.nq)
        q, v, a = ca.vertsplit(point, robot.nq)
        reference = [q, v, robot.dynamics.inverse_dynamics(q, v, a)]
        if frame:
            pose = robot.tree.pose(frame, q)
            reference += [pose.position, ca.vec(pose.rotation.T)]
        parameters = plant.parameters.symbol
        self._references = BatchFunction("references", point, parameters, ca.vertcat(*reference))
        inputs = [plant.x, plant.u, parameters, cost.weights.symbol, cost.reference.symbol]
        curvature = expansion(self._tracking, ca.vertcat(plant.x, plant.u))[1]
        self._expansion = ca.Function("expansion", inputs, [plant.jacobian(), curvature])

    def weights(self, settings: Config, limits: Limits) -> np.ndarray:
        """All but the end cost, which depends on the goal."""
        robot, own = self.robot, settings.cost
        position = per_joint("cost.position", own.position, robot.joint_names)
        velocity = per_joint("cost.velocity", own.velocity, robot.joint_names)
        frame = {"frame_position": own.frame_position, "frame_orientation": own.frame_orientation}
        weights = self.cost.weights.values(
            position=position,
            velocity=velocity,
            effort=per_joint("cost.effort", own.effort, robot.actuated_names),
            **self.constraints.weights(settings, limits),
            **(frame if settings.goal.frame else {}),
        )
        return weights.clip(-UNBOUNDED, UNBOUNDED)

    def references(self, points: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """From each point's (q, v, a): its state, its effort and its frame's pose."""
        return self._references(points, parameters).copy()

    def resting(self, position: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """The cost's whole reference for standing still there."""
        reference, point = (
            self.cost.reference.values(),
            np.append(position, np.zeros(self.plant.nx)),
        )
        reference[: self._tracked] = self._references(point[None], parameters)[0]
        return reference

    def linearize(
        self, position: np.ndarray, parameters: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Linearization]:
        """The state at rest there, the effort that holds it, and the problem about the two."""
        nx, reference = self.plant.nx, self.resting(position, parameters)
        state, effort = reference[:nx], reference[self.cost.reference.span("effort")]
        F, L = (m.full() for m in self._expansion(state, effort, parameters, weights, reference))
        return state, effort, Linearization(F[:, :nx], F[:, nx:], L[:nx, :nx], L[nx:, nx:])

    def regulator(
        self, position: np.ndarray, parameters: np.ndarray, weights: np.ndarray, end: str
    ) -> Regulator:
        state, effort, problem = self.linearize(position, parameters, weights)
        one_second = problem.Q / parameters[self.plant.parameters.span("dt")]
        try:
            design = lqbr(*problem, discrete=True, restarts=0, max_iterations=20)
        except ProblemError:  # as for a pole held level: it can be passed through, but not held
            return Regulator(state, effort, np.zeros_like(problem.B.T), one_second)
        return Regulator(state, effort, -design.K, one_second if end == "stage" else design.P)
