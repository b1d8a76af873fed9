"""Help in choosing a structure: what each costs, against feedback of the whole state."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.errors import ProblemError
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.optimize.gradient.first_policy import robot_policy
from lqbr_control.optimize.gradient.growth import optimize_policy
from lqbr_control.optimize.gradient.objective import Objective
from lqbr_control.optimize.gradient.optimizer import Solution
from lqbr_control.optimize.gradient.problem import Problem
from lqbr_control.policies.policy import Policy
from lqbr_control.policies.recipe import Recipe
from lqbr_control.status import Status

BASELINE = "full state"
NEAR_GOAL = 0.05  # rad or m


@dataclass(frozen=True)
class Comparison:
    """One structure's row in the table that `compare` returns."""

    name: str
    cost: float = math.inf
    relative_cost: float = math.inf  # divided by that of a linear policy on the whole state
    parameters: int = 0
    stabilized: float = 0.0  # see `stabilized_share`
    solution: Solution | None = None
    failure: str = ""  # why there is no solution


def compare(
    problem: Problem, robot: Robot, recipes: Mapping[str, Recipe], goal: ArrayLike, **options: Any
) -> list[Comparison]:
    """Optimize the baseline and each recipe with `optimize_policy`'s options; Ctrl-C ends early."""
    position = per_joint("goal", goal, robot.joint_names)
    rows: list[Comparison] = []
    for name, recipe in {BASELINE: Recipe("linear"), **recipes}.items():
        try:
            first = robot_policy(problem, robot, recipe, position)
        except ProblemError as error:
            rows.append(Comparison(name, failure=str(error)))
            continue
        solution = optimize_policy(problem, first, **options)
        policy = solution.policy
        baseline_cost = rows[0].cost if rows else solution.cost
        relative = solution.cost / baseline_cost if baseline_cost else math.nan
        count = int(policy.structure.tunable.sum()) * len(policy.blocks)
        stabilized = stabilized_share(problem, policy, position)
        rows.append(Comparison(name, solution.cost, relative, count, stabilized, solution))
        if solution.status is Status.INTERRUPTED:
            break
    return rows


def stabilized_share(
    problem: Problem, policy: Policy, goal: ArrayLike, tolerance: float = NEAR_GOAL
) -> float:
    """The weighted fraction of trajectories that stay near `goal` for the horizon's last tenth.

    `goal` gives the first states, such as a robot's positions; the rest are not judged.
    """
    target = np.ravel(goal)[:, None]
    wraps = problem.plant.wraps[: len(target), None]
    fraction = 0.0
    for batch in Objective(problem, policy, threads=1).audits():
        last = batch.states[-max(len(batch.states) // 10, 1) :, : len(target)]
        with np.errstate(invalid="ignore"):  # a trajectory may have diverged
            error = abs(nearest_turn(last, target, wraps) - target).max(axis=(0, 1))
        fraction += batch.probabilities @ (error <= tolerance)
    return round(float(fraction), 12)
