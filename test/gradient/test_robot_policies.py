"""Built-in structures on robots, wrapped plants, saved files and the comparison."""

import json
import re
from dataclasses import replace
from pathlib import Path

import casadi as ca
import numpy as np
import pytest
from gradient_cases import cartpole, pendulum
from support.robots import Oracle, random_urdf

from lqbr_control.costs.constraints import outside_half_space
from lqbr_control.costs.tracking import tracking_cost
from lqbr_control.errors import PlanError, ProblemError
from lqbr_control.models.custom import plant_from_matrices
from lqbr_control.models.robot import Robot
from lqbr_control.models.wrappers import with_delay, with_lag
from lqbr_control.optimize.gradient import (
    Optimizer,
    Problem,
    Recipe,
    compare,
    load_policy,
    optimize_policy,
    robot_policy,
    save_policy,
    stabilized_share,
)
from lqbr_control.policies import storage
from lqbr_control.policies.catalog import FEATURE_SETS
from lqbr_control.status import Status

DT = 0.01
RECIPES = [
    Recipe("linear", mask=[[1, 1, 1, 1]], tune_effort=True),
    Recipe("features", features=list(FEATURE_SETS)),
    Recipe("dynamic", sensors=["slider.position", "pole.position"], memory=2),
    Recipe("local"),
    Recipe("time_varying"),
]


def balancing(robot, wrap=lambda plant: plant):
    plant = wrap(robot.plant(DT))
    cost = tracking_cost(robot, plant, position=10, effort=0.01)
    return Problem(plant, cost, np.random.default_rng(0).uniform(-0.1, 0.1, (6, 2 * robot.nq)), 400)


def test_derivatives_through_a_delayed_lagging_arm_match_pinocchio_rollouts():
    text = random_urdf(np.random.default_rng(3), 3)
    robot = Robot.from_description(text, damping=0, friction=0)
    oracle = Oracle(text, robot)
    oracle.damping = oracle.friction = 0.0
    lag, steps = 0.02, 12
    problem = balancing(robot, lambda plant: with_delay(with_lag(plant, lag), 1.25 * DT))
    problem = replace(problem, starts=problem.starts[:2], horizon=steps)
    policy = robot_policy(problem, robot, Recipe(mask="decentralized"), 0.0)
    gain = policy.blocks[0, 9:].reshape(3, 6)
    assert ((gain != 0) == np.tile(np.eye(3), 2)).all()

    def cost(p):
        total, gain = 0.0, np.hstack([np.diag(p[::2]), np.diag(p[1::2])])
        for x in problem.starts:
            sent, lagged, decay = [np.zeros(3)] * 2, np.zeros(3), np.exp(-DT / lag)
            for _ in range(steps):
                u = policy.blocks[0, 6:9] + gain @ x
                total += DT / 4 * (10 * x[:3] @ x[:3] + 0.1 * x[3:] @ x[3:] + 0.01 * u @ u)
                late, sent = 0.75 * sent[0] + 0.25 * sent[1], [u, sent[0]]
                mean = late + (lagged - late) * (1 - decay) * lag / DT
                lagged = late + (lagged - late) * decay
                v = x[3:] + DT * oracle.acceleration(x[:3], x[3:], mean)[0]
                x = np.append(x[:3] + DT * v, v)
        return total

    optimizer = Optimizer(problem, policy)
    p = optimizer.parameters
    moves = np.diag(1e-4 * abs(p))
    slopes = [(cost(p + d) - cost(p - d)) / (2 * d.sum()) for d in moves]
    value, gradient = optimizer.cost_and_gradient()
    assert value == pytest.approx(cost(p), rel=1e-10)
    np.testing.assert_allclose(gradient, slopes, atol=1e-7 * abs(gradient).max())
    ahead, behind = ([optimizer.cost_and_gradient(p + s * d)[1] for d in moves] for s in (1, -1))
    expected = np.subtract(ahead, behind) / (2 * moves.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(optimizer.hessian(p), expected, atol=1e-7 * abs(expected).max())


def test_models_may_differ_in_delay():
    summing = plant_from_matrices([[1.0]], [[1.0]], DT)
    plant = with_delay(summing, 3 * DT)
    step = ca.Function("step", [plant.x, plant.u, plant.parameters.symbol], [plant.next_state])
    for delay in (0, 1, 2.5, 3):
        x = np.zeros(plant.nx)
        for _ in range(5):
            x = step(x, 1.0, plant.parameters.values(delay=delay * DT))
        assert float(x[0]) == pytest.approx(5 - delay)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.structure)
def test_every_first_policy_balances_and_survives_a_file(recipe, tmp_path):
    robot, other = cartpole(), cartpole()
    policy = robot_policy(balancing(robot), robot, recipe, 0.0)
    save_policy(tmp_path / "policy.json", policy, robot)
    assert [file.name for file in tmp_path.iterdir()] == ["policy.json"]
    loaded = load_policy(tmp_path / "policy.json", other)
    assert Optimizer(balancing(other), loaded).cost() == Optimizer(balancing(robot), policy).cost()
    assert stabilized_share(balancing(other), loaded, [0, 0]) == 1


