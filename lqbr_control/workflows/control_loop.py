"""The whole controller in Python, for a simulator, an environment or an SDK of your own."""

import math
import threading
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.config import schema
from lqbr_control.config.config import Config
from lqbr_control.config.files import load_config, load_robot, with_paths
from lqbr_control.config.locations import find_config
from lqbr_control.errors import ConfigError
from lqbr_control.estimation.estimator import Estimator
from lqbr_control.messages.command import Command
from lqbr_control.messages.reading import JointReading
from lqbr_control.messages.report import COMMANDING
from lqbr_control.models.robot import Robot
from lqbr_control.models.uncertainty import servo_gain_of
from lqbr_control.policies.policy import Structure
from lqbr_control.reference.trajectory import Waypoints
from lqbr_control.tracking.assembly import build_controller
from lqbr_control.tracking.tick import tick
from lqbr_control.workflows.background import BackgroundPlanning

if TYPE_CHECKING:
    from lqbr_control.workflows.planning import InlinePlanning

MAX_FAULTS = 10_000  # kept; the oldest go first


class ControlLoop:
    """The estimator, the controller and the planner that the nodes run, behind one `step`.

    A refusal raises an `LqbrError`, and changes nothing. With `background`, the planner runs in a
    process of its own, and other threads may call any method while one steps. A `simulated`
    loop arms itself, and makes for the configured goal.
    """

    def __init__(
        self, robot: Robot, config: Config, *, background: bool = False, simulated: bool = False
    ) -> None:
        self.robot, self.config, self._background = robot, config, background
        self.joint_names, self.actuated_names = robot.joint_names, robot.actuated_names
        self.estimator = Estimator(robot, config)
        self.controller = build_controller(robot, config, simulated)
        self.planning: InlinePlanning | BackgroundPlanning | None = None
        if (structure := self.controller.structure) and not config.policy.file:
            self.planning = _planning(robot, config, structure, background, simulated)
        self.reported = False  # whether the last step made a new `controller.report`
        self._time = -math.inf  # of the last tick
        self._interval = 1 / config.controller.rate  # s between the last two ticks
        # What the last step was given, and for how many seconds that time has not advanced.
        self._given_time, self._stood_for = -math.inf, 0.0
        self._given_reading: JointReading | None = None
        self._faults: list[str] = []
        self._lock = threading.Lock()  # held for a tick or a change of mode, and never for a plan

    @classmethod
    def from_config(
        cls,
        path: str | Path,
        settings: Mapping[str, Any] | None = None,
        *,
        background: bool = False,
    ) -> "ControlLoop":
        """From a configuration file or a bundled one's name, with these dotted keys changed."""
        config = _changed(load_config(find_config(str(path))), settings or {})
        return cls(load_robot(config), config, background=background)

    def step(
        self,
        time: float,
        position: ArrayLike | None,
        velocity: ArrayLike | None = None,
        effort: ArrayLike | None = None,
        imu: Any = None,
    ) -> Command | None:
        """One tick, at `time` [s]. Readings are in the order of `joint_names`.

        A `position` of None means that no reading came. A fixed base needs
        neither `effort` nor `imu`. While the controller is silent, the result is None.
        """
        if not (isinstance(time, float | Real) and math.isfinite(time)):
            raise ConfigError(f"The time must be a finite number of seconds, not {time!r}.")
        reading = None if position is None else self._reading(position, velocity)
        with self._lock:
            return self._tick(self._running_time(float(time), reading), reading)

    def _running_time(self, time: float, reading: JointReading | None) -> float:
        """If the clock stands while the readings change, each of them counts as one period."""
        last_time, before = self._given_time, self._given_reading
        self._given_time, self._given_reading = time, reading
        if time != last_time:
            self._stood_for = 0.0
        elif reading and before and (reading.positions != before.positions).any():
            self._stood_for += self.controller.clock.period
            if self._stood_for > self.controller.clock.timeout:
                self.controller.fault("the time stands still, although the readings change")
        return time + self._stood_for

    def _tick(self, time: float, reading: JointReading | None) -> Command | None:
        controller, planning = self.controller, self.planning
        if 0 < time - self._time < math.inf:
            self._interval = time - self._time
        self._time = time
        if planning and (plan := planning.take_plan(time)):
            controller.receive(plan)
        self.reported = False
        if reading is not None:
            self.reported = tick(self.estimator, controller, time, reading, time)
        if not self.reported:
            controller.supervise(time)
        elif planning:
            planning.report(controller.report)
        if controller.mode not in COMMANDING:
            return None
        # If this step made no new command, the last one stands.
        return Command.of(self.robot.drive, controller.report.command.copy())

    @property
    def mode(self) -> str:
        return str(self.controller.mode)

    @property
    def faults(self) -> list[str]:
        """Every fault's reason so far, after its time."""
        while self.controller.faults:
            self._faults.append(str(self.controller.faults.popleft()))
        del self._faults[:-MAX_FAULTS]
        return list(self._faults)

    @property
    def estimates(self) -> dict[str, Any]:
        """What adaptation has learned, and each joint's model error and outside effort."""
        report = self.controller.report
        efforts = {"disturbance": report.disturbance.tolist(), "outside": report.outside.tolist()}
        if self.robot.has_servo:
            gain = servo_gain_of(report.fields.servo_compliance)
            efforts |= {"servo_lag": report.fields.servo_lag.tolist(), "servo_gain": gain.tolist()}
        return efforts | (self.planning.ask("estimates") if self.planning else {})

    def arm(self) -> None:
        """Hold the present pose, and take goals."""
        self._change_mode(lambda: self.controller.arm(self._time))

    def disarm(self) -> None:
        """Stop the robot and fall silent. Keep calling `step` until it returns None."""
        self._change_mode(lambda: self.controller.disarm(self._time))

    def emergency_stop(self) -> None:
        """Go to the fallback, and refuse to be armed until `reset_emergency_stop`."""
        self._change_mode(self.controller.emergency_stop)

    def reset_emergency_stop(self) -> None:
        """Allow arming again. The robot stays in its fallback until then."""
        self.controller.emergency_stopped = False

    def run_policy(self) -> None:
        """Start the saved policy in `policy.file`."""
        self._change_mode(self.controller.run_saved_policy)

    def go_to(self, position: ArrayLike) -> None:
        """Move to these joint positions, at `goal.speed`."""
        self._ask("go_to", self._joints("The goal", position))

    def go_to_pose(
        self, position: ArrayLike, orientation: ArrayLike | None = None, frame: str | None = None
    ) -> None:
        """Take the link `frame`, by default `goal.frame`, to a pose in the URDF's root link.

        `orientation` is a quaternion x, y, z, w. Without one, any will do.
        """
        quaternion = _numbers("The orientation", () if orientation is None else orientation)
        self._ask("go_to_pose", _numbers("The position", position), quaternion, frame)

    def follow(
        self,
        times: ArrayLike,
        positions: ArrayLike,
        velocities: ArrayLike | None = None,
        accelerations: ArrayLike | None = None,
    ) -> None:
        """Follow a trajectory, a row a point. `times` [s] count from the next `step`."""
        waypoints = Waypoints(self.joint_names, times, positions, velocities, accelerations)
        next_step = self._time + min(self._interval, self.controller.clock.timeout)
        # In the background the robot runs on during the checks, so it starts when they are done.
        self._ask("follow", waypoints, None if self._background else next_step)

    def set(self, settings: Mapping[str, Any]) -> None:
        """Change live settings, by their dotted keys: all of them, or none."""
        config = _changed(self.config, settings)
        if structural := schema.structural_changes(self.config, config, settings):
            raise ConfigError(
                f"{', '.join(structural)} cannot change live: make a new ControlLoop."
            )
        self.controller.check(config)
        if self.planning:
            self.planning.ask("retune", config)
        with self._lock:
            self.controller.retune(config)
            self.estimator.retune(config)
        self.config = config

    def close(self) -> None:
        """End the background planner. This does not stop the robot: disarm first."""
        if self.planning:
            self.planning.close()

    def __enter__(self) -> "ControlLoop":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, request: str, *arguments: Any) -> None:
        if self.planning is None:
            raise ConfigError("A saved policy has its own goal: unset policy.file to send others.")
        self.planning.ask(request, *arguments)

    def _change_mode(self, action: Callable[[], str | None]) -> None:
        """The action may return a reason why not."""
        with self._lock:
            if (refusal := action()) is not None:
                raise ConfigError(refusal)
            if self.planning and math.isfinite(self.controller.clock.time):
                self.planning.report_mode(self.controller.report)

    def _reading(self, position: ArrayLike, velocity: ArrayLike | None) -> JointReading:
        speeds = () if velocity is None else self._joints("The velocity", velocity)
        return JointReading(self.joint_names, self._joints("The position", position), speeds)

    def _joints(self, what: str, values: ArrayLike) -> np.ndarray:
        numbers = _numbers(what, values)
        if numbers.shape != (len(self.joint_names),):
            raise ConfigError(
                f"{what} has shape {numbers.shape}: give one number for each of "
                f"{', '.join(self.joint_names)}."
            )
        return numbers


def _planning(
    robot: Robot, config: Config, structure: Structure, background: bool, simulated: bool
) -> "InlinePlanning | BackgroundPlanning":
    if background:
        return BackgroundPlanning(robot, config, simulated, structure)
    # Imported here, since a process whose planner is in the background needs no solver.
    from lqbr_control.workflows.planning import InlinePlanning

    return InlinePlanning(robot, config, simulated)


def _changed(config: Config, settings: Mapping[str, Any]) -> Config:
    if not isinstance(settings, Mapping):
        raise ConfigError(f"Settings are a dict of dotted keys and values, not {settings!r:.80}.")
    values = {
        key: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        for key, value in settings.items()
    }
    values |= {key: str(value) for key, value in values.items() if isinstance(value, Path)}
    return schema.changed(config, with_paths(values, Path.cwd()))


def _numbers(what: str, values: ArrayLike) -> np.ndarray:
    try:
        return np.array(values, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        raise ConfigError(f"{what} must be numbers, not {values!r:.80}.") from None
