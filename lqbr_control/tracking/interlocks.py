"""What prevents arming, and which live changes a commanding controller refuses.

Each `*_blocker` returns its reason against arming, or None. Each `check_*` raises a ConfigError.
"""

import numpy as np

from lqbr_control.errors import ConfigError
from lqbr_control.messages.estimate import Sensor
from lqbr_control.models.limits import Limits
from lqbr_control.models.robot import Robot
from lqbr_control.tracking.diagnosis import name_joints
from lqbr_control.tracking.tick_clock import TickClock
from lqbr_control.tracking.trust import Trust

MAX_STATE_INTERVAL = 2.5  # periods of controller.rate


def drive_blocker(robot: Robot, limits: Limits, trust: Trust, gravity_stated: bool) -> str | None:
    try:
        limits.check_efforts_known(robot)
    except ConfigError as error:
        return str(error)
    if not gravity_stated:
        return "State robot.adds_gravity: true if the drive compensates gravity, else false."
    if trust.gravity_is_misstated:
        return "The robot has shown robot.adds_gravity to be wrong: correct it, and restart."
    if trust.reversed.any():
        joints = name_joints(robot.actuated_names, trust.reversed)
        return f"The motor or the encoder of {joints} is reversed: correct that, and restart."
    return None


def emergency_stop_blocker(latched: bool) -> str | None:
    return "The emergency stop is latched: reset it first." if latched else None


def plan_blocker(has_policy: bool) -> str | None:
    return None if has_policy else "There is no valid plan yet: check the policy server."


def state_blocker(clock: TickClock, sensors: np.ndarray, now: float) -> str | None:
    if not clock.is_fresh(now) or sensors.max() >= Sensor.MISSING:
        return "There is no fresh state of every joint: check the topic and the estimator."
    if clock.state_interval > MAX_STATE_INTERVAL * clock.period:
        return (
            f"Joint states arrive at {1 / clock.state_interval:.0f} Hz, but controller.rate is "
            f"{1 / clock.period:.0f}: use the driver's fast topic, or lower the rate."
        )
    return None


def pose_blocker(robot: Robot, limits: Limits, weight: np.ndarray) -> str | None:
    if not (weak := _too_weak(robot, limits, weight)).any():
        return None
    return (
        f"The effort limit of {name_joints(robot.actuated_names, weak)} cannot hold this pose: "
        "raise it, or if the joint is meant to swing, name it in robot.swinging."
    )


def check_effort_limits(robot: Robot, old: Limits, new: Limits, holding: np.ndarray) -> None:
    """`holding` is the effort that keeps the robot where it is."""
    if (weak := _too_weak(robot, new, holding) & (new.effort < old.effort)).any():
        raise ConfigError(
            f"limits.effort would drop {name_joints(robot.actuated_names, weak)}: holding this "
            f"pose takes {', '.join(f'{abs(effort):.3g}' for effort in holding[weak])}."
        )


def check_state_timeout(clock: TickClock, timeout: float) -> None:
    if timeout < min(1.5 * clock.state_interval, clock.timeout):
        raise ConfigError(
            f"Joint states come every {clock.state_interval:.3g} s, so they would all count as "
            "lost: raise controller.state_timeout."
        )


def _too_weak(robot: Robot, limits: Limits, efforts: np.ndarray) -> np.ndarray:
    """A joint that swings need not carry its own weight."""
    return (np.abs(efforts) > limits.effort) & ~robot.unguarded[robot.actuated]
