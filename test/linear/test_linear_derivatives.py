"""The compiled cost, gradient, Hessian and line search against SciPy and finite differences."""

import numpy as np
import pytest
from linear_oracle import both_times, random_problem, true_cost
from scipy import optimize

from lqbr_control.linear.hessian import dense_hessian, hessian_product
from lqbr_control.linear.line_search import LONGEST, step_length
from lqbr_control.linear.objective import expand, new_expansion
from lqbr_control.linear.problem import LinearProblem

pytestmark = [pytest.mark.parametrize(*both_times), pytest.mark.parametrize("n", [1, 2, 7, 12])]
WEIGHTS = np.array([0.3, 0.7])


@pytest.fixture
def point(n, discrete):
    """Two noisy models at a small gain: the cost and gradient there as functions of a change."""
    first, other = (random_problem(seed, n, 2, 3, discrete, noisy=True) for seed in (n, n + 50))
    models = [first, first | {key: other[key] for key in "ABC"}]
    stacked = (np.stack([model[key] for model in models]) for key in "ABC")
    shared = (first[key] for key in ("Q", "R", "N", "X0", "V", "S"))
    problem = LinearProblem(*stacked, WEIGHTS, *shared, np.ones((2, 3)), discrete)
    K = 0.002 * np.random.default_rng(0).normal(size=(2, 3))

    def oracle(change):
        return WEIGHTS @ [true_cost(K + change, **model) for model in models]

    def expansion(change):
        at = new_expansion(problem)
        return expand(problem, K + change, at), at

    return oracle, expansion


def differences(function, step=1e-6):
    units = step * np.eye(6).reshape(6, 2, 3)
    return np.array([(function(unit) - function(-unit)) / (2 * step) for unit in units])


def test_cost_and_gradient_match_scipy(point):
    oracle, expansion = point
    cost, at = expansion(0.0)
    assert cost == pytest.approx(oracle(0.0), rel=1e-11)
    np.testing.assert_allclose(at.gradient.ravel(), differences(oracle), rtol=1e-5)


def test_both_hessians_match_differences_of_the_gradient(point):
    _, expansion = point
    expected = differences(lambda change: expansion(change)[1].gradient.ravel())
    at, dense, product = expansion(0.0)[1], np.empty((6, 6)), np.empty((2, 3))
    dense_hessian(at, np.argwhere(np.ones((2, 3))).copy(), dense)
    np.testing.assert_allclose(dense, expected, atol=1e-6 * abs(expected).max())
    direction = np.random.default_rng(1).normal(size=(2, 3))
    hessian_product(at, direction, True, product)
    np.testing.assert_allclose(product.ravel(), dense @ direction.ravel(), rtol=1e-9)


def test_line_search_finds_nearly_all_the_decrease_along_a_step(point, discrete):
    oracle, expansion = point
    cost, at = expansion(0.0)
    step = -0.02 * cost * at.gradient / np.vdot(at.gradient, at.gradient)
    length = step_length(at, discrete, step, cost, LONGEST)
    best = optimize.minimize_scalar(
        lambda t: min(oracle(t * step), 2 * cost), bounds=(0, 1.5 * length), method="bounded"
    )
    assert cost - oracle(length * step) > 0.95 * (cost - best.fun) > 0
