"""Crocoddyl's BoxFDDP and its Riccati feedback, in the place of our solver in a closed loop.

It has our cost, references, end cost, iterations and rate. Its model is the configured rigid-body
model, without friction or payload. It is lent our first guess, Kalman filter and limit guard, none
of which it has itself. It does not adapt, and has no disturbance observer.
"""

import math
import xml.etree.ElementTree as ET
from dataclasses import replace
from types import SimpleNamespace

import crocoddyl
import numpy as np
import pinocchio as pin

from lqbr_control.config.config import Config
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot
from lqbr_control.models.settings import UncertainSettings
from lqbr_control.mpc.problem import MpcInput, MpcProblem
from lqbr_control.mpc.trajectory_solver import TrajectorySolver
from lqbr_control.optimize.trajectory.optimizer import Outcome
from lqbr_control.status import Status
from lqbr_control.workflows.lockstep import Lockstep

# Crocoddyl's model drives every joint, and this weight on effort makes one passive. Bounds near
# zero would not do: BoxFDDP's step then counts on that effort, and its line search rejects it.
PASSIVE_WEIGHT = 1e8
UNBOUNDED = 1e9


def crocoddyl_loop(robot: Robot, config: Config) -> Lockstep:
    config = replace(
        config,
        uncertain=UncertainSettings(),
        mpc=replace(config.mpc, models=1),
        estimator=replace(config.estimator, disturbance_bandwidth=0.0),
    )
    loop = Lockstep(robot, config)
    loop.planner.solver = CrocoddylSolver(loop.planner.problem, config)
    return loop


class CrocoddylSolver(TrajectorySolver):
    """Improves each plan with Crocoddyl. Our optimizer finds the first, and stores the policy."""

    def __init__(self, problem: MpcProblem, config: Config) -> None:
        super().__init__(problem, config)
        self._robot = problem.robot
        self._weight_layout = problem.cost.weights
        self._mpc = config.mpc
        self._state = crocoddyl.StateMultibody(_rigid_model(problem.robot, config))

    def search(self, now: MpcInput) -> Outcome:
        weights = self._weight_layout.views(now.weights)
        self._stages = [
            _Stage(self._robot, self._state, weights, now.limit, self._mpc.dt)
            for _ in range(self._mpc.horizon)
        ]
        self._end = _EndCost(self._state)
        actions = [stage.action for stage in self._stages]
        self._peer = crocoddyl.SolverBoxFDDP(
            crocoddyl.ShootingProblem(now.state, actions, self._end)
        )
        self._loaded = np.full((self._mpc.horizon, 3 * self._robot.nq), np.nan)
        return super().search(now)

    def improve(self, now: MpcInput, knots_on: float, budget: float) -> Outcome:
        store, peer, actuated = self.optimizer, self._peer, self._robot.actuated
        store.shift(knots_on)
        # BoxFDDP needs a guess without gaps, so the last policy is rolled out on Crocoddyl's model.
        store.parameters[:] = now.parameters
        store.plant.parameters.assign(store.parameters, damping=0.0, friction=0.0)
        if store.solve(now.state, 0).status is Status.NOT_FINITE:
            return Outcome(Status.NOT_FINITE, 0, math.inf)
        self._load_references(now)
        efforts = np.zeros((store.horizon, self._robot.nq))
        efforts[:, actuated] = store.efforts
        peer.problem.x0 = now.state
        peer.solve(list(store.states), list(efforts), self._mpc.iterations, True)
        store.states[:] = peer.xs.tolist()
        store.efforts[:] = np.array(peer.us.tolist())[:, actuated]
        store.gains[:] = -np.array(peer.K.tolist())[:, actuated]
        is_finite = math.isfinite(peer.cost + store.gains.sum() + store.states.sum())
        return Outcome(Status.MAX_ITERATIONS if is_finite else Status.NOT_FINITE, 1, peer.cost)

    def _load_references(self, now: MpcInput) -> None:
        """Crocoddyl's angles do not wrap, so each goal takes the turn nearest to the guess."""
        robot, store = self._robot, self.optimizer
        nx = 2 * robot.nq
        goals = nearest_turn(now.references[:, :nx], store.states, robot.state_wraps)
        efforts = np.zeros((store.horizon, robot.nq))
        efforts[:, robot.actuated] = now.references[: store.horizon, nx : nx + robot.nu]
        references = np.hstack([goals[:-1], efforts])
        for k in np.flatnonzero((references != self._loaded).any(axis=1)):
            self._stages[k].state_error.reference = goals[k]
            self._stages[k].effort_error.reference = efforts[k]
        self._loaded = references
        self._end.goal = goals[-1]
        self._end.value = now.regulator.value


