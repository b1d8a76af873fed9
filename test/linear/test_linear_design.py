"""Designs against Riccati equations, LQG and the conditions for a minimum."""

import re
from pathlib import Path

import control
import numpy as np
import pytest
from linear_calls import solve
from linear_oracle import (
    both_times,
    growth,
    in_other_coordinates,
    random_problem,
    riccati,
    true_cost,
)
from scipy import linalg, signal

from benchmarks import lqbr as benchmark
from lqbr_control.linear import ExplicitModel, ImplicitModel, LinearModel, lqbr
from lqbr_control.linear.newton import MAX_DENSE_GAINS
from lqbr_control.status import Status

in_both_times = pytest.mark.parametrize(*both_times)


def assert_minimum(design, cost, mask=1.0):
    """No small change that the mask allows lowers the independent `cost`."""
    assert design.status is Status.CONVERGED
    assert design.cost == pytest.approx(cost(design.K), rel=1e-9)
    for change in 1e-4 * mask * np.random.default_rng(0).normal(size=(6, *design.K.shape)):
        assert min(cost(design.K + change), cost(design.K - change)) > design.cost * (1 - 1e-11)


@in_both_times
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("start", [None, np.zeros((2, 6))], ids=["no_start", "unstable_start"])
def test_state_feedback_matches_riccati(discrete, seed, start):
    problem = random_problem(seed, 6, 2, 6, discrete, stable=False)
    K, P = riccati(*(problem[key] for key in "ABQRN"), discrete)
    design = solve(problem, C=None, K0=start)
    np.testing.assert_allclose(design.K, K, rtol=1e-6, atol=1e-8)
    np.testing.assert_allclose(design.P, P, rtol=1e-8, atol=1e-9)
    assert design.loss == pytest.approx(0, abs=1e-10)
    assert not design.notes


@in_both_times
@pytest.mark.parametrize("masked", [False, True], ids=["riccati_start", "random_starts"])
def test_full_order_compensator_matches_lqg(discrete, masked):
    problem = random_problem(3, 3, 1, 2, discrete, stable=False, noisy=True)
    problem["S"] *= 0
    A, B, C, Q, R, N, W, V, S = (problem[key] for key in (*"ABCQRN", "X0", "V", "S"))
    (F, P), (L, error) = riccati(A, B, Q, R, N, discrete), riccati(A.T, C.T, W, V, S, discrete)
    if discrete:
        error = error - error @ C.T @ np.linalg.solve(C @ error @ C.T + V, C @ error)
    expected = np.vdot(P, W) + np.vdot(F.T @ (R + discrete * B.T @ P @ B) @ F, error)
    options = {"mask": np.ones((4, 5)), "K0": np.zeros((4, 5))} if masked else {}
    design = solve(problem, order=3, **options)
    assert design.cost == pytest.approx(expected, rel=1e-7)
    assert masked or design.iterations <= 1
    Ak, Bk, Ck, Dk = design.compensator
    separated = linalg.block_diag(A - B @ F, A - L.T @ C)
    closed = np.block([[A + B @ Dk @ C, B @ Ck], [Bk @ C, Ak]])
    np.testing.assert_allclose(np.poly(closed), np.poly(separated), rtol=1e-3, atol=1e-4)


@in_both_times
@pytest.mark.parametrize("seed", range(4))
def test_masked_gain_is_a_minimum_in_any_coordinates(discrete, seed):
    problem = random_problem(seed, 5, 2, 3, discrete, noisy=discrete)
    mask = np.array([[1, 0, 1], [1, 1, 0]])
    design = solve(problem, mask=mask)
    assert not design.K[mask == 0].any()
    assert_minimum(design, lambda K: true_cost(K, **problem), mask)
    moved = solve(in_other_coordinates(problem, seed)[0], mask=mask)
    assert moved.cost == pytest.approx(design.cost, rel=1e-8)


@in_both_times
def test_many_gains_reach_a_minimum_through_hessian_products(discrete):
    problem = random_problem(0, 20, 8, 12, discrete)
    mask = 1 - np.eye(8, 12)
    assert mask.sum() > MAX_DENSE_GAINS
    assert_minimum(solve(problem, mask=mask, restarts=0), lambda K: true_cost(K, **problem), mask)


@in_both_times
def test_one_gain_minimizes_the_weighted_mean_over_models(discrete):
    first = random_problem(1, 4, 2, 3, discrete, stable=False)
    second = first | {"B": 1.5 * first["B"], "C": 0.8 * first["C"]}
    models = [LinearModel(model["A"], model["B"], model["C"]) for model in (first, second)]
    design = lqbr(
        models, *(first[key] for key in "QRN"), X0=first["X0"], discrete=discrete, weights=[1, 3]
    )
    assert_minimum(design, lambda K: (true_cost(K, **first) + 3 * true_cost(K, **second)) / 4)
    ideal = [
        np.vdot(riccati(*(m[key] for key in "ABQRN"), discrete)[1], m["X0"])
        for m in (first, second)
    ]
    assert design.lqr_cost == pytest.approx(np.average(ideal, weights=[1, 3]))


def test_discounted_noisy_cost_matches_a_sum_over_time():
    problem = random_problem(2, 3, 1, 2, True, noisy=True)
    A, B, C, Q, R, N, W, V, S = (problem[key] for key in (*"ABCQRN", "X0", "V", "S"))

    def summed(K):
        X, total, F = np.eye(3), 0.0, K @ C
        for step in range(150):
            total += 0.8**step * (np.vdot(Q + F.T @ R @ F - 2 * N @ F, X) + np.vdot(R @ K, K @ V))
            noise = np.hstack([np.eye(3), -B @ K])
            X = (A - B @ F) @ X @ (A - B @ F).T + noise @ np.block([[W, S], [S.T, V]]) @ noise.T
        return total

    assert_minimum(solve(problem, X0=np.eye(3), W=W, discount=0.8), summed)


