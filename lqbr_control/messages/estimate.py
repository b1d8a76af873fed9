"""What the estimator hands the controller for each joint state."""

from enum import IntEnum

from lqbr_control.messages.layout import Message, Scalar
from lqbr_control.models.robot import Robot


class Sensor(IntEnum):
    """What is known of one joint's readings. From MISSING on, its position is not known."""

    GOOD = 0
    WRONG_VELOCITY = 1  # it disagrees with the positions, which stand in for it
    MISSING = 2
    FROZEN = 3  # one position is repeated while the joint moves
    JUMPED = 4  # further than any joint moves between two readings


class Estimate(Message):
    """The state is for the moment at which a command sent now will act."""

    time = Scalar(float)  # the reading's stamp

    def __init__(self, robot: Robot) -> None:
        nq = robot.nq
        super().__init__(time=1, position=nq, velocity=nq, disturbance=nq, residual=nq, sensors=nq)
        self.position, self.velocity = self.field("position"), self.field("velocity")
        self.state = self.field("position", "velocity")
        self.disturbance = self.field("disturbance")  # all effort that the model does not explain
        self.residual = self.field("residual")  # the measured positions less these
        self.sensors = self.field("sensors")  # a Sensor for each joint
