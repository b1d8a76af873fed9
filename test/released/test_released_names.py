"""Every name in the manual of release 0.1.0 still exists, in the module that the manual gave."""

import ast
import dataclasses
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

from lqbr_control.cli.main import main
from lqbr_control.config import schema
from lqbr_control.costs.tracking import tracking_cost
from lqbr_control.errors import ProblemError
from lqbr_control.models.robot import Robot
from lqbr_control.mpc.planner import Planner
from lqbr_control.optimize import gradient
from lqbr_control.status import Status

ROOT = Path(__file__).parents[2]
RELEASED = Path(__file__).parent / "0.1.0"

# The names that only the prose mentions, by module. Those that examples import are added below.
NAMES_IN_PROSE = {
    "config.reference": "reference",
    "costs.constraints": "Constraint joint_limits effort_limits effort_rate_limits "
    "outside_sphere outside_half_space",
    "costs.quadratic": "follow_explicit_model follow_implicit_model",
    "models.custom": "plant_from_matrices",
    "models.wrappers": "with_delay with_lag with_input_memory with_reference_model",
    "optimize.gradient": "Curvature Noise lqbr_policy stabilized_share",
    "policies.feedback": "linear features dynamic",
}

# The real-time process reads saved policies and may not import an optimizer, so these three are
# defined in `policies`. The released examples import them from `optimize.gradient`.
DEFINED_IN_POLICIES = {"Recipe", "load_policy", "save_policy"}

# The arguments that the manual names. Those before a * were shown by position, in this order.
ARGUMENTS = {
    "linear.lqbr": "* C dt discrete X0 W V S discount mask weights order follow K0 restarts seed "
    "tolerance max_iterations",
    "linear.LinearModel": "A B C *",
    "linear.ImplicitModel": "A H weight *",
    "linear.ExplicitModel": "A C H weight X0 measured *",
    "models.wrappers.with_delay": "plant seconds *",
    "models.wrappers.with_lag": "plant seconds *",
    "models.wrappers.with_input_memory": "plant *",
    "models.wrappers.with_reference_model": "plant A * initial",
    "models.custom.plant_from_matrices": "A B dt *",
    "optimize.gradient.Problem": "plant cost starts * start_weights models model_weights horizon "
    "discount weights reference noise constraints",
    "optimize.gradient.Noise": "process sensor samples seed *",
    "optimize.gradient.Recipe": "structure * sensors mask tune_effort features memory",
    "optimize.gradient.Progress": "iteration cost blocks *",
    "optimize.gradient.Optimizer": "* threads",
    "optimize.gradient.Optimizer.solve": "* method max_iterations time_budget tolerance "
    "constraint_tolerance coupled fixed_blocks curvature progress",
    "optimize.gradient.optimize_policy": "* slack max_regions",
    "optimize.gradient.load_policy": "path robot structure *",
    "optimize.gradient.lqbr_policy": "problem structure *",
}

MEMBERS = {
    "linear.LinearDesign": "K cost status stable iterations P poles model_poles margins lqr_cost "
    "loss compensator notes",
    "linear.Margins": "gain phase delay",
    "optimize.gradient.Solution": "policy cost status violation",
    "optimize.gradient.Comparison": "name relative_cost parameters stabilized failure",
    "policies.policy.Policy": "structure blocks",
}

OPTIONS = {
    "init": "--joints --actuated",
    "check": "--set",
    "simulate": "--set --record --trials --report",
    "demo": "--set --view --simulator",
    "optimize": "--set -o --compare --report",
    "design": "--set -o --dt --order --restarts --seed --report",
    "identify": "--set",
    "report": "-o",
}


def documented_names():
    pairs = {
        (f"lqbr_control.{module}", name)
        for module, names in NAMES_IN_PROSE.items()
        for name in names.split()
    }
    text = "".join(path.read_text() for path in RELEASED.glob("*.txt"))
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        for node in ast.parse(example).body:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("lqbr_control"):
                pairs |= {(node.module, imported.name) for imported in node.names}
    return sorted(pairs)


def resolve(path):
    return pkgutil.resolve_name(f"lqbr_control.{path}")


@pytest.mark.parametrize(("module_name", "name"), documented_names())
def test_a_name_is_defined_in_its_documented_module_or_package(module_name, name):
    home = getattr(importlib.import_module(module_name), name).__module__
    expected = "lqbr_control.policies" if name in DEFINED_IN_POLICIES else module_name
    assert f"{home}.".startswith(f"{expected}.")


@pytest.mark.parametrize("path", ARGUMENTS)
def test_a_function_keeps_its_arguments(path):
    positional, keywords = (part.split() for part in ARGUMENTS[path].split("*"))
    arguments = list(inspect.signature(resolve(path)).parameters)
    assert arguments[: len(positional)] == positional
    assert not set(keywords) - set(arguments)


@pytest.mark.parametrize("path", MEMBERS)
def test_a_class_keeps_its_members(path):
    kind = resolve(path)
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    members = {*dir(kind), *(field.name for field in fields)}
    assert not set(MEMBERS[path].split()) - members


def test_an_optimizer_keeps_its_arrays_and_methods():
    robot = Robot.from_urdf(ROOT / "urdf/cartpole.urdf", actuated=["slider"])
    plant = robot.plant(dt=0.02)
    cost = tracking_cost(robot, plant, position=[10, 50], velocity=0.1, effort=0.01)
    problem = gradient.Problem(plant, cost, [[0, 0.1, 0, 0]], horizon=10)
    policy = gradient.robot_policy(problem, robot, gradient.Recipe("linear"), goal=[0, 0])
    optimizer = gradient.Optimizer(problem, policy)
    for name in "starts start_weights models model_weights weights reference blocks".split():
        assert getattr(optimizer, name).flags.writeable, name
    for name in "solve trajectories reset_multipliers cost_and_gradient hessian".split():
        assert callable(getattr(optimizer, name)), name
    assert len(plant.parameters.values(damping=0.1)) == optimizer.models.shape[1]
    assert len(cost.reference.values(position=[0, 0])) == optimizer.reference.shape[1]


def test_the_names_that_were_given_no_module_exist():
    assert issubclass(ProblemError, Exception)
    assert {"estimates", "reset_estimates", "estimated_settings", "violation"} <= set(dir(Planner))
    assert {"converged", "max_iterations", "no_progress", "unstable"} <= set(map(str, Status))


def test_every_setting_exists():
    assert not set((RELEASED / "settings.txt").read_text().split()) - set(schema.KEYS)


@pytest.mark.parametrize("command", OPTIONS)
def test_a_command_keeps_its_options(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    offered = re.findall(r"(?<![\w-])--?[a-z]+", capsys.readouterr().out)
    assert not {*OPTIONS[command].split(), "--json"} - set(offered)
