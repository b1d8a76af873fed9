"""When a planner that runs beside the controller makes its next plan."""

import math
import time

from lqbr_control.messages.plan import Plan
from lqbr_control.messages.report import Mode, Report
from lqbr_control.mpc.planner import Planner


class PacedPlanner:
    """Paced by the stamps of the controller's reports, so that it needs no clock in common."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self._due = planner, -math.inf
        self.solve_time = 0.0  # s, of the latest plan

    def is_due(self, report: Report) -> bool:
        return not self.planner.time <= report.time < self._due

    def replan(self, report: Report) -> Plan | None:
        """Within `mpc.time_budget`, and starting as far ahead as plans have lately been late."""
        planner, settings, began = self.planner, self.planner.settings, time.monotonic()
        period, tick = 1 / settings.mpc.rate, 1 / settings.controller.rate
        on_time = 0 <= report.time - self._due < period
        self._due = (self._due if on_time else report.time - tick / 2) + period
        plan = planner.plan(report, settings.mpc.time_budget * period)
        self.solve_time = time.monotonic() - began
        if plan is not None and report.mode is Mode.ACTIVE:
            # One slow search says nothing of the next solve.
            planner.latency += 0.05 * (min(self.solve_time, 2 * period) + tick - planner.latency)
        return plan
