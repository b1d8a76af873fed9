"""The control law as one compiled kernel, and the ways in which the state machine steers it."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.drives import ServoDrive, TorqueDrive
from lqbr_control.estimation.estimator import noise_levels
from lqbr_control.kernels.recurrence import CompiledRecurrence
from lqbr_control.messages.report import Report
from lqbr_control.models.limits import Limits
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.policies.policy import Structure
from lqbr_control.tracking.control_path import ControlPath, LawChecks
from lqbr_control.tracking.model_error import model_error_inputs
from lqbr_control.tracking.servo.observer import servo_ranges
from lqbr_control.tracking.servo.path import ServoPath
from lqbr_control.tracking.torque_path import TorquePath

SETTLING_TIME = 0.02  # s that the estimator takes to settle on other readings
NOISE_ALLOWANCE = 6.0  # standard deviations of the positions, beside safety.following_error


def fallback_of(robot: Robot, config: Config) -> str:
    """What keeps the robot when it cannot go on: hold, damp or regulator."""
    if config.safety.fallback != "auto":
        return config.safety.fallback
    return "regulator" if robot.swings.any() else "hold"


class ControlLaw(CompiledRecurrence, ABC):
    """From an estimate to a command, with what the monitor finds on the way.

    Whatever the inputs, the command is finite and within the drive's limits. `outputs.report` is
    the report's group `computed`.
    """

    def __init__(self, robot: Robot, path: ControlPath) -> None:
        self._robot = robot
        symbols = [robot.dynamics.x, robot.dynamics.parameters.symbol]
        super().__init__("control law", path.kernel, symbols, [path.state, path.model])
        self.read_checks = self.reader(LawChecks)

    def settings(self, config: Config, limits: Limits) -> dict[str, Any]:
        """The inputs that follow the live settings. Raises if one of those is malformed."""
        controller, obstacles = config.controller, config.constraints
        return {
            # Above a tenth of the rate, sampling would unsettle the hold.
            "bandwidth": min(controller.hold_bandwidth, controller.rate / 10),
            "avoids": bool(obstacles.spheres or obstacles.half_spaces),
            "max_tracking_error": controller.tracking_error,
            "position_noise": noise_levels(self._robot, config.estimator)["position_noise"],
            "effort_limit": limits.effort,
            "effort_rate": limits.effort_rate,
            "lower": limits.lower,
            "upper": limits.upper,
            "velocity_limit": limits.velocity,
        }

    def configure(self, config: Config, limits: Limits) -> None:
        """Take on the live settings."""
        # A limit that has been tightened past the robot must not pull it in.
        self.states.widened_lower[limits.lower > self.inputs.lower] = -np.inf
        self.states.widened_upper[limits.upper < self.inputs.upper] = np.inf
        for name, value in self.settings(config, limits).items():
            getattr(self.inputs, name)[:] = value

    @abstractmethod
    def adopt(self, command: np.ndarray | None, report: Report) -> None:
        """Take this as the command that stands in the drive, and write it into the report.

        None means that the drive applies none.
        """

    @abstractmethod
    def carry_on_from(self, other: Report) -> None:
        """Take over what another controller has learned of the robot's load."""

    @abstractmethod
    def expect_other_readings(self) -> None:
        """The estimate is about to jump, which the monitor must not take for a motion."""

    @abstractmethod
    def forget_sticking(self) -> None:
        """What has changed on a joint since it last moved is to count from now on."""

    def hold_afresh(self) -> None:
        """Drop the hold's anchor and its load, so that it begins again where the robot is."""
        self.states.holding[:] = False

    def widen_limits(self) -> None:
        """Make room for the robot wherever it next appears, even if that is outside its limits."""
        self.states.widened_lower[:], self.states.widened_upper[:] = -np.inf, np.inf

    def forget_efforts(self) -> None:
        """Start the monitor and the hold afresh, as when the meaning of a command has changed."""
        states = self.states
        command, state = states.command.copy(), states.reckoned_state.copy()
        self.reset()
        self._keep_command(command)
        states.reckoned_state[:] = state

    def _keep_command(self, command: np.ndarray) -> None:
        self.states.command[:] = command

    def _adopt(self, command: np.ndarray | None, report: Report) -> None:
        if command is None and report.driven:
            self.forget_efforts()
        self.inputs.driven[0] = report.driven = command is not None
        report.command[:] = 0.0 if command is None else command
        self._keep_command(report.command)
        self.inputs.standing[:] = report.command