def test_a_wrong_or_damaged_file_is_refused(tmp_path, monkeypatch):
    robot, path = cartpole(), tmp_path / "policy.json"
    policy = robot_policy(balancing(robot), robot, Recipe(), 0.0)
    save_policy(path, policy, robot)
    with pytest.raises(PlanError, match=r"made for cartpole \(slider, pole\).*pendulum"):
        load_policy(path, pendulum())
    good = json.loads(path.read_text())
    for text, message in [
        (path.read_text()[:100], "not a whole saved policy"),
        (json.dumps(good | {"version": 2}), "format version 2"),
        (json.dumps(good | {"blocks": [[1, 2]]}), "do not fit"),
        (json.dumps(good | {"blocks": "none"}), "damaged"),
        (json.dumps(good | {"dt": float("nan")}), "not all finite"),
        (json.dumps(good | {"recipe": None}), "not built in"),
        (json.dumps(good | {"recipe": {"structure": "dynamic", "memory": 10**9}}), "memory must"),
    ]:
        path.write_text(text)
        with pytest.raises(PlanError, match=message):
            load_policy(path, robot)
    with pytest.raises(PlanError, match="Cannot write"):
        save_policy(tmp_path / "missing/policy.json", policy, robot)
    monkeypatch.setattr(storage, "MAX_BYTES", 100)
    with pytest.raises(PlanError, match="over the limit"):
        load_policy(path, robot)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"structure": "neural"}, "use linear, features, local"),
        ({"sensors": ["wheel"]}, "No sensor is named 'wheel'"),
        ({"mask": [[1, 0]]}, "1 row.*4 column"),
        ({"structure": "features", "features": ["fourier"]}, "use trigonometric"),
        ({"structure": "local", "sensors": ["position"]}, "reads the whole state"),
    ],
)
def test_a_bad_recipe_is_refused_by_name(options, message):
    robot = cartpole()
    with pytest.raises(ProblemError, match=message):
        robot_policy(balancing(robot), robot, Recipe(**options), 0.0)


def test_the_comparison_ranks_structures_and_explains_a_failure():
    robot = cartpole()
    recipes = {"blind": Recipe(sensors=["slider.position"]), "observer": RECIPES[2]}
    full, blind, observer = compare(balancing(robot), robot, recipes, 0.0, max_iterations=30)
    assert (full.relative_cost, full.parameters, full.stabilized) == (1, 4, 1)
    assert blind.solution is None and "no first linear policy" in blind.failure
    assert (observer.parameters, observer.stabilized) == (12, 1)
    assert observer.relative_cost == observer.cost / full.cost > 1


def test_a_dynamic_policy_learns_integral_action():
    robot = pendulum()
    plant = robot.plant(DT)
    cost = tracking_cost(robot, plant, position=100, effort=0.001)
    pushed = [plant.parameters.values(disturbance=torque) for torque in (-0.3, 0.3)]
    problem = Problem(plant, cost, [[0.02, 0], [-0.02, 0]], 400, models=pushed)

    def final_error(recipe):
        policy = optimize_policy(problem, robot_policy(problem, robot, recipe, 0.0)).policy
        return abs(Optimizer(problem, policy).trajectories().states[:, -1, 0]).max()

    assert final_error(Recipe("dynamic", memory=1)) < final_error(Recipe("linear")) / 10


def test_an_infeasible_constraint_is_reported_by_name():
    robot = cartpole()
    floor = outside_half_space(robot, "tip", [0, 0, 2], [0, 0, 1], key="floor")
    problem = replace(balancing(robot), constraints=[floor], horizon=50)
    solution = optimize_policy(problem, robot_policy(problem, robot, Recipe(), 0.0))
    assert solution.status is not Status.CONVERGED
    assert solution.violation.name == "tip outside floor" and solution.violation.amount >= 1.5


def test_ctrl_c_keeps_the_regions_grown_so_far():
    robot = pendulum()
    problem = replace(balancing(robot), starts=[[0.6, 0], [2, 1], [3, 0]])
    first = robot_policy(problem, robot, Recipe("local"), 0.0)

    def interrupt(progress):
        if progress.blocks > 1:
            raise KeyboardInterrupt

    solution = optimize_policy(problem, first, progress=interrupt)
    assert solution.status is Status.INTERRUPTED and len(solution.policy.blocks) > 1
    assert solution.cost < Optimizer(problem, first).cost()


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    (tmp_path / "urdf").symlink_to(root / "urdf")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (root / "docs/python.md").read_text(), re.S):
        exec(example, names)
    assert names["solution"].status is Status.CONVERGED
    assert names["limited"].violation.amount < 1e-3
    assert names["limited"].cost > 1.001 * names["solution"].cost
    assert names["result"].fun == pytest.approx(names["tuned"].cost, rel=1e-4)
