"""What the controller tells the planner, the estimator and the watchdog at each tick."""

from enum import IntEnum

import numpy as np

from lqbr_control.kernels.layout import Layout
from lqbr_control.messages.message import Message, Scalar
from lqbr_control.models.robot import Robot


class Mode(IntEnum):
    """The controller's state as users see it. Recordings hold these numbers."""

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


def trust_layout(robot: Robot) -> Layout:
    """What the monitor has found out about the drive. `tracking.trust.Trust` explains each."""
    return Layout(
        adds_gravity=1, adds_payload=1, jumped=robot.nq, reversed=robot.nu, softened=robot.nu
    )


def report_layout(robot: Robot) -> Layout:
    """The fields of a `Report`, which explains each."""
    nq, nu = robot.nq, robot.nu
    servo_fields = ("setpoint", "following_error", "servo_lag", "servo_compliance")
    layout = Layout(
        time=1,
        mode=1,
        epoch=1,
        arming=1,
        position=nq,
        velocity=nq,
        disturbance=nq,
        command=robot.command_size,
        applied=nu,
        residual=nq,
        outside=nq,
        **dict.fromkeys(servo_fields if robot.has_servo else (), nu),
        load=nu,
        **trust_layout(robot).sizes,
        driven=1,
    )
    layout.group("state", "position", "velocity")
    layout.group("computed", "position", "load")  # by the control law, in one piece
    layout.group("trust", "adds_gravity", "softened")
    return layout


class Report(Message):
    """The controller's account of one tick. Efforts are in N m or N, and positions in rad or m.

    Behind a servo, the driven joints' state and effort are those of the model that it is made to
    follow. `fields` then also has its `setpoint`, the `following_error` that its model does not
    explain, and the `servo_lag` and `servo_compliance` that have been learned, each (nu,).
    """

    time = Scalar(float)  # s: the stamp of the joint state that it answers
    mode = Scalar(Mode)
    epoch = Scalar(int)  # changes whenever control is lost, so that earlier plans are void
    arming = Scalar(int)  # changes whenever the controller is armed
    driven = Scalar(bool)  # whether the drive is applying `command`, be it new or left standing

    def __init__(self, robot: Robot) -> None:
        super().__init__(report_layout(robot))
        fields = self.fields
        # The state (q, v) that the command was computed from, shape (2 nq,), and its halves.
        self.state: np.ndarray = fields.state
        self.position: np.ndarray = fields.position
        self.velocity: np.ndarray = fields.velocity
        # The effort that the model does not explain, each (nq,). `disturbance` is the part that
        # counts as model error and is cancelled. `outside` is what lies beyond those bounds.
        self.disturbance: np.ndarray = fields.disturbance
        self.outside: np.ndarray = fields.outside
        # What the drive is sent, as `drives.py` lays it out, and the effort (nu,) that this puts on
        # the joints, with any gravity that the drive adds.
        self.command: np.ndarray = fields.command
        self.applied: np.ndarray = fields.applied
        # The measured positions less `position`. Identification needs the measurement itself,
        # because the estimate already contains the model.
        self.residual: np.ndarray = fields.residual
        # The effort that holds the robot still, beyond the configured model's gravity: (nu,).
        self.load_effort: np.ndarray = fields.load
        self.trust: np.ndarray = fields.trust

    def _is_valid(self, numbers: np.ndarray) -> bool:
        mode = numbers[self.layout.columns["mode"].start]
        return super()._is_valid(numbers) and 0 <= mode < len(Mode)
