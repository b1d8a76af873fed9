"""The torque path as one compiled kernel, and the ways in which the state machine steers it."""

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.drives.drive import Drive
from lqbr_control.estimation.estimator import noise_levels
from lqbr_control.kernels.recurrence import CompiledRecurrence
from lqbr_control.models.limits import Limits
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Structure
from lqbr_control.tracking.model_error import model_error_inputs
from lqbr_control.tracking.torque_path import LawChecks, TorquePath

SETTLING_TIME = 0.02  # s that the estimator takes to settle on other readings


def fallback_of(robot: Robot, config: Config) -> str:
    """What keeps the robot when it cannot go on: hold, damp or regulator."""
    if config.safety.fallback != "auto":
        return config.safety.fallback
    return "regulator" if robot.swings.any() else "hold"


class ControlLaw(CompiledRecurrence):
    """From an estimate to a command, with what the monitor finds on the way.

    Whatever the inputs, the command is finite, and it moves toward a target within the effort
    limits by no more than the rate limits allow. `outputs.report` is the report's group `computed`.
    """

    def __init__(
        self, robot: Robot, drive: Drive, structure: Structure | None, tool_frame: str
    ) -> None:
        self._robot, path = robot, TorquePath(robot, drive, structure, tool_frame)
        symbols = [robot.dynamics.x, robot.dynamics.parameters.symbol]
        super().__init__("control law", path.kernel, symbols, [path.state, path.model])
        self.read_checks = self.reader(LawChecks)

    def configure(self, config: Config, limits: Limits) -> None:
        """Take on the live settings."""
        robot, controller, obstacles = self._robot, config.controller, config.constraints
        # A limit that has been tightened past the robot must not pull it in.
        self.states.widened_lower[limits.lower > self.inputs.lower] = -np.inf
        self.states.widened_upper[limits.upper < self.inputs.upper] = np.inf
        values = model_error_inputs(robot, config, limits.effort) | {
            # Above a tenth of the rate, sampling would unsettle the hold.
            "bandwidth": min(controller.hold_bandwidth, controller.rate / 10),
            "spring": fallback_of(robot, config) != "damp",
            "avoids": bool(obstacles.spheres or obstacles.half_spaces),
            "max_tracking_error": controller.tracking_error,
            "position_noise": noise_levels(robot, config.estimator)["position_noise"],
            "effort_limit": limits.effort,
            "effort_rate": limits.effort_rate,
            "lower": limits.lower,
            "upper": limits.upper,
            "velocity_limit": limits.velocity,
        }
        for name, value in values.items():
            getattr(self.inputs, name)[:] = value

    def run_while_waiting(self, command_interval: float) -> None:
        """Go toward the mean of the last commands, with no time passing for the rest of the law."""
        self.inputs.command_interval[:] = command_interval
        self.inputs.waiting[:], self.inputs.dt[:] = True, 1e-9
        self.run()
        self.inputs.waiting[:] = False

    def expect_other_readings(self) -> None:
        """The estimate is about to jump, which the monitor must not take for an acceleration."""
        self.states.watched_for[:] = -SETTLING_TIME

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
        states.command[:] = states.mean_command[:] = command
        states.reckoned_state[:] = state
