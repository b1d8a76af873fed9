"""What the controller tells the planner, the estimator and the watchdog at each tick."""

from enum import IntEnum

import numpy as np

from lqbr_control.messages.layout import Message, Scalar
from lqbr_control.models.robot import Robot


class Mode(IntEnum):
    """Recordings hold these numbers."""

    DISARMED = 0  # silent
    SUPERSEDED = 1  # silent, while the watchdog holds the robot
    ACTIVE = 2  # follows plans
    HOLDING = 3  # has no plan, and resumes with the next
    FAULT = 4  # in the safe state until it is armed again
    RELEASING = 5  # sends, without feedback, the command that is to be left standing
    STOPPING = 6  # brings the robot to rest, in order to disarm

    def __str__(self) -> str:
        return self.name.lower()


ARMED = frozenset({Mode.ACTIVE, Mode.HOLDING})
COMMANDING = ARMED | {Mode.FAULT, Mode.RELEASING, Mode.STOPPING}


class Report(Message):
    time = Scalar(float)
    mode = Scalar(Mode)
    epoch = Scalar(int)  # changes whenever control is lost, so that earlier plans are void
    arming = Scalar(int)  # changes whenever the controller is armed
    driven = Scalar(bool)  # whether the drive is applying `command`, be it new or left standing

    def __init__(self, robot: Robot) -> None:
        nq, nu = robot.nq, robot.nu
        super().__init__(
            time=1,
            mode=1,
            epoch=1,
            arming=1,
            state=2 * nq,
            disturbance=nq,
            command=nu,
            applied=nu,
            residual=nq,
            outside=nq,
            load=nu,
            adds_gravity=1,
            adds_payload=1,
            reversed=nu,
            softened=nu,
            driven=1,
        )
        self.state = self.field("state")
        # The effort that the model does not explain: its bounded error, and what lies beyond.
        self.disturbance, self.outside = self.field("disturbance"), self.field("outside")
        # `applied` is the command plus the gravity that the drive adds.
        self.command, self.applied = self.field("command"), self.field("applied")
        # The measured positions less the state's: identification must not see the model's echo.
        self.residual = self.field("residual")
        # The effort that holds the robot still, beyond the configured model's gravity.
        self.load_effort = self.field("load")
        # What the monitor has found out about the drive; see `Trust`.
        self.trust = self.field("adds_gravity", "softened")

    def _is_valid(self, numbers: np.ndarray) -> bool:
        return super()._is_valid(numbers) and 0 <= numbers[self.columns["mode"].start] < len(Mode)
