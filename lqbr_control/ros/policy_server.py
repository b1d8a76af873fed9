"""The policy server node."""

import math
import time
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseArray

from lqbr_control.config import schema
from lqbr_control.config.config import Config
from lqbr_control.config.files import dump_config
from lqbr_control.config.locations import state_file
from lqbr_control.control.plan import Plan, PlanFormat
from lqbr_control.control.report import Mode, Report
from lqbr_control.control.settings import POLICY_SERVER
from lqbr_control.errors import ConfigError
from lqbr_control.ros import topics
from lqbr_control.ros.goals import GoalInputs
from lqbr_control.ros.node import Diagnosis, LqbrNode
from lqbr_control.simulation.assembly import build_planner


class PolicyServerNode(LqbrNode):
    """Paced by the stamps of the controller's reports, so it needs no clock in common."""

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
        self._due, self._asked, self._since = -math.inf, False, time.monotonic()
        self._solve_times: list[float] = []
        self._failures = 0
        self._plan: Plan | None = None
        self.listen(topics.REPORT, self._on_report, topics.RECENT)
        self._goals = GoalInputs(self, self.planner, self._report)
        self.every(0.1, self._publish_path)
        self.serve("save_settings", self._save_settings)
        self.serve("reset_estimates", self._reset_estimates)

    def retune(self, config: Config) -> None:
        self.planner.retune(config)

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
            return DiagnosticStatus.ERROR, f"the solve failed: {planner.outcome.status!s}", values
        return DiagnosticStatus.OK, "planning", values

    def _on_report(self, message: bytes) -> None:
        report = self._report
        if not report.load(topics.decode(message)):
            self.complain(
                "The controller's reports do not fit this robot: give both the same configuration."
            )
            return
        self.planner.observe(report)
        if self.executor and not self._asked and not self.planner.time <= report.time < self._due:
            self._asked = True
            # It waits its turn behind the reports that are queued, and so starts from the last.
            self.executor.create_task(self._replan)

    def _replan(self) -> None:
        if not self.active:
            return
        planner, report, began = self.planner, self._report, time.monotonic()
        period, tick = 1 / self.config.mpc.rate, 1 / self.config.controller.rate
        on_time = 0 <= report.time - self._due < period
        self._due, self._asked = (self._due if on_time else report.time - tick / 2) + period, False
        self._plan = planner.plan(report, self.config.mpc.time_budget * period)
        took = time.monotonic() - began
        self._solve_times.append(took)
        if self._plan is None:
            self._failures += 1
            self.complain(f"The solve failed: {planner.outcome.status!s}.")
            return
        self._plans.publish(topics.encode(self._format.pack(self._plan)))
        if report.mode is Mode.ACTIVE:  # one slow search says nothing of the next solve
            planner.latency += 0.05 * (min(took, 2 * period) + tick - planner.latency)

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
