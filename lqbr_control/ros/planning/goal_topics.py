"""The policy server's goal topics."""

import importlib.util
from collections.abc import Awaitable, Callable
from typing import Any

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from lqbr_control.errors import ConfigError, LqbrError
from lqbr_control.job import Job, at_once
from lqbr_control.messages.report import Report
from lqbr_control.mpc.planner import Planner
from lqbr_control.reference.motion import Motion
from lqbr_control.reference.trajectory import Trajectory
from lqbr_control.ros.common.node import LqbrNode
from lqbr_control.ros.planning.trajectory_message import read_trajectory


class GoalInputs:
    """Each goal is a job, so they take effect in their order of arrival, and delay no plan."""

    def __init__(
        self, node: LqbrNode, planner: Planner, report: Report, run: Callable[[Job], Awaitable]
    ) -> None:
        self._node, self.planner, self.report, self.run = node, planner, report, run
        self.root = next(iter(node.robot.tree.frames))
        node.listen("~/joint_goal", self._logged(self._on_joints), 1, JointState)
        node.listen("~/pose_goal", self._logged(self._on_pose), 1, PoseStamped)
        on_trajectory = self._logged(self._on_trajectory)
        node.listen("~/joint_trajectory", on_trajectory, 1, JointTrajectory, raw=True)
        if importlib.util.find_spec("control_msgs"):
            from lqbr_control.ros.planning.trajectory_action import TrajectoryAction

            TrajectoryAction(node, self)

    def splice(self, trajectory: Trajectory, stamp: float) -> Motion:
        """The stamp is on the sender's clock, which is this host's, and not always the robot's."""
        planner, now = self.planner, self._node.get_clock().now().nanoseconds * 1e-9
        return planner.splice(trajectory, planner.time + stamp - now if stamp else None)

    def _on_joints(self, message: JointState) -> Job[None]:
        return at_once(self.planner.go_to_named, message.name, message.position)

    def _on_pose(self, message: PoseStamped) -> Job[None]:
        """A quaternion of all zeros leaves the orientation free."""
        if message.header.frame_id not in ("", self.root):
            raise ConfigError(
                f"The pose is in {message.header.frame_id!r}: give it in {self.root!r}."
            )
        point, turn = message.pose.position, message.pose.orientation
        quaternion = [turn.x, turn.y, turn.z, turn.w]
        yield from self.planner.go_to_pose(
            [point.x, point.y, point.z], quaternion * any(quaternion)
        )

    def _on_trajectory(self, message: bytes) -> Job[None]:
        stamp, waypoints = yield from read_trajectory(message)
        trajectory = yield from self.planner.prepare(waypoints)
        self.planner.goals.follow(self.splice(trajectory, stamp))

    def _logged(self, job_for: Callable[[Any], Job[None]]) -> Callable[[Any], Awaitable[None]]:
        async def callback(message: Any) -> None:
            try:
                await self.run(self.planner.within_one_arming(job_for(message)))
            except LqbrError as error:
                self._node.get_logger().error(f"Goal refused: {error}")

        return callback