class TorqueLaw(ControlLaw):
    """The law for an effort or impedance drive. The effort changes no faster than its limits."""

    def __init__(
        self, robot: Robot, drive: TorqueDrive, structure: Structure | None, tool_frame: str
    ) -> None:
        self._drive = drive
        super().__init__(robot, TorquePath(robot, drive, structure, tool_frame))

    def settings(self, config: Config, limits: Limits) -> dict[str, Any]:
        own = {
            "spring": fallback_of(self._robot, config) != "damp",
            "max_stiffness": limits.stiffness,
            "max_damping": limits.damping,
        }
        bounds = model_error_inputs(self._robot, config, limits.effort)
        return super().settings(config, limits) | bounds | own

    def adopt(self, command: np.ndarray | None, report: Report) -> None:
        effort_before = self._standing_effort(report)
        self._adopt(command, report)
        motor_signs = 1 - 2 * report.fields.reversed
        report.applied += motor_signs * (self._standing_effort(report) - effort_before)

    def carry_on_from(self, other: Report) -> None:
        self.states.measured_load[:] = other.load_effort

    def expect_other_readings(self) -> None:
        self.states.watched_for[:] = -SETTLING_TIME

    def forget_sticking(self) -> None:
        self.states.unmoved_travel[:] = 1.0

    def run_while_waiting(self, command_interval: float) -> None:
        """Go toward the mean of the last commands, with no time passing for the rest of the law."""
        self.inputs.command_interval[:] = command_interval
        self.inputs.waiting[:], self.inputs.dt[:] = True, 1e-9
        self.run()
        self.inputs.waiting[:] = False

    def _keep_command(self, command: np.ndarray) -> None:
        self.states.command[:] = self.states.mean_command[:] = command

    def _standing_effort(self, report: Report) -> np.ndarray | float:
        """What the report's command asks of the motors, in the report's state."""
        if not report.driven:
            return 0.0
        driven = self._robot.actuated
        return self._drive.effort(report.command, report.position[driven], report.velocity[driven])


class ServoLaw(ControlLaw):
    """The law for a position or velocity drive. The setpoint keeps the limits on the motion."""

    def __init__(
        self, robot: Robot, drive: ServoDrive, structure: Structure | None, tool_frame: str
    ) -> None:
        self._drive = drive
        super().__init__(robot, ServoPath(robot, drive, structure, tool_frame))

    def settings(self, config: Config, limits: Limits) -> dict[str, Any]:
        robot, shared = self._robot, super().settings(config, limits)
        lowest, highest = servo_ranges(robot, config)
        stated = per_joint(
            "safety.following_error", config.safety.following_error, robot.actuated_names
        )
        noise = shared["position_noise"][robot.actuated]
        if self._drive.integrates:
            shared["said_to_creep"] = config.robot.servo_creeps
        return shared | {
            "sags_on_arming": config.robot.adds_gravity is False,
            "period": 1 / config.controller.rate,
            "servo_lowest": lowest.ravel(),
            "servo_highest": highest.ravel(),
            "following_tolerance": stated + NOISE_ALLOWANCE * noise,
            "heaviest_payload": model_error_inputs(robot, config, limits.effort)[
                "heaviest_payload"
            ],
        }

    def adopt(self, command: np.ndarray | None, report: Report) -> None:
        self._adopt(command, report)

    def carry_on_from(self, other: Report) -> None:
        """The setpoint that stands in the drive already carries the load."""

    def expect_other_readings(self) -> None:
        """The model's motion owes nothing to the readings, and restarts when lost ones return."""

    def forget_sticking(self) -> None:
        self.states.stuck_position[:] = np.inf

    def hold_afresh(self) -> None:
        super().hold_afresh()
        self.states.sighted[:] = False


def build_law(robot: Robot, structure: Structure | None, tool_frame: str) -> ControlLaw:
    if isinstance(robot.drive, ServoDrive):
        return ServoLaw(robot, robot.drive, structure, tool_frame)
    assert isinstance(robot.drive, TorqueDrive)
    return TorqueLaw(robot, robot.drive, structure, tool_frame)
