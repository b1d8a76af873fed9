"""The policy server's goal topics."""

from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from lqbr_control.errors import ConfigError, LqbrError
from lqbr_control.job import Job, at_once
from lqbr_control.ros.planning.goal_context import GoalContext
from lqbr_control.ros.planning.trajectory_message import read_trajectory


class GoalTopics:
    """The subscriptions to joint goals, pose goals and trajectories.

    Each goal is a job, so goals take effect in their order of arrival and delay no plan.
    """

    def __init__(self, context: GoalContext) -> None:
        self._context, self._planner = context, context.planner
        node = context.node
        node.listen("~/joint_goal", self._callback(self._on_joints), 1, JointState)
        node.listen("~/pose_goal", self._callback(self._on_pose), 1, PoseStamped)
        on_trajectory = self._callback(self._on_trajectory)
        node.listen("~/joint_trajectory", on_trajectory, 1, JointTrajectory, raw=True)

    def _on_joints(self, message: JointState) -> Job[None]:
        return at_once(self._planner.go_to_named, message.name, message.position)

    def _on_pose(self, message: PoseStamped) -> Job[None]:
        frame, root = message.header.frame_id, self._context.root_link
        if frame not in ("", root):
            raise ConfigError(f"The pose is in {frame!r}: give it in {root!r}.")
        point, orientation = message.pose.position, message.pose.orientation
        quaternion = [orientation.x, orientation.y, orientation.z, orientation.w]
        if not any(quaternion):  # All zeros leave the orientation free.
            quaternion = []
        yield from self._planner.go_to_pose([point.x, point.y, point.z], quaternion)

    def _on_trajectory(self, message: bytes) -> Job[None]:
        stamp, waypoints = yield from read_trajectory(message)
        trajectory = yield from self._planner.prepare(waypoints)
        self._planner.goals.follow(self._context.splice(trajectory, stamp))

    def _callback(self, job_for: Callable[[Any], Job[None]]) -> Callable[[Any], None]:
        """Return a callback that runs each message's job. A topic cannot answer, so it logs."""

        async def run(message: Any) -> None:
            try:
                await self._context.run(job_for(message))
            except LqbrError as error:
                self._context.log_refusal(error)

        def callback(message: Any) -> None:
            # Jazzy's EventsExecutor does not await a callback, but it does run tasks.
            executor = self._context.node.executor
            assert executor is not None
            executor.create_task(run, message)

        return callback
