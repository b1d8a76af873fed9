import casadi as ca
import numpy as np
import pytest
from scipy.linalg import solve_discrete_are
from scipy.optimize import lsq_linear
from support.robots import UR5

from lqbr_control.costs.cost import Cost, Smooth, Squares
from lqbr_control.costs.tracking import tracking_cost
from lqbr_control.errors import ProblemError
from lqbr_control.models.custom import plant_from_function
from lqbr_control.models.robot import Robot
from lqbr_control.optimize.trajectory.optimizer import TrajectoryOptimizer
from lqbr_control.status import Status


def linear_problem(nx, nu, horizon, width=None, seed=0):
    rng = np.random.default_rng(seed)
    A, B = np.eye(nx) + 0.1 * rng.normal(size=(nx, nx)), rng.normal(size=(nx, nu))
    plant = plant_from_function(lambda x, u: A @ x + B @ u, nx, nu, dt=1.0)
    x, u = plant.x, plant.u
    cost = Cost([Squares(x, 1.0), Smooth(0.15 * ca.sumsqr(u))], [Squares(x, 1.0)])
    return A, B, TrajectoryOptimizer(plant, cost, horizon, width)


@pytest.mark.parametrize(
    ("nx", "nu", "width"), [(1, 1, 8), (4, 1, 2), (7, 3, 4), (9, 5, 8), (3, 2, 1)]
)
def test_recovers_the_riccati_gain_of_an_unstable_plant_in_one_step(nx, nu, width):
    A, B, optimizer = linear_problem(nx, nu, 600, width)
    R, start = 0.3 * np.eye(nu), np.linspace(1, 2, nx)
    P = solve_discrete_are(A, B, np.eye(nx), R)
    K = np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A)
    optimizer.solve(np.zeros(nx))  # gains, so that the first rollout stays small
    outcome = optimizer.solve(start)
    assert outcome.status is Status.CONVERGED
    assert outcome.cost == pytest.approx(start @ P @ start / 2, rel=1e-9)
    np.testing.assert_allclose(optimizer.gains[0], -K, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_effort_limits_give_the_constrained_optimum_and_not_a_clipped_one(seed):
    nx, nu, horizon, limit = 7, 3, 12, 0.3
    A, B, optimizer = linear_problem(nx, nu, horizon)
    start = 3 * np.random.default_rng(seed).normal(size=nx)
    free, forced = [start], [np.zeros((nx, horizon * nu))]
    for k in range(horizon):
        free.append(A @ free[-1])
        forced.append(A @ forced[-1] + B @ np.eye(horizon * nu)[k * nu : (k + 1) * nu])
    matrix = np.vstack([*forced, np.sqrt(0.3) * np.eye(horizon * nu)])
    target = -np.concatenate([*free, np.zeros(horizon * nu)])
    exact = lsq_linear(matrix, target, (-limit, limit), method="bvls")
    optimizer.limit[:] = limit
    outcome = optimizer.solve(start, tolerance=1e-12)
    assert exact.active_mask.any()
    assert np.abs(optimizer.efforts).max() <= limit
    assert outcome.cost == pytest.approx(exact.cost, rel=1e-7)


def test_says_why_it_stopped():
    *_, optimizer = linear_problem(7, 3, 12)
    assert optimizer.solve(np.ones(7), max_iterations=1).status is Status.MAX_ITERATIONS
    optimizer.resize(12)
    assert optimizer.solve(np.ones(7), time_budget=0.0)[:2] == (Status.OUT_OF_TIME, 1)
    assert optimizer.solve(np.full(7, np.nan)).status is Status.NOT_FINITE
    assert optimizer.solve(np.ones(7)).status is Status.CONVERGED
    with pytest.raises(ProblemError, match="7 numbers"):
        optimizer.solve(np.ones(6))
    with pytest.raises(ProblemError, match="1 to 10000 knots"):
        optimizer.resize(10**9)


def test_shifting_interpolates_and_holds_the_end():
    *_, optimizer = linear_problem(7, 3, 12)
    optimizer.efforts[:] = np.arange(12)[:, None]
    optimizer.shift(2.25)
    np.testing.assert_allclose(optimizer.efforts[:, 0], np.minimum(np.arange(12) + 2.25, 11))


def test_reaches_the_optimum_that_crocoddyl_and_acados_find_for_the_ur5():
    robot, q0 = Robot.from_urdf(UR5, effort_limit=np.inf), [0, -1, 1.2, -0.5, 0.3, 0]
    plant = robot.plant(0.01)
    cost = tracking_cost(robot, plant, position=0.1, velocity=0.1, frame="tool0", frame_position=10)
    optimizer = TrajectoryOptimizer(plant, cost, 50)
    cost.weights.assign(optimizer.weights, end_state=0.1 * np.eye(12), end_frame_position=100)
    cost.reference.assign(optimizer.reference, position=q0, frame_position=[0.4, 0.2, 0.4])
    optimizer.efforts[:] = -robot.mass_matrix(q0) @ robot.acceleration(q0, 0, 0)  # gravity
    outcome = optimizer.solve(np.append(q0, np.zeros(6)))
    assert outcome.cost == pytest.approx(0.56098739, abs=1e-8)
