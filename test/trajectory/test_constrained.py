import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize

from lqbr_control.costs.constraints import Constraint, effort_limits
from lqbr_control.costs.quadratic import quadratic_cost
from lqbr_control.models.custom import plant_from_matrices
from lqbr_control.optimize.trajectory.constrained import ConstrainedOptimizer
from lqbr_control.status import Status

DT, HORIZON, MAX_SPEED, MAX_EFFORT = 0.1, 25, 0.5, 1.5
A, B = np.array([[1, DT], [0, 1]]), np.array([[DT**2 / 2], [DT]])
Q, R, START = np.array([10.0, 0.1]), 0.01, np.array([1.0, 0.0])


@pytest.fixture
def optimizer():
    plant = plant_from_matrices(A, B, DT)
    bound = np.array([MAX_SPEED])
    speed = Constraint("speed", ("speed",), plant.x[1], -bound, bound)
    cost = quadratic_cost(plant, Q, R)
    built = ConstrainedOptimizer(plant, cost, HORIZON, [speed, effort_limits(plant, MAX_EFFORT)])
    assert len(cost.stage) == 2  # the caller's cost is left alone
    return built


def quadratic_program():
    """The same problem over all the efforts at once, by SLSQP."""
    free, forced = [START], [np.zeros((2, HORIZON))]
    for k in range(HORIZON):
        free.append(A @ free[-1])
        forced.append(A @ forced[-1] + B * np.eye(HORIZON)[k])
    free, forced = np.array(free), np.array(forced)
    return minimize(
        lambda u: DT / 2 * (((free + forced @ u)[:-1] ** 2 @ Q).sum() + R * u @ u),
        np.zeros(HORIZON),
        method="SLSQP",
        bounds=[(-MAX_EFFORT, MAX_EFFORT)] * HORIZON,
        constraints=LinearConstraint(forced[1:, 1], -MAX_SPEED, MAX_SPEED),
        tol=1e-12,
    )


@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e4])
def test_the_defaults_reach_the_quadratic_programs_optimum_in_any_unit_of_cost(optimizer, scale):
    optimizer.cost.weights.assign(optimizer.weights, Q=scale * Q, R=scale * R)
    outcome, exact = optimizer.solve_constrained(START), quadratic_program()
    assert outcome.status is Status.CONVERGED
    assert outcome.iterations < 60
    assert outcome.violation.amount <= 1e-4
    assert outcome.cost == pytest.approx(scale * exact.fun, rel=2e-4)
    np.testing.assert_allclose(optimizer.efforts[:, 0], exact.x, atol=0.02)


def test_constraints_that_are_never_met_cost_nothing(optimizer):
    outcome = optimizer.solve_constrained(0.01 * START)
    assert (outcome.status, outcome.violation.amount) == (Status.CONVERGED, 0.0)
    assert not optimizer.penalties.values.any()


def test_an_infeasible_problem_does_not_converge_and_names_what_it_breaks(optimizer):
    outcome = optimizer.solve_constrained([0.0, 2.0])  # braking to the limit takes 10 steps
    assert outcome.status is not Status.CONVERGED
    assert outcome.violation.name in ("speed", "u0 effort")
    assert outcome.violation.amount > 0.1


def test_says_why_it_stopped(optimizer):
    assert optimizer.solve_constrained(START, 3)[:2] == (Status.MAX_ITERATIONS, 3)
    assert optimizer.solve_constrained(START, time_budget=0.0).status is Status.OUT_OF_TIME
    assert optimizer.solve_constrained([np.nan, 0.0]).status is Status.NOT_FINITE
