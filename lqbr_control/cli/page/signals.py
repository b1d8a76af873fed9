"""The signals that the page of a recorded run draws."""

from lqbr_control.errors import ConfigError
from lqbr_control.messages.recording import Recording
from lqbr_control.messages.tracks import Track
from lqbr_control.models.limits import Limits
from lqbr_control.reference.configured_goal import configured_goal

EARLIEST_DATE = 1e6  # s: a later stamp is a date, and the page then counts from the first


class RunSignals:
    """A recording's tracks, with its robot, limits and goal.

    `time`, `q`, `v` and `effort` are the truth if the run was simulated, and otherwise the
    controller's estimates. `plans` and `solves` are None where the run has none.
    """

    def __init__(self, recording: Recording) -> None:
        self.config = config = recording.config
        self.robot = robot = recording.robot()
        self.limits = Limits.of(robot, config.limits)
        tracks = {name: track for name, track in recording.tracks.items() if len(track)}
        if "reports" not in tracks:
            raise ConfigError("The recording is empty: the controller had no state to report.")
        if (start := tracks["reports"].time[0]) > EARLIEST_DATE:
            tracks = {name: _counted_from(start, track) for name, track in tracks.items()}
        self.reports = tracks["reports"]
        self.plans = tracks.get("plans")
        self.solves = tracks.get("solves")
        self.simulated = "truth" in tracks
        motion = tracks["truth"] if self.simulated else self.reports
        self.time = motion.time
        self.q = motion["position"]
        self.v = motion["velocity"]
        self.effort = motion["effort" if self.simulated else "applied"]
        # On hardware, goals arrive by topic, so the configured one says nothing about the run.
        self.goal = configured_goal(robot, config, self.q[0]) if self.simulated else None


def _counted_from(start: float, track: Track) -> Track:
    shifted = Track(track.layout, track.rows.copy())
    shifted.time[:] -= start
    return shifted
