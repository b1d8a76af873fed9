"""Why the multi-model optimizer lets new gains raise the cost, and by how much.

Two integrators are pushed in opposite directions. From rest, their mean cost falls for as long as
the gain rises, so it would keep any stiff gain that an earlier tuning left behind.
"""

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

from lqbr_control.costs.quadratic import quadratic_cost
from lqbr_control.models.custom import plant_from_function
from lqbr_control.optimize.trajectory.robust import MAX_RISE, RobustOptimizer
from lqbr_control.status import Status

DT, Q, R = 0.02, 25.0, 1.0
P = solve_discrete_are(1, DT, DT * Q, DT * R).item()
RICCATI_GAIN = -DT * P / (DT * R + DT**2 * P)


def solved_from(stiffness, max_rise):
    plant = plant_from_function(
        lambda x, u, push: x + DT * (u + push), 1, 1, DT, parameters={"push": 0.0}
    )
    optimizer = RobustOptimizer(plant, quadratic_cost(plant, Q, R, end=P), 200, 2)
    plant.parameters.assign(optimizer.models, push=[[-1.0], [1.0]])
    optimizer.gains[:], optimizer.max_rise = stiffness * RICCATI_GAIN, max_rise
    before = optimizer.solve([0.0], 0).cost
    outcome = optimizer.solve([0.0])
    return outcome.status, outcome.cost / before - 1, optimizer.gains / RICCATI_GAIN


def test_a_stale_gain_gives_way_to_the_riccati_gain_although_the_cost_rises():
    status, rise, stiffness = solved_from(1.5, MAX_RISE)
    assert status is Status.CONVERGED
    assert 0.25 < rise <= MAX_RISE
    np.testing.assert_allclose(stiffness, 1.0)


@pytest.mark.parametrize(("stale", "max_rise"), [(1.5, 0.0), (4.0, MAX_RISE)])
def test_a_rise_beyond_the_limit_leaves_the_policy_as_it_was(stale, max_rise):
    status, rise, stiffness = solved_from(stale, max_rise)
    assert (status, rise) == (Status.NO_PROGRESS, 0.0)
    np.testing.assert_allclose(stiffness, stale)
