"""Decides when a planner that runs beside the controller makes its next plan."""

import math
import time

from lqbr_control.messages.plan import Plan
from lqbr_control.messages.report import Mode, Report
from lqbr_control.mpc.planner import Planner

LATENCY_SMOOTHING = 0.05  # the weight of the latest plan in the running mean of the latency
MAX_COUNTED_SOLVE = 2.0  # planning periods: one slow cold start says nothing about the next solve


class PacedPlanner:
    """Runs a planner at `mpc.rate`, by the stamps of the reports, so it needs no common clock."""

    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        self.solve_time = 0.0  # s that the latest plan took
        self._due = -math.inf  # the stamp from which the next plan is due

    def is_due(self, report: Report) -> bool:
        clock_was_reset = report.time < self.planner.time
        return clock_was_reset or report.time >= self._due

    def replan(self, report: Report) -> Plan | None:
        """Plan within `mpc.time_budget`, and update the planner's estimate of its own latency."""
        began = time.monotonic()
        planner, config = self.planner, self.planner.settings
        period, tick = 1 / config.mpc.rate, 1 / config.controller.rate
        if not 0 <= report.time - self._due < period:
            # A new schedule falls between two ticks, so that jitter cannot put a plan off by one.
            self._due = report.time - tick / 2
        self._due += period
        plan = planner.plan(report, config.mpc.time_budget * period)
        self.solve_time = time.monotonic() - began
        if plan is not None and report.mode is Mode.ACTIVE:
            latency = min(self.solve_time, MAX_COUNTED_SOLVE * period) + tick
            planner.latency += LATENCY_SMOOTHING * (latency - planner.latency)
        return plan
