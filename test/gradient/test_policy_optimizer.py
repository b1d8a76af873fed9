"""The optimizers on linear plants, where Riccati and Lyapunov equations give the answers."""

import logging
from dataclasses import replace

import casadi as ca
import numpy as np
import pytest
from scipy import linalg, optimize

from lqbr_control.costs.quadratic import (
    follow_explicit_model,
    follow_implicit_model,
    quadratic_cost,
)
from lqbr_control.errors import ProblemError
from lqbr_control.kernels.kernel import Kernel
from lqbr_control.models.custom import plant_from_matrices
from lqbr_control.models.wrappers import with_reference_model
from lqbr_control.optimize.gradient import (
    Noise,
    Optimizer,
    Problem,
    continuous_gradient,
    lqbr_policy,
    value_matrix,
)
from lqbr_control.policies.feedback import linear
from lqbr_control.policies.policy import Policy, Structure
from lqbr_control.status import Status

DT, Q, R = 0.1, np.diag([3.0, 1.0]), np.array([[0.2]])
A, B = np.array([[1, DT], [0.2, 1]]), np.array([[0], [DT]])
P = linalg.solve_discrete_are(A, B, Q, R)
RICCATI = -np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A).ravel()
PLANT = plant_from_matrices(A, B, DT)
PROBLEM = Problem(PLANT, quadratic_cost(PLANT, Q, R), np.eye(2), 150)
FIRST = Policy(linear(PLANT), np.array([[0, 0, 0, -15.0, -9.0]]), DT)


@pytest.mark.parametrize("method", ["gauss_newton", "newton", "lbfgs", "gradient_descent"])
def test_every_method_recovers_the_riccati_gain(method):
    solution = Optimizer(PROBLEM, FIRST).solve(method, tolerance=1e-13)
    assert solution.status is Status.CONVERGED
    np.testing.assert_allclose(solution.policy.blocks[0, 3:], RICCATI, rtol=1e-4)
    assert solution.cost == pytest.approx(DT * np.trace(P) / 4)


def test_scipy_takes_the_cost_gradient_and_hessian():
    o = Optimizer(PROBLEM, FIRST)
    options = {"jac": True, "hess": o.hessian, "method": "trust-exact", "tol": 1e-10}
    found = optimize.minimize(o.cost_and_gradient, o.parameters, **options)
    np.testing.assert_allclose(found.x, RICCATI, rtol=1e-5)


def test_the_first_policy_and_its_value_are_riccatis():
    policy = lqbr_policy(PROBLEM, linear(PLANT))
    np.testing.assert_allclose(policy.blocks[0, 3:], RICCATI, rtol=1e-4)
    np.testing.assert_allclose(value_matrix(PROBLEM, policy, [0, 0]), DT * P, rtol=1e-7)
    with pytest.raises(ProblemError, match="not stable at the goal"):
        value_matrix(PROBLEM, replace(policy, blocks=0 * policy.blocks), [0, 0])


def test_sampled_noise_costs_what_the_covariance_predicts():
    noisy = replace(PROBLEM, starts=[0, 0], horizon=2000, noise=Noise([0.1, 0.2], 0.05, samples=64))
    K = FIRST.blocks[:, 3:]
    W = np.diag([0.01, 0.04]) + 0.05**2 * B @ K @ K.T @ B.T
    X = linalg.solve_discrete_lyapunov(A + B @ K, W)
    rate = np.trace((Q + K.T @ R @ K) @ X) + 0.05**2 * np.trace(K.T @ R @ K)
    assert Optimizer(noisy, FIRST).cost() == pytest.approx(2000 * DT * rate / 2, rel=0.03)


def test_the_continuous_adjoint_matches_the_lyapunov_gradient():
    F, G, decay = (A - np.eye(2)) / DT, B / DT, 0.3
    plant = plant_from_matrices(F, G, DT, continuous=True)
    cost = quadratic_cost(plant, Q, R)
    problem = Problem(plant, cost, np.eye(2), 150, discount=np.exp(-decay * DT))
    K = FIRST.blocks[:, 3:]
    loop = F + G @ K - decay / 2 * np.eye(2)
    value = linalg.solve_continuous_lyapunov(loop.T, -Q - K.T @ R @ K)
    spread = linalg.solve_continuous_lyapunov(loop, -np.eye(2) / 2)
    cost, gradient = continuous_gradient(problem, replace(FIRST, structure=linear(plant)))
    assert cost == pytest.approx(np.trace(value) / 4, rel=1e-7)
    np.testing.assert_allclose(gradient, ((R @ K + G.T @ value) @ spread).ravel(), rtol=1e-6)
    with pytest.raises(ProblemError, match="no continuous limit"):
        continuous_gradient(PROBLEM, FIRST)