def test_continuous_discount_shifts_the_poles_and_an_unstable_loop_is_no_success():
    design = lqbr(1, 1, 1, 100, discount=4, X0=1, W=2)
    K, P = riccati(*np.array([1 - 4 / 2, 1, 1, 100, 0]).reshape(5, 1, 1), False)
    assert pytest.approx(K) == design.K
    assert design.cost == pytest.approx(P.item() * (1 + 2 / 4))
    assert design.status is Status.UNSTABLE and not design.stable
    assert design.margins.phase == 0
    assert "unstable" in design.notes[-1]


@in_both_times
def test_implicit_following_reaches_dynamics_that_are_within_reach(discrete):
    problem = random_problem(0, 3, 3, 3, discrete, stable=False)
    wanted = np.diag([-0.2, -0.5, -0.7])
    follow = ImplicitModel(wanted, np.eye(3))
    design = lqbr(problem["A"], problem["B"], 0, 1e-10, follow=follow, discrete=discrete)
    np.testing.assert_allclose(problem["A"] - problem["B"] @ design.K, wanted, atol=1e-5)


def test_explicit_following_is_lqr_on_the_joint_plant():
    design = lqbr(1, 2, 0.5, 1, follow=ExplicitModel(A=-0.3, C=2, H=1, weight=4))
    Q = np.diag([0.5, 0]) + 4 * np.outer([1, -2], [1, -2])
    K, _ = riccati(np.diag([1, -0.3]), np.array([[2], [0]]), Q, np.eye(1), np.zeros((2, 1)), False)
    np.testing.assert_allclose(design.K, K)
    assert (
        lqbr(1, 2, 0.5, 1, follow=ExplicitModel(-0.3, 2, 1, 4, measured=False)).cost > design.cost
    )


@pytest.mark.parametrize("dt", [0, 0.1])
def test_state_space_objects_bring_their_outputs_and_period(dt):
    problem = random_problem(0, 3, 1, 2, bool(dt))
    system = problem["A"], problem["B"], problem["C"], np.zeros((2, 1))
    expected = lqbr(*system[:2], 1, 1, C=system[2], dt=dt)
    for plant in control.ss(*system, dt), signal.StateSpace(*system, **({"dt": dt} if dt else {})):
        design = lqbr(plant, 1, 1)
        np.testing.assert_array_equal(design.K, expected.K)
        assert design.dt == dt


def test_inputs_are_neither_changed_nor_kept():
    problem = random_problem(0, 3, 1, 2, False) | {"K0": np.zeros((1, 2))}
    design = solve(problem)
    poles = np.linalg.eigvals(problem["A"] - problem["B"] @ design.K @ problem["C"])
    assert not problem["K0"].any()
    problem["A"][:] = 0
    np.testing.assert_allclose(design.poles, np.sort_complex(poles))


def test_a_saddle_point_is_not_reported_as_converged():
    # An unconnected compensator has no gradient, though connecting it would lower the cost.
    options = {"W": 1, "V": 0.1, "order": 1}
    idle = lqbr(-1, 1, 1, 0.1, K0=[[0, 0], [0, 1]], **options)
    assert idle.status is not Status.CONVERGED or idle.cost == pytest.approx(
        lqbr(-1, 1, 1, 0.1, **options).cost
    )


def test_running_out_of_steps_is_a_status_with_a_stable_gain():
    problem = random_problem(0, 6, 2, 3, False)
    design = solve(problem, K0=np.zeros((2, 3)), max_iterations=1)
    assert design.status is Status.MAX_ITERATIONS
    assert design.cost == pytest.approx(true_cost(design.K, **problem))


@in_both_times
@pytest.mark.parametrize("seed", range(4))
def test_margins_are_where_one_perturbed_input_makes_the_loop_unstable(discrete, seed):
    problem = random_problem(seed, 4, 2, 3, discrete, stable=False)
    design = solve(problem, dt=0.1 * discrete)
    A, B, F = problem["A"], problem["B"], design.K @ problem["C"]

    def survives(factor):
        return all(growth(A - (B * each) @ F, discrete) < 0 for each in ([factor, 1], [1, factor]))

    (low, high), phase = design.margins.gain, np.radians(design.margins.phase)
    assert all(map(survives, np.geomspace(max(low, 1e-3) * 1.001, min(high, 1e3) * 0.999, 40)))
    assert low == 0 or not survives(low * 0.999)
    assert high == np.inf or not survives(high * 1.001)
    assert all(survives(np.exp(1j * angle)) for angle in np.linspace(0, 0.999 * min(phase, 3), 20))
    assert phase == np.inf or not survives(np.exp(1.001j * phase))


def test_an_integrator_has_a_quarter_turn_of_delay_margin():
    margins = lqbr(0, 1, 9, 1).margins  # the loop is 3 / s
    assert margins.gain == (0, np.inf)
    assert (margins.phase, margins.delay) == pytest.approx((90, np.pi / 2 / 3))


def test_the_manual_s_examples_run(capsys):
    manual = (Path(__file__).parents[2] / "docs/lqbr.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    assert names["robust"].stable
    assert "Margins" in capsys.readouterr().out


def test_benchmark_peer_reaches_the_same_cost():
    for case in benchmark.cases()[:8]:
        figures = benchmark.compare(case, repeats=1)
        assert figures["peer_cost"] == pytest.approx(figures["cost"], rel=2e-6)
        assert figures["iterations"] < figures["peer_evaluations"]
