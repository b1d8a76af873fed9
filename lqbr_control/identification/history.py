"""The recent samples of a running robot, and the windows among them that are still to be used."""

import math

import numpy as np

from lqbr_control.identification.windows import MAX_GAP, OVERLAP, STAMP_ROUNDING, sample_layout
from lqbr_control.messages.report import Report
from lqbr_control.models.robot import Robot

CAPACITY = 4096  # samples
MAX_PENDING = 64  # windows that wait for the next plan; older ones are dropped


class SampleHistory:
    """A ring buffer of samples, which marks the end of a window OVERLAP times per window length.

    No window spans a gap, and each has `max_delay` [s] of earlier efforts before it.
    """

    def __init__(self, robot: Robot, max_delay: float) -> None:
        layout = sample_layout(robot)
        self.samples = np.zeros((CAPACITY, layout.size))
        self._columns = layout.views(self.samples)
        self._max_delay = max_delay
        self._half_window = math.inf
        self._count = 0  # of all samples ever added
        self._pending: list[int] = []  # the last sample of each window
        self._latest_time = -math.inf
        self._next_window_end = math.inf

    def set_half_window(self, seconds: float) -> None:
        if seconds != self._half_window:
            self._half_window = seconds
            self._pending.clear()
            self.interrupt()

    def interrupt(self) -> None:
        """Treat the next sample as the first after a gap."""
        self._latest_time = -math.inf

    def add(self, report: Report) -> None:
        """Store the report's measured positions and applied efforts, unless it is a repeat."""
        time = report.time
        if time == self._latest_time:
            return
        window = 2 * self._half_window
        if not 0 < time - self._latest_time < MAX_GAP * window:
            self._next_window_end = time + window + self._max_delay + STAMP_ROUNDING
        row, columns = self._count % CAPACITY, self._columns
        columns.time[row] = time
        columns.effort[row] = report.applied
        np.add(report.position, report.residual, out=columns.position[row])
        if time >= self._next_window_end:
            self._next_window_end = time + window / OVERLAP - STAMP_ROUNDING
            self._pending = [*self._pending[-MAX_PENDING:], self._count]
        self._count += 1
        self._latest_time = time

    def take_windows(self) -> list[int]:
        """The last sample of each window that is new since the last call, and not overwritten."""
        ends = [end for end in self._pending if self._count - end < CAPACITY // 2]
        self._pending.clear()
        return ends
