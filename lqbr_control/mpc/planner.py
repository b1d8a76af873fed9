"""Receding-horizon control: makes the next plan from the controller's latest report."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.config.config import Config
from lqbr_control.identification.adaptation import Adaptation
from lqbr_control.job import Job, Result, finish
from lqbr_control.messages.plan import MAX_LEAD, Plan
from lqbr_control.messages.plan_structure import build_structure
from lqbr_control.messages.report import Mode, Report
from lqbr_control.models.robot import Robot
from lqbr_control.mpc.goal_requests import GoalRequests
from lqbr_control.mpc.penalties import NO_VIOLATION
from lqbr_control.mpc.policy_rollout import PolicyRollout
from lqbr_control.mpc.problem import MpcProblem, Regulator, rest_point
from lqbr_control.mpc.rehearsal import Rehearsal
from lqbr_control.mpc.review import review_settings
from lqbr_control.mpc.solver import Solver
from lqbr_control.mpc.stationary_solver import StationarySolver
from lqbr_control.mpc.trajectory_solver import TrajectorySolver
from lqbr_control.mpc.tuning import Tuning
from lqbr_control.optimize.augmented_lagrangian import Violation
from lqbr_control.optimize.trajectory.optimizer import Outcome
from lqbr_control.policies.policy import Policy
from lqbr_control.reference.motion import Motion
from lqbr_control.reference.trajectory import Trajectory, Waypoints
from lqbr_control.status import Status

REGULATOR_RANGE = 0.2  # rad or m that the horizon's end may move before the end cost is redone


class Planner:
    """The model predictive controller, which answers the controller's reports with plans.

    Call `observe` with every report, and `plan` with the latest one whenever a plan is due. This
    class makes the plans. It hands goals to GoalRequests, and live settings to `review_settings`.

    In a simulation, `first_goal_speed` [rad/s] sends the robot to the configured goal from the
    start. `end_policy` is the policy in `cost.end_policy`.
    """

    def __init__(
        self,
        robot: Robot,
        config: Config,
        first_goal_speed: float | None = None,
        end_policy: Policy | None = None,
    ) -> None:
        self.robot = robot
        self.structure = build_structure(robot, config)
        self.adaptation = Adaptation(robot, config)
        self.problem = problem = MpcProblem(robot, config)
        self._tuning = Tuning.of(problem, self.adaptation, end_policy, config)
        self._requests = GoalRequests(
            robot, config, self.adaptation, first_goal_speed, self._on_new_motion
        )
        self.goals = self._requests.goals
        goal = self._requests.configured_goal()  # A bad goal is refused now.
        self.solver: Solver
        if self.structure.timed:
            self.solver = TrajectorySolver(problem, config)
        else:
            self.solver = StationarySolver(problem, self.structure, config)
        self.outcome = Outcome(Status.NOT_FINITE, 0, math.inf)  # of the latest solve
        self.failure = ""  # why the latest plan was not sent
        self.latency = 0.0  # s from a state's stamp until its plan reaches the controller
        self._plan: Plan | None = None  # the latest; without one, the next solve starts cold
        self._regulator: Regulator | None = None
        self._regulator_revision = self.adaptation.revision  # of the model that it was made on
        self._rollout = PolicyRollout(problem.plant, self.structure)
        self._rehearsal = Rehearsal(robot, problem.plant, self.structure, config)
        self._disturbance = problem.plant.parameters.span("disturbance")
        self._loop_delay = problem.plant.parameters.span("loop_delay")
        self._warm_up(goal)

    def _warm_up(self, goal: np.ndarray) -> None:
        """Load all compiled code now, so that no plan is late for it."""
        self.robot.efforts(rest_point(goal))
        self.robot.mass_matrix(goal)
        resting = self._tuning.resting_input(goal)
        self.solver.candidate(resting, self.settings)
        self.solver.improve(resting, 0.0, 0.0)

    @property
    def settings(self) -> Config:
        return self._tuning.config

    @property
    def time(self) -> float:
        """The stamp [s] of the state from which the latest plan was made."""
        return self._requests.time

    @property
    def mode(self) -> Mode:
        """The controller's mode in its latest report."""
        return self._requests.mode

    # The receding-horizon step

    def observe(self, report: Report) -> None:
        """Take note of a report. Call this after every tick, and when the mode has changed."""
        self.adaptation.observe(report)
        self._requests.observe(report)

    def plan(self, report: Report, time_budget: float = math.inf) -> Plan | None:
        """Return the next plan, or None if the solve failed: `failure` then says why.

        While the controller follows no plan, the reference starts from rest where the robot is.
        """
        tuning, nq = self._tuning, self.robot.nq
        following = self._advance(report)
        self._update_model(report)
        start, state = self._predict_start(report, following)
        points, regulator = self._sample_reference(start)
        now = tuning.mpc_input(state, report.applied, points, regulator)
        self.problem.penalties.widen_joint_bounds(now.weights, points[:, :nq], points[:, nq:-nq])
        dt = tuning.config.mpc.dt
        if self._plan is None:
            self.outcome = self.solver.search(now)
        else:
            elapsed_knots = max(start - self._plan.start, 0.0) / dt if following else 0.0
            self.outcome = self.solver.improve(now, elapsed_knots, time_budget)
        if self.outcome.status is Status.NOT_FINITE:
            self._plan = None
            self.failure = str(self.outcome.status)
            return None
        self._plan = Plan(
            epoch=report.epoch,
            start=start,
            expiry=start + tuning.lifetime,
            dt=dt,
            parameters=self.adaptation.model.copy(),
            reference=points[0, : 2 * nq],
            acceleration=points[0, 2 * nq :],
            fallback=regulator.block,
            blocks=self.solver.blocks(math.ceil(tuning.lifetime / dt) + 1),
        )
        return self._plan

    def _advance(self, report: Report) -> bool:
        """Move on to the report's time. Return whether the robot is following the reference."""
        requests = self._requests
        if report.time < requests.time:  # The clock was reset.
            self._plan = self.goals.motion = None
        # A plan must never answer a new epoch with the old reference, even if `observe` missed it.
        requests.observe(report)
        requests.time, requests.position = report.time, report.position.copy()
        following = requests.mode is Mode.ACTIVE and self.goals.motion is not None
        if not following:
            requests.restart(requests.time)
        return following

    def _update_model(self, report: Report) -> None:
        parameters, actuated = self._tuning.parameters, self.robot.actuated
        self.adaptation.update()
        parameters[: len(self.adaptation.model)] = self.adaptation.model
        # An unknown torque on a passive joint is mostly model error, and would move the goal.
        parameters[self._disturbance][actuated] = report.disturbance[actuated]

    def _predict_start(self, report: Report, following: bool) -> tuple[float, np.ndarray]:
        """Return the time at which the new plan will take over, and the robot's state by then."""
        time, state = report.time, report.state.copy()
        if not following or self._plan is None:
            return time, state
        start = time + min(self.latency, MAX_LEAD / 2)
        if self.structure.timed:
            tuning = self._tuning
            state = self._rollout.predict(
                self._plan, state, time, start, tuning.parameters, tuning.limits.effort
            )
        return start, state

    def _sample_reference(self, start: float) -> tuple[np.ndarray, Regulator]:
        """Return the reference's (q, v, a) at the knots, and the regulator at the last of them."""
        tuning, motion, nq = self._tuning, self.goals.motion, self.robot.nq
        assert motion is not None
        # The state is predicted across the loop's delay, so it meets the motion that much later.
        start += tuning.parameters[self._loop_delay].item()
        moving = start <= motion.end_time
        # One row serves for all knots if the reference is at rest, or the policy has no clock.
        knot_times = tuning.knot_times if moving and self.structure.timed else tuning.knot_times[:1]
        points = motion.sample(start + knot_times)
        end = points[-1, :nq]
        # Once the motion is over, the fallback must balance about the goal itself.
        allowed_distance = REGULATOR_RANGE if moving else 0.0
        if (
            self._regulator is None
            or self._regulator_revision != self.adaptation.revision
            or np.abs(self._regulator.state[:nq] - end).max() > allowed_distance
        ):
            self._regulator = tuning.regulate(end)
            self._regulator_revision = self.adaptation.revision
        return points, self._regulator

    def _on_new_motion(self) -> None:
        if self.robot.swings.any():  # The best swing to the new goal may be nothing like this plan.
            self._plan = None

    # What the latest plan predicts, and what adaptation has learned

    @property
    def violation(self) -> Violation:
        """The latest plan's worst violation of a constraint, or ("", 0.0) if all hold."""
        if self._plan is None:
            return NO_VIOLATION
        tuning = self._tuning
        return self.problem.penalties.worst_violation(
            self.solver.path(), tuning.parameters, tuning.weights, tuning.config
        )

    def predicted_positions(self) -> np.ndarray:
        """Return the joints' path under the latest plan, shape (knots, nq)."""
        return self.solver.path()[:, : self.robot.nq]

    @property
    def estimates(self) -> dict[str, Any]:
        return self.adaptation.values | self.adaptation.status

    def estimated_settings(self) -> dict[str, Any]:
        """Return the dotted keys that make the estimates a configuration's own model."""
        return {f"robot.{key}": value for key, value in self.adaptation.values.items()}

    def reset_estimates(self) -> None:
        self.adaptation.reset()

    # Live settings

    def check(self, config: Config) -> Job[None]:
        """Refuse live settings that are malformed, or that fail in a rehearsal."""
        yield from review_settings(
            config, self._tuning, self._requests, self.solver, self._rehearsal
        )

    def adopt(self, config: Config) -> None:
        """Apply live settings that `check` has passed, and head for their goal if it is new."""
        # These two can still refuse, so they come before anything is changed.
        target = finish(self._requests.new_goal(config))
        tuning = self._tuning.retuned(config)
        self.adaptation.retune(config)
        self.solver.retune(config)
        old, new = self.settings.mpc, config.mpc
        if new.horizon != old.horizon or new.dt != old.dt:
            self._plan = None
        self._tuning = tuning
        self._regulator = None
        self._requests.adopt(config, tuning.limits, target)

    # Goals

    def go_to(self, target: np.ndarray, speed: float | None = None) -> None:
        """Head for these joint positions, at `speed` [rad/s] or else at `goal.speed`."""
        self._requests.go_to(target, speed)

    def go_to_named(self, names: Sequence[str], positions: Sequence[float]) -> None:
        """Head for joint positions given by name. Passive joints left out keep their goal."""
        self._requests.go_to_named(names, positions)

    def go_to_pose(
        self, position: ArrayLike, quaternion: ArrayLike, frame: str | None = None
    ) -> Job[None]:
        """Take `frame`, or else `goal.frame`, to a pose. An empty quaternion allows any turn."""
        return self._requests.go_to_pose(position, quaternion, frame)

    def prepare(self, waypoints: Waypoints) -> Job[Trajectory]:
        """Check a trajectory along its whole length, for `splice`."""
        return self._requests.prepare(waypoints)

    def splice(self, trajectory: Trajectory, start: float | None = None) -> Motion:
        """Join a trajectory to the present reference, for `goals.follow`.

        `start` is in the time of the state stamps. By default, it is when the next plan begins.
        """
        now = self.time + self.latency
        return self._requests.splice(trajectory, now, now if start is None else start)

    def within_one_arming(self, job: Job[Result]) -> Job[Result]:
        """Wrap a goal's job, so that it is refused if the controller is armed before it ends."""
        return self._requests.within_one_arming(job)
