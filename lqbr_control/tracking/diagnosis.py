"""Turns the monitor's findings into what can still be trusted, and into a fault's words."""

import numpy as np

from lqbr_control.messages.estimate import Sensor
from lqbr_control.messages.report import Report
from lqbr_control.models.robot import Robot
from lqbr_control.tracking.law import ControlLaw
from lqbr_control.tracking.trust import Trust

SOFTENING = 0.25  # the fraction of a shaking joint's rotor inertia that is kept, each time
STUCK_TIME = 0.3  # s without any motion, from which the whole robot counts as stuck
GIVING_WAY_SPEED = 0.05  # rad/s along an outside effort
CREEPING_SPEED = 0.02  # rad/s away from a servo's setpoint
LIMP_TOLERANCE = 0.25  # of the applied effort, within which the unexplained effort cancels it

STUCK = (
    "the robot is blocked, its brakes are on, the commands reach nothing, or the readings are "
    "frozen"
)
SENSOR_FAULTS = {
    Sensor.WRONG_VELOCITY: "the velocity of {} disagrees with the positions, which now stand in "
    "for it: check the driver, or unset estimator.use_velocity",
    Sensor.MISSING: "the position of {} is missing or invalid: check the encoder and the driver",
    Sensor.FROZEN: "the position of {} is frozen: the driver repeats an old reading",
    Sensor.JUMPED: "the position of {} jumped: check the encoder, and estimator.position_noise",
}


def name_joints(names: list[str], mask: np.ndarray) -> str:
    """Such as "joints 'elbow', 'wrist'"."""
    chosen = [repr(name) for name, wanted in zip(names, mask, strict=True) if wanted]
    return f"{'joints' if len(chosen) > 1 else 'joint'} {', '.join(chosen)}"


def sensor_faults(robot: Robot, before: np.ndarray, now: np.ndarray) -> list[str]:
    """What has gone wrong between two values of `Estimate.sensors`."""
    found = {cause: (now == cause) & (before < cause) for cause in SENSOR_FAULTS}
    return [
        SENSOR_FAULTS[cause].format(name_joints(robot.joint_names, joints))
        for cause, joints in found.items()
        if joints.any()
    ]


class Diagnosis:
    """Finds the cause of the monitor's alarm in the control law's outputs."""

    def __init__(self, robot: Robot, law: ControlLaw, report: Report, trust: Trust) -> None:
        self._robot, self._law, self._report, self._trust = robot, law, report, trust

    def alarm(self) -> str:
        """Return the likeliest cause, and correct `trust` for it. Particular causes come first."""
        robot, outputs = self._robot, self._law.outputs
        if outputs.hold_is_not_finite.item():
            self._law.inputs.parameters[:] = robot.dynamics.parameters.values()
            self._law.forget_efforts()
            return "the plan's model gave efforts that are not finite"
        if cause := self._following_fault() if robot.has_servo else self._effort_fault():
            return cause
        if outputs.too_fast.any():
            joints = name_joints(robot.joint_names, outputs.too_fast)
            return f"{joints} moves far faster than its goal"
        joint = outputs.tracking_error.argmax()
        return (
            f"the tracking error of joint {robot.joint_names[joint]!r} reached "
            f"{outputs.tracking_error[joint]:.3g}"
        )

    def _following_fault(self) -> str | None:
        """What a position or velocity drive has shown, if anything."""
        robot, outputs = self._robot, self._law.outputs
        motor = outputs.contact_ratio.argmax()
        if outputs.contact_ratio[motor] <= 1:
            return None
        joint, error = robot.actuated[motor], outputs.following_error[motor]
        name = robot.joint_names[joint]
        size = f"{1000 * abs(error):.1f} {'mm' if robot.slides[joint] else 'mrad'}"
        if outputs.still_for.item() > STUCK_TIME:
            return (
                f"joint {name!r} does not move when it is {size} off, nor does any other: {STUCK}"
            )
        if outputs.measured_velocity[motor] * np.sign(error) > -CREEPING_SPEED:
            return (
                f"joint {name!r} is blocked, has touched something, or has a frozen reading, and "
                f"is {size} off: if not, state robot.servo_gain, or raise safety.following_error"
            )
        takes_velocities = robot.drive.interfaces == ("velocity",)
        return (
            f"joint {name!r} moves away from its command, by {size}: it is pushed, or its motor "
            "has failed or turns the wrong way"
            + (", or it needs robot.servo_creeps" if takes_velocities else "")
        )

    def _effort_fault(self) -> str | None:
        """What an effort or impedance drive has shown, if anything."""
        robot, outputs, trust = self._robot, self._law.outputs, self._trust
        if (runaway := outputs.reversed[robot.actuated] > 0).any():
            # If this is wrong, the joint runs away again, and gets its own sign back.
            trust.reversed[runaway] = 1 - trust.reversed[runaway]
            self._law.forget_efforts()
            return (
                f"{name_joints(robot.actuated_names, runaway)} moves against its command, and is "
                "now held with the other sign: its motor or its encoder is reversed"
            )
        if (shaking := (outputs.shaking * ~robot.unguarded)[robot.actuated] > 0).any():
            trust.softened[shaking] = 1 - SOFTENING * (1 - trust.softened[shaking])
            return (
                f"{name_joints(robot.actuated_names, shaking)} is shaking: robot.rotor_inertia is "
                "too high for it, robot.delay is too low, or the cost's weights are too stiff"
            )
        if outputs.contact_ratio.max() > 1:
            return self._outside_effort(int(outputs.contact_ratio.argmax()))
        return None

    def _outside_effort(self, joint: int) -> str:
        robot, outputs = self._robot, self._law.outputs
        name, effort = robot.joint_names[joint], outputs.unexplained[joint]
        size = f"{abs(effort):.3g} {'N' if robot.slides[joint] else 'N m'}"
        if outputs.still_for.item() > STUCK_TIME:
            return f"joint {name!r} does not move under {size}, nor does any other: {STUCK}"
        if self._report.velocity[joint] * np.sign(effort) < GIVING_WAY_SPEED:
            return (
                f"joint {name!r} is blocked, or has touched something, with {size}: if nothing is "
                "in the way, state its friction or its payload"
            )
        applied = outputs.filtered_applied[joint]
        if abs(effort + applied) < LIMP_TOLERANCE * abs(applied):
            return (
                f"joint {name!r} gives way: it is pushed with {size}, or its motor delivers none "
                "of its effort"
            )
        return (
            f"joint {name!r} is pushed with {size}: if that is a load, declare it in "
            "robot.payload_mass or uncertain.payload_mass"
        )
