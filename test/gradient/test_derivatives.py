"""Every structure's cost, gradient and Hessians against a complex-step NumPy rollout."""

import casadi as ca
import numpy as np
import pytest

from lqbr_control.costs.constraints import Constraint, effort_limits
from lqbr_control.costs.quadratic import quadratic_cost
from lqbr_control.models.custom import plant_from_function
from lqbr_control.optimize.gradient.closed_loop import FIRST_PENALTY
from lqbr_control.optimize.gradient.objective import Objective
from lqbr_control.optimize.gradient.problem import Noise, Problem
from lqbr_control.policies.feedback import dynamic, features, linear
from lqbr_control.policies.local import local
from lqbr_control.policies.policy import Policy, Structure
from lqbr_control.policies.time_varying import time_varying

DT, HORIZON, DISCOUNT, LIMIT = 0.1, 9, 0.95, 0.9
Q, R, END = np.array([2.0, 0.5]), np.array([0.3, 0.1]), np.array([3.0, 1.0])
STARTS, START_WEIGHTS = np.array([[0.8, -0.3], [-0.6, 0.9], [0.2, 0.5]]), np.array([0.5, 0.3, 0.2])
MASSES, MODEL_WEIGHTS = [1.0, 1.6], np.array([0.75, 0.25])
PROCESS, SENSOR, SAMPLES, SEED = np.array([0.01, 0.03]), np.array([0.02, 0.05]), 2, 5
MASK = np.array([[1, 0], [1, 1]])
NAMES = ["linear", "features", "dynamic", "local", "time_varying", "network"]
BLOCKS = {"local": 3, "time_varying": HORIZON}


def motion(lib, x, u, mass):
    push = u[0] * lib.cos(x[0]) + u[1] * (1 + 0.2 * u[0]) + lib.sin(x[0])
    return [x[0] + DT * x[1], x[1] + DT * push / mass]


def structure_of(name, plant):
    if name == "network":
        p = ca.SX.sym("p", 6)
        hidden = ca.tanh(p[0] * plant.x[0] + p[1] * plant.x[1])
        return Structure(name, p, np.ones(6, bool), p[2:4] * hidden + p[4:] ** 2)

    def curved(goal):
        return ca.vertcat(ca.sin(plant.x[0] - goal[0]), plant.x[0] * plant.x[1], plant.x[1])

    return {
        "linear": lambda: linear(plant, mask=MASK, tune_effort=True),
        "features": lambda: features(plant, curved),
        "dynamic": lambda: dynamic(plant, 2, outputs=[0]),
        "local": lambda: local(plant),
        "time_varying": lambda: time_varying(plant),
    }[name]()


def act(name, blocks, k, x, z):
    """u and the next memory."""
    b = blocks[k if name == "time_varying" else 0]
    if name == "local":
        b = blocks[np.argmin((((x - blocks[:, :2]) * blocks[:, -2:]).real ** 2).sum(axis=1))]
    if name == "network":
        return b[2:4] * np.tanh(b[:2] @ x) + b[4:] ** 2, z
    if name == "features":
        return b[2:4] + b[4:].reshape(2, 3) @ np.array([np.sin(x[0] - b[0]), x[0] * x[1], x[1]]), z
    if name == "dynamic":
        action = b[4:].reshape(4, 3) @ np.array([x[0] - b[0], *z])
        return b[2:4] + action[:2], action[2:]
    return b[2:4] + (b[4:8].reshape(2, 2) * (MASK if name == "linear" else 1)) @ (x - b[:2]), z


def clip(value, bound):
    return np.where(abs(value.real) > bound, np.sign(value.real) * bound, value)


def residuals(name, blocks, shifts):
    """r, with J = r'r / 2. It is analytic, so that a complex step differentiates it exactly."""
    draws = np.random.default_rng(SEED).standard_normal((12, HORIZON + 1, 4))
    found = []
    for t, (_, model, start) in enumerate(np.ndindex(SAMPLES, 2, 3)):
        x, z = STARTS[start] + 0j, np.zeros(2)
        for k in range(HORIZON + 1):
            share = START_WEIGHTS[start] * MODEL_WEIGHTS[model] / SAMPLES * DISCOUNT**k
            speed = x[1:] + shifts[t, k, :1]
            terms = [np.sqrt(DT * FIRST_PENALTY) * (speed - clip(speed, 0.4))]
            if k == HORIZON:
                terms.append(np.sqrt(END) * x)
            else:
                u, z = act(name, blocks, k, x + SENSOR * draws[t, k, 2:], z)
                u = clip(u, LIMIT)
                effort = u + shifts[t, k, 1:]
                terms += [np.sqrt(DT * Q) * x, np.sqrt(DT * R) * u]
                terms.append(np.sqrt(DT * FIRST_PENALTY) * (effort - clip(effort, 0.5)))
                x = np.array(motion(np, x, u, MASSES[model])) + PROCESS * draws[t, k, :2]
            found.append(np.sqrt(share) * np.concatenate(terms))
    return np.concatenate(found)


