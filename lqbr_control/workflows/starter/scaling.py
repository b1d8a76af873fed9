"""Scales a pose, the weights and the horizon to a robot's inertia and limits."""

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.config import schema
from lqbr_control.models.robot import Robot
from lqbr_control.models.statics import Statics
from lqbr_control.reference.motion import SPEED_UP_TIME, Motion
from lqbr_control.reference.moves import SPEED_FRACTION
from lqbr_control.workflows.starter.draft import Draft, listed

MOVE, SLIDE, TILT = 0.3, 0.1, 0.05  # the first run's step in rad and m, and a passive joint's
CLEARANCE = 0.7  # rad or m from the limits, where the range allows: room for two moves
EASY_LOAD = 0.6  # share of an effort limit that holding a pose may take
SLOWEST = 0.01  # rad/s
POSITION_WEIGHT = 100.0
BANDWIDTH, MAX_BANDWIDTH = 20.0, 60.0  # rad/s: usual, and the most against friction
STICKING_ERROR, SATURATING_ERROR = 0.005, 0.05  # rad or m


def rounded(values: ArrayLike, digits: int = 2) -> np.ndarray:
    return np.vectorize(lambda value: float(f"{value:.{digits}g}"))(values)


def fill_effort_limits(draft: Draft, robot: Robot) -> None:
    unknown = np.isinf(robot.effort_limit)
    if not unknown.any():
        return
    statics = Statics(robot)
    heaviest = np.abs(statics.load(statics.poses(200))).max(axis=0)
    inertia = np.diag(robot.mass_matrix(robot.home))
    enough = 1.5 * heaviest + 20 * inertia + 2 * (robot.damping + robot.friction)
    limits = np.where(unknown, rounded(enough[robot.actuated]), robot.effort_limit)
    names = [name for name, lacks in zip(robot.actuated_names, unknown, strict=True) if lacks]
    draft.set("robot.effort_limit", limits)
    draft.guess(
        "robot.effort_limit",
        f"the URDF gives no effort limit for {listed(names)}. These can lift the robot; put the "
        "motors' own before you use hardware.",
    )


def scale(draft: Draft, robot: Robot) -> None:
    statics = Statics(robot)
    if robot.fully_actuated:
        start, goal = _first_move(robot, statics)
        draft.set("goal.position", goal, "A short move, clear of the limits. Put your own.")
        _scale_tracking(draft, robot, goal)
        speed = np.minimum(_scale_speed(draft, robot, statics, goal), robot.velocity_limit)
        # Long enough for twice this move, and then to settle.
        rest = np.stack([start, 0 * start, 0 * start])
        duration = 4 + round(
            Motion.approach(0, rest, 2 * goal - start, SPEED_FRACTION * speed).end_time
        )
    else:
        goal = np.clip(statics.balanced(_clear_pose(robot)).round(4), robot.lower, robot.upper)
        start = goal.copy()
        start[statics.passive] += TILT * np.where(goal > robot.upper - TILT, -1, 1)[statics.passive]
        start = np.clip(start.round(4), robot.lower, robot.upper)
        draft.set("goal.position", goal + 0.0)
        topples = np.diag(statics.slope(goal))[statics.passive].min() < 0
        draft.guess(
            "goal.position",
            "balancing upright." if topples else "hanging. To balance, set the upright pose.",
        )
        _scale_balancing(draft, robot, goal, statics.fastest_rate(goal))
        duration = 10
    # An iteration's work grows with the cube of the joints.
    draft.set("mpc.rate", 200.0 if robot.nq <= 8 else 100.0 if robot.nq <= 16 else 50.0)
    draft.set("simulation.start", start + 0.0)
    draft.set("simulation.duration", float(duration))


def _clearance(robot: Robot) -> np.ndarray:
    return np.minimum(CLEARANCE, (robot.upper - robot.lower) / 2)


def _clear_pose(robot: Robot, near: np.ndarray | float = 0.0) -> np.ndarray:
    pose = np.clip(near, robot.lower + _clearance(robot), robot.upper - _clearance(robot))
    return np.where(_clearance(robot) > 0.05, pose.round(2), pose)


