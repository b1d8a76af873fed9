"""The first policy of an optimization: LQBR on the plant linearized at the goal."""

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.costs.cost import expansion
from lqbr_control.errors import ProblemError
from lqbr_control.linear import LinearDesign, LinearModel, lqbr
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.optimize.gradient.problem import Problem
from lqbr_control.policies.catalog import build_structure, holding_effort
from lqbr_control.policies.policy import Policy, Structure
from lqbr_control.policies.recipe import Recipe

RIDGE = 1e-6  # relative; makes every state excited and charged, so that LQBR has a minimum
MAX_MODELS = 16  # the heaviest; more would slow a design that is only a beginning


def robot_policy(problem: Problem, robot: Robot, recipe: Recipe, goal: ArrayLike) -> Policy:
    """The built-in structure that `recipe` names, set to hold the robot at the positions `goal`."""
    return robot_design(problem, robot, recipe, goal)[0]


def robot_design(
    problem: Problem, robot: Robot, recipe: Recipe, goal: ArrayLike
) -> tuple[Policy, LinearDesign]:
    """The same policy, and the linear design that its gain comes from."""
    position = per_joint("goal", goal, robot.joint_names)
    mean_model = problem.shares()[1] @ problem.model_rows()
    structure = build_structure(robot, problem.dt, recipe)
    state = np.append(position, np.zeros(robot.nq))
    return _designed(problem, structure, state, holding_effort(robot, position, mean_model))


def lqbr_policy(
    problem: Problem, structure: Structure, goal: ArrayLike = 0.0, effort: ArrayLike = 0.0
) -> Policy:
    """For any structure whose block begins (goal state, effort, gain by rows).

    Raises ProblemError, with the reason, if no gain is found that stabilizes the goal.
    """
    return _designed(problem, structure, goal, effort)[0]


def _designed(
    problem: Problem, structure: Structure, goal: ArrayLike, effort: ArrayLike
) -> tuple[Policy, LinearDesign]:
    plant, order = problem.plant, structure.memory.numel()
    slopes = ca.jacobian(structure.control[0], structure.block)
    goal_size = next((i for i in range(slopes.numel()) if slopes[i].is_one()), 0)
    regional = structure.distance is not None
    size = structure.block.numel() - goal_size * (1 + regional) - plant.nu
    rows = plant.nu + order
    if not goal_size or size <= 0 or size % rows:
        raise ProblemError(
            f"A block of {structure.name} is not a goal, an effort and a gain, so LQBR cannot fill "
            "it: write the first blocks yourself."
        )
    goal = per_joint("goal", goal, plant.state_names[:goal_size])
    state, effort = (
        problem.completed("goal", goal)[0],
        per_joint("effort", effort, plant.input_names),
    )
    head = np.concatenate([goal, effort])
    scale = np.zeros(goal_size * regional)
    free = structure.tunable[len(head) : len(head) + size].reshape(rows, -1)
    gain, outputs = np.zeros(free.shape), free.shape[1] - order

    # The outputs are what the gain multiplies; a masked one shows in some other row.
    symbols = ca.reshape(structure.block[len(head) : len(head) + size], free.shape[1], rows)
    action = ca.vertcat(structure.control, structure.next_memory)
    readers = free.argmax(axis=0).tolist()
    y = ca.vertcat(
        *(ca.jacobian(action[readers[j]], symbols[j, readers[j]]) for j in range(outputs))
    )
    sensing = ca.Function("sensing", [plant.x, structure.block], [ca.jacobian(y, plant.x)])
    C = sensing(state, np.concatenate([head, gain.ravel(), scale])).full()
    kept = _independent_rows(C)
    columns = [*kept, *range(outputs, outputs + order)]
    try:
        design = _design(problem, state, effort, C[kept], free[:, columns], order)
    except ProblemError as error:
        raise ProblemError(
            f"LQBR found no first {structure.name} policy for the plant linearized at the goal. "
            f"{error}"
        ) from None
    gain[:, columns] = -design.K
    # Memory that is neither written nor read has no gradient: let it integrate an output.
    for i in range(order):
        if not (gain[plant.nu + i].any() or gain[:, outputs + i].any()):
            gain[plant.nu + i, [i % outputs, outputs + i]] = problem.dt, 1 - 1 / problem.horizon
    # Regions measure each state by what it costs to be away from the goal in it.
    scale = np.sqrt(design.P.diagonal()[: len(scale)])
    block = np.concatenate([head, gain.ravel(), scale])
    count = problem.horizon if structure.timed else 1
    return Policy(structure, np.tile(block, (count, 1)), problem.dt), design


def _design(
    problem: Problem,
    state: np.ndarray,
    effort: np.ndarray,
    C: np.ndarray,
    free: np.ndarray,
    order: int,
) -> LinearDesign:
    plant, cost, nx = problem.plant, problem.cost, problem.plant.nx
    if not len(C):
        raise ProblemError("No output changes to first order there: add the state's error.")
    inputs = [plant.x, plant.u, plant.parameters.symbol, cost.weights.symbol, cost.reference.symbol]
    curvature = expansion(cost.stage, ca.vertcat(plant.x, plant.u))[1]
    linearize = ca.Function(
        "linearize", inputs, [plant.jacobian(), curvature], {"allow_free": True}
    )
    if linearize.has_free():
        raise ProblemError("The cost was made for another plant: build it from this one.")
    shares, rows = problem.shares()[1], problem.model_rows()
    chosen = [i for i in np.argsort(-shares, kind="stable")[:MAX_MODELS] if shares[i] > 0]
    settings = problem.weight_values(), problem.reference_rows()[-1]
    expansions = [linearize(state, effort, rows[i], *settings) for i in chosen]
    models = [LinearModel(*np.hsplit(jacobian.full(), [nx])) for jacobian, _ in expansions]
    H = expansions[0][1].full()

    # Over the horizon, a start weighs as much as process noise of 1 / horizon its variance.
    process, sensor = problem.deviations() ** 2
    starts = nearest_turn(problem.start_rows(), state, plant.wraps)
    spread = problem.shares()[0] @ (starts - state) ** 2
    W = _ridged(np.diag(spread / problem.horizon + process))
    V = _ridged(C * sensor @ C.T) if (C * sensor).any() else None
    return lqbr(
        models,
        Q=_ridged(H[:nx, :nx]),
        R=H[nx:, nx:],
        N=H[:nx, nx:],
        C=C,
        discrete=True,
        W=W,
        V=V,
        weights=shares[chosen],
        mask=None if free.all() else free.astype(float),
        order=order,
        tolerance=1e-6,
    )


def _ridged(matrix: np.ndarray) -> np.ndarray:
    return matrix + (RIDGE * np.trace(matrix) or 1.0) * np.eye(len(matrix))


def _independent_rows(C: np.ndarray) -> list[int]:
    """The first rows that span C; features that repeat them to first order start with no gain."""
    kept: list[int] = []
    for index in np.flatnonzero(C.any(axis=1)).tolist():
        if len(kept) < C.shape[1] and np.linalg.matrix_rank(C[[*kept, index]]) > len(kept):
            kept.append(index)
    return kept
