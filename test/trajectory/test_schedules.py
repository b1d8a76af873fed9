import casadi as ca
import numpy as np
import pytest

from lqbr_control.costs.constraints import Constraint
from lqbr_control.costs.quadratic import quadratic_cost
from lqbr_control.errors import ModelError, ProblemError
from lqbr_control.models.custom import plant_from_matrices
from lqbr_control.models.robot import Robot
from lqbr_control.models.wrappers import with_schedule
from lqbr_control.optimize.trajectory.constrained import ConstrainedOptimizer
from lqbr_control.optimize.trajectory.optimizer import TrajectoryOptimizer
from lqbr_control.optimize.trajectory.robust import RobustOptimizer
from lqbr_control.status import Status

MASS, HORIZON = 2.0, 13
SLIDER = f"""<robot name="slider"><link name="base"/>
<link name="cart"><inertial><mass value="{MASS}"/>
<inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="rail" type="prismatic"><parent link="base"/><child link="cart"/><axis xyz="1 0 0"/>
<limit lower="-99" upper="99" effort="1e6" velocity="99"/></joint></robot>"""
Q, R, END = np.diag([30.0, 1.0]), np.array([[0.1]]), np.diag([5.0, 2.0])
STEPS = np.geomspace(0.01, 0.3, HORIZON + 1)
START = np.array([1.0, -0.5])


def riccati(steps, A, B, drift):
    """The time-varying recursion on z = (x, 1): the gains on z, and the cost from START."""
    P, gains = np.pad(END, (0, 1)), []
    for k in reversed(range(HORIZON)):
        F = np.block([[A[k], drift[k][:, None]], [np.zeros(2), 1.0]])
        G = np.vstack([B[k], 0.0])
        K = -np.linalg.solve(steps[k] * R + G.T @ P @ G, G.T @ P @ F)
        P = steps[k] * np.pad(Q, (0, 1)) + F.T @ P @ (F + G @ K)
        gains.insert(0, K)
    z = np.append(START, 1.0)
    return np.array(gains), z @ P @ z / 2


def assert_matches(optimizer, gains, cost):
    outcome = optimizer.solve(START)
    assert outcome.status is Status.CONVERGED
    assert outcome.cost == pytest.approx(cost, rel=1e-9)
    np.testing.assert_allclose(optimizer.gains, gains[..., :2], rtol=1e-8)
    efforts = np.einsum("kij,kj->ki", gains[..., :2], optimizer.states[:-1]) + gains[..., 2]
    np.testing.assert_allclose(optimizer.efforts, efforts, rtol=1e-7)


@pytest.fixture(scope="module")
def slider():
    plant = Robot.from_description(SLIDER).plant(0.05)
    cost = quadratic_cost(plant, Q, R, END)  # made before the schedule, and still follows it
    return with_schedule(plant, "disturbance", "dt"), cost


@pytest.mark.parametrize("models", [1, 3])
def test_unequal_steps_and_a_known_push_give_the_time_varying_riccati_policy(slider, models):
    if models == 1:
        optimizer = TrajectoryOptimizer(*slider, HORIZON)
    else:
        optimizer = RobustOptimizer(*slider, HORIZON, models)
    push = 8 * np.sin(np.arange(HORIZON + 1))
    optimizer.schedule["dt"][:, 0], optimizer.schedule["disturbance"][:, 0] = STEPS, push
    A = [np.array([[1, dt], [0, 1]]) for dt in STEPS]
    B = [np.array([[dt**2], [dt]]) / MASS for dt in STEPS]
    drift = [b[:, 0] * force for b, force in zip(B, push, strict=True)]
    assert_matches(optimizer, *riccati(STEPS, A, B, drift))
    with pytest.raises(ProblemError, match="steps differ"):
        optimizer.policy()


def test_an_input_that_acts_at_some_knots_only_gives_the_riccati_policy():
    A, B = np.array([[1.0, 0.1], [0.3, 1.0]]), np.array([[0.2], [1.0]])
    plant = with_schedule(plant_from_matrices(A, B, dt=0.1), "B")
    optimizer = TrajectoryOptimizer(plant, quadratic_cost(plant, Q, R, END), HORIZON)
    in_contact = np.arange(HORIZON + 1) % 4 < 2
    optimizer.schedule["B"][~in_contact] = 0.0
    inputs = in_contact[:, None, None] * B
    steps, drift = np.full(HORIZON, 0.1), np.zeros((HORIZON, 2))
    assert_matches(optimizer, *riccati(steps, [A] * HORIZON, inputs, drift))
    assert optimizer.policy().dt == 0.1


def test_a_constraint_reads_each_knots_own_step(slider):
    plant, cost = slider
    bound = np.array([0.4])
    impulse = Constraint("impulse", ("impulse",), ca.SX(plant.u * plant.dt), -bound, bound)
    optimizer = ConstrainedOptimizer(plant, cost, HORIZON, [impulse])
    optimizer.schedule["dt"][:, 0] = STEPS
    assert optimizer.solve_constrained(START).status is Status.CONVERGED
    assert abs(optimizer.efforts[:, 0] * STEPS[:-1]).max() == pytest.approx(0.4, abs=1e-4)


def test_an_unknown_name_lists_the_parameters():
    with pytest.raises(ModelError, match="parameters are A, B, dt"):
        with_schedule(plant_from_matrices(1.0, 1.0, dt=0.1), "C")
