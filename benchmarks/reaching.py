"""The reaching problem of the MPC benchmarks, posed to this package and to Crocoddyl.

From rest, with semi-implicit Euler and no damping, started from gravity torques:
each stage costs dt/2 (10 |frame - target|^2 + 0.1 |x - x0|^2 + 0.001 |u|^2), and the end
(100 |frame - target|^2 + 0.1 |x - x0|^2) / 2.
"""

import math
from dataclasses import dataclass

import crocoddyl
import numpy as np
import pinocchio as pin

from benchmarks.robots import EXAMPLES, chain_urdf
from lqbr_control.costs.cost import Cost
from lqbr_control.costs.tracking import tracking_cost
from lqbr_control.models.plant import Plant
from lqbr_control.models.robot import Robot
from lqbr_control.optimize.trajectory.optimizer import TrajectoryOptimizer

DT = 0.01
FRAME, END_FRAME, STATE, EFFORT = 10.0, 100.0, 0.1, 0.001


@dataclass(frozen=True)
class InverseKinematics:
    urdf: str
    frame: str
    q0: tuple[float, ...]
    target: tuple[float, ...] = (0.4, 0.2, 0.4)
    knots: int = 50
    effort_limit: float | np.ndarray = np.inf

    @property
    def x0(self) -> np.ndarray:
        return np.append(self.q0, np.zeros(len(self.q0)))

    def model(self) -> pin.Model:
        """Pinocchio's model, with the joints beyond q0 locked."""
        full = pin.buildModelFromXML(self.urdf)
        locked = list(range(len(self.q0) + 1, full.njoints))
        return pin.buildReducedModel(full, locked, pin.neutral(full))

    def gravity_torque(self) -> np.ndarray:
        model = self.model()
        return pin.computeGeneralizedGravity(model, model.createData(), np.array(self.q0)).copy()


def panda() -> InverseKinematics:
    urdf = (EXAMPLES / "panda_description/urdf/panda.urdf").read_text()
    return InverseKinematics(urdf, "panda_hand", (0, -0.78, 0, -2.35, 0, 1.57, 0.78))


def ur5() -> InverseKinematics:
    urdf = (EXAMPLES / "ur_description/urdf/ur5_robot.urdf").read_text()
    return InverseKinematics(urdf, "tool0", (0, -1, 1.2, -0.5, 0.3, 0))


def chain(joints: int) -> InverseKinematics:
    random = np.random.default_rng(joints)
    urdf, q0 = chain_urdf(joints, random), random.uniform(-0.3, 0.3, joints)
    target = Robot.from_description(urdf).frame_pose("tip", q0 + 0.5 / joints)[0]
    return InverseKinematics(urdf, "tip", tuple(q0), tuple(target))


class Ours:
    def __init__(self, reach: InverseKinematics) -> None:
        joints = list(reach.model().names)[1:]
        robot = Robot.from_description(
            reach.urdf, joints, damping=0, friction=0, effort_limit=reach.effort_limit
        )
        plant = robot.plant(DT)
        weights = {"position": STATE, "velocity": STATE, "effort": EFFORT, "frame_position": FRAME}
        cost = tracking_cost(robot, plant, frame=reach.frame, **weights)
        self.extend(robot, plant, cost)
        self.optimizer = optimizer = TrajectoryOptimizer(plant, cost, reach.knots)
        end_state = STATE * np.eye(plant.nx)
        cost.weights.assign(optimizer.weights, end_state=end_state, end_frame_position=END_FRAME)
        cost.reference.assign(optimizer.reference, position=reach.q0, frame_position=reach.target)
        self.x0, self._u0 = reach.x0, reach.gravity_torque()
        # Over a long horizon the guess drifts off without feedback; finding that is then timed too.
        self._drifts = False
        self._drifts = not (
            math.isfinite(self.solve(0)[1]) and np.allclose(optimizer.states, self.x0, atol=1e-3)
        )

    def extend(self, robot: Robot, plant: Plant, cost: Cost) -> None:
        """A subclass adds its terms to the cost."""

    def restart(self) -> None:
        optimizer = self.optimizer
        optimizer.states[:], optimizer.efforts[:], optimizer.gains[:] = self.x0, self._u0, 0.0
        if self._drifts:
            optimizer.stabilize()

    def solve(self, iterations: int) -> tuple[int, float]:
        """From the first guess: the iterations made and the cost reached."""
        self.restart()
        outcome = self.optimizer.solve(self.x0, iterations, tolerance=1e-13)
        return outcome.iterations, outcome.cost


class Crocoddyl:
    def __init__(self, reach: InverseKinematics) -> None:
        model = reach.model()
        state = crocoddyl.StateMultibody(model)
        frame = model.getFrameId(reach.frame, pin.FrameType.BODY)
        limited = np.isfinite(reach.effort_limit).all()

        def knot(dt: float, frame_weight: float) -> crocoddyl.ActionModelAbstract:
            target = crocoddyl.ResidualModelFrameTranslation(state, frame, np.array(reach.target))
            terms = [(target, frame_weight), (crocoddyl.ResidualModelState(state, reach.x0), STATE)]
            terms += [(crocoddyl.ResidualModelControl(state), EFFORT)] if dt else []
            costs = crocoddyl.CostModelSum(state)
            for index, (residual, weight) in enumerate(terms):
                costs.addCost(str(index), crocoddyl.CostModelResidual(state, residual), weight)
            actuation = crocoddyl.ActuationModelFull(state)
            parts = state, actuation, costs, *self.constraints(state, frame)
            dynamics = crocoddyl.DifferentialActionModelFreeFwdDynamics(*parts)
            action = crocoddyl.IntegratedActionModelEuler(dynamics, dt)
            if limited:
                action.u_ub = np.full(model.nv, reach.effort_limit)
                action.u_lb = -action.u_ub
            return action

        stages = [knot(DT, FRAME)] * reach.knots
        self.problem = crocoddyl.ShootingProblem(reach.x0, stages, knot(0.0, END_FRAME))
        self.problem.nthreads = 1
        self.solver = (crocoddyl.SolverBoxFDDP if limited else crocoddyl.SolverFDDP)(self.problem)
        self.solver.th_stop = 1e-14
        # Converted once, so that the peer is not charged for copying Python lists.
        self._xs, self._us = crocoddyl.StdVec_VectorXs(), crocoddyl.StdVec_VectorXs()
        self._xs.extend([reach.x0] * (reach.knots + 1))
        self._us.extend([reach.gravity_torque()] * reach.knots)

    def constraints(self, state: crocoddyl.StateMultibody, frame: int) -> list:
        """A subclass gives a knot's manager of constraints."""
        return []

    def solve(self, iterations: int) -> tuple[int, float]:
        done = self.solver.solve(self._xs, self._us, iterations, True)
        return self.solver.iter + done, self.solver.cost
