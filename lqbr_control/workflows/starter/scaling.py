"""Chooses a first move, the weights and the horizon to suit a robot's inertia and limits."""

from itertools import compress

import numpy as np

from lqbr_control.config import schema
from lqbr_control.models.robot import Robot
from lqbr_control.models.statics import Statics
from lqbr_control.reference.motion import SPEED_UP_TIME, Motion, at_rest
from lqbr_control.reference.moves import SPEED_FRACTION
from lqbr_control.workflows.starter.draft import Draft, listed, rounded

FIRST_TURN = 0.3  # rad that a turning joint moves in the first run
FIRST_SLIDE = 0.1  # m that a slider moves in it
FIRST_TILT = 0.05  # rad from its goal at which a passive joint starts
CLEARANCE = 0.7  # rad or m from the limits, where the range allows: room for two moves
EASY_LOAD = 0.6  # of an effort limit, which holding a pose may take
MIN_SPEED = 0.01  # rad/s
SETTLING_TIME = 4  # s that the first run lasts beyond its move
BALANCING_TIME = 10.0  # s that the first run of an underactuated robot lasts
PLANS_PER_LIFETIME = 10  # A new goal's first plan takes several times as long as the others.
POSITION_WEIGHT = 100.0  # 1/rad^2
BANDWIDTH = 20.0  # rad/s
MAX_BANDWIDTH = 60.0  # rad/s, up to which a joint is stiffened against its friction
STICKING_ERROR = 0.005  # rad or m at which feedback should overcome friction
SATURATING_ERROR = 0.05  # rad or m below which feedback should not reach the effort limit


def fill_effort_limits(draft: Draft, robot: Robot) -> None:
    """Guess the missing effort limits: enough for gravity, 20 rad/s^2 and the drag at 1 rad/s."""
    unknown = np.isinf(robot.effort_limit)
    if not unknown.any():
        return
    statics = Statics(robot)
    max_gravity = np.abs(statics.gravity_torque(statics.poses(200))).max(axis=0)
    inertia = np.diag(robot.mass_matrix(robot.home))
    enough = 1.5 * max_gravity + 20 * inertia + 2 * (robot.damping + robot.friction)
    limits = np.where(unknown, rounded(enough[robot.actuated]), robot.effort_limit)
    names = listed(list(compress(robot.actuated_names, unknown)))
    draft.set("robot.effort_limit", limits)
    draft.guess(
        "robot.effort_limit",
        f"the URDF gives no effort limit for {names}. These are enough to lift the robot. Put in "
        "the motors' true limits before you use hardware.",
    )


def scale(draft: Draft, robot: Robot) -> None:
    """Set the goal, the cost, the MPC and the simulated run."""
    if robot.fully_actuated:
        _set_up_tracking(draft, robot)
    else:
        _set_up_balancing(draft, robot)
    rate = _planning_rate(robot)
    draft.set("mpc.rate", rate, "A new plan is made this many times per second.")
    if (lifetime := PLANS_PER_LIFETIME / rate) > schema.KEYS["mpc.lifetime"].default:
        draft.set("mpc.lifetime", lifetime, "A plan is followed for this long if the next is late.")


def _planning_rate(robot: Robot) -> float:
    """An iteration's work grows with the cube of the number of joints."""
    if robot.nq <= 8:
        return 200.0
    return 100.0 if robot.nq <= 16 else 50.0


def _set_up_tracking(draft: Draft, robot: Robot) -> None:
    statics = Statics(robot)
    start, goal = _first_move(robot, statics)
    comment = "This is a short move that stays clear of the limits. Put in your own goal."
    draft.set("goal.position", goal, comment)
    _set_weights(draft, _tracking_stiffness(robot, goal), BANDWIDTH)
    comment = "Each plan looks 0.4 s ahead, which is several times the joints' response time."
    draft.set("mpc.horizon", 40, comment)
    draft.set("mpc.dt", 0.01)
    speed = SPEED_FRACTION * np.minimum(_set_speed(draft, robot, goal), robot.velocity_limit)
    double_move = Motion.approach(0, at_rest(start), 2 * goal - start, speed)
    _set_run(draft, start, SETTLING_TIME + round(double_move.end_time))


def _set_up_balancing(draft: Draft, robot: Robot) -> None:
    """A robot that swings is driven at its natural rate, which is all that passive joints allow."""
    statics, passive = Statics(robot), robot.passive
    goal = np.clip(
        statics.balanced(_clear_pose(robot)).round(4), robot.soft_lower, robot.soft_upper
    )
    draft.set("goal.position", goal + 0.0)  # Adding zero turns -0.0 into 0.0.
    if np.diag(statics.gravity_stiffness(goal))[passive].min() < 0:
        draft.guess("goal.position", "the robot is to balance upright in this pose.")
    else:
        draft.guess("goal.position", "the robot hangs in this pose. To balance, set it upright.")
    rate = float(np.clip(statics.fastest_rate(goal), 2.0, 50.0))  # rad/s
    stiffness = np.diag(robot.mass_matrix(goal)) * rate**2 + robot.friction / FIRST_TILT
    stiffness = np.minimum(stiffness[robot.actuated], robot.effort_limit / FIRST_TURN)
    _set_weights(draft, stiffness, 2 * rate)
    comment = f"Each plan looks about one swing ahead. The robot swings at {rate:.2g} rad/s."
    draft.set("mpc.horizon", 100, comment)
    draft.set("mpc.dt", rounded(min(0.08 / rate, 0.02), 1))
    start = goal.copy()
    start[passive] += np.where(goal > robot.soft_upper - FIRST_TILT, -FIRST_TILT, FIRST_TILT)[
        passive
    ]
    _set_run(draft, np.clip(start.round(4), robot.soft_lower, robot.soft_upper), BALANCING_TIME)


