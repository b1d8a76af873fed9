"""Turns the monitor's findings into what can still be trusted, and into a fault's words."""

import numpy as np

from lqbr_control.messages.estimate import Sensor
from lqbr_control.messages.report import Report
from lqbr_control.models.robot import Robot
from lqbr_control.tracking.law import ControlLaw
from lqbr_control.tracking.trust import Trust

# Gravity is judged in the first moments after arming in which anything is unexplained [s]. A
# hypothesis must fit for a while [s], and leave no more than this share of its effort unexplained.
GRAVITY_WINDOW, GRAVITY_PATIENCE, GRAVITY_MISFIT = 1.0, 0.012, 0.3
# What begins later than this after arming [s] is likelier a bump, and must fit for this long [s].
LATE, LATE_PATIENCE = 0.3, 0.25
GRAVITY_PERIOD = 0.004  # s between looks
SOFTENING = 0.25  # what is left of a shaking joint's rotor inertia, each time
STUCK_TIME = 0.3  # s

SENSOR_FAULTS = {
    Sensor.WRONG_VELOCITY: "the velocity of {} disagrees with the positions, which now stand in "
    "for it: check the driver, or unset estimator.use_velocity",
    Sensor.MISSING: "the position of {} is missing or invalid: check the encoder and the driver",
    Sensor.FROZEN: "the position of {} is frozen: the driver repeats an old reading",
    Sensor.JUMPED: "the position of {} jumped: check the encoder, and estimator.position_noise",
}


def listed(names: list[str], mask: np.ndarray) -> str:
    chosen = [repr(name) for name, wanted in zip(names, mask, strict=True) if wanted]
    return f"joint{'s' * (len(chosen) > 1)} {', '.join(chosen)}"


def sensor_faults(robot: Robot, before: np.ndarray, now: np.ndarray) -> list[str]:
    """What has gone wrong between two `Estimate.sensors`."""
    found = {cause: (now == cause) & (before < cause) for cause in SENSOR_FAULTS}
    return [
        SENSOR_FAULTS[cause].format(listed(robot.joint_names, joints))
        for cause, joints in found.items()
        if joints.any()
    ]