def objective_of(name, threads=1):
    plant = plant_from_function(
        lambda x, u, mass: motion(ca, x, u, mass),
        2,
        2,
        DT,
        parameters={"mass": 1},
        input_limit=LIMIT,
    )
    speed = Constraint("speed", ("speed",), plant.x[1], np.array([-0.4]), np.array([0.4]))
    problem = Problem(
        plant,
        quadratic_cost(plant, Q, R, END),
        STARTS,
        HORIZON,
        start_weights=START_WEIGHTS,
        models=[plant.parameters.values(mass=mass) for mass in MASSES],
        model_weights=MODEL_WEIGHTS,
        discount=DISCOUNT,
        constraints=[speed, effort_limits(plant, 0.5)],
        noise=Noise(PROCESS, SENSOR, SAMPLES, SEED),
    )
    structure, random = structure_of(name, plant), np.random.default_rng(1)
    blocks = random.normal(0, 0.6, (BLOCKS.get(name, 1), structure.block.numel()))
    objective = Objective(problem, Policy(structure, blocks, DT), threads)
    objective.shifts[:] = random.normal(0, 0.1, objective.shifts.shape)
    return objective


@pytest.mark.parametrize("name", NAMES)
def test_cost_gradient_and_hessians_match_an_independent_rollout(name):
    objective = objective_of(name, threads=2)
    shifts = np.concatenate(objective.shifts.transpose(0, 3, 1, 2))
    p, blocks = objective.parameters, objective.blocks.copy()

    def at(point):
        moved = blocks + 0j
        moved[:, objective.structure.tunable] = point.reshape(len(blocks), -1)
        return residuals(name, moved, shifts)

    def jacobian(point, directions):
        return np.array([at(point + 1e-30j * d).imag / 1e-30 for d in directions])

    r, J = at(p).real, jacobian(p, np.eye(len(p)))
    cost, gradient = objective.cost_and_gradient(p)
    assert cost == pytest.approx(r @ r / 2, rel=1e-12)
    np.testing.assert_allclose(gradient, J @ r, atol=1e-11)
    np.testing.assert_allclose(objective.hessian(p, exact=False), J @ J.T, atol=1e-11)

    # The exact Hessian along random directions, as a central difference of exact slopes.
    directions, h = np.random.default_rng(2).normal(size=(4, len(p))), 1e-6

    def slopes(point):
        return jacobian(point, directions) @ at(point).real

    expected = np.array([(slopes(p + h * d) - slopes(p - h * d)) / (2 * h) for d in directions])
    found = directions @ objective.hessian(p) @ directions.T
    print(name, abs(gradient - J @ r).max(), abs(found - expected).max() / abs(expected).max())
    np.testing.assert_allclose(found, expected, atol=1e-8 * abs(expected).max())


@pytest.mark.parametrize("exact", [False, True])
def test_the_uncoupled_hessian_of_timed_blocks_is_the_diagonal_of_the_whole(exact):
    objective = objective_of("time_varying")
    whole = objective.hessian(exact=exact).reshape(HORIZON, 6, HORIZON, 6)
    blocks = objective.expand(None, exact, coupled=False)[2]
    np.testing.assert_allclose(blocks, np.einsum("kikj->kij", whole), atol=1e-12)


def test_the_uncoupled_gauss_newton_blocks_of_regions_are_semidefinite():
    blocks = objective_of("local").expand(None, exact=False, coupled=False)[2]
    assert blocks.any() and np.linalg.eigvalsh(blocks).min() > -1e-12


def test_threads_do_not_change_the_answer():
    alone, together = (objective_of("dynamic", n).expand(None, True, True) for n in (1, 2))
    for one, other in zip(alone, together, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-12, atol=1e-14)
