"""What the controller believes of its drive, as far as the monitor has found it true."""

import numpy as np

from lqbr_control.models.robot import Robot
from lqbr_control.models.settings import RobotSettings


class Trust:
    """Views of the control law's input, which is also a stretch of the report."""

    def __init__(self, numbers: np.ndarray, robot: Robot, settings: RobotSettings) -> None:
        self.numbers, self._stated = numbers, settings
        # Whether the drive compensates the links, and the declared payload.
        self.adds_gravity, self.adds_payload = numbers[:1], numbers[1:2]
        self.reversed = numbers[2 : 2 + robot.nu]  # motors that turn the wrong way
        self.softened = numbers[2 + robot.nu :]  # the share of each rotor that is disbelieved
        self.adds_gravity[0] = bool(settings.adds_gravity)
        # Until it is found out, the payload may sag a little, rather than be lifted twice.
        self.adds_payload[0] = settings.adds_payload is not False

    @property
    def gravity_is_misstated(self) -> bool:
        return bool(self.adds_gravity.item()) != bool(self._stated.adds_gravity)

    @property
    def payload_is_open(self) -> bool:
        """Whether only the robot can tell if its drive compensates the declared payload."""
        stated = self._stated
        return bool(
            stated.adds_payload is None and stated.payload_mass and self.adds_gravity.item()
        )

    @property
    def whole(self) -> bool:
        """Whether every motor does as it is told."""
        return not (self.reversed.any() or self.softened.any() or self.gravity_is_misstated)
