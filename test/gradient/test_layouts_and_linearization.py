import casadi as ca
import numpy as np
import pytest

from lqbr_control.costs.quadratic import quadratic_cost
from lqbr_control.errors import ProblemError
from lqbr_control.kernels.layout import Layout
from lqbr_control.linear import lqbr
from lqbr_control.models.custom import plant_from_matrices
from lqbr_control.optimize.gradient import Problem, lqbr_policy
from lqbr_control.optimize.linearization import Linearizer, LoopLinearizer
from lqbr_control.policies.feedback import dynamic
from lqbr_control.policies.layout import affine_layout
from lqbr_control.policies.policy import Structure

A, B = np.array([[1.0, 0.1], [0.2, 0.9]]), np.array([[0.0], [0.1]])
Q, R, DT = np.array([[2.0, 0.5], [0.5, 1.0]]), 0.3, 0.1


def test_numbers_and_symbols_agree_on_the_saved_order_of_a_block():
    layout, gain = affine_layout(3, 2), np.arange(5.0, 11).reshape(2, 3)
    blocks = layout.pack(4, state=[0, 1, 2], effort=[3, 4], gain=gain)
    np.testing.assert_array_equal(blocks[2], np.arange(11))
    np.testing.assert_array_equal(ca.evalf(layout.symbols(ca.SX(blocks[0]), "gain")), gain)
    layout.view(blocks, "gain")[1, 0, 2] = -1
    assert blocks[1, 7] == -1
    with pytest.raises(ProblemError, match="there are state, effort, gain"):
        layout.span("goal")


def test_lqbr_fills_a_users_structure_that_names_its_parts_in_any_order():
    plant, layout = plant_from_matrices(A, B, DT), Layout(gain=(1, 2), effort=(1,), state=(2,))
    block = ca.SX.sym("p", layout.size)
    gain, effort, state = (layout.symbols(block, name) for name in layout.shapes)
    control, tunable = effort + gain @ (plant.x - state), layout.pack(gain=1).astype(bool)
    problem = Problem(plant, quadratic_cost(plant, Q, R), np.eye(2), horizon=50)
    policy = lqbr_policy(problem, Structure("mine", block, tunable, control, layout=layout))
    np.testing.assert_allclose(policy.part("gain")[0], -lqbr(A, B, Q, R, dt=DT).K, rtol=1e-4)
    with pytest.raises(ProblemError, match="write the first blocks yourself"):
        lqbr_policy(problem, Structure("unnamed", block, tunable, control))


@pytest.mark.parametrize("continuous", [False, True])
def test_a_linear_plant_is_its_own_linearization_for_any_parameters(continuous):
    plant = plant_from_matrices(A, B, DT, continuous=continuous)
    cost, step = quadratic_cost(plant, Q, R), 1.0 if continuous else DT
    linearize = Linearizer(plant, cost, continuous)
    settings = cost.weights.values(), cost.reference.values()
    first = linearize([1, 2], [3], plant.parameters.values(), *settings)
    second = linearize([1, 2], [3], plant.parameters.values(A=A.T), *settings)
    for found, exact in zip(first, (A, B, step * Q, step * R, 0.0), strict=True):
        np.testing.assert_allclose(found, exact)
    np.testing.assert_allclose(second.A, A.T)


def test_the_closed_loop_holds_the_policys_memory_and_loses_a_saturated_input():
    plant = plant_from_matrices(A, B, DT, input_limit=1.0)
    structure, gain = dynamic(plant, memory=1), np.array([[-3.0, -2, 1], [0.5, 0, 0.7]])
    block = structure.layout.pack(effort=2.0, gain=gain)
    open_loop = np.vstack([np.pad(A, ((0, 0), (0, 1))), gain[1]])
    for saturating, feedback in ((False, np.outer([*B[:, 0], 0], gain[0])), (True, 0.0)):
        linearize = LoopLinearizer(plant, structure, saturating=saturating)
        loop = linearize([0, 0], block, plant.parameters.values())
        np.testing.assert_allclose(loop.A, open_loop + feedback)
