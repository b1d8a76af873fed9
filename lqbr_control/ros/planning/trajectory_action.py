"""The FollowJointTrajectory action, through which MoveIt executes. It needs control_msgs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from control_msgs.action import FollowJointTrajectory
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.duration import Duration
from rclpy.task import Future

from lqbr_control.errors import ConfigError, LqbrError
from lqbr_control.job import Job
from lqbr_control.messages.report import Mode, Report
from lqbr_control.models.plant import nearest_turn
from lqbr_control.reference.motion import Motion
from lqbr_control.reference.trajectory import Trajectory
from lqbr_control.ros.common import topics
from lqbr_control.ros.common.node import LqbrNode
from lqbr_control.ros.planning.goal_context import GoalContext
from lqbr_control.ros.planning.tolerances import Tolerances, violation
from lqbr_control.ros.planning.trajectory_message import waypoints_of

Result = FollowJointTrajectory.Result
CHECK_PERIOD = 0.02  # s
MAX_SILENCE = 1.0  # s without a report, after which the controller counts as gone
STOPPING = "The policy server is stopping."


@dataclass
class _Execution:
    """The goal that is being executed."""

    handle: ServerGoalHandle
    motion: Motion
    tolerances: Tolerances
    result: Future
    report_time: float  # s: the stamp of the report at the last check
    heard_at: float  # s on the node's clock, when that stamp was new


class TrajectoryAction:
    """The action server. It executes one goal at a time, and a new goal replaces the last.

    It lasts as long as its node, because a client can fetch a result only from a running server.
    It takes goals from `start` until the node stops.
    """

    def __init__(self, node: LqbrNode) -> None:
        self._node = node
        self._execution: _Execution | None = None
        self._prepared: dict[int, Trajectory] = {}  # of accepted goals, until they are executed
        self._server = ActionServer(
            node,
            FollowJointTrajectory,
            "~/follow_joint_trajectory",
            self._execute,
            goal_callback=self._on_goal,  # type: ignore[arg-type]
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )

    def start(self, context: GoalContext, report: Report) -> None:
        """`report` is the controller's latest, which the policy server keeps up to date."""
        self._context, self._report = context, report
        self._planner = context.planner
        self._node.every(CHECK_PERIOD, self._check_progress)

    def abort_goals(self) -> None:
        """End every goal that has been accepted, because the node is about to stop."""
        self._prepared.clear()
        self._abort(Result.INVALID_GOAL, STOPPING)

    async def _on_goal(self, goal: Any) -> GoalResponse:
        try:
            if not self._node.active:
                raise ConfigError("The policy server is inactive: activate it first.")
            self._prepared[id(goal)] = await self._context.run(self._prepare(goal.trajectory))
        except LqbrError as error:
            self._context.log_refusal(error)
            return GoalResponse.REJECT
        return GoalResponse.ACCEPT

    def _prepare(self, message: Any) -> Job[Trajectory]:
        waypoints = yield from waypoints_of(message)
        trajectory = yield from self._planner.prepare(waypoints)
        # A trial splice, so that a goal that cannot be joined is rejected and not accepted.
        self._context.splice(trajectory, topics.seconds(message.header.stamp))
        return trajectory

    async def _execute(self, handle: ServerGoalHandle) -> Any:
        node, goal = self._node, handle.request
        trajectory = self._prepared.pop(id(goal), None)
        try:
            if trajectory is None or not node.active:
                raise ConfigError(STOPPING)
            motion = self._context.splice(trajectory, topics.seconds(goal.trajectory.header.stamp))
        except LqbrError as error:
            handle.abort()
            return Result(error_code=Result.INVALID_GOAL, error_string=str(error))
        self._abort(Result.INVALID_GOAL, "Another goal replaced it.")
        self._planner.goals.follow(motion)
        result: Future = Future(executor=node.executor)
        self._execution = _Execution(
            handle, motion, self._tolerances(goal), result, self._report.time, node.now()
        )
        return await result

    def _tolerances(self, goal: Any) -> Tolerances:
        """As in ros2_controllers, one bad tolerance voids them all, but the goal still runs."""
        robot = self._node.robot
        try:
            return Tolerances.of(goal, robot.joint_names)
        except ConfigError as error:
            self._node.get_logger().error(f"{error} The default tolerances apply.")
            return Tolerances.default(robot.nq)

    def _check_progress(self) -> None:
        """End the goal if it can no longer be followed, and otherwise see how it is going."""
        execution, report = self._execution, self._report
        if execution is None:
            return
        if report.time != execution.report_time:
            execution.report_time, execution.heard_at = report.time, self._node.now()
        if report.mode is not Mode.ACTIVE:
            self._abort(Result.PATH_TOLERANCE_VIOLATED, f"The controller is {report.mode!s}.")
        elif self._planner.goals.motion is not execution.motion:
            self._abort(Result.INVALID_GOAL, "Another goal or a tighter limit replaced it.")
        elif execution.handle.is_cancel_requested:
            self._halt()
            self._finish(ServerGoalHandle.canceled, Result.SUCCESSFUL, "Cancelled.")
        elif self._node.now() - execution.heard_at > MAX_SILENCE:
            self._halt()
            self._abort(Result.PATH_TOLERANCE_VIOLATED, "The controller has fallen silent.")
        else:
            self._check_tolerances(execution)

    def _check_tolerances(self, execution: _Execution) -> None:
        """Send feedback, and end the goal if the robot has arrived or is out of tolerance."""
        robot, report, tolerances = self._node.robot, self._report, execution.tolerances
        desired = execution.motion.at(report.time)
        actual = np.stack([report.position + report.residual, report.velocity])
        error = desired[:2] - [nearest_turn(actual[0], desired[0], robot.wraps), actual[1]]
        overdue = report.time - execution.motion.end_time  # s, negative while the trajectory lasts
        self._send_feedback(execution.handle, overdue, desired, actual, error)
        if overdue < 0:
            if off_path := violation(error, tolerances.path, robot.joint_names):
                self._halt()
                self._abort(Result.PATH_TOLERANCE_VIOLATED, f"On the path, {off_path}.")
        elif not (off_goal := violation(error, tolerances.goal, robot.joint_names)):
            self._finish(ServerGoalHandle.succeed, Result.SUCCESSFUL, "")
        elif overdue > tolerances.goal_time:
            self._halt()
            self._abort(Result.GOAL_TOLERANCE_VIOLATED, f"{overdue:.2f} s late, {off_goal}.")

    def _send_feedback(
        self,
        handle: ServerGoalHandle,
        overdue: float,
        desired: np.ndarray,
        actual: np.ndarray,
        error: np.ndarray,
    ) -> None:
        """`desired` has the rows (q, v, a), and `actual` and `error` have (q, v)."""
        feedback = FollowJointTrajectory.Feedback(joint_names=self._node.robot.joint_names)
        feedback.header.stamp = topics.stamp_of(self._report.time)
        wanted = feedback.desired
        wanted.positions, wanted.velocities, wanted.accelerations = desired.tolist()
        feedback.actual.positions, feedback.actual.velocities = actual.tolist()
        feedback.error.positions, feedback.error.velocities = error.tolist()
        duration = topics.seconds(handle.request.trajectory.points[-1].time_from_start)
        elapsed = Duration(seconds=duration + overdue).to_msg()
        wanted.time_from_start = feedback.actual.time_from_start = elapsed
        handle.publish_feedback(feedback)

    def _halt(self) -> None:
        self._planner.goals.halt(self._planner.time)

    def _abort(self, code: int, text: str) -> None:
        self._finish(ServerGoalHandle.abort, code, text)

    def _finish(self, transition: Callable[[ServerGoalHandle], None], code: int, text: str) -> None:
        execution, self._execution = self._execution, None
        if execution is not None:
            transition(execution.handle)
            execution.result.set_result(Result(error_code=code, error_string=text))