def _set_run(draft: Draft, start: np.ndarray, duration: float) -> None:
    draft.set("simulation.start", start + 0.0, "The simulated robot starts at rest in this pose.")
    draft.set("simulation.duration", float(duration))


def _clearance(robot: Robot) -> np.ndarray:
    return np.minimum(CLEARANCE, (robot.soft_upper - robot.soft_lower) / 2)


def _clear_pose(robot: Robot, near: np.ndarray | float = 0.0) -> np.ndarray:
    """Return the nearest pose that clears the limits, in round numbers where the range allows."""
    clearance = _clearance(robot)
    pose = np.clip(near, robot.soft_lower + clearance, robot.soft_upper - clearance)
    return np.where(clearance > 0.05, pose.round(2), pose)


def _first_move(robot: Robot, statics: Statics) -> tuple[np.ndarray, np.ndarray]:
    """Return a start and a goal: the easy ones to hold that are nearest zero, or the easiest."""
    step = np.minimum(np.where(robot.slides, FIRST_SLIDE, FIRST_TURN), _clearance(robot) / 2)
    samples = statics.poses(500)
    nearest_first = samples[np.abs(samples).sum(axis=1).argsort()]
    poses = _clear_pose(robot, np.vstack([np.zeros(robot.nq), nearest_first]))
    # A user will also try the move backward, and twice as far.
    gravity = [statics.gravity_torque(poses + steps * step) for steps in (-1, 0, 1, 2)]
    loads = (np.abs(gravity)[..., robot.actuated] / robot.effort_limit).max(axis=(0, 2))
    start = poses[np.maximum(loads, EASY_LOAD).argmin()]  # Of equal minima, this takes the first.
    return start, (start + rounded(step)).round(6)


def _set_speed(draft: Draft, robot: Robot, pose: np.ndarray) -> float:
    """Slow the moves if the motors cannot speed up all joints at once. Return a simulation's."""
    standing_effort = np.abs(Statics(robot).gravity_torque(pose)) + robot.friction
    spare_effort = np.maximum(
        robot.effort_limit - standing_effort[robot.actuated], 0.05 * robot.effort_limit
    )
    inertia = np.abs(robot.mass_matrix(pose)).sum(axis=1)
    effort_per_speed = (inertia / SPEED_UP_TIME + robot.damping)[robot.actuated]
    speed = max(float(rounded(np.min(spare_effort / effort_per_speed))), MIN_SPEED)
    for key in ("goal.speed", "simulation.goal_speed"):
        if speed < schema.KEYS[key].default:
            draft.set(key, speed, "The motors could not keep up with a faster move.")
    return min(speed, schema.KEYS["simulation.goal_speed"].default)


def _tracking_stiffness(robot: Robot, pose: np.ndarray) -> np.ndarray:
    """Return the feedback stiffness [N m/rad] to aim for at each driven joint."""
    mass = robot.mass_matrix(pose)
    # A joint feels an inertia between that with the others held, and that with the others free.
    others_held = np.diag(mass)
    regularized = mass + np.diag(1e-3 * others_held)  # Two axes may line up.
    others_free = 1 / np.diag(np.linalg.inv(regularized))
    inertia = np.sqrt(others_held * others_free)
    against_friction = np.minimum(robot.friction / STICKING_ERROR, inertia * MAX_BANDWIDTH**2)
    stiffness = np.maximum(inertia * BANDWIDTH**2, against_friction) + robot.damping * BANDWIDTH
    return np.minimum(stiffness[robot.actuated], robot.effort_limit / SATURATING_ERROR)


def _set_weights(draft: Draft, stiffness: np.ndarray, bandwidth: float) -> None:
    """A regulator's stiffness is about sqrt(position weight / effort weight)."""
    velocity = 2 * POSITION_WEIGHT / bandwidth**2
    effort = np.clip(POSITION_WEIGHT / stiffness**2, 1e-12, 1e9)
    draft.set("cost.position", POSITION_WEIGHT, "A higher position weight makes the robot stiffer.")
    draft.set("cost.velocity", rounded(velocity), "A higher velocity weight adds damping.")
    draft.set(
        "cost.effort",
        rounded(effort),
        "A higher effort weight makes a joint softer. Each suits its joint's inertia and limit.",
    )
