"""A cost term or a constraint is one function, and one line in a list."""

import numpy as np
import pytest
from support.scenarios import configured

from lqbr_control.config.sections.planning import ConstraintSettings
from lqbr_control.costs.constraints import Constraint
from lqbr_control.errors import ConfigError
from lqbr_control.job import finish
from lqbr_control.messages.report import Mode, Report
from lqbr_control.mpc import problem as problem_module
from lqbr_control.mpc.assembly import build_planner
from lqbr_control.mpc.constraints import CONSTRAINTS
from lqbr_control.mpc.cost_terms import COST_TERMS
from lqbr_control.mpc.definition import PathConstraint
from lqbr_control.mpc.obstacles import HalfSpace, Sphere, obstacles_of
from lqbr_control.workflows.offline import Offline

# One soft joint that is to go from 0 to 0.5 rad, well within the horizon.
SETTINGS = {
    "robot.effort_limit": 20,
    "robot.swinging": [],
    "goal.position": 0.5,
    "cost.position": 1,
    "cost.velocity": 0.01,
    "cost.effort": 0.1,
    "mpc.horizon": 40,
    "mpc.dt": 0.02,
    "mpc.iterations": 30,
    "simulation.start": 0.0,
}
CEILING = 0.3  # rad


def tip_x_error(problem):
    """The toy borrows the weight of goal.frame, which these settings do not use."""
    tree = problem.robot.tree
    x = tree.pose("tip", problem.robot.dynamics.q).position[0]
    wanted = problem.reference("tip_x", tree.pose("tip", problem.point.position).position[0])
    weight = problem.weight("tip_x", lambda config: config.cost.frame_position)
    problem.add_cost(x - wanted, weight)


def ceiling(problem):
    q = problem.robot.dynamics.q
    rule = Constraint(
        "ceiling", ("under the ceiling",), q, np.array([-np.inf]), np.array([CEILING])
    )
    problem.add_constraint(PathConstraint(rule, penalty=lambda config: config.constraints.weight))


def planner_with(changes=None):
    return build_planner(*configured("pendulum", SETTINGS | (changes or {})), simulated=True)


def planned_positions(planner, velocity=0.0):
    report = Report(planner.robot)
    report.mode, report.velocity[:] = Mode.HOLDING, velocity
    planner.observe(report)
    assert planner.plan(report)
    return planner.predicted_positions()[:, 0]


def worst_error_after_a_push(planner):
    positions = planned_positions(planner, velocity=-1.0)
    reference = planner.goals.motion.sample(0.02 * np.arange(len(positions)))[:, 0]
    return np.abs(positions - reference).max()


def test_a_new_cost_term_changes_the_plan_by_its_live_weight_and_its_reference(monkeypatch):
    soft = worst_error_after_a_push(planner_with())
    monkeypatch.setattr(problem_module, "COST_TERMS", [*COST_TERMS, tip_x_error])
    planner = planner_with({"cost.frame_position": 0})
    assert worst_error_after_a_push(planner) == pytest.approx(soft, rel=1e-3)

    _, stiff = configured("pendulum", SETTINGS | {"cost.frame_position": 1e4})
    finish(planner.check(stiff))
    planner.adopt(stiff)
    assert worst_error_after_a_push(planner) < soft / 2
    assert planned_positions(planner)[-1] == pytest.approx(0.5, abs=0.01)


def test_a_new_constraint_holds_the_plan_back_and_is_named(monkeypatch):
    assert planned_positions(planner_with()).max() > 0.45
    monkeypatch.setattr(problem_module, "CONSTRAINTS", [*CONSTRAINTS, ceiling])
    planner = planner_with()
    assert planned_positions(planner).max() == pytest.approx(CEILING, abs=0.01)
    assert planner.violation.name == "under the ceiling"
    with pytest.raises(ConfigError, match="plans no path"):
        planner_with({"policy.structure": "linear"})


def test_offline_optimization_gets_new_terms_and_constraints_too(monkeypatch):
    monkeypatch.setattr(problem_module, "COST_TERMS", [*COST_TERMS, tip_x_error])
    monkeypatch.setattr(problem_module, "CONSTRAINTS", [*CONSTRAINTS, ceiling])
    robot, config = configured("pendulum", SETTINGS | {"limits.velocity": 3})
    problem = Offline(robot, config).problem("linear")
    assert problem.cost.weights.views(problem.weights).tip_x == config.cost.frame_position
    (tip_x,) = problem.reference[0, problem.cost.reference.span("tip_x")]
    assert tip_x == pytest.approx(0.5 * np.sin(0.5))
    upper = {constraint.key: constraint.upper.item() for constraint in problem.constraints}
    assert upper == {"position_limit": np.inf, "velocity_limit": 3, "ceiling": CEILING}


def test_obstacles_are_unpacked_into_named_objects():
    settings = ConstraintSettings(spheres=(1, 2, 3, 4, 5, 6, 7, 8), half_spaces=(1, 2, 3, 0, 0, 1))
    assert obstacles_of(settings) == [
        Sphere("sphere1", centre=(1, 2, 3), radius=4),
        Sphere("sphere2", centre=(5, 6, 7), radius=8),
        HalfSpace("half_space1", point=(1, 2, 3), normal=(0, 0, 1)),
    ]
