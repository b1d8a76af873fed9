"""What the estimator hands the controller for each joint state."""

from enum import IntEnum

import numpy as np

from lqbr_control.kernels.layout import Layout
from lqbr_control.messages.message import Message, Scalar
from lqbr_control.models.robot import Robot


class Sensor(IntEnum):
    """What is known of one joint's readings. From MISSING on, its position is not known."""

    GOOD = 0
    WRONG_VELOCITY = 1  # it disagrees with the positions, which stand in for it
    MISSING = 2
    FROZEN = 3  # one position is repeated while the joint moves
    JUMPED = 4  # further than any joint moves between two readings


def estimate_layout(robot: Robot) -> Layout:
    """The fields of an `Estimate`, which explains each."""
    nq = robot.nq
    layout = Layout(time=1, position=nq, velocity=nq, disturbance=nq, residual=nq, sensors=nq)
    if robot.has_servo:  # one count of each encoder, as far as it has shown
        layout = layout.extended(resolution=nq)
    layout.group("state", "position", "velocity")
    layout.group("mean", "position", "disturbance")  # the Kalman filter's state
    return layout


class Estimate(Message):
    """The robot's state at the moment at which a command that is sent now will act.

    Each array has an entry per joint, except `state`, which is (q, v).
    """

    time = Scalar(float)  # s: the reading's stamp

    def __init__(self, robot: Robot) -> None:
        super().__init__(estimate_layout(robot))
        fields = self.fields
        self.state: np.ndarray = fields.state
        self.position: np.ndarray = fields.position
        self.velocity: np.ndarray = fields.velocity
        self.disturbance: np.ndarray = fields.disturbance  # all effort that the model lacks
        self.residual: np.ndarray = fields.residual  # the measured positions less `position`
        self.sensors: np.ndarray = fields.sensors  # a Sensor for each joint
