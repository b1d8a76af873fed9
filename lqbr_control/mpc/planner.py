"""Receding-horizon control: from the controller's latest report, the next plan."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.config.config import Config, changes_loop
from lqbr_control.errors import ConfigError
from lqbr_control.estimation.estimator import noise_levels
from lqbr_control.identification.adaptation import Adaptation
from lqbr_control.job import Job, Result, finish
from lqbr_control.messages.plan import Plan
from lqbr_control.messages.plan_structure import build_structure
from lqbr_control.messages.report import ARMED, Mode, Report
from lqbr_control.models.robot import Robot
from lqbr_control.mpc.policy_rollout import PolicyRollout
from lqbr_control.mpc.problem import MpcInput, MpcProblem, Regulator
from lqbr_control.mpc.rehearsal import Rehearsal
from lqbr_control.mpc.stationary_solver import StationarySolver
from lqbr_control.mpc.trajectory_solver import TrajectorySolver
from lqbr_control.mpc.tuning import Tuning
from lqbr_control.optimize.trajectory.optimizer import Outcome
from lqbr_control.policies.policy import Policy
from lqbr_control.reference.configured_goal import changes_goal, resolve_goal
from lqbr_control.reference.goals import Goals
from lqbr_control.reference.inverse_kinematics import InverseKinematics, PoseGoal
from lqbr_control.reference.motion import Motion
from lqbr_control.reference.tasks import goal_frame
from lqbr_control.reference.trajectory import Trajectory, Waypoints, joint_target
from lqbr_control.status import Status
from lqbr_control.tracking.plan_follower import MAX_LEAD

REGULATOR_RANGE = 0.2  # rad or m that the horizon's end may move before the end cost is redone
MAX_GROWTH = 2.0  # of a kick in a rehearsal, which leaves room for a slow transient


class Planner:
    """While the controller follows no plan, each plan starts from rest where the robot is.

    On hardware, goals count only once it is armed. In a simulation, `first_goal_speed` [rad/s]
    sends it to the configured goal from the start. `end_policy` is the one in `cost.end_policy`.
    """

    def __init__(
        self,
        robot: Robot,
        settings: Config,
        first_goal_speed: float | None = None,
        end_policy: Policy | None = None,
    ) -> None:
        self.robot, self.settings, self._end_policy = robot, settings, end_policy
        self.structure = build_structure(robot, settings)
        self.adaptation = Adaptation(robot, settings)
        self.objective = objective = MpcProblem(robot, settings)
        self._tuning = Tuning.of(objective, settings, self.adaptation.model, end_policy)
        self.goals = Goals(robot, settings.goal.frame, self._tuning.limits)
        self._position = robot.home
        self._kinematics = InverseKinematics(robot)
        goal = finish(self._resolve(settings))  # a bad goal is refused now
        self.solver: TrajectorySolver | StationarySolver = (
            TrajectorySolver(objective, settings)
            if self.structure.timed
            else StationarySolver(objective, self.structure, settings)
        )
        self.outcome = Outcome(Status.NOT_FINITE, 0, math.inf)  # of the latest solve
        self.failure = ""  # why the latest plan was not sent
        self.latency = 0.0  # s from a state's stamp until its plan reaches the controller
        self.time, self.mode = 0.0, Mode.DISARMED
        self._epoch = self._arming = -1  # of the latest report
        self._first_goal_speed, self._first_goal_due = (
            first_goal_speed,
            first_goal_speed is not None,
        )
        self._plan: Plan | None = None
        self._regulator: Regulator | None = None
        self._revision = self.adaptation.revision  # of the model that the regulator is for
        self._rollout = PolicyRollout(objective.plant, self.structure)
        self._rehearsal = Rehearsal(robot, objective.plant, self.structure, settings)
        self._spans = {n: objective.plant.parameters.span(n) for n in ("disturbance", "loop_delay")}
        # Load every compiled loop now, so that no plan is late for it.
        _ = self._kinematics.kernel, robot.efforts(np.zeros((1, 3 * robot.nq)))
        robot.mass_matrix(robot.home)
        resting = self._resting(self._tuning, self._position if goal is None else goal)
        self.solver.candidate(resting, settings)
        self.solver.improve(resting, 0.0, 0.0)

    def retune(self, settings: Config) -> None:
        """Apply new live settings; a changed goal is then approached. All or nothing."""
        finish(self.check(settings))
        self.adopt(settings)

    def check(self, settings: Config) -> Job[None]:
        """Refuse live settings that are malformed, or that fail in a rehearsal."""
        tuning = Tuning.of(self.objective, settings, self.adaptation.model, self._end_policy)
        noise_levels(self.robot, settings.estimator)
        if (target := (yield from self._new_goal(settings))) is not None:
            limited = Goals(self.robot, "", tuning.limits)
            limited.admit(target, self._position if self.takes_goals else target, self._model)
        if changes_loop(self.settings, settings):
            yield from self._rehearse(tuning)

    def adopt(self, settings: Config) -> None:
        """Apply live settings that `check` has passed."""
        old, target = self.settings, finish(self._new_goal(settings))
        tuning = Tuning.of(self.objective, settings, self.adaptation.model, self._end_policy)
        self.adaptation.retune(settings)
        self.solver.retune(settings)
        if (settings.mpc.horizon, settings.mpc.dt) != (old.mpc.horizon, old.mpc.dt):
            self._plan = None
        self.settings, self._tuning, self._regulator = settings, tuning, None
        self.goals.tighten(tuning.limits, self.time, self._model)
        if target is not None and self.takes_goals:
            self._head_for(np.clip(target, tuning.limits.lower, tuning.limits.upper))

    def _new_goal(self, settings: Config) -> Job[np.ndarray | None]:
        if not changes_goal(self.settings, settings):
            return None
        return (yield from self._resolve(settings))

    def _resolve(self, settings: Config) -> Job[np.ndarray | None]:
        return resolve_goal(self._kinematics, settings, self.goals.limits, self._position)

    def observe(self, report: Report) -> None:
        """Call for every report, and when the controller has been armed or stopped.

        A goal belongs to one arming, however briefly the controller was stopped between two plans.
        """
        self.adaptation.observe(report)
        self.mode = report.mode
        if report.epoch != self._epoch or report.arming != self._arming:
            self._position = report.state[: self.robot.nq].copy()
            if self._first_goal_speed is None and (
                report.arming != self._arming or not self.takes_goals
            ):
                self.goals.target = None
            self._epoch, self._arming = report.epoch, report.arming
            self._anchor(report.time)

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
        return self._first_goal_speed is not None or self.mode in ARMED

    @property
    def _model(self) -> np.ndarray:
        return self.adaptation.model

    def go_to(self, target: np.ndarray, speed: float | None = None) -> None:
        self._head_for(
            self.goals.admit(target, self._reference().at(self.time)[0], self._model), speed
        )

    def go_to_named(self, names: Sequence[str], positions: Sequence[float]) -> None:
        """Passive joints that are left out keep their goal."""
        motion = self._reference()
        self.go_to(joint_target(self.robot, names, positions, motion.at(motion.end_time)[0]))

    def go_to_pose(
        self, position: ArrayLike, quaternion: ArrayLike, frame: str | None = None
    ) -> Job[None]:
        """An empty quaternion leaves the orientation free."""
        near = self._reference().at(self.time)[0]
        goal = PoseGoal(frame or goal_frame(self.settings), position, quaternion)
        self.go_to((yield from self._kinematics.solve([goal], near, self.goals.limits)))

    def prepare(self, waypoints: Waypoints) -> Job[Trajectory]:
        """Check a trajectory along its whole length, for `splice`."""
        trajectory = Trajectory(self.robot, self.goals.limits, self._model)
        yield from trajectory.prepare(waypoints, self._reference(), self.time)
        return trajectory

    def splice(self, trajectory: Trajectory, start: float | None = None) -> Motion:
        """For `goals.follow`. `start` is in the time of the state stamps; by default, it is now."""
        present, now = self._reference(), self.time + self.latency
        if self.mode is not Mode.ACTIVE:
            raise ConfigError(f"The controller is {self.mode!s}: send the trajectory again.")
        if self.goals.limits.is_tighter_than(trajectory.limits):
            raise ConfigError("The limits changed while the trajectory was checked: send it again.")
        return trajectory.splice(present, now, now if start is None else start)

    def _reference(self) -> Motion:
        if not self.takes_goals:
            raise ConfigError("The controller is not armed: arm it, then send the goal.")
        if self.goals.motion is None:
            raise ConfigError("There is no state from the controller yet: send the goal again.")
        return self.goals.motion

    def within_one_arming(self, job: Job[Result]) -> Job[Result]:
        """A goal's job, which is refused if the controller is armed anew before it is done."""
        arming = self._arming

        def guarded() -> Job[Result]:
            try:
                while arming == self._arming:
                    yield next(job)
            except StopIteration as end:
                return end.value
            raise ConfigError("The controller was armed after this goal came: send it again.")

        return guarded()

    def _head_for(self, target: np.ndarray, speed: float | None = None) -> None:
        before = self.goals.motion
        self.goals.go_to(target, speed or self.settings.goal.speed, self.time)
        self._first_goal_due = False
        # The way there may be nothing like the present plan.
        if self.robot.swings.any() and self.goals.motion is not before:
            self._plan = None

    def plan(self, report: Report, time_budget: float = math.inf) -> Plan | None:
        """None if the solve failed; `failure` says why, and the next starts afresh."""
        robot, mpc, parameters = self.robot, self.settings.mpc, self._tuning.parameters
        state, start = report.state.copy(), report.time
        if start < self.time:  # the clock was reset
            self._plan = self.goals.motion = None
        self.observe(report)
        self.time, self._position = start, state[: robot.nq]
        following = self.mode is Mode.ACTIVE and self.goals.motion is not None
        self.adaptation.update()
        parameters[: len(self.adaptation.model)] = self.adaptation.model
        # An unknown torque on a passive joint is mostly model error, and would move the goal.
        parameters[self._spans["disturbance"]][robot.actuated] = report.disturbance[robot.actuated]
        if not following:
            self._anchor(start)
        elif self._plan is not None:
            start += min(self.latency, MAX_LEAD / 2)
            if self.structure.timed:  # where the running plan will have taken the robot by then
                limit = self._tuning.limits.effort
                state = self._rollout.predict(
                    self._plan, state, (self.time, start), parameters, limit
                )
        points, regulator = self._aim(start)
        now = self._situation(self._tuning, state, report.applied, points, regulator)
        reference = now.references[0, : len(state)].copy()
        self.objective.constraints.make_room(now.weights, now.references[:, : robot.nq])
        if self._plan is None:
            self.outcome = self.solver.search(now)
        else:
            knots_on = max(start - self._plan.start, 0.0) / mpc.dt if following else 0.0
            self.outcome = self.solver.improve(now, knots_on, time_budget)
        if self.outcome.status is Status.NOT_FINITE:
            self._plan, self.failure = None, str(self.outcome.status)
            return None
        lifetime = min(mpc.lifetime, (mpc.horizon - 1) * mpc.dt)
        self._plan = Plan(
            epoch=report.epoch,
            start=start,
            expiry=start + lifetime,
            dt=mpc.dt,
            parameters=parameters[: len(self.adaptation.model)].copy(),
            reference=reference,
            acceleration=points[0, 2 * robot.nq :],
            fallback=now.regulator.block,
            blocks=self.solver.blocks(math.ceil(lifetime / mpc.dt) + 1),
        )
        return self._plan

    def _anchor(self, time: float) -> None:
        if self._first_goal_due:
            target = finish(self._resolve(self.settings))
            self._head_for(self._position if target is None else target, self._first_goal_speed)
        self.goals.anchor(time, self._position)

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
    ) -> MpcInput:
        parameters, adaptation = tuning.parameters, self.adaptation
        references = self.objective.references(points, parameters)
        return MpcInput(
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

    def _resting(self, tuning: Tuning, position: np.ndarray) -> MpcInput:
        regulator = tuning.regulate(self.objective, position)
        point = np.append(position, np.zeros(2 * len(position)))
        return self._situation(tuning, regulator.state, regulator.effort, point[None], regulator)

    def _rehearse(self, new: Tuning) -> Job[None]:
        """Refuse settings whose loop is unstable where the robot is meant to be."""
        motion = self.goals.motion
        position = self._position if motion is None else motion.at(self.time)[0]

        def growth(tuning: Tuning) -> Job[float]:
            block = self.solver.candidate(self._resting(tuning, position), tuning.settings)
            self._regulator = None  # that has reset the end cost
            return self._rehearsal.growth(block, tuning.parameters, tuning.settings)

        if (grown := (yield from growth(new))) <= MAX_GROWTH:
            return
        # The running settings may fail this test too, and must not block their own repair.
        if not grown < 1.01 * (yield from growth(self._tuning)):
            how = f"a small kick grew {grown:.3g} times" if grown < math.inf else "it diverged"
            delay = self._rehearsal.delay(new.parameters)
            raise ConfigError(
                f"The new policy fails in simulation: {how}, at {new.settings.controller.rate:g} "
                f"Hz with up to {1000 * delay:.3g} ms of delay. The old one keeps running. "
                "Raise cost.effort or controller.rate, or lower the other weights or "
                "estimator.disturbance_bandwidth."
            )