class Diagnosis:
    """Reads the control law's outputs. Each method may change `trust`, and returns a fault."""

    def __init__(self, robot: Robot, law: ControlLaw, report: Report, trust: Trust) -> None:
        self._robot, self._law, self._report, self._trust = robot, law, report, trust
        self.gravity_time_left = 0.0
        self._armed_at = self._next_look = self._fitted_for = 0.0

    def begin(self, time: float) -> None:
        """On arming, which is the user's word that what was wrong has been mended."""
        self._trust.softened[:], self._armed_at = 0.0, time
        self.gravity_time_left, self._next_look = GRAVITY_WINDOW, GRAVITY_WINDOW

    def alarm(self) -> str:
        """The likeliest cause of the monitor's alarm: the more particular ones come first."""
        robot, outputs, trust = self._robot, self._law.outputs, self._trust
        if outputs.broken.item():
            self._law.inputs.parameters[:] = robot.dynamics.parameters.values()
            self._law.forget_efforts()
            return "the plan's model gave efforts that are not finite"
        if (runaway := outputs.runs_away[robot.actuated] > 0).any():
            # If this is wrong, the joint runs away again, and gets its own sign back.
            trust.reversed[runaway] = 1 - trust.reversed[runaway]
            self._law.forget_efforts()
            return (
                f"{listed(robot.actuated_names, runaway)} moves against its command, and is now "
                "held with the other sign: its motor or its encoder is reversed"
            )
        if (shaking := (outputs.shaking * ~robot.unguarded)[robot.actuated] > 0).any():
            trust.softened[shaking] = 1 - SOFTENING * (1 - trust.softened[shaking])
            return (
                f"{listed(robot.actuated_names, shaking)} is shaking: robot.rotor_inertia is too "
                "high for it, or robot.delay too low"
            )
        if outputs.outside_share.max() > 1:
            return self._outside_effort(int(outputs.outside_share.argmax()))
        if outputs.too_fast.any():
            return f"{listed(robot.joint_names, outputs.too_fast)} moves far faster than its goal"
        joint = outputs.tracking_error.argmax()
        return (
            f"the tracking error of joint {robot.joint_names[joint]!r} reached "
            f"{outputs.tracking_error[joint]:.3g}"
        )

    def _outside_effort(self, joint: int) -> str:
        robot, outputs = self._robot, self._law.outputs
        name, effort = robot.joint_names[joint], outputs.unexplained[joint]
        size = f"{abs(effort):.3g} {'N' if robot.slides[joint] else 'N m'}"
        applied, speed = outputs.filtered_applied[joint], self._report.state[robot.nq + joint]
        if outputs.still_for.item() > STUCK_TIME:
            return (
                f"joint {name!r} does not move under {size}, nor does any other: the robot is "
                "blocked, its brakes are on, the commands reach nothing, or the readings are frozen"
            )
        if speed * effort < 0.05 * abs(effort):  # it does not give way to the effort
            return (
                f"joint {name!r} is blocked, or has touched something, with {size}: if nothing is "
                "in the way, state its friction or its payload"
            )
        if abs(effort + applied) < 0.25 * abs(applied):
            return f"joint {name!r} gives way as if its motor delivered none of its {size}"
        return (
            f"joint {name!r} is pushed with {size}: if that is a load, declare it in "
            "robot.payload_mass or uncertain.payload_mass"
        )

    def check_gravity(self, dt: float) -> str | None:
        """If the drive does not add the gravity that it is thought to, believe the opposite."""
        self.gravity_time_left -= dt
        if self.gravity_time_left > self._next_look:
            return None
        self._next_look = self.gravity_time_left - GRAVITY_PERIOD + 1e-9
        outputs, trust = self._law.outputs, self._trust
        # With the other answer, the robot would feel this much more effort than it is thought to.
        if_payload = (1 - 2 * trust.adds_payload) * outputs.payload_gravity
        if_gravity = (1 - 2 * trust.adds_gravity) * (
            outputs.link_gravity + trust.adds_payload * outputs.payload_gravity
        )
        if self._fits(if_gravity) and self._beats_a_payload(if_gravity):
            belief = trust.adds_gravity
        elif trust.payload_is_open and self._fits(if_payload):
            belief = trust.adds_payload
        else:
            self._fitted_for = 0.0
            return None
        self._fitted_for += max(GRAVITY_PERIOD, dt)
        # Wrong gravity is there from the start, while a growing push only passes through it.
        patience = LATE_PATIENCE if self._report.time - self._armed_at > LATE else GRAVITY_PATIENCE
        if self._fitted_for < max(patience, (GRAVITY_WINDOW - self.gravity_time_left) / 2):
            return None
        belief[0], self._fitted_for = 1 - belief.item(), 0.0
        self._law.forget_efforts()
        if belief is trust.adds_payload:
            return None
        if trust.adds_gravity.item():
            return "gravity is counted twice, since the drive adds it: set robot.adds_gravity true"
        return "the drive adds no gravity: set robot.adds_gravity false"

    def _in_frictions(self, effort: np.ndarray) -> np.ndarray:
        """Efforts (nu,) in units of each joint's friction, which is how well they are known."""
        return effort / self._law.outputs.friction[self._robot.actuated]

    def _misfit(self, effort: np.ndarray) -> float:
        outputs, driven = self._law.outputs, self._robot.actuated
        error = outputs.unexplained[driven] - outputs.risen[driven] * effort
        return float(np.linalg.norm(self._in_frictions(error)))

    def _size(self, effort: np.ndarray) -> float:
        risen = self._law.outputs.risen[self._robot.actuated]
        return float(np.linalg.norm(self._in_frictions(risen * effort)))

    def _fits(self, effort: np.ndarray) -> bool:
        return self._misfit(effort) < GRAVITY_MISFIT * self._size(effort)

    def _beats_a_payload(self, effort: np.ndarray) -> bool:
        """A mass at the tool, or a hand, can weigh on the joints much as the arm itself does."""
        outputs, driven = self._law.outputs, self._robot.actuated
        unit = outputs.unit_weight[driven]
        pattern = self._in_frictions(outputs.risen[driven] * unit)
        mass = (
            pattern @ self._in_frictions(outputs.unexplained[driven]) / (pattern @ pattern + 1e-12)
        )
        plausible = 0 < mass < self._law.inputs.heaviest_payload.item()
        benefit = 0.0 if plausible else GRAVITY_MISFIT / 3 * self._size(effort)
        return self._misfit(effort) < self._misfit(mass * unit) + benefit
