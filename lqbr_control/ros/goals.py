"""The policy server's goal topics."""

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from lqbr_control.control.motion import Motion
from lqbr_control.control.planner import Planner
from lqbr_control.control.report import Mode, Report
from lqbr_control.control.trajectory import Waypoint, joint_target, splice
from lqbr_control.errors import ConfigError, LqbrError
from lqbr_control.ros import topics
from lqbr_control.ros.node import LqbrNode


class GoalInputs:
    def __init__(self, node: LqbrNode, planner: Planner, report: Report) -> None:
        self._node, self.planner, self.report = node, planner, report
        self.root = next(iter(node.robot.tree.frames))
        node.listen("~/joint_goal", self._logged(self._on_joints), 1, JointState)
        node.listen("~/pose_goal", self._logged(self._on_pose), 1, PoseStamped)
        node.listen("~/joint_trajectory", self._logged(self._on_trajectory), 1, JointTrajectory)
        if importlib.util.find_spec("control_msgs"):
            from lqbr_control.ros.trajectory_action import TrajectoryAction

            TrajectoryAction(node, self)

    def motion_of(self, message: JointTrajectory) -> Motion:
        planner, node = self.planner, self._node
        if planner.mode is not Mode.ACTIVE:
            raise ConfigError(
                f"The controller is {planner.mode!s}: arm it, then send the trajectory."
            )
        # The stamp is on the sender's clock, which is this host's, and not always the robot's.
        now, stamp = planner.time + planner.latency, topics.seconds(message.header.stamp)
        start = planner.time + stamp - node.get_clock().now().nanoseconds * 1e-9 if stamp else now
        waypoints = [
            Waypoint(topics.seconds(p.time_from_start), p.positions, p.velocities, p.accelerations)
            for p in message.points
        ]
        limits, names = planner.goals.limits, message.joint_names
        return splice(node.robot, limits, self._motion(), now, start, names, waypoints)

    def _motion(self) -> Motion:
        if self.planner.goals.motion is None:
            raise ConfigError("There is no state from the controller yet: send the goal again.")
        return self.planner.goals.motion

    def _destination(self) -> np.ndarray:
        return self._motion().at(self._motion().end_time)[0]

    def _on_joints(self, message: JointState) -> None:
        robot = self._node.robot
        self.planner.go_to(joint_target(robot, message.name, message.position, self._destination()))

    def _on_pose(self, message: PoseStamped) -> None:
        """A quaternion of all zeros leaves the orientation free."""
        if message.header.frame_id not in ("", self.root):
            raise ConfigError(
                f"The pose is in {message.header.frame_id!r}: give it in {self.root!r}."
            )
        point, turn = message.pose.position, message.pose.orientation
        quaternion = [turn.x, turn.y, turn.z, turn.w]
        near = self._motion().at(self.planner.time)[0]
        position = [point.x, point.y, point.z]
        self.planner.go_to(self.planner.goals.reach(position, quaternion * any(quaternion), near))

    def _on_trajectory(self, message: JointTrajectory) -> None:
        self.planner.goals.follow(self.motion_of(message))

    def _logged(self, handle: Callable[[Any], None]) -> Callable[[Any], None]:
        def callback(message: Any) -> None:
            try:
                handle(message)
            except LqbrError as error:
                self._node.get_logger().error(f"Goal refused: {error}")

        return callback
