"""What the controller tells the planner, the estimator and the watchdog at each tick."""

from enum import IntEnum

import numpy as np

from lqbr_control.models.robot import Robot


class Mode(IntEnum):
    DISARMED = 0  # silent
    SUPERSEDED = 1  # silent, while the watchdog holds the robot
    ACTIVE = 2  # follows plans
    HOLDING = 3  # has no plan, and resumes with the next
    FAULT = 4  # holds until it is armed again
    RELEASING = 5  # ramps to gravity torque

    def __str__(self) -> str:
        return self.name.lower()


COMMANDING = frozenset({Mode.ACTIVE, Mode.HOLDING, Mode.FAULT, Mode.RELEASING})
HEADER = 4


class Report:
    """Views of one flat array, which is also the message: time, mode, epoch, arming, and these."""

    def __init__(self, robot: Robot) -> None:
        ends = np.cumsum([HEADER, 2 * robot.nq, robot.nq, robot.nu, robot.nu, robot.nq])
        self.numbers = np.zeros(ends[-1])
        self.header, self.state, self.disturbance, self.command, self.applied = np.split(
            self.numbers[: ends[4]], ends[:4]
        )  # `applied` is the command plus the gravity that the drive adds
        # The measured positions less the state's: identification must not see the model's echo.
        self.residual = self.numbers[ends[4] :]
        self.estimate = self.numbers[ends[0] : ends[2]]  # state and disturbance
        self.efforts = self.numbers[ends[2] : ends[4]]  # command and applied

    def load(self, numbers: np.ndarray) -> bool:
        """Become this message, unless it is malformed."""
        valid = len(numbers) == len(self.numbers) and bool(np.isfinite(numbers).all())
        if valid := valid and 0 <= numbers[1] < len(Mode):
            self.numbers[:] = numbers
        return valid

    @property
    def time(self) -> float:
        return self.header.item(0)

    @property
    def mode(self) -> Mode:
        return Mode(int(self.header.item(1)))

    @property
    def epoch(self) -> int:
        """Changes whenever control is lost, so that plans made before then are void."""
        return int(self.header.item(2))

    @property
    def arming(self) -> int:
        """Changes whenever the controller is armed."""
        return int(self.header.item(3))
