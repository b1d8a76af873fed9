"""The joint goal that `goal.position` and the tasks' goal poses describe together."""

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.job import Job, finish
from lqbr_control.models.limits import Limits
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.reference.inverse_kinematics import InverseKinematics, PoseGoal
from lqbr_control.reference.tasks import tasks_of


def configured_goal(robot: Robot, config: Config, position: np.ndarray) -> np.ndarray:
    """Return the joint goal of a robot that is at `position`. Without a goal, it stays there."""
    limits = Limits.of(robot, config.limits)
    goal = finish(resolve_goal(InverseKinematics(robot), config, limits, position))
    return position if goal is None else goal


def resolve_goal(
    kinematics: InverseKinematics, config: Config, limits: Limits, position: np.ndarray
) -> Job[np.ndarray | None]:
    """Return the joint goal of a robot that is at `position`, or None if there is none."""
    robot = kinematics.robot
    for task in tasks_of(config):
        robot.checked_frame(task.frame)
    posture = None
    if config.goal.position:
        posture = _posture(robot, config, limits)
    if not (poses := _pose_goals(config)):
        return posture
    return (yield from kinematics.solve(poses, position if posture is None else posture, limits))


def changes_goal(old: Config, new: Config) -> bool:
    return old.goal.position != new.goal.position or _pose_goals(old) != _pose_goals(new)


def _posture(robot: Robot, config: Config, limits: Limits) -> np.ndarray:
    """Return `goal.position`. Between a soft and a hard limit, it is moved to the soft one."""
    stated = per_joint("goal.position", config.goal.position, robot.joint_names)
    within_stops = (robot.lower <= stated) & (stated <= robot.upper)
    posture = np.where(within_stops, np.clip(stated, robot.soft_lower, robot.soft_upper), stated)
    limits.check_position(robot, "goal.position", posture)
    return posture


def _pose_goals(config: Config) -> list[PoseGoal]:
    return [
        PoseGoal(task.frame, task.position, task.orientation)
        for task in tasks_of(config)
        if task.has_goal
    ]
