"""Receding-horizon control: from the controller's latest report, the next plan."""

import math
from typing import Any

import casadi as ca
import numpy as np

from lqbr_control.control.adaptation import Adaptation
from lqbr_control.control.follower import MOST_LEAD
from lqbr_control.control.goals import Goals
from lqbr_control.control.limits import Limits
from lqbr_control.control.objective import Objective, Regulator
from lqbr_control.control.plan import Plan
from lqbr_control.control.report import Mode, Report
from lqbr_control.control.settings import ControlSettings
from lqbr_control.control.trajectory_solver import TrajectorySolver
from lqbr_control.descent.status import Status
from lqbr_control.errors import ConfigError
from lqbr_control.kernels.function import CompiledFunction
from lqbr_control.models.robot import Robot
from lqbr_control.optimize.trajectory.optimizer import Outcome

PREDICTION_STEP = 0.005  # s
REGULATOR_RANGE = 0.2  # rad or m that the horizon's end may move before the end cost is redone


class Planner:
    """While the controller follows no plan, each plan starts from rest where the robot is.

    On hardware, goals count only once it is armed. In a simulation, `first_goal_speed` [rad/s]
    sends it to the configured goal from the start.
    """

    def __init__(
        self, robot: Robot, settings: ControlSettings, first_goal_speed: float | None = None
    ) -> None:
        self.robot, self.settings = robot, settings
        self.objective = Objective(robot, settings)
        self.adaptation = Adaptation(robot, settings)
        self.goals = Goals(robot, settings.goal.frame, Limits.of(robot, settings.limits))
        self.solver = TrajectorySolver(self.objective, settings.mpc.horizon)
        self.structure = self.solver.optimizer.structure
        self.outcome = Outcome(Status.NOT_FINITE, 0, math.inf)  # of the latest solve
        self.latency = 0.0  # s from a state's stamp until its plan reaches the controller
        self.time, self.mode = 0.0, Mode.DISARMED
        self._first_goal_speed = first_goal_speed
        self._position = robot.home
        self._plan: Plan | None = None
        self._regulator: Regulator | None = None
        self._step = self._compile_step()
        self.retune(settings)
        self.goals.resolve(settings.goal, self._position)  # a bad goal is refused now
        self._first_goal_due = first_goal_speed is not None
        self._warm_up()

    def retune(self, settings: ControlSettings) -> None:
        """Apply new live settings; a changed goal is then approached. All or nothing."""
        limits, mpc, old = Limits.of(self.robot, settings.limits), settings.mpc, self.settings
        weights, optimizer = self.objective.weights(settings, limits), self.solver.optimizer
        if min(mpc.lifetime, (mpc.horizon - 1) * mpc.dt) < 2.5 / mpc.rate:
            raise ConfigError(
                f"At mpc.rate {mpc.rate:g}, a plan would expire before the next arrives: raise "
                f"the rate, or make mpc.lifetime and the horizon at least {2.5 / mpc.rate:g} s."
            )
        if mpc.integrator == "rk4":
            self.robot.dynamics.check_explicit_step(mpc.dt)
        where = ("position", "frame_position", "frame_orientation")
        if any(getattr(settings.goal, key) != getattr(old.goal, key) for key in where):
            target = self.goals.resolve(settings.goal, self._position)
            if target is not None and self.takes_goals:
                self.go_to(target, settings.goal.speed)
        if (mpc.horizon, mpc.dt) != (optimizer.horizon, old.mpc.dt):
            optimizer.resize(mpc.horizon)
            self._plan = None
        self.settings, self.goals.limits, self._regulator = settings, limits, None
        optimizer.weights[:], optimizer.limit[:] = weights, limits.effort
        self.objective.plant.parameters.assign(optimizer.parameters, dt=mpc.dt)
        self._knot_times = mpc.dt * np.arange(mpc.horizon + 1)

    def observe(self, report: Report) -> None:
        """Call for every report."""
        self.adaptation.observe(report)

    @property
    def estimates(self) -> dict[str, Any]:
        return self.adaptation.values | self.adaptation.status

    def estimated_settings(self) -> dict[str, Any]:
        """The dotted keys that make the estimates a configuration's own model."""
        return {f"robot.{key}": value for key, value in self.adaptation.values.items()}

    def reset_estimates(self) -> None:
        self.adaptation.reset()

    @property
    def takes_goals(self) -> bool:
        return self._first_goal_speed is not None or self.mode in (Mode.ACTIVE, Mode.HOLDING)

    def go_to(self, target: np.ndarray, speed: float | None = None) -> None:
        if not self.takes_goals:
            raise ConfigError("The controller is not armed: arm it, then send the goal.")
        self.goals.go_to(target, speed or self.settings.goal.speed, self.time)
        self._first_goal_due = False
        if self.robot.swings.any():  # the way there may be nothing like the present plan
            self._plan = None

    def plan(self, report: Report, time_budget: float = math.inf) -> Plan | None:
        """None if the solve failed; `outcome` says why, and the next starts afresh."""
        robot, optimizer, mpc = self.robot, self.solver.optimizer, self.settings.mpc
        state, start = report.state.copy(), report.time
        if start < self.time:  # the clock was reset
            self._plan = self.goals.motion = None
        self.time, self.mode, self._position = start, report.mode, state[: robot.nq]
        following = self.mode is Mode.ACTIVE and self.goals.motion is not None
        self.adaptation.update()
        optimizer.parameters[: len(self.adaptation.model)] = self.adaptation.model
        # An unknown torque on a passive joint is mostly model error, and would move the goal.
        disturbance = optimizer.parameters[self.objective.plant.parameters.span("disturbance")]
        disturbance[robot.actuated] = report.disturbance[robot.actuated]
        if not following:
            self._anchor()
        elif self._plan is not None:
            state, start = self._predict(self._plan, state, start)
        reference, regulator = self._aim(start)
        if self._plan is None:
            self.outcome = self.solver.search(state, regulator)
        else:
            knots_on = max(start - self._plan.start, 0.0) / mpc.dt if following else 0.0
            self.outcome = self.solver.improve(state, knots_on, mpc.iterations, time_budget)
        if self.outcome.status is Status.NOT_FINITE:
            self._plan = None
            return None
        lifetime = min(mpc.lifetime, (mpc.horizon - 1) * mpc.dt)
        self._plan = Plan(
            epoch=report.epoch,
            start=start,
            expiry=start + lifetime,
            dt=mpc.dt,
            parameters=optimizer.parameters[: len(robot.dynamics.parameters)].copy(),
            reference=reference,
            fallback=regulator.block,
            blocks=optimizer.blocks(math.ceil(lifetime / mpc.dt) + 1),
        )
        return self._plan

    def _anchor(self) -> None:
        goals = self.goals
        if self._first_goal_due:
            target = goals.resolve(self.settings.goal, self._position)
            self.go_to(self._position if target is None else target, self._first_goal_speed)
        elif not self.takes_goals:
            goals.target = None
        goals.anchor(self.time, self._position)

    def _aim(self, start: float) -> tuple[np.ndarray, Regulator]:
        """Set the references and the end cost. Return the first reference and the regulator."""
        optimizer, motion, own = self.solver.optimizer, self.goals.motion, self.settings.cost
        assert motion is not None
        points = motion.sample(start + self._knot_times[: 1 if start > motion.end_time else None])
        self.objective.fill_references(optimizer.reference, points, optimizer.parameters)
        nq, regulator = self.robot.nq, self._regulator
        end = points[-1, :nq]
        # Once the motion is over, the fallback must balance about the goal itself.
        allowed = REGULATOR_RANGE if start <= motion.end_time else 0.0
        if regulator is None or np.abs(regulator.state[:nq] - end).max() > allowed:
            regulator = self._regulator = self.objective.regulator(
                end, optimizer.parameters, optimizer.weights, own.end
            )
            value = own.end_scale * regulator.value
            self.objective.cost.weights.assign(optimizer.weights, end_state=value)
        return points[0, : 2 * nq], regulator

    def _predict(self, plan: Plan, state: np.ndarray, time: float) -> tuple[np.ndarray, float]:
        """Where the running plan will have taken the robot by the time that the next arrives."""
        latency, optimizer = min(self.latency, MOST_LEAD / 2), self.solver.optimizer
        steps = math.ceil(latency / PREDICTION_STEP - 1e-9)
        x, block, parameters, limit = self._step.inputs
        x[:], parameters[:], limit[:] = state, optimizer.parameters, optimizer.limit
        for k in range(steps):
            parameters[self.objective.plant.parameters.span("dt")] = latency / steps
            knot, blend = plan.knot(time + k * latency / steps)
            block[:] = plan.blocks[knot]
            if blend:
                block += blend * (plan.blocks[knot + 1] - block)
            self._step.run()
            x[:] = self._step.outputs[0]
        return x.copy(), time + latency

    def _compile_step(self) -> CompiledFunction:
        plant, structure = self.objective.plant, self.structure
        limit = ca.SX.sym("limit", plant.nu)
        u = ca.fmin(ca.fmax(structure.control, -limit), limit)
        inputs = [plant.x, structure.block, plant.parameters.symbol, limit]
        ahead = ca.cse(ca.substitute(plant.next_state, plant.u, u))
        return CompiledFunction("prediction", inputs, [ahead])

    def _warm_up(self) -> None:
        """Load every compiled loop now, so that no plan is late for it."""
        optimizer = self.solver.optimizer
        regulator = self.objective.regulator(
            self._position, optimizer.parameters, optimizer.weights, "lqr"
        )
        self.solver.improve(regulator.state, 0.0, 1, 0.0)
