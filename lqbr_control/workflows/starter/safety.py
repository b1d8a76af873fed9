"""States what keeps the robot when it stops, which joints swing, and a guess of its rotors."""

import numpy as np

from lqbr_control.models.robot import Robot
from lqbr_control.models.statics import Statics
from lqbr_control.workflows.starter.draft import Draft
from lqbr_control.workflows.starter.scaling import rounded

# A motor's inertia at its joint is T (effort limit / velocity limit), whatever its gear ratio. On
# geared arms, T [s] is from about this to five times as much. A guess must be low: gains for too
# light a joint are only soft, while those for too heavy a one shake it.
MOTOR_TIME_CONSTANT = 0.02
USUAL_SPEED = 3.0  # rad/s, where the URDF's limit is missing or far off
SPEED_RANGE = 1.0, 6.0
# No guess exceeds this share of the arm's own inertia, since many effort limits are placeholders.
ARM_SHARE = 0.15
MIN_JOINTS = 3  # fewer are seldom a geared arm


def guess_rotors(draft: Draft, robot: Robot) -> None:
    if robot.rotor_inertia.any() or not robot.fully_actuated or robot.nq < MIN_JOINTS:
        return
    effort = robot.dynamics.selection.full() @ robot.effort_limit
    speed = np.where(np.isfinite(robot.velocity_limit), robot.velocity_limit, USUAL_SPEED)
    turns = ~robot.slides
    arm = max((np.diag(robot.mass_matrix(q)) * turns).max() for q in Statics(robot).poses(50))
    rotors = np.minimum(
        MOTOR_TIME_CONSTANT * effort / np.clip(speed, *SPEED_RANGE), ARM_SHARE * arm
    )
    if not (rotors * turns).any():
        return
    draft.set("robot.rotor_inertia", rounded(rotors * turns))
    draft.guess(
        "robot.rotor_inertia",
        "the URDF has no motors, so these are for a typical geared arm. Put the true ones, or 0 "
        "for direct drives and for a simulator that has none.",
    )


def state_fallback(draft: Draft, robot: Robot) -> None:
    if swinging := [
        name for name in robot.actuated_names if robot.swings[robot.joint_names.index(name)]
    ]:
        draft.set("robot.swinging", swinging, "Too weak to lift its load, it has to swing it up.")
    else:
        draft.set("robot.swinging", "", "No driven joint may swing to its goal. Passive ones do.")
    if robot.swings.any():
        draft.set("safety.fallback", "regulator", "Near its goal, a stopped robot keeps balancing.")
    else:
        draft.set("safety.fallback", "hold", "A stopped robot holds its pose. Or: damp.")
