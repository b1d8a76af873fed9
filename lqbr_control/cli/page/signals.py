"""A recording's tracks as named signals."""

import numpy as np

from lqbr_control.errors import ConfigError
from lqbr_control.messages.recording import Recording
from lqbr_control.messages.report import Report
from lqbr_control.models.limits import Limits
from lqbr_control.reference.goals import Goals

WALL_CLOCK = 1e6  # s: later stamps are dates, and are shown from the first


class Signals:
    """`time`, `q`, `v` and `effort` are the plant's own where recorded, else the controller's."""

    def __init__(self, recording: Recording) -> None:
        self.config, self.robot = config, robot = recording.config, recording.robot()
        self.limits, nq = Limits.of(robot, config.limits), robot.nq
        columns = Report(robot).columns
        reports = recording.tracks["reports"]
        if not len(reports):
            raise ConfigError("The recording is empty: the controller had no state to report.")
        origin = reports[0, 0] if reports[0, 0] > WALL_CLOCK else 0.0

        def track(name: str, width: int) -> np.ndarray:
            rows = recording.tracks.get(name, np.zeros((0, width)))
            if rows.shape[1] < width:
                raise ConfigError(f"The recording's {name} do not fit its robot.")
            return rows[:, :width] - origin * (np.arange(width) == 0)

        self.report_time, self.mode = reports[:, 0] - origin, reports[:, columns["mode"].start]
        self.disturbance = reports[:, columns["disturbance"]]
        self.outside = reports[:, columns["outside"]]
        self.solves = track("solves", 5)
        self.plans = track("plans", 1 + 2 * nq + len(robot.dynamics.parameters))
        truth = track("truth", 1 + 2 * nq + robot.nu)
        self.simulated = bool(len(truth))
        if not self.simulated:
            own = (reports[:, columns[name]] for name in ("state", "applied"))
            truth = np.column_stack([self.report_time, *own])
        self.time = truth[:, 0]
        self.q, self.v, self.effort = np.split(truth[:, 1:], [nq, 2 * nq], axis=1)
        # On hardware, goals arrive by topic: the configured one says nothing about the run.
        goals = Goals(robot, config.goal.frame, self.limits)
        self.goal = goals.resolve(config.goal, self.q[0]) if self.simulated else None
