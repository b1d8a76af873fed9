"""Receding-horizon control: from the controller's latest report, the next plan."""

import math
from typing import Any

import numpy as np

from lqbr_control.control.adaptation import Adaptation
from lqbr_control.control.follower import MOST_LEAD
from lqbr_control.control.goals import Goals
from lqbr_control.control.objective import Objective, Regulator, Situation
from lqbr_control.control.plan import Plan
from lqbr_control.control.report import Mode, Report
from lqbr_control.control.settings import ControlSettings
from lqbr_control.control.stationary_solver import StationarySolver
from lqbr_control.control.stepper import Stepper
from lqbr_control.control.structures import build_structure
from lqbr_control.control.trajectory_solver import TrajectorySolver
from lqbr_control.control.tuning import Tuning
from lqbr_control.descent.status import Status
from lqbr_control.errors import ConfigError
from lqbr_control.models.robot import Robot
from lqbr_control.optimize.trajectory.optimizer import Outcome
from lqbr_control.policies.policy import Policy

REGULATOR_RANGE = 0.2  # rad or m that the horizon's end may move before the end cost is redone
MOST_GROWTH = 2.0  # of a kick in a rehearsal, which leaves room for a slow transient


class Planner:
    """While the controller follows no plan, each plan starts from rest where the robot is.

    On hardware, goals count only once it is armed. In a simulation, `first_goal_speed` [rad/s]
    sends it to the configured goal from the start. `end_policy` is the one in `cost.end_policy`.
    """

    def __init__(
        self,
        robot: Robot,
        settings: ControlSettings,
        first_goal_speed: float | None = None,
        end_policy: Policy | None = None,
    ) -> None:
        self.robot, self.settings, self._end_policy = robot, settings, end_policy
        self.structure = build_structure(robot, settings)
        self.adaptation = Adaptation(robot, settings)
        self.objective = objective = Objective(robot, settings)
        self._tuning = Tuning.of(objective, settings, self.adaptation.model, end_policy)
        self.goals = Goals(robot, settings.goal.frame, self._tuning.limits)
        self._position = robot.home
        goal = self.goals.resolve(settings.goal, self._position)  # a bad goal is refused now
        self.solver: TrajectorySolver | StationarySolver = (
            TrajectorySolver(objective, settings)
            if self.structure.timed
            else StationarySolver(objective, self.structure, settings)
        )
        self.outcome = Outcome(Status.NOT_FINITE, 0, math.inf)  # of the latest solve
        self.latency = 0.0  # s from a state's stamp until its plan reaches the controller
        self.time, self.mode = 0.0, Mode.DISARMED
        self._first_goal_speed, self._first_goal_due = (
            first_goal_speed,
            first_goal_speed is not None,
        )
        self._plan: Plan | None = None
        self._regulator: Regulator | None = None
        self._revision = self.adaptation.revision  # of the model that the regulator is for
        self._stepper = Stepper(objective.plant, self.structure)
        self._spans = {n: objective.plant.parameters.span(n) for n in ("disturbance", "loop_delay")}
        # Load every compiled loop now, so that no plan is late for it.
        resting = self._resting(self._tuning, self._position if goal is None else goal)
        self.solver.candidate(resting, settings)
        self.solver.improve(resting, 0.0, 0.0)

    def retune(self, settings: ControlSettings) -> None:
        """Apply new live settings; a changed goal is then approached. All or nothing."""
        old, target = self.settings, None
        tuning = Tuning.of(self.objective, settings, self.adaptation.model, self._end_policy)
        where = ("position", "frame_position", "frame_orientation")
        if any(getattr(settings.goal, key) != getattr(old.goal, key) for key in where):
            target = self.goals.resolve(settings.goal, self._position)
        if target is not None:
            tuning.limits.check_position(self.robot, "The goal", target)
        if any(getattr(settings, s) != getattr(old, s) for s in ("cost", "mpc", "policy")):
            self._rehearse(tuning)
        self.adaptation.retune(settings)
        self.solver.retune(settings)
        if (settings.mpc.horizon, settings.mpc.dt) != (old.mpc.horizon, old.mpc.dt):
            self._plan = None
        self.settings, self._tuning, self.goals.limits = settings, tuning, tuning.limits
        self._regulator = None
        if target is not None and self.takes_goals:
            self.go_to(target)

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
    def violation(self) -> tuple[str, float]:
        """The latest plan's worst, by name and in its own unit; ("", 0.0) if all hold."""
        if self._plan is None:
            return "", 0.0
        tuning = self._tuning
        given = tuning.parameters, tuning.weights, tuning.limits
        return self.objective.constraints.worst(self.solver.path(), *given)

    def predicted_positions(self) -> np.ndarray:
        """The joints' path under the latest plan, shape (knots, nq)."""
        return self.solver.path()[:, : self.robot.nq]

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
        robot, mpc, parameters = self.robot, self.settings.mpc, self._tuning.parameters
        state, start = report.state.copy(), report.time
        if start < self.time:  # the clock was reset
            self._plan = self.goals.motion = None
        self.time, self.mode, self._position = start, report.mode, state[: robot.nq]
        following = self.mode is Mode.ACTIVE and self.goals.motion is not None
        self.adaptation.update()
        parameters[: len(self.adaptation.model)] = self.adaptation.model
        # An unknown torque on a passive joint is mostly model error, and would move the goal.
        parameters[self._spans["disturbance"]][robot.actuated] = report.disturbance[robot.actuated]
        if not following:
            self._anchor()
        elif self._plan is not None:
            start += min(self.latency, MOST_LEAD / 2)
            if self.structure.timed:  # where the running plan will have taken the robot by then
                limit = self._tuning.limits.effort
                state = self._stepper.predict(
                    self._plan, state, (self.time, start), parameters, limit
                )
        now = self._situation(self._tuning, state, report.applied, *self._aim(start))
        reference = now.references[0, : len(state)].copy()
        if self._plan is None:
            self.outcome = self.solver.search(now)
        else:
            knots_on = max(start - self._plan.start, 0.0) / mpc.dt if following else 0.0
            self.outcome = self.solver.improve(now, knots_on, time_budget)
        if self.outcome.status is Status.NOT_FINITE:
            self._plan = None
            return None
        lifetime = min(mpc.lifetime, (mpc.horizon - 1) * mpc.dt)
        self._plan = Plan(
            epoch=report.epoch,
            start=start,
            expiry=start + lifetime,
            dt=mpc.dt,
            parameters=parameters[: len(self.adaptation.model)].copy(),
            reference=reference,
            fallback=now.regulator.block,
            blocks=self.solver.blocks(math.ceil(lifetime / mpc.dt) + 1),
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
        """The references' (q, v, a), and the regulator where they end."""
        tuning, motion, regulator = self._tuning, self.goals.motion, self._regulator
        assert motion is not None
        # A state is predicted across the delay, so it meets the motion that much later.
        start += tuning.parameters[self._spans["loop_delay"]].item()
        changing = self.structure.timed and start <= motion.end_time
        points = motion.sample(start + tuning.knot_times[: None if changing else 1])
        end = points[-1, : self.robot.nq]
        # Once the motion is over, the fallback must balance about the goal itself.
        allowed = REGULATOR_RANGE if start <= motion.end_time else 0.0
        if (
            regulator is None
            or self._revision != self.adaptation.revision
            or np.abs(regulator.state[: len(end)] - end).max() > allowed
        ):
            self._regulator = regulator = tuning.regulate(self.objective, end)
            self._revision = self.adaptation.revision
        return points, regulator

    def _situation(
        self,
        tuning: Tuning,
        state: np.ndarray,
        effort: np.ndarray,
        points: np.ndarray,
        regulator: Regulator,
    ) -> Situation:
        parameters, adaptation = tuning.parameters, self.adaptation
        references = self.objective.references(points, parameters)
        return Situation(
            state,
            effort,
            references,
            regulator,
            parameters,
            tuning.weights,
            tuning.limits.effort,
            adaptation.models_about(parameters),
            adaptation.weights,
        )

    def _resting(self, tuning: Tuning, position: np.ndarray) -> Situation:
        regulator = tuning.regulate(self.objective, position)
        point = np.append(position, np.zeros(2 * len(position)))
        return self._situation(tuning, regulator.state, regulator.effort, point[None], regulator)

    def _rehearse(self, new: Tuning) -> None:
        """Refuse settings whose policy is unstable where the robot is meant to be."""
        motion, self._regulator = self.goals.motion, None  # a rehearsal resets the end cost
        position = self._position if motion is None else motion.at(self.time)[0]

        def growth(tuning: Tuning) -> float:
            block = self.solver.candidate(self._resting(tuning, position), tuning.settings)
            return self._stepper.growth(
                block, tuning.parameters, 1 / tuning.settings.controller.rate
            )

        # The running settings may fail this test too, and must not block their own repair.
        if (grown := growth(new)) > MOST_GROWTH and not grown < 1.01 * growth(self._tuning):
            how = f"a small kick grew {grown:.3g} times" if grown < math.inf else "it diverged"
            delay = new.parameters[self._spans["loop_delay"]].item()
            raise ConfigError(
                f"The new policy fails in simulation: {how}, at {new.settings.controller.rate:g} "
                f"Hz with {1000 * delay:.3g} ms of delay. The old one keeps running. Raise "
                "cost.effort, or lower the other weights."
            )
