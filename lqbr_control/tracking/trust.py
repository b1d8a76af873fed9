"""What the controller believes of its drive, as far as the monitor has found it to be true."""

import numpy as np

from lqbr_control.messages.report import trust_layout
from lqbr_control.models.robot import Robot
from lqbr_control.models.settings import RobotSettings


class Trust:
    """Named views of `numbers`, which is an input of the control law and is copied into reports."""

    def __init__(self, numbers: np.ndarray, robot: Robot, settings: RobotSettings) -> None:
        self.numbers, self._stated = numbers, settings
        fields = trust_layout(robot).views(numbers)
        # 1 if the drive compensates the weight of the links, and of the declared payload.
        self.adds_gravity: np.ndarray = fields.adds_gravity
        self.adds_payload: np.ndarray = fields.adds_payload
        # 1 for each joint whose position has jumped, so that its drive may count from elsewhere.
        self.jumped: np.ndarray = fields.jumped
        # 1 for each motor that turns the wrong way.
        self.reversed: np.ndarray = fields.reversed
        # The fraction of each rotor's modelled inertia that is disbelieved, since the joint shook.
        self.softened: np.ndarray = fields.softened
        self.adds_gravity[:] = bool(settings.adds_gravity)
        # Until this is found out, the payload had better sag a little than be lifted twice.
        self.adds_payload[:] = settings.adds_payload is not False

    @property
    def gravity_is_misstated(self) -> bool:
        return bool(self.adds_gravity.item()) != bool(self._stated.adds_gravity)

    @property
    def payload_is_undecided(self) -> bool:
        """Whether only the robot can tell if its drive compensates the declared payload."""
        stated = self._stated
        return bool(
            stated.adds_payload is None and stated.payload_mass and self.adds_gravity.item()
        )

    @property
    def is_intact(self) -> bool:
        """Whether every motor does as it is told."""
        return not (self.reversed.any() or self.softened.any() or self.gravity_is_misstated)