@pytest.mark.parametrize("explicit", [False, True])
def test_the_loop_comes_to_follow_a_model(explicit):
    wanted = A + B @ [[-4.0, -3.0]]
    plant = with_reference_model(PLANT, wanted) if explicit else PLANT
    cost = quadratic_cost(PLANT, 0, 0)
    if explicit:
        follow_explicit_model(cost, plant, PLANT.x, np.eye(2), 1.0)
    else:
        follow_implicit_model(cost, plant, PLANT.x, wanted, 1.0)
    problem = Problem(plant, cost, np.tile(np.eye(2), 1 + explicit), 50)
    solution = Optimizer(problem, FIRST).solve(max_iterations=50)
    np.testing.assert_allclose(solution.policy.blocks[0, 3:], [-4, -3], rtol=1e-6)


def test_changes_in_place_equal_a_new_problem_and_build_nothing(monkeypatch, caplog):
    changes = {
        "starts": np.array([[1.0, 2], [-1, 0.5]]),
        "start_weights": np.array([0.25, 0.75]),
        "models": PLANT.parameters.values(B=1.5 * B),
        "reference": PROBLEM.cost.reference.values(state=[0.1, 0]),
    }
    weights = PROBLEM.cost.weights.values(R=[[1.0]])
    expected = Optimizer(replace(PROBLEM, weights=weights, **changes), FIRST).solve()
    optimizer = Optimizer(PROBLEM, FIRST)
    optimizer.solve()
    monkeypatch.delattr(Kernel, "__init__")
    monkeypatch.delattr(ca, "Function")
    for name, value in changes.items():
        setattr(optimizer, name, value)
    PROBLEM.cost.weights.assign(optimizer.weights, R=[[1.0]])
    optimizer.blocks[:] = FIRST.blocks
    with caplog.at_level(logging.INFO):
        np.testing.assert_array_equal(optimizer.solve().policy.blocks, expected.policy.blocks)
    assert not caplog.records


@pytest.mark.parametrize("method", ["gauss_newton", "lbfgs"])
def test_ctrl_c_keeps_the_best_policy(method):
    costs = []

    def progress(report):
        costs.append(report.cost)
        if report.iteration == 2:
            raise KeyboardInterrupt

    optimizer = Optimizer(PROBLEM, FIRST)
    first = optimizer.cost()
    solution = optimizer.solve(method, progress=progress)
    assert solution.status is Status.INTERRUPTED
    assert (
        first > costs[0] > costs[1] == solution.cost == Optimizer(PROBLEM, solution.policy).cost()
    )


def test_limits_and_divergence_are_statuses():
    optimizer = Optimizer(PROBLEM, FIRST)
    assert optimizer.solve(time_budget=0).status is Status.OUT_OF_TIME
    limited = optimizer.solve(max_iterations=1)
    assert (limited.status, limited.iterations) == (Status.MAX_ITERATIONS, 1)
    optimizer.parameters = [1e9, 1e9]
    assert optimizer.solve().status is Status.NOT_FINITE
    optimizer.blocks[:] = FIRST.blocks
    assert optimizer.solve().status is Status.CONVERGED


def test_a_diverging_model_without_weight_changes_nothing():
    models = [PLANT.parameters.values(), PLANT.parameters.values(A=1e9 * A)]
    both = Optimizer(replace(PROBLEM, models=models, model_weights=[1, 0]), FIRST).solve()
    assert both.cost == pytest.approx(DT * np.trace(P) / 4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"horizon": 0}, "horizon must be a whole number from 1 to 100000"),
        ({"horizon": 10**9}, "horizon must be"),
        ({"starts": [[1, 2, 3]]}, "starts has shape .* rows of 2"),
        ({"starts": [[1, np.nan]]}, "starts holds NaN"),
        ({"starts": np.zeros((0, 2))}, "starts has shape"),
        ({"start_weights": [1, -1]}, "start_weights must be 0 or more"),
        ({"models": [[1.0]]}, "models has shape"),
        ({"discount": 1.5}, "discount must be"),
        ({"reference": np.zeros((7, 3))}, "give one, or 151"),
        ({"noise": Noise(sensor=-1)}, "standard deviations"),
        ({"noise": Noise(samples=10**6)}, "over the limit of 1000000"),
        ({"noise": Noise(1, samples=10**5), "horizon": 10**5}, "GB, over the limit"),
        ({"plant": plant_from_matrices(A, B, DT)}, "build it from the same plant"),
    ],
)
def test_a_bad_problem_is_refused_by_name(changes, message):
    with pytest.raises(ProblemError, match=message):
        Optimizer(replace(PROBLEM, **changes), FIRST)


def test_a_bad_policy_or_option_is_refused_by_name():
    with pytest.raises(ProblemError, match=r"this linear policy needs \(1, 5\)"):
        Optimizer(PROBLEM, replace(FIRST, blocks=np.zeros((2, 5))))
    with pytest.raises(ProblemError, match="No method is named 'adam'"):
        Optimizer(PROBLEM, FIRST).solve("adam")
    with pytest.raises(ProblemError, match="nothing to tune"):
        Optimizer(PROBLEM, replace(FIRST, structure=linear(PLANT, mask=[0, 0]))).solve()
    p = ca.SX.sym("p", 2)
    with pytest.raises(ProblemError, match="write the first blocks yourself"):
        lqbr_policy(PROBLEM, Structure("own", p, np.ones(2, bool), ca.dot(p, PLANT.x)))
