"""Optimized policies, judged on a simulator that they were not optimized on."""

from dataclasses import replace

import numpy as np
import pytest
from gradient_cases import cartpole, pendulum, run_in_mujoco

from lqbr_control.costs import constraints
from lqbr_control.costs.tracking import tracking_cost
from lqbr_control.errors import ProblemError
from lqbr_control.models.wrappers import with_input_memory
from lqbr_control.optimize.gradient import (
    Noise,
    Problem,
    Recipe,
    load_policy,
    optimize_policy,
    robot_policy,
    save_policy,
)
from lqbr_control.optimize.trajectory.optimizer import TrajectoryOptimizer

pytestmark = pytest.mark.long

DT = 0.02


def pumped(starts, steps, gain, kick, catch):
    """States and efforts of the textbook swing-up: a first kick, energy shaping, then `catch`."""
    (angle, speed), states, efforts = starts.T, [], []
    for k in range(steps):
        error = np.column_stack([np.angle(np.exp(1j * angle)), speed])
        energy = 0.135 * speed**2 + 4.905 * (np.cos(angle) - 1)
        effort = np.where(abs(error[:, 0]) < 0.4, error @ catch, -gain * energy * speed)
        states.append(np.column_stack([angle, speed]))
        efforts.append(np.clip(effort + kick * (k < 15), -2, 2))
        speed = speed + DT * (efforts[-1] + 4.905 * np.sin(angle)) / 0.27
        angle = angle + DT * speed
    return np.stack(states, axis=1), np.stack(efforts, axis=1)[..., None]


def best_alone(solver, guesses, catch):
    """One start's least cost, over guesses of its states and efforts."""
    costs = []
    for states, efforts in guesses:
        solver.states[:-1], solver.efforts[:] = states[: solver.horizon], efforts
        solver.gains[:, 0] = (np.cos(solver.states[:-1, :1]) > 0.9) * catch
        costs.append(solver.solve(states[0], tolerance=1e-6).cost)
    return np.nanmin(costs)


def test_a_saved_local_policy_swings_the_pendulum_up_from_unseen_starts(tmp_path):
    robot, steps, random = pendulum(), 300, np.random.default_rng(0)
    plant, box = robot.plant(DT), np.array([np.pi, 4.0])
    cost = tracking_cost(robot, plant, position=1.0, velocity=0.1, effort=0.1)
    problem = Problem(plant, cost, random.uniform(-box, box, (1000, 2)), steps)
    first = robot_policy(problem, robot, Recipe("local"), 0.0)
    solution = optimize_policy(problem, first, max_iterations=3, threads=1)
    save_policy(tmp_path / "swing.json", solution.policy, robot)

    robot, unseen = pendulum(), random.uniform(-box, box, (500, 2))
    policy = load_policy(tmp_path / "swing.json", robot)
    states, efforts = run_in_mujoco(robot, policy, unseen, steps)
    angles, speeds = np.angle(np.exp(1j * states[..., 0])), states[..., 1]
    upright = ((abs(angles) < 0.02) & (abs(speeds) < 0.05))[:, -50:].all(axis=1)
    losses = angles[:, :-1] ** 2 + 0.1 * speeds[:, :-1] ** 2 + 0.1 * efforts[..., 0] ** 2
    solver = TrajectoryOptimizer(plant, cost, steps)
    # The policy's own path is among the guesses, so optimizing alone can only do better.
    catch = first.blocks[0, 3:5]
    guesses = [(states, efforts), *(pumped(unseen, steps, 1, kick, catch) for kick in (0, 99, -99))]
    alone = np.mean(
        [best_alone(solver, [(x[i], u[i]) for x, u in guesses], catch) for i in range(500)]
    )
    mean = DT / 2 * losses.sum(axis=1).mean()
    print(f"{len(policy.blocks)} regions, {upright.mean():.1%} up, {mean / alone:.4f} of alone")
    assert upright.mean() >= 0.99
    assert alone <= mean <= 1.05 * alone


def test_a_local_policy_swings_the_cartpole_up_from_near_hanging():
    robot, random = cartpole(), np.random.default_rng(0)
    plant = robot.plant(DT)
    cost = tracking_cost(robot, plant, position=[10, 50], velocity=0.1, effort=0.01)
    starts, unseen = np.array([0, np.pi, 0, 0]) + random.uniform(-0.2, 0.2, (2, 32, 4))
    problem = Problem(plant, cost, starts, 200)
    first = robot_policy(problem, robot, Recipe("local"), 0.0)
    policy = optimize_policy(problem, first, max_iterations=3).policy
    final = run_in_mujoco(robot, policy, unseen, 300)[0][:, -1]
    assert abs(final[:, 0]).max() < 0.005 and abs(np.exp(1j * final[:, 1]) - 1).max() < 0.02


