"""The FollowJointTrajectory action, through which MoveIt executes. It needs control_msgs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from control_msgs.action import FollowJointTrajectory
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.task import Future

from lqbr_control.errors import LqbrError
from lqbr_control.job import Job
from lqbr_control.messages.report import Mode, Report
from lqbr_control.models.plant import nearest_turn
from lqbr_control.reference.motion import Motion
from lqbr_control.reference.trajectory import Trajectory
from lqbr_control.ros.common import topics
from lqbr_control.ros.planning.goal_context import GoalContext
from lqbr_control.ros.planning.trajectory_message import waypoints_of

Result = FollowJointTrajectory.Result
# These two apply where the goal gives none.
GOAL_TOLERANCE = 0.02  # rad or m
GOAL_TIME_TOLERANCE = 2.0  # s
CHECK_PERIOD = 0.02  # s


@dataclass(frozen=True)
class _Execution:
    """The goal that is being executed."""

    handle: ServerGoalHandle
    motion: Motion
    result: Future


class TrajectoryAction:
    """The action server. It executes one goal at a time, and a new goal replaces the last.

    `report` is the controller's latest, which the policy server keeps up to date.
    """

    def __init__(self, context: GoalContext, report: Report) -> None:
        self._context, self._report = context, report
        self._node = node = context.node
        self._planner = context.planner
        self._execution: _Execution | None = None
        self._prepared: dict[int, Trajectory] = {}  # of accepted goals, until they are executed
        server = ActionServer(
            node,
            FollowJointTrajectory,
            "~/follow_joint_trajectory",
            self._execute,
            goal_callback=self._on_goal,  # type: ignore[arg-type]
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )
        node.on_stop(server.destroy)
        node.on_stop(lambda: self._abort(Result.INVALID_GOAL, "The server is stopping."))
        node.every(CHECK_PERIOD, self._check_progress)

    async def _on_goal(self, goal: Any) -> GoalResponse:
        try:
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
        stamp = topics.seconds(handle.request.trajectory.header.stamp)
        try:
            motion = self._context.splice(self._prepared.pop(id(handle.request)), stamp)
        except LqbrError as error:
            handle.abort()
            return Result(error_code=Result.INVALID_GOAL, error_string=str(error))
        self._abort(Result.INVALID_GOAL, "Another goal replaced it.")
        self._planner.goals.follow(motion)
        self._execution = _Execution(handle, motion, Future(executor=self._node.executor))
        return await self._execution.result

    def _check_progress(self) -> None:
        """End the goal if it has arrived or failed, and otherwise send feedback."""
        if self._execution is None:
            return
        handle, motion = self._execution.handle, self._execution.motion
        robot, report, goal = self._node.robot, self._report, handle.request
        q_desired, v_desired, _ = motion.at(report.time)
        error = q_desired - nearest_turn(report.position, q_desired, robot.wraps)
        overdue = report.time - motion.end_time  # s, negative while the trajectory lasts
        off_path = self._out_of_tolerance(error, goal.path_tolerance, np.inf)
        off_goal = self._out_of_tolerance(error, goal.goal_tolerance, GOAL_TOLERANCE)
        if report.mode is not Mode.ACTIVE:
            self._abort(Result.PATH_TOLERANCE_VIOLATED, f"The controller is {report.mode!s}.")
        elif self._planner.goals.motion is not motion:
            self._abort(Result.INVALID_GOAL, "Another goal replaced it.")
        elif handle.is_cancel_requested:
            self._halt()
            self._finish(ServerGoalHandle.canceled, Result.SUCCESSFUL, "Cancelled.")
        elif overdue < 0 and off_path:
            self._halt()
            self._abort(Result.PATH_TOLERANCE_VIOLATED, f"{off_path} left the path.")
        elif overdue >= 0 and not off_goal:
            self._finish(ServerGoalHandle.succeed, Result.SUCCESSFUL, "")
        elif overdue > (topics.seconds(goal.goal_time_tolerance) or GOAL_TIME_TOLERANCE):
            self._halt()
            self._abort(Result.GOAL_TOLERANCE_VIOLATED, f"{off_goal} did not arrive.")
        else:
            feedback = FollowJointTrajectory.Feedback(joint_names=robot.joint_names)
            feedback.header.stamp = topics.stamp_of(report.time)
            feedback.desired.positions = q_desired.tolist()
            feedback.desired.velocities = v_desired.tolist()
            feedback.actual.positions = report.position.tolist()
            feedback.actual.velocities = report.velocity.tolist()
            feedback.error.positions = error.tolist()
            handle.publish_feedback(feedback)

    def _out_of_tolerance(self, error: np.ndarray, tolerances: list[Any], default: float) -> str:
        """Name the joints beyond their position tolerance, where 0 is the default and -1 none."""
        stated = {tolerance.name: tolerance.position for tolerance in tolerances}
        errors = zip(self._node.robot.joint_names, np.abs(error), strict=True)
        return ", ".join(name for name, size in errors if 0 < (stated.get(name) or default) < size)

    def _halt(self) -> None:
        self._planner.goals.halt(self._planner.time)

    def _abort(self, code: int, text: str) -> None:
        self._finish(ServerGoalHandle.abort, code, text)

    def _finish(self, transition: Callable[[ServerGoalHandle], None], code: int, text: str) -> None:
        execution, self._execution = self._execution, None
        if execution is not None:
            transition(execution.handle)
            execution.result.set_result(Result(error_code=code, error_string=text))
