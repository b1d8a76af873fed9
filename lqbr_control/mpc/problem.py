"""Builds the control problem from the settings, and compiles what MPC needs of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.config.config import Config
from lqbr_control.errors import ProblemError
from lqbr_control.kernels.function import BatchFunction
from lqbr_control.linear import lqbr
from lqbr_control.models.plant import Plant
from lqbr_control.models.robot import Robot
from lqbr_control.mpc.constraints import CONSTRAINTS
from lqbr_control.mpc.cost_terms import COST_TERMS
from lqbr_control.mpc.definition import ProblemDefinition
from lqbr_control.mpc.penalties import ConstraintPenalties
from lqbr_control.optimize.linearization import Linearizer
from lqbr_control.policies.layout import affine_layout

UNBOUNDED = 1e15  # stands for an infinite bound, since the solvers take finite numbers only
REGULATOR_ITERATIONS = 20


def build_problem(
    robot: Robot, config: Config, plant: Plant, initial_effort: ArrayLike = 0.0
) -> ProblemDefinition:
    """Return the cost and the constraints that the settings describe, on a plant of the robot.

    MPC, `lqbr optimize`, `lqbr design` and `lqbr check` all take their problem from here.
    `initial_effort` is what acts before the first knot, if a constraint depends on that.
    """
    problem = ProblemDefinition(robot, config, plant, initial_effort)
    for add in (*COST_TERMS, *CONSTRAINTS):
        add(problem)
    return problem


@dataclass(frozen=True, eq=False)
class Regulator:
    """The LQR about a state at rest: u = effort + gain e, where e = x - state."""

    state: np.ndarray  # (2 nq,)
    effort: np.ndarray  # (nu,)
    gain: np.ndarray  # (nu, 2 nq); zero if no gain stabilizes the state
    value: np.ndarray  # (2 nq, 2 nq): the end cost is e' value e / 2

    @cached_property
    def block(self) -> np.ndarray:
        """The same law as a block of a time-varying policy."""
        layout = affine_layout(len(self.state), len(self.effort))
        return layout.pack(state=self.state, effort=self.effort, gain=self.gain)


class MpcInput(NamedTuple):
    """All that one solve depends on."""

    state: np.ndarray  # (2 nq,), at the first knot
    effort: np.ndarray  # (nu,), acting before the first knot
    references: np.ndarray  # from `MpcProblem.references`: one row per knot, or one for all
    regulator: Regulator
    parameters: np.ndarray  # the plant's, for the likeliest model
    weights: np.ndarray  # the cost's
    limit: np.ndarray  # (nu,), on the efforts
    models: np.ndarray  # one row of the plant's parameters per model
    model_weights: np.ndarray  # (models,)


class MpcProblem:
    """The problem that MPC solves at each plan: its plant, cost, references and regulator.

    `cost` includes the constraints' penalty terms. `planned` is `plant` with any states that the
    constraints need appended, and is what the time-varying solver plans on.
    """

    def __init__(self, robot: Robot, config: Config) -> None:
        self.robot = robot
        self.plant = plant = robot.plant(config.mpc.dt, config.mpc.integrator)
        self._definition = definition = build_problem(robot, config, plant)
        self.planned = definition.plant
        self.cost = definition.cost
        # The regulator is for the cost alone, so this comes before the penalties are added.
        self._linearize = Linearizer(plant, self.cost)
        self._term_weights = slice(len(self.cost.weights))
        self.penalties = ConstraintPenalties(definition)
        self._references = BatchFunction(
            "references",
            ca.vertcat(*definition.point),
            plant.parameters.symbol,
            definition.references,
        )

    def weights(self, config: Config) -> np.ndarray:
        """Return the cost's weights, with a zero end cost: `regulator` supplies that."""
        weights = self._definition.weight_values(config)
        self.penalties.assign(weights, config)
        return weights.clip(-UNBOUNDED, UNBOUNDED)

    def references(self, points: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Return the cost terms' references for each row (q, v, a). Each begins with (q, v, u)."""
        return self._references(points, parameters).copy()

    def resting(self, position: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Return the whole of `cost.reference` for standing there, with zero multipliers."""
        (targets,) = self._references(rest_point(position), parameters)
        reference = np.zeros(len(self.cost.reference))
        reference[: len(targets)] = targets
        return reference

    def regulator(
        self, position: np.ndarray, parameters: np.ndarray, weights: np.ndarray, end: str
    ) -> Regulator:
        """Return the LQR about rest at `position`. `end` is a choice of `cost.end`."""
        (reference,) = self.references(rest_point(position), parameters)
        state, effort = reference[: self.plant.nx], reference[self.cost.reference.span("effort")]
        A, B, Q, R, N = self._linearize(
            state, effort, parameters, weights[self._term_weights], reference
        )
        one_second_cost = Q / parameters[self.plant.parameters.span("dt")]
        try:
            design = lqbr(
                A, B, Q, R, N=N, discrete=True, restarts=0, max_iterations=REGULATOR_ITERATIONS
            )
        except ProblemError:  # A motion may pass a pose that cannot be held, such as a level pole.
            return Regulator(state, effort, np.zeros_like(B.T), one_second_cost)
        return Regulator(state, effort, -design.K, one_second_cost if end == "stage" else design.P)


def rest_point(position: np.ndarray) -> np.ndarray:
    """Return the one row (q, 0, 0) of a reference motion that stands still, shape (1, 3 nq)."""
    return np.append(position, np.zeros(2 * len(position)))[None]
