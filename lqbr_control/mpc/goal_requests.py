"""Decides which goals count, and turns them into the reference motion."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.config.config import Config
from lqbr_control.errors import ConfigError
from lqbr_control.identification.adaptation import Adaptation
from lqbr_control.job import Job, Result, finish
from lqbr_control.messages.report import ARMED, Mode, Report
from lqbr_control.models.limits import Limits
from lqbr_control.models.robot import Robot
from lqbr_control.reference.configured_goal import changes_goal, resolve_goal
from lqbr_control.reference.goals import Goals, admit_goal
from lqbr_control.reference.inverse_kinematics import InverseKinematics, PoseGoal
from lqbr_control.reference.motion import Motion
from lqbr_control.reference.tasks import goal_frame
from lqbr_control.reference.trajectory import Trajectory, Waypoints, joint_target


class GoalRequests:
    """The planner's side that takes goals: joint goals, poses, trajectories and the settings' own.

    On hardware, goals count only while the controller is armed, and each belongs to one arming.
    In a simulation, `first_goal_speed` [rad/s] sends the robot to the configured goal at once.

    Efforts are checked on the latest model in `adaptation`. `on_new_motion` is called when a goal
    has replaced the reference motion.
    """

    def __init__(
        self,
        robot: Robot,
        config: Config,
        adaptation: Adaptation,
        first_goal_speed: float | None,
        on_new_motion: Callable[[], None],
    ) -> None:
        self._robot = robot
        self._config = config
        self._adaptation = adaptation
        self._on_new_motion = on_new_motion
        self._first_goal_speed = first_goal_speed
        self._simulated = first_goal_speed is not None
        self._first_goal_due = self._simulated
        self.goals = Goals(robot, Limits.of(robot, config.limits))
        self.time = 0.0  # s: the stamp of the state from which the latest plan was made
        self.position = robot.home  # where the robot was last seen
        self.mode = Mode.DISARMED
        self._epoch = self._arming = -1  # those of the latest report
        self._kinematics = InverseKinematics(robot)
        _ = self._kinematics.kernel  # Compile it now, so that no plan is late for it.

    @property
    def takes_goals(self) -> bool:
        return self._simulated or self.mode in ARMED

    def observe(self, report: Report) -> None:
        """Restart the reference where the robot is, if the controller has stopped following it.

        On hardware, a new arming also forgets the goal, however briefly the robot was stopped.
        """
        self.mode = report.mode
        armed_anew = report.arming != self._arming
        if not armed_anew and report.epoch == self._epoch:
            return
        self._epoch, self._arming = report.epoch, report.arming
        self.position = report.position.copy()
        if not self._simulated and (armed_anew or self.mode not in ARMED):
            self.goals.target = None
        self.restart(report.time)

    def restart(self, time: float) -> None:
        """Begin the way to the goal again, from rest at `position`."""
        if self._first_goal_due:
            self._head_for(self.configured_goal(), self._first_goal_speed)
        self.goals.restart(time, self.position)

    def configured_goal(self) -> np.ndarray:
        """Return the joint goal in the settings, or `position` if they have none."""
        goal = finish(self._resolve(self._config))
        return self.position if goal is None else goal

    def go_to(self, target: np.ndarray, speed: float | None = None) -> None:
        start = self._motion().position_at(self.time)
        admitted = admit_goal(self._robot, self.goals.limits, self._adaptation.model, target, start)
        self._head_for(admitted, speed)

    def go_to_named(self, names: Sequence[str], positions: Sequence[float]) -> None:
        motion = self._motion()
        self.go_to(joint_target(self._robot, names, positions, motion.position_at(motion.end_time)))

    def go_to_pose(
        self, position: ArrayLike, quaternion: ArrayLike, frame: str | None
    ) -> Job[None]:
        near = self._motion().position_at(self.time)
        goal = PoseGoal(frame or goal_frame(self._config), position, quaternion)
        target = yield from self._kinematics.solve([goal], near, self.goals.limits)
        self.go_to(target)

    def prepare(self, waypoints: Waypoints) -> Job[Trajectory]:
        trajectory = Trajectory(self._robot, self.goals.limits, self._adaptation.model)
        yield from trajectory.prepare(waypoints, self._motion(), self.time)
        return trajectory

    def splice(self, trajectory: Trajectory, now: float, start: float) -> Motion:
        present = self._motion()
        if self.mode is not Mode.ACTIVE:
            raise ConfigError(f"The controller is {self.mode!s}: send the trajectory again.")
        if self.goals.limits.is_tighter_than(trajectory.limits):
            raise ConfigError("The limits changed while the trajectory was checked: send it again.")
        return trajectory.splice(present, now, start)

    def within_one_arming(self, job: Job[Result]) -> Job[Result]:
        arming = self._arming  # This is read when the goal arrives, and not when its job begins.

        def guarded() -> Job[Result]:
            try:
                while arming == self._arming:
                    yield next(job)
            except StopIteration as end:
                return end.value
            raise ConfigError("The controller was armed after this goal came: send it again.")

        return guarded()

    def check(self, config: Config, limits: Limits) -> Job[None]:
        """Refuse live settings whose goal the robot cannot get to under their `limits`."""
        target = yield from self.new_goal(config)
        if target is not None:
            start = self.position if self.takes_goals else target
            admit_goal(self._robot, limits, self._adaptation.model, target, start)

    def new_goal(self, config: Config) -> Job[np.ndarray | None]:
        """Return the joint goal of these live settings, or None if they bring no new one."""
        if not changes_goal(self._config, config):
            return None
        return (yield from self._resolve(config))

    def adopt(self, config: Config, limits: Limits, target: np.ndarray | None) -> None:
        """Take on live settings, and head for the `target` that `new_goal` found in them."""
        self._config = config
        self.goals.change_limits(limits, self.time, self._adaptation.model)
        if target is not None and self.takes_goals:
            self._head_for(np.clip(target, limits.lower, limits.upper))

    def _resolve(self, config: Config) -> Job[np.ndarray | None]:
        return resolve_goal(self._kinematics, config, self.goals.limits, self.position)

    def _motion(self) -> Motion:
        """Return the reference motion, or refuse the goal that needs it."""
        if not self.takes_goals:
            raise ConfigError("The controller is not armed: arm it, then send the goal.")
        if self.goals.motion is None:
            raise ConfigError("There is no state from the controller yet: send the goal again.")
        return self.goals.motion

    def _head_for(self, target: np.ndarray, speed: float | None = None) -> None:
        before = self.goals.motion
        self.goals.go_to(target, speed or self._config.goal.speed, self.time)
        self._first_goal_due = False
        if self.goals.motion is not before:
            self._on_new_motion()
