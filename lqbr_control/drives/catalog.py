"""The drives that `drive.mode` can name. A new one is a class here, and its line in `DRIVES`."""

import casadi as ca

from lqbr_control.config.config import Config
from lqbr_control.drives.drive import Drive, Vector
from lqbr_control.errors import ConfigError
from lqbr_control.kernels.signals import clip
from lqbr_control.models.robot import Robot


class EffortDrive(Drive):
    """A torque-controlled drive: the command is the effort itself, in N m or N."""

    interface = "effort"

    def effort(self, command: Vector, position: Vector, velocity: Vector) -> Vector:
        return command

    def command(self, effort: Vector, position: Vector, velocity: Vector) -> Vector:
        return effort

    def limit(
        self,
        previous: ca.SX,
        target: ca.SX,
        state: tuple[ca.SX, ca.SX],
        max_effort: ca.SX,
        max_change: ca.SX,
    ) -> ca.SX:
        """A drive may trip on a command that passes its limit even by a rounding error."""
        command = super().limit(previous, target, state, max_effort, max_change)
        return clip(command, ca.fmin(previous, -max_effort), ca.fmax(previous, max_effort))


DRIVES: dict[str, type[Drive]] = {"effort": EffortDrive}


def build_drive(robot: Robot, config: Config) -> Drive:
    mode = config.drive.mode
    if mode not in DRIVES:
        raise ConfigError(f"drive.mode takes one of {', '.join(DRIVES)}, not {mode!r}.")
    return DRIVES[mode](robot, config)
