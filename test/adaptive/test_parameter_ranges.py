import numpy as np
import pytest
from adaptive_cases import TWO_LINKS, configured

from lqbr_control.identification.belief import ParameterRanges, confine
from lqbr_control.identification.sampling import covering_thetas
from lqbr_control.models.uncertainty import Uncertainty


def uncertainty_of(changes):
    robot, config = configured("acrobot", TWO_LINKS | changes)
    return Uncertainty(robot, config.uncertain)


@pytest.mark.parametrize(
    ("mass_range", "theta", "centre"),
    [
        ([0, 4], [1.0, -0.05, 0.3, -0.3], [-0.05, 0.1, -0.1]),
        ([2, 2], [0, 0.1, -0.3], [0, 0.05, -0.1]),
    ],
)
def test_a_payloads_centre_is_free_within_its_reach_whether_or_not_its_mass_is_known(
    mass_range, theta, centre
):
    ranges = {"uncertain.payload_mass": mass_range, "uncertain.payload_centre": 0.1}
    uncertainty, theta = uncertainty_of(ranges | {"robot.payload_mass": 2.0}), np.array(theta)
    confine(theta, ParameterRanges.of(uncertainty))
    np.testing.assert_allclose(uncertainty.settings(theta)["payload_centre"], centre)


def test_covering_models_begin_with_the_configured_one_and_divide_each_range_evenly():
    uncertainty = uncertainty_of({"uncertain.friction": [0, 8]})
    configured_theta, *others = covering_thetas(uncertainty, 8)
    assert configured_theta.tolist() == [0.05, 0.05]
    assert np.sort(others, axis=0).T.tolist() == [[1, 2, 3, 4, 5, 6, 7]] * 2
    assert covering_thetas(uncertainty, 1).tolist() == [[0.05, 0.05]]
    assert covering_thetas(uncertainty_of({}), 8).shape == (1, 0)
