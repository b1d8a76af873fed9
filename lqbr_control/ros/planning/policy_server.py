"""The policy server node."""

import importlib.util
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseArray
from rclpy.task import Future

from lqbr_control.config import schema
from lqbr_control.config.config import POLICY_SERVER, Config
from lqbr_control.config.files import dump_config
from lqbr_control.config.locations import state_file
from lqbr_control.errors import ConfigError, LqbrError
from lqbr_control.job import Job, JobQueue, Result
from lqbr_control.messages.plan import Plan, PlanFormat
from lqbr_control.messages.report import Report
from lqbr_control.mpc.assembly import build_planner
from lqbr_control.mpc.pacing import PacedPlanner
from lqbr_control.ros.common import topics
from lqbr_control.ros.common.node import LqbrNode, NodeStatus
from lqbr_control.ros.planning.goal_context import GoalContext
from lqbr_control.ros.planning.goal_topics import GoalTopics

if TYPE_CHECKING:
    from lqbr_control.ros.planning.trajectory_action import TrajectoryAction

PATH_PERIOD = 0.1  # s between two predicted paths
PATH_POSES = 20


class PolicyServerNode(LqbrNode):
    """The node that runs the MPC: it answers the controller's reports with plans.

    Plans come first. Goals and changes of settings are checked as jobs, in slices between plans.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(POLICY_SERVER, *arguments, **options)
        self._action: TrajectoryAction | None = None  # from the first activation on

    def build(self) -> None:
        self.planner = build_planner(self.robot, self.config, self.simulated)
        self._format = PlanFormat(self.robot, self.planner.structure)
        self._report = Report(self.robot)
        self._path_frame = self.config.goal.frame or list(self.robot.tree.frames)[-1]
        # The first call builds the function, which must not delay a plan later.
        self.robot.frame_pose(self._path_frame, self.robot.home)

    def start(self) -> None:
        self._plans = self.speak(topics.PLAN, topics.LATEST)
        self._path = self.speak("~/predicted_path", 1, PoseArray)
        self._paced = PacedPlanner(self.planner)
        self._replan_queued = False
        self._diagnosed_at = time.monotonic()
        self._jobs = JobQueue()
        self.on_stop(lambda: self._jobs.refuse_all("The policy server is stopping."))
        self._solve_times: list[float] = []  # s, since the last diagnostics
        self._failures = 0
        self._plan: Plan | None = None
        self.listen(topics.REPORT, self._on_report, topics.RECENT)
        self._goals = GoalContext(self, self.planner, self.run_job)
        GoalTopics(self._goals)
        if importlib.util.find_spec("control_msgs"):
            from lqbr_control.ros.planning.trajectory_action import TrajectoryAction

            self._action = self._action or TrajectoryAction(self)
            self._action.start(self._goals, self._report)
        self.every(PATH_PERIOD, self._publish_path)
        self.serve("save_settings", self._save_settings)
        self.serve("reset_estimates", self._reset_estimates)

    def wind_down(self) -> bool:
        if self._action:  # Its results go out through the executor, which is still spinning now.
            self._action.abort_goals()
        return True

    async def review(self, candidate: Callable[[], Config]) -> None:
        # As a generator, it calls `candidate` only in its turn, and so sees earlier approvals.
        def job() -> Job[None]:
            yield from self.planner.check(candidate())

        await self.run_job(job())

    def retune(self, config: Config) -> None:
        self.planner.adopt(config)

    async def run_job(self, job: Job[Result]) -> Result:
        """Queue a job, and return its result or raise its refusal."""
        ended: Future = Future(executor=self.executor)
        if not self._jobs and self.executor:
            self.executor.create_task(self._work)
        self._jobs.add(job, ended.set_result)
        result: Any = await ended
        if isinstance(result, LqbrError):
            raise result
        return result

    def _work(self) -> None:
        self._jobs.work()
        if self._jobs and self.executor:  # The next slice queues behind any new reports.
            self.executor.create_task(self._work)

    def diagnose(self) -> NodeStatus:
        planner, now = self.planner, time.monotonic()
        solves = sorted(self._solve_times)
        constraint, violation = planner.violation
        values = {
            "rate [Hz]": len(solves) / (now - self._diagnosed_at),
            "solve time p50 [us]": 1e6 * solves[len(solves) // 2] if solves else "no solve",
            "latency [s]": planner.latency,
            "status": str(planner.outcome.status),
            "cost": planner.outcome.cost,
            "failed solves": self._failures,
            "worst violation": f"{constraint} by {violation:.3g}" if constraint else "none",
            **planner.estimates,
        }
        self._diagnosed_at = now
        self._solve_times = []
        if not solves:
            return DiagnosticStatus.WARN, "no reports from the controller", values
        if self._plan is None:
            return DiagnosticStatus.ERROR, f"the solve failed: {planner.failure}", values
        return DiagnosticStatus.OK, "planning", values

    def _on_report(self, message: bytes) -> None:
        report = self._report
        if not report.load(topics.decode(message)):
            self.complain(
                "The controller's reports do not fit this robot: give both the same configuration."
            )
            return
        self.planner.observe(report)
        if self.executor and not self._replan_queued and self._paced.is_due(report):
            self._replan_queued = True
            # It waits its turn behind the reports that are queued, and so starts from the last.
            self.executor.create_task(self._replan)

    def _replan(self) -> None:
        if not self.active:
            return
        self._replan_queued = False
        self._plan = self._paced.replan(self._report)
        self._solve_times.append(self._paced.solve_time)
        if self._plan is None:
            self._failures += 1
            self.complain(f"The solve failed: {self.planner.failure}.")
        else:
            self._plans.publish(topics.encode(self._format.pack(self._plan)))

    def _publish_path(self) -> None:
        if self._plan is None or not self._path.get_subscription_count():
            return
        positions = self.planner.predicted_positions()
        path = PoseArray()
        path.header.frame_id = self._goals.root_link
        path.header.stamp = self.get_clock().now().to_msg()
        for q in positions[np.linspace(0, len(positions) - 1, PATH_POSES).astype(int)]:
            path.poses.append(topics.pose_of(*self.robot.frame_pose(self._path_frame, q)))
        self._path.publish(path)

    def _save_settings(self) -> str:
        """Write the configuration as it is tuned now, with what adaptation has learned."""
        values = self.unsimulated | self.planner.estimated_settings()
        path = state_file("tuned", ".yaml")
        try:
            path.write_text(dump_config(schema.changed(self.config, values)), encoding="utf-8")
        except OSError as error:
            raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
        return str(path)

    def _reset_estimates(self) -> str:
        self.planner.reset_estimates()
        return "The model is the configuration's again."
