"""The policy server node."""

import time
from collections.abc import Callable
from typing import Any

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
from lqbr_control.ros.common.node import Diagnosis, LqbrNode
from lqbr_control.ros.planning.goal_topics import GoalInputs


class PolicyServerNode(LqbrNode):
    """Plans come first. Goals and settings are checked as jobs, in slices between them."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(POLICY_SERVER, *arguments, **options)

    def build(self) -> None:
        self.planner = build_planner(self.robot, self.config, self.simulated)
        self._format, self._report = (
            PlanFormat(self.robot, self.planner.structure),
            Report(self.robot),
        )
        self._frame = self.config.goal.frame or list(self.robot.tree.frames)[-1]
        self.robot.frame_pose(self._frame, self.robot.home)  # compiled before anyone watches

    def start(self) -> None:
        self._plans = self.speak(topics.PLAN, topics.LATEST)
        self._path = self.speak("~/predicted_path", 1, PoseArray)
        self._paced, self._asked, self._since = PacedPlanner(self.planner), False, time.monotonic()
        self._jobs = JobQueue()
        self.on_stop(lambda: self._jobs.refuse_all("The policy server is stopping."))
        self._solve_times: list[float] = []
        self._failures = 0
        self._plan: Plan | None = None
        self.listen(topics.REPORT, self._on_report, topics.RECENT)
        self._goals = GoalInputs(self, self.planner, self._report, self.run_job)
        self.every(0.1, self._publish_path)
        self.serve("save_settings", self._save_settings)
        self.serve("reset_estimates", self._reset_estimates)

    async def review(self, candidate: Callable[[], Config]) -> None:
        def job() -> Job[None]:  # a generator, so that it sees the changes approved before its turn
            yield from self.planner.check(candidate())

        await self.run_job(job())

    def retune(self, config: Config) -> None:
        self.planner.adopt(config)

    async def run_job(self, job: Job[Result]) -> Result:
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
        if self._jobs and self.executor:  # behind the reports that have come meanwhile
            self.executor.create_task(self._work)

    def diagnose(self) -> Diagnosis:
        planner, now, solves = self.planner, time.monotonic(), sorted(self._solve_times)
        values = {
            "rate [Hz]": len(solves) / (now - self._since),
            "solve time p50 [us]": 1e6 * solves[len(solves) // 2] if solves else "no solve",
            "latency [s]": planner.latency,
            "status": str(planner.outcome.status),
            "cost": planner.outcome.cost,
            "failed solves": self._failures,
            "worst violation": "{} by {:.3g}".format(*planner.violation)
            if planner.violation[0]
            else "none",
            **planner.estimates,
        }
        self._since, self._solve_times = now, []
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
        if self.executor and not self._asked and self._paced.is_due(report):
            self._asked = True
            # It waits its turn behind the reports that are queued, and so starts from the last.
            self.executor.create_task(self._replan)

    def _replan(self) -> None:
        if not self.active:
            return
        self._asked, self._plan = False, self._paced.replan(self._report)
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
        path.header.frame_id, path.header.stamp = self._goals.root, self.get_clock().now().to_msg()
        for q in positions[np.linspace(0, len(positions) - 1, 20).astype(int)]:
            path.poses.append(topics.pose_of(*self.robot.frame_pose(self._frame, q)))
        self._path.publish(path)

    def _save_settings(self) -> str:
        """The configuration as it is tuned now, with what adaptation has learned."""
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
