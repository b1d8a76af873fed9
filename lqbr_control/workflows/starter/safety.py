"""States the fallback and the joints that swing, and guesses the rotors' inertia."""

from itertools import compress

import numpy as np

from lqbr_control.models.robot import Robot
from lqbr_control.models.statics import Statics
from lqbr_control.workflows.starter.draft import Draft, rounded

# A motor's inertia at its joint is T (effort limit / velocity limit), whatever its gear ratio. On
# geared arms, T ranges from about this to five times as much. A guess must be low: gains for too
# light a joint are only soft, while those for too heavy a one shake it.
MOTOR_TIME_CONSTANT = 0.02  # s
TYPICAL_SPEED = 3.0  # rad/s, where the URDF has no velocity limit
MIN_SPEED = 1.0  # rad/s: a velocity limit outside these two is taken to be a placeholder
MAX_SPEED = 6.0  # rad/s
MAX_ROTOR = 0.15  # of the arm's largest inertia, since many effort limits are placeholders
MIN_JOINTS = 3  # fewer are seldom a geared arm


def guess_rotors(draft: Draft, robot: Robot) -> None:
    if robot.rotor_inertia.any() or not robot.fully_actuated or robot.nq < MIN_JOINTS:
        return
    turns = ~robot.slides
    if not turns.any():
        return
    effort = np.zeros(robot.nq)
    effort[robot.actuated] = robot.effort_limit
    speed = np.where(np.isfinite(robot.velocity_limit), robot.velocity_limit, TYPICAL_SPEED)
    rotors = MOTOR_TIME_CONSTANT * effort / np.clip(speed, MIN_SPEED, MAX_SPEED)
    arm_inertia = max(np.diag(robot.mass_matrix(q))[turns].max() for q in Statics(robot).poses(50))
    rotors = np.where(turns, np.minimum(rotors, MAX_ROTOR * arm_inertia), 0.0)
    draft.set("robot.rotor_inertia", rounded(rotors))
    draft.guess(
        "robot.rotor_inertia",
        "the URDF describes no motors, so these inertias are those of a typical geared arm. Put in "
        "the true ones, or 0 for direct drives and for a simulator that has none.",
    )


def state_fallback(draft: Draft, robot: Robot) -> None:
    if swinging := list(compress(robot.actuated_names, robot.swings[robot.actuated])):
        comment = "This joint is too weak to lift its load, so it must swing up to its goal."
        draft.set("robot.swinging", swinging, comment)
    else:
        draft.note(
            "robot.swinging",
            "Name a driven joint here only if it is too weak to lift its load and must swing up. "
            "The guards on its speed and tracking error then no longer apply.",
        )
    if robot.swings.any():
        comment = "After a fault or a stop, the robot keeps balancing if it is near its goal."
        draft.set("safety.fallback", "regulator", comment)
    else:
        comment = "After a fault or a stop, the robot holds its pose. With damp, it is only damped."
        draft.set("safety.fallback", "hold", comment)