def test_a_dynamic_policy_balances_the_cartpole_from_noisy_positions():
    robot, random = cartpole(), np.random.default_rng(0)
    plant, box = robot.plant(0.01), np.array([0.3, 0.15, 0.2, 0.2])
    sensor = np.array([1e-3, 2e-3, 0, 0])
    cost = tracking_cost(robot, plant, position=[10, 50], velocity=0.1, effort=0.01)
    starts = random.uniform(-box, box, (32, 4))
    problem = Problem(plant, cost, starts, 400, noise=Noise(sensor=sensor))
    with pytest.raises(ProblemError, match="LQBR found no first linear policy"):
        robot_policy(problem, robot, Recipe("linear", sensors=["position"]), 0.0)

    first = robot_policy(problem, robot, Recipe("dynamic", sensors=["position"]), 0.0)
    solution = optimize_policy(problem, first, max_iterations=40, threads=1)
    unseen = random.uniform(-box, box, (100, 4))
    states, _ = run_in_mujoco(robot, solution.policy, unseen, 1000, sensor)
    worst = abs(states[:, -500:, :2]).max(axis=(0, 1))
    before = optimize_policy(problem, first, max_iterations=0).cost
    print(f"cost {before:.4f} to {solution.cost:.4f}; worst over the last 5 s {worst}")
    assert solution.cost < before
    assert (worst < [0.05, 0.03]).all()


def tip(states):
    return np.stack([states[..., 0] + 0.5 * np.sin(states[..., 1]), 0.5 * np.cos(states[..., 1])])


# name: the constraint on (robot, plant), and its excess measured from (states, efforts)
LIMITS = {
    "slider effort": (
        lambda robot, plant: [constraints.effort_limits(plant, 4.0)],
        lambda x, u: abs(u) - 4,
    ),
    "slider effort rate": (
        lambda robot, plant: [constraints.effort_rate_limits(plant, 60.0)],
        lambda x, u: abs(np.diff(u, axis=1, prepend=0)) / DT - 60,
    ),
    "slider position": (
        lambda robot, plant: constraints.joint_limits(robot)[:1],
        lambda x, u: -0.54 - x[..., 0],
    ),
    "slider velocity": (
        lambda robot, plant: constraints.joint_limits(robot)[1:],
        lambda x, u: abs(x[..., 2]) - 0.5,
    ),
    "tip outside sphere": (
        lambda robot, plant: [constraints.outside_sphere(robot, "tip", [-0.4, 0, 0.3], 0.197)],
        lambda x, u: 0.197 - np.hypot(tip(x)[0] + 0.4, tip(x)[1] - 0.3),
    ),
    "tip outside half_space": (
        lambda robot, plant: [
            constraints.outside_half_space(robot, "tip", [0, 0, 0.497], [0, 0, 2])
        ],
        lambda x, u: 0.497 - tip(x)[1],
    ),
}


def test_the_trajectory_solver_keeps_a_frame_out_of_a_movable_sphere():
    robot, start = cartpole(), np.array([-0.5, 0, 0, 0])
    plant = robot.plant(DT)
    cost = tracking_cost(robot, plant, position=[50, 10], velocity=0.1, effort=0.01)
    sphere = constraints.outside_sphere(robot, "tip", cost.weights.add("centre", [9, 9, 9]), 0.197)
    constraints.add_constraints(cost, plant, [sphere], penalty=1e8)
    solver, excess = TrajectoryOptimizer(plant, cost, 100), LIMITS["tip outside sphere"][1]
    solver.solve(start)
    assert excess(solver.states, None).max() > 5e-3
    cost.weights.assign(solver.weights, centre=[-0.4, 0, 0.3])
    solver.solve(start, max_iterations=2000)
    assert excess(*run_in_mujoco(robot, solver.policy(), [start], 100)).max() < 1e-3


@pytest.mark.parametrize("structure", ["linear", "time_varying"])
@pytest.mark.parametrize("name", LIMITS)
def test_a_constraint_holds_where_the_free_optimum_breaks_it(name, structure):
    robot = cartpole(lower=[-0.54, -np.inf], velocity_limit=[0.5, np.inf])
    plant, (build, excess) = with_input_memory(robot.plant(DT)), LIMITS[name]
    cost = tracking_cost(robot, plant, position=[50, 10], velocity=0.1, effort=0.01)
    starts = np.array([[-0.5, 0, 0, 0], [-0.45, 0.02, 0, 0]])
    problem = Problem(plant, cost, starts, 100)
    first = robot_policy(problem, robot, Recipe(structure), 0.0)
    free = optimize_policy(problem, first)
    held = optimize_policy(replace(problem, constraints=build(robot, plant)), first)
    broken, left = (
        excess(*run_in_mujoco(robot, s.policy, starts, 100)).max() for s in (free, held)
    )
    print(f"{name}, {structure}: {broken:.3g} to {left:.2g}; {held.status!s} {held.iterations}")
    assert broken > 5e-3
    assert left < 1e-3
    assert held.violation.amount == pytest.approx(max(left, 0), abs=1e-6)
    assert held.violation.amount == 0 or held.violation.name == name
    assert held.cost > free.cost