def _rigid_model(robot: Robot, config: Config) -> pin.Model:
    """The URDF with `robot.link_mass` applied, and with one unlimited coordinate per joint."""
    urdf = ET.fromstring(robot.description.replace('"continuous"', '"revolute"'))
    links = config.robot.links
    for link, factor in zip(links, np.resize(config.robot.link_mass, len(links)), strict=True):
        for part in ("mass", "inertia"):
            element = urdf.find(f"link[@name='{link}']/inertial/{part}")
            element.attrib = {key: str(factor * float(text)) for key, text in element.items()}
    model = pin.buildModelFromXML(ET.tostring(urdf, encoding="unicode"))
    model.lowerPositionLimit[:] = -UNBOUNDED
    model.upperPositionLimit[:] = UNBOUNDED
    return model


class _Stage:
    """One knot's dynamics and cost, with the two residuals whose references change."""

    def __init__(
        self,
        robot: Robot,
        state: crocoddyl.StateMultibody,
        weights: SimpleNamespace,
        effort_limit: np.ndarray,
        dt: float,
    ) -> None:
        self._state = state
        self._costs = crocoddyl.CostModelSum(state)
        self.state_error = crocoddyl.ResidualModelState(state, state.zero())
        self.effort_error = crocoddyl.ResidualModelControl(state)
        state_weight = np.append(weights.position, weights.velocity)
        effort_weight = np.full(robot.nq, PASSIVE_WEIGHT)
        effort_weight[robot.actuated] = weights.effort
        self._add("state", crocoddyl.ActivationModelWeightedQuad(state_weight), self.state_error)
        self._add("effort", crocoddyl.ActivationModelWeightedQuad(effort_weight), self.effort_error)
        self._add_joint_limits(weights)
        actuation = crocoddyl.ActuationModelFull(state)
        dynamics = crocoddyl.DifferentialActionModelFreeFwdDynamics(state, actuation, self._costs)
        dynamics.armature = robot.rotor_inertia
        self.action = crocoddyl.IntegratedActionModelEuler(dynamics, dt)
        limit = np.full(robot.nq, UNBOUNDED)
        limit[robot.actuated] = effort_limit
        self.action.u_lb = -limit
        self.action.u_ub = limit

    def _add_joint_limits(self, weights: SimpleNamespace) -> None:
        """One plain barrier per distinct penalty, since the weighted barrier's Hessian is wrong.

        In Crocoddyl 3.2.1, its value and gradient square the weight, and its Hessian does not.
        """
        lower = np.append(weights.position_limit_lower, weights.velocity_limit_lower)
        upper = np.append(weights.position_limit_upper, weights.velocity_limit_upper)
        penalties = np.append(weights.position_limit_penalty, weights.velocity_limit_penalty)
        for penalty in np.unique(penalties):
            bounds = crocoddyl.ActivationBounds(
                np.where(penalties == penalty, np.maximum(lower, -UNBOUNDED), -UNBOUNDED),
                np.where(penalties == penalty, np.minimum(upper, UNBOUNDED), UNBOUNDED),
            )
            barrier = crocoddyl.ActivationModelQuadraticBarrier(bounds)
            whole_state = crocoddyl.ResidualModelState(self._state, self._state.zero())
            self._add(f"limits at {penalty}", barrier, whole_state, penalty)

    def _add(self, name: str, activation: object, residual: object, weight: float = 1.0) -> None:
        term = crocoddyl.CostModelResidual(self._state, activation, residual)
        self._costs.addCost(name, term, weight)


class _EndCost(crocoddyl.ActionModelAbstract):
    """(x - goal)' value (x - goal) / 2, which Crocoddyl's diagonal weights cannot express."""

    def __init__(self, state: crocoddyl.StateAbstract) -> None:
        super().__init__(state, state.nv)
        self.goal = np.zeros(state.nx)
        self.value = np.eye(state.nx)

    def calc(self, data: crocoddyl.ActionDataAbstract, x: np.ndarray, u: None = None) -> None:
        data.cost = (x - self.goal) @ self.value @ (x - self.goal) / 2

    def calcDiff(self, data: crocoddyl.ActionDataAbstract, x: np.ndarray, u: None = None) -> None:
        data.Lx[:] = self.value @ (x - self.goal)
        data.Lxx[:] = self.value