def _first_move(robot: Robot, statics: Statics) -> tuple[np.ndarray, np.ndarray]:
    """From the pose nearest zero that is easy to hold, or else the easiest."""
    step = np.minimum(np.where(robot.slides, SLIDE, MOVE), _clearance(robot) / 2)
    poses = statics.poses(500)
    poses = _clear_pose(robot, np.vstack([0 * step, poses[np.abs(poses).sum(axis=1).argsort()]]))
    loads = [statics.load(poses + steps * step)[:, robot.actuated] for steps in (-1, 0, 1, 2)]
    shares = (np.abs(loads) / robot.effort_limit).max(axis=(0, 2))
    start = poses[np.maximum(shares, EASY_LOAD).argmin()]
    return start, (start + rounded(step)).round(6)


def _scale_speed(draft: Draft, robot: Robot, statics: Statics, pose: np.ndarray) -> float:
    """Slow the moves of a robot whose motors could not speed all of its joints up at once."""
    spare = robot.effort_limit - (np.abs(statics.load(pose)) + robot.friction)[robot.actuated]
    spare = np.maximum(spare, 0.05 * robot.effort_limit)
    inertia = np.abs(robot.mass_matrix(pose)).sum(axis=1)
    per_speed = (inertia / SPEED_UP_TIME + robot.damping)[robot.actuated]
    speed = max(float(rounded(np.min(spare / per_speed))), SLOWEST)
    for key in ("goal.speed", "simulation.goal_speed"):
        if speed < schema.KEYS[key].default:
            draft.set(key, speed, "The motors could not keep up with a faster move.")
    return min(speed, schema.KEYS["simulation.goal_speed"].default)


def _inertias(robot: Robot, pose: np.ndarray) -> np.ndarray:
    """What each joint feels: between its inertia with the others held, and with them free."""
    mass = robot.mass_matrix(pose)
    held = np.diag(mass)
    free = 1 / np.diag(np.linalg.inv(mass + np.diag(1e-3 * held)))  # two axes may line up
    return np.sqrt(held * free)


def _scale_tracking(draft: Draft, robot: Robot, pose: np.ndarray) -> None:
    """A regulator's stiffness is about sqrt(position weight / effort weight)."""
    inertia = _inertias(robot, pose)
    against_friction = np.minimum(robot.friction / STICKING_ERROR, inertia * MAX_BANDWIDTH**2)
    stiffness = np.maximum(inertia * BANDWIDTH**2, against_friction) + robot.damping * BANDWIDTH
    stiffness = np.minimum(stiffness[robot.actuated], robot.effort_limit / SATURATING_ERROR)
    _set_weights(draft, stiffness, BANDWIDTH)
    draft.set("mpc.horizon", 40, "Looks 0.4 s ahead, several times the joints' response.")
    draft.set("mpc.dt", 0.01)


def _scale_balancing(draft: Draft, robot: Robot, pose: np.ndarray, rate: float) -> None:
    """A robot that swings is driven at its own pace, which is all that its passive joints allow."""
    rate = float(np.clip(rate, 2.0, 50.0))
    stiffness = np.diag(robot.mass_matrix(pose)) * rate**2 + robot.friction / TILT
    _set_weights(draft, np.minimum(stiffness[robot.actuated], robot.effort_limit / MOVE), 2 * rate)
    draft.set("mpc.horizon", 100, f"Looks about a swing ahead, at {rate:.2g} rad/s.")
    draft.set("mpc.dt", rounded(min(0.08 / rate, 0.02), 1))


def _set_weights(draft: Draft, stiffness: np.ndarray, bandwidth: float) -> None:
    effort = np.clip(POSITION_WEIGHT / stiffness**2, 1e-12, 1e9)
    draft.set("cost.position", POSITION_WEIGHT, "More is stiffer.")
    draft.set("cost.velocity", rounded(2 * POSITION_WEIGHT / bandwidth**2), "More is calmer.")
    draft.set("cost.effort", rounded(effort), "For each driven joint, from its inertia and limit.")
