"""The first policy of an optimization: LQBR on the plant linearized at the goal."""

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.errors import ProblemError
from lqbr_control.linear import LinearDesign, LinearModel, lqbr
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.models.statics import holding_effort
from lqbr_control.optimize.gradient.problem import Problem
from lqbr_control.optimize.linearization import Linearizer
from lqbr_control.policies.catalog import build_structure
from lqbr_control.policies.policy import Policy, Structure
from lqbr_control.policies.recipe import Recipe

# This fraction of a matrix's trace is added to its diagonal. Every state is then excited and
# weighted, so that LQBR has a minimum.
RIDGE = 1e-6
MAX_MODELS = 16  # The design takes the likeliest, since more would slow what is only a first guess.


def robot_policy(problem: Problem, robot: Robot, recipe: Recipe, goal: ArrayLike) -> Policy:
    """The built-in structure that `recipe` names, set to hold the robot at the positions `goal`."""
    policy, _ = robot_design(problem, robot, recipe, goal)
    return policy


def robot_design(
    problem: Problem, robot: Robot, recipe: Recipe, goal: ArrayLike
) -> tuple[Policy, LinearDesign]:
    """The policy of `robot_policy`, and the linear design that its gain comes from."""
    position = per_joint("goal", goal, robot.joint_names)
    mean_model = problem.model_probabilities() @ problem.model_rows()
    structure = build_structure(robot, problem.dt, recipe)
    state = np.append(position, np.zeros(robot.nq))
    return _design_policy(problem, structure, state, holding_effort(robot, position, mean_model))


def lqbr_policy(
    problem: Problem, structure: Structure, goal: ArrayLike = 0.0, effort: ArrayLike = 0.0
) -> Policy:
    """A first policy for any structure whose layout names a "state", an "effort" and a "gain".

    Raises ProblemError, with the reason, if no gain is found that stabilizes the goal.
    """
    policy, _ = _design_policy(problem, structure, goal, effort)
    return policy


def _design_policy(
    problem: Problem, structure: Structure, goal: ArrayLike, effort: ArrayLike
) -> tuple[Policy, LinearDesign]:
    plant, layout = problem.plant, structure.layout
    if not all(part in layout for part in ("state", "effort", "gain")):
        raise ProblemError(
            f"A block of {structure.name} is not a goal, an effort and a gain, so LQBR cannot fill "
            "it: write the first blocks yourself."
        )
    # A structure may read fewer states than a wrapped plant has.
    (goal_size,) = layout.shapes["state"]
    goal = per_joint("goal", goal, plant.state_names[:goal_size])
    effort = per_joint("effort", effort, plant.input_names)
    state = problem.completed("goal", goal)[0]
    block = np.zeros(structure.block.numel())
    layout.view(block, "state")[:] = goal
    layout.view(block, "effort")[:] = effort

    # The gain has a row for each input and a column for each output, and both for each memory.
    gain = layout.view(block, "gain")
    free = layout.view(structure.tunable, "gain")
    order = structure.memory.numel()
    outputs = gain.shape[1] - order
    sensing = ca.jacobian(_outputs(structure, outputs), plant.x)
    C = ca.Function("sensing", [plant.x, structure.block], [sensing])(state, block).full()
    kept = _independent_rows(C)
    columns = [*kept, *range(outputs, outputs + order)]
    try:
        design = _design_gain(problem, state, effort, C[kept], free[:, columns], order)
    except ProblemError as error:
        raise ProblemError(
            f"LQBR found no first {structure.name} policy for the plant linearized at the goal. "
            f"{error}"
        ) from None
    gain[:, columns] = -design.K

    # A memory that is neither written nor read has no gradient, so it becomes a leaky integrator.
    for memory in range(order):
        row, column = plant.nu + memory, outputs + memory
        if not (gain[row].any() or gain[:, column].any()):
            gain[row, memory % outputs] = problem.dt
            gain[row, column] = 1 - 1 / problem.horizon
    if "scale" in layout:
        # Regions measure each state by what it costs to be away from the goal in it.
        layout.view(block, "scale")[:] = np.sqrt(design.P.diagonal()[:goal_size])
    count = problem.horizon if structure.timed else 1
    return Policy(structure, np.tile(block, (count, 1)), problem.dt), design


def _outputs(structure: Structure, count: int) -> ca.SX:
    """The outputs y, which the gain's first `count` columns multiply."""
    gain = structure.layout.symbols(structure.block, "gain")
    action = ca.vertcat(structure.control, structure.next_memory)
    # A masked entry is absent from the action, so each output is read from a row that is free.
    rows = structure.layout.view(structure.tunable, "gain").argmax(axis=0).tolist()
    return ca.vertcat(*(ca.jacobian(action[rows[j]], gain[rows[j], j]) for j in range(count)))


def _design_gain(
    problem: Problem,
    state: np.ndarray,
    effort: np.ndarray,
    C: np.ndarray,
    free: np.ndarray,
    order: int,
) -> LinearDesign:
    if not len(C):
        raise ProblemError("No output changes to first order there: add the state's error.")
    linearize = Linearizer(problem.plant, problem.cost)
    probabilities, models = problem.model_probabilities(), problem.model_rows()
    by_probability = np.argsort(-probabilities, kind="stable")
    chosen = [i for i in by_probability[:MAX_MODELS] if probabilities[i] > 0]
    settings = problem.weight_values(), problem.reference_rows()[-1]
    linearized = [linearize(state, effort, models[i], *settings) for i in chosen]
    likeliest = linearized[0]

    # Over the horizon, a start costs as much as process noise of 1 / horizon times its variance.
    process_variance, sensor_variance = problem.deviations() ** 2
    starts = nearest_turn(problem.start_rows(), state, problem.plant.wraps)
    start_variance = problem.start_probabilities() @ (starts - state) ** 2
    W = _with_ridge(np.diag(start_variance / problem.horizon + process_variance))
    V = _with_ridge(C * sensor_variance @ C.T) if (C * sensor_variance).any() else None
    return lqbr(
        [LinearModel(model.A, model.B) for model in linearized],
        Q=_with_ridge(likeliest.Q),
        R=likeliest.R,
        N=likeliest.N,
        C=C,
        discrete=True,
        W=W,
        V=V,
        weights=probabilities[chosen],
        mask=None if free.all() else free.astype(float),
        order=order,
        tolerance=1e-6,
    )


def _with_ridge(matrix: np.ndarray) -> np.ndarray:
    return matrix + (RIDGE * np.trace(matrix) or 1.0) * np.eye(len(matrix))


def _independent_rows(C: np.ndarray) -> list[int]:
    """The first rows that span C. Features that repeat them to first order start with no gain."""
    kept: list[int] = []
    for index in np.flatnonzero(C.any(axis=1)).tolist():
        if len(kept) < C.shape[1] and np.linalg.matrix_rank(C[[*kept, index]]) > len(kept):
            kept.append(index)
    return kept
