import os
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import solve_continuous_are

from lqbr_control.linear.margins import delay_margin
from lqbr_control.linear.modes import hidden_mode
from lqbr_control.models.robot import Robot
from lqbr_control.models.statics import holding_effort
from lqbr_control.optimize.linearization import Linearizer

IIWA = Path(os.environ.get("LQBR_TEST_DATA", ""), "robots/kuka_iiwa14.urdf")


def test_a_stiff_state_does_not_hide_a_slow_mode():
    A = np.array([[0, 1, 0], [0, -1, 0], [0, 0, -1e9]])
    assert hidden_mode(A, np.array([[1.0, 0, 0]])) is None
    assert hidden_mode(A, np.array([[0, 1.0, 0]])).main_state == 0


@pytest.mark.parametrize("rounding", [0.0, 1e-16, 1e-30])
def test_a_joint_that_gravity_loads_only_by_rounding_is_not_hidden(rounding):
    A = np.array([[0, 0, 1, 0], [0, 0, 0, 1], [9, rounding, -1, 4], [3, rounding, 4, -500]])
    B = np.vstack([np.zeros((2, 2)), [[2, -8], [-8, 1000]]])
    assert hidden_mode(A.T, B.T) is None
    assert hidden_mode(A, np.eye(4)[[0, 2, 3]]).main_state == 1


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_the_units_of_a_state_do_not_hide_it(unit):
    A = np.array([[0, unit], [4 / unit, 0]])
    assert hidden_mode(A, np.array([[1.0, 0]])) is None
    assert hidden_mode(A, np.array([[2.0, -unit]])).pole == pytest.approx(2.0)


@pytest.mark.skipif(not IIWA.exists(), reason="LQBR_TEST_DATA has no iiwa")
@pytest.mark.parametrize("angle", [0.0, 0.3])
def test_the_iiwa_can_be_steered_unless_its_last_motor_is_missing(angle):
    robot = Robot.from_urdf(IIWA)
    plant, q = robot.plant(0.01), np.full(7, angle)
    point = np.append(q, np.zeros(7)), holding_effort(robot, q), plant.parameters.values()
    A, B, *_ = Linearizer(plant, continuous=True)(*point)
    assert hidden_mode(A.T, B.T) is None
    assert hidden_mode(A.T, B.T[:-1]).main_state == 6


def test_an_integrator_survives_a_quarter_period_of_delay_in_its_fastest_loop():
    mix = np.array([[1.0, 2.0], [-1.0, 0.5]])
    K = mix @ np.diag([3.0, 40.0]) @ np.linalg.inv(mix)
    assert delay_margin(np.zeros((2, 2)), np.eye(2), K) == pytest.approx(np.pi / 80)
    assert delay_margin(np.zeros((1, 1)), np.eye(1), np.eye(1)) == pytest.approx(np.pi / 2)
    assert delay_margin(np.eye(1), np.eye(1), 0.5 * np.eye(1)) == 0
    assert delay_margin(-np.eye(2), np.eye(2), 0.5 * np.eye(2)) == np.inf


@pytest.mark.parametrize("seed", range(6))
def test_a_pade_delay_of_all_inputs_turns_unstable_at_the_margin(seed):
    random, eye = np.random.default_rng(seed), np.eye(3)
    A, B = random.normal(size=(6, 6)), random.normal(size=(6, 3))
    K = B.T @ solve_continuous_are(A, B, np.eye(6), eye)
    # The third-order Pade approximation of one second's delay is -1 + c inv(sI - a) b.
    a = np.kron([[-12.0, -60.0, -120.0], [1, 0, 0], [0, 1, 0]], eye)
    b, c = np.kron([[1.0], [0], [0]], eye), np.kron([[24.0, 0, 240.0]], eye)

    def is_stable(delay):
        loop = np.block([[A + B @ K, B @ c], [-b @ K / delay, a / delay]])
        return np.linalg.eigvals(loop).real.max() < 0

    margin = delay_margin(A, B, K)
    assert all(map(is_stable, np.linspace(0.01, 0.99, 20) * margin))
    assert not is_stable(1.01 * margin)
