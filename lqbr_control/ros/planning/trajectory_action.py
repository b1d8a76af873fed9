"""The FollowJointTrajectory action, through which MoveIt executes. It needs control_msgs."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from control_msgs.action import FollowJointTrajectory
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.task import Future

from lqbr_control.errors import LqbrError
from lqbr_control.job import Job
from lqbr_control.messages.report import Mode
from lqbr_control.models.plant import nearest_turn
from lqbr_control.reference.motion import Motion
from lqbr_control.reference.trajectory import Trajectory
from lqbr_control.ros.common import topics
from lqbr_control.ros.common.node import LqbrNode
from lqbr_control.ros.planning.trajectory_message import waypoints_of

if TYPE_CHECKING:
    from lqbr_control.ros.planning.goal_topics import GoalInputs

Result = FollowJointTrajectory.Result
GOAL_TOLERANCE, GOAL_TIME_TOLERANCE = 0.02, 2.0  # rad or m, and s: where the goal gives none
CHECK_PERIOD = 0.02


@dataclass
class _Run:
    handle: Any
    motion: Motion
    result: Future = field(default_factory=Future)


class TrajectoryAction:
    def __init__(self, node: LqbrNode, inputs: "GoalInputs") -> None:
        self._node, self._inputs, self._planner = node, inputs, inputs.planner
        self._run: _Run | None = None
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
        node.on_stop(lambda: self._finish("abort", Result.INVALID_GOAL, "The server is stopping."))
        node.every(CHECK_PERIOD, self._check)

    async def _on_goal(self, goal: Any) -> GoalResponse:
        try:
            job = self._planner.within_one_arming(self._prepare(goal.trajectory))
            self._prepared[id(goal)] = await self._inputs.run(job)
        except LqbrError as error:
            self._node.get_logger().error(f"Goal refused: {error}")
            return GoalResponse.REJECT
        return GoalResponse.ACCEPT

    def _prepare(self, message: Any) -> Job[Trajectory]:
        trajectory = yield from self._planner.prepare((yield from waypoints_of(message)))
        self._inputs.splice(trajectory, topics.seconds(message.header.stamp))
        return trajectory

    async def _execute(self, handle: Any) -> Any:
        stamp = topics.seconds(handle.request.trajectory.header.stamp)
        try:
            motion = self._inputs.splice(self._prepared.pop(id(handle.request)), stamp)
        except LqbrError as error:
            handle.abort()
            return Result(error_code=Result.INVALID_GOAL, error_string=str(error))
        self._finish("abort", Result.INVALID_GOAL, "Another goal replaced it.")
        self._planner.goals.follow(motion)
        self._run = run = _Run(handle, motion, Future(executor=self._node.executor))
        return await run.result

    def _check(self) -> None:
        if (run := self._run) is None:
            return
        robot, report, goal = self._node.robot, self._inputs.report, run.handle.request
        meant, actual = run.motion.at(report.time), report.state.reshape(2, -1)
        error = meant[0] - nearest_turn(actual[0], meant[0], robot.wraps)
        overdue = report.time - run.motion.end_time
        off_path = self._beyond(error, goal.path_tolerance, np.inf)
        off_goal = self._beyond(error, goal.goal_tolerance, GOAL_TOLERANCE)
        if report.mode is not Mode.ACTIVE:
            self._finish(
                "abort", Result.PATH_TOLERANCE_VIOLATED, f"The controller is {report.mode!s}."
            )
        elif self._planner.goals.motion is not run.motion:
            self._finish("abort", Result.INVALID_GOAL, "Another goal replaced it.")
        elif run.handle.is_cancel_requested:
            self._halt("canceled", Result.SUCCESSFUL, "Cancelled.")
        elif overdue < 0 and off_path:
            self._halt("abort", Result.PATH_TOLERANCE_VIOLATED, f"{off_path} left the path.")
        elif overdue >= 0 and not off_goal:
            self._finish("succeed", Result.SUCCESSFUL, "")
        elif overdue > (topics.seconds(goal.goal_time_tolerance) or GOAL_TIME_TOLERANCE):
            self._halt("abort", Result.GOAL_TOLERANCE_VIOLATED, f"{off_goal} did not arrive.")
        else:
            feedback = FollowJointTrajectory.Feedback(joint_names=robot.joint_names)
            feedback.header.stamp = topics.stamp_of(report.time)
            feedback.desired.positions, feedback.desired.velocities = meant[:2].tolist()
            feedback.actual.positions, feedback.actual.velocities = actual.tolist()
            feedback.error.positions = error.tolist()
            run.handle.publish_feedback(feedback)

    def _beyond(self, error: np.ndarray, tolerances: list[Any], default: float) -> str:
        """The joints outside their position tolerance, where 0 is the default and -1 is none."""
        given = {tolerance.name: tolerance.position for tolerance in tolerances}
        errors = zip(self._node.robot.joint_names, np.abs(error), strict=True)
        return ", ".join(name for name, size in errors if 0 < (given.get(name) or default) < size)

    def _halt(self, outcome: str, code: int, text: str) -> None:
        self._planner.goals.halt(self._planner.time)
        self._finish(outcome, code, text)

    def _finish(self, outcome: str, code: int, text: str) -> None:
        run, self._run = self._run, None
        if run is not None:
            getattr(run.handle, outcome)()
            run.result.set_result(Result(error_code=code, error_string=text))
