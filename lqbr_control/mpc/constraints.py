"""The constraints of a plan. To add one, write its function and list it in CONSTRAINTS.

Effort limits are not among them, because the solvers hold those exactly, as bounds on the input.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.costs import constraints
from lqbr_control.errors import ConfigError
from lqbr_control.models.limits import Limits
from lqbr_control.mpc.definition import Bounds, PathConstraint, ProblemDefinition
from lqbr_control.mpc.obstacles import obstacles_of
from lqbr_control.reference.tasks import tasks_of

# A plan stays inside the limits by these margins, so that the controller's guard seldom acts.
POSITION_MARGIN = 0.01  # rad or m
MAX_POSITION_MARGIN = 0.02  # of the joint's range
USABLE_FRACTION = 0.95  # of a limit on velocity or on effort rate


def joint_limits(problem: ProblemDefinition) -> None:
    """lower <= q <= upper and |v| <= velocity, under the limits in force."""
    robot = problem.robot
    position, velocity = constraints.joint_limits(robot)

    def position_bounds(config: Config) -> Bounds:
        limits = Limits.of(robot, config.limits)
        return limits.lower, limits.upper

    problem.add_constraint(
        PathConstraint(
            position,
            penalty=lambda config: config.cost.limit * max(config.cost.position),
            live_bounds=position_bounds,
            tighten=_inset_range,
            needs_path=False,
        )
    )
    problem.add_constraint(
        PathConstraint(
            velocity,
            penalty=lambda config: config.cost.limit * max(config.cost.velocity),
            live_bounds=lambda config: _symmetric(Limits.of(robot, config.limits).velocity),
            tighten=_usable_part,
            needs_path=False,
        )
    )


def obstacles(problem: ProblemDefinition) -> None:
    """The origin of each task's link stays outside every obstacle."""
    frames = dict.fromkeys(task.frame for task in tasks_of(problem.config))
    for obstacle in obstacles_of(problem.config.constraints):
        if not frames:
            raise ConfigError(
                "An obstacle needs goal.frame or a task: name the link that is to avoid it."
            )
        for frame in frames:
            clearance = obstacle.clearance(problem.robot, frame)
            problem.add_constraint(
                PathConstraint(
                    replace(clearance, key=f"{obstacle.name}.{frame}"),
                    penalty=lambda config: config.constraints.weight,
                )
            )


def effort_rate(problem: ProblemDefinition) -> None:
    """|u_k - u_k-1| / dt <= limits.effort_rate, if constraints.effort_rate asks for it."""
    if not problem.config.constraints.effort_rate:
        return
    problem.remember_effort()

    def limit(config: Config) -> np.ndarray:
        return Limits.of(problem.robot, config.limits).effort_rate

    def penalty(config: Config) -> float:
        # The factor dt^2 weighs an excess rate as the step in effort that it makes over one knot.
        return 10 * config.cost.limit * max(config.cost.effort) * config.mpc.dt**2

    problem.add_constraint(
        PathConstraint(
            constraints.effort_rate_limits(problem.plant, limit(problem.config)),
            penalty=penalty,
            live_bounds=lambda config: _symmetric(limit(config)),
            tighten=_usable_part,
        )
    )


def _symmetric(limit: np.ndarray) -> Bounds:
    return -limit, limit


def _inset_range(lower: np.ndarray, upper: np.ndarray) -> Bounds:
    margin = np.minimum(POSITION_MARGIN, MAX_POSITION_MARGIN * (upper - lower))
    return lower + margin, upper - margin


def _usable_part(lower: np.ndarray, upper: np.ndarray) -> Bounds:
    return USABLE_FRACTION * lower, USABLE_FRACTION * upper


CONSTRAINTS: list[Callable[[ProblemDefinition], None]] = [
    joint_limits,
    obstacles,
    effort_rate,
]
