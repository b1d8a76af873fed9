"""Crocoddyl's box-constrained FDDP and its Riccati feedback, in the place of our solver.

It has the same cost, references, end cost, iterations and rate, on the nominal rigid model. It is
also lent our first guess, Kalman filter and limit guard, none of which it has itself.
"""

import math
from dataclasses import replace

import crocoddyl
import numpy as np
import pinocchio as pin

from lqbr_control.config.config import Config
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot
from lqbr_control.models.settings import UncertainSettings
from lqbr_control.mpc.problem import MpcInput
from lqbr_control.mpc.trajectory_solver import TrajectorySolver
from lqbr_control.optimize.trajectory.optimizer import Outcome
from lqbr_control.status import Status
from lqbr_control.workflows.lockstep import Lockstep

PASSIVE = 1e-9  # N m: the bound that makes a joint of the fully actuated model passive


def peer_loop(robot: Robot, scenario: Config) -> Lockstep:
    nominal = replace(
        scenario,
        uncertain=UncertainSettings(),
        mpc=replace(scenario.mpc, models=1),
        estimator=replace(scenario.estimator, disturbance_bandwidth=0.0),
    )
    loop = Lockstep(robot, nominal)
    loop.planner.solver = CrocoddylSolver(loop.planner.objective, nominal)
    return loop


class CrocoddylSolver(TrajectorySolver):
    """Our optimizer's arrays only store the policy between plans."""

    def search(self, now: MpcInput) -> Outcome:
        outcome = super().search(now)
        self._pose(now)
        return outcome

    def _pose(self, now: MpcInput) -> None:
        robot, mpc = self._objective.robot, self._settings.mpc
        w, nq = self._objective.cost.weights.views(now.weights), robot.nq
        model = pin.buildModelFromXML(robot.description.replace('"continuous"', '"revolute"'))
        model.lowerPositionLimit[:], model.upperPositionLimit[:] = -1e9, 1e9
        state, origin = crocoddyl.StateMultibody(model), np.zeros(2 * nq)
        effort_weight, limit = np.ones(nq), np.full(nq, PASSIVE)
        effort_weight[robot.actuated], limit[robot.actuated] = w.effort, now.limit
        lower = np.append(w.position_limit_lower, w.velocity_limit_lower)
        upper = np.append(w.position_limit_upper, w.velocity_limit_upper)
        barrier = crocoddyl.ActivationModelWeightedQuadraticBarrier(
            crocoddyl.ActivationBounds(lower.clip(-1e9), upper.clip(None, 1e9)),
            np.sqrt(np.append(w.position_limit_penalty, w.velocity_limit_penalty)),
        )
        self._goals, self._efforts, stages = [], [], []
        for _ in range(mpc.horizon):
            self._goals.append(crocoddyl.ResidualModelState(state, origin))
            self._efforts.append(crocoddyl.ResidualModelControl(state))
            terms = [
                (
                    crocoddyl.ActivationModelWeightedQuad(np.append(w.position, w.velocity)),
                    self._goals[-1],
                ),
                (crocoddyl.ActivationModelWeightedQuad(effort_weight), self._efforts[-1]),
                (barrier, crocoddyl.ResidualModelState(state, origin)),
            ]
            costs = crocoddyl.CostModelSum(state)
            for index, term in enumerate(terms):
                costs.addCost(str(index), crocoddyl.CostModelResidual(state, *term), 1.0)
            actuation = crocoddyl.ActuationModelFull(state)
            dynamics = crocoddyl.DifferentialActionModelFreeFwdDynamics(state, actuation, costs)
            dynamics.armature = robot.rotor_inertia
            stages.append(crocoddyl.IntegratedActionModelEuler(dynamics, mpc.dt))
            stages[-1].u_lb, stages[-1].u_ub = -limit, limit
        self._end = _EndCost(state)
        self._peer = crocoddyl.SolverBoxFDDP(crocoddyl.ShootingProblem(origin, stages, self._end))
        self._aimed = np.full((mpc.horizon, 3 * nq), np.nan)

    def improve(self, now: MpcInput, knots_on: float, budget: float) -> Outcome:
        store, robot = self.optimizer, self._objective.robot
        nx, driven = 2 * robot.nq, robot.actuated
        store.shift(knots_on)
        # Its box solver needs a guess without gaps: run the last policy on its own model.
        self._load(now)
        store.plant.parameters.assign(store.parameters, damping=0.0, friction=0.0)
        if store.solve(now.state, 0).status is Status.NOT_FINITE:
            return Outcome(Status.NOT_FINITE, 0, math.inf)
        goals = nearest_turn(now.references[:, :nx], store.states, robot.state_wraps)
        aims = np.pad(goals[:-1], ((0, 0), (0, robot.nq)))
        aims[:, nx + driven] = now.references[: store.horizon, nx : nx + robot.nu]
        for k in np.flatnonzero((aims != self._aimed).any(axis=1)):
            self._goals[k].reference, self._efforts[k].reference = aims[k, :nx], aims[k, nx:]
        self._aimed, self._end.goal, self._end.value = aims, goals[-1], now.regulator.value
        efforts, peer = np.zeros((store.horizon, robot.nq)), self._peer
        efforts[:, driven], peer.problem.x0 = store.efforts, now.state
        peer.solve(list(store.states), list(efforts), self._settings.mpc.iterations, True)
        store.states[:], store.efforts[:] = peer.xs.tolist(), np.array(peer.us.tolist())[:, driven]
        store.gains[:] = -np.array(peer.K.tolist())[:, driven]
        finite = math.isfinite(peer.cost + store.gains.sum() + store.states.sum())
        return Outcome(Status.MAX_ITERATIONS if finite else Status.NOT_FINITE, 1, peer.cost)


class _EndCost(crocoddyl.ActionModelAbstract):
    """e' value e / 2, which Crocoddyl's diagonal weights cannot express."""

    def __init__(self, state: crocoddyl.StateAbstract) -> None:
        super().__init__(state, state.nv)
        self.goal, self.value = np.zeros(state.nx), np.eye(state.nx)

    def calc(self, data: crocoddyl.ActionDataAbstract, x: np.ndarray, u: None = None) -> None:
        data.cost = (x - self.goal) @ self.value @ (x - self.goal) / 2

    def calcDiff(self, data: crocoddyl.ActionDataAbstract, x: np.ndarray, u: None = None) -> None:
        data.Lx[:], data.Lxx[:] = self.value @ (x - self.goal), self.value
