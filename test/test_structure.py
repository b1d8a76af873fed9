"""The rules of docs/architecture.md."""

import ast
import collections
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import lqbr_control

PACKAGE = Path(lqbr_control.__file__).parent
LAYERS = [
    ["errors", "status"],
    ["setting", "reading", "writing", "job"],
    ["kernels", "description", "drives"],
    ["models"],
    ["policies", "costs"],
    ["linear"],
    ["optimize"],
    ["config"],
    ["messages"],
    ["estimation", "reference", "identification"],
    ["tracking"],
    ["mpc"],
    ["simulation"],
    ["workflows"],
    ["ros"],
    ["cli"],
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
REAL_TIME = ("estimation", "tracking", "ros.realtime")
# What a tick must never wait for, nor its process hold in memory.
NOT_REAL_TIME = ("linear", "optimize", "identification", "mpc", "simulation", "workflows", "cli")
HEAVY_LIBRARIES = {"numba", "mujoco", "rosbags"}


def module_name(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


TREES = {module_name(path): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def imported_by(tree):
    """Every module that is imported anywhere in it, inside functions and for typing too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (name.name for name in node.names)
        elif isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{name.name}" for name in node.names)
            yield from (module if module in TREES else node.module for module in inner)


IMPORTS = {module: set(imported_by(tree)) for module, tree in TREES.items()}
OUR_IMPORTS = {module: imports & TREES.keys() for module, imports in IMPORTS.items()}


def layer_of(module):
    return module.split(".")[1]


def within(module, folders):
    return f"{module}.".startswith(tuple(f"lqbr_control.{folder}." for folder in folders))


def classes():
    for module, tree in TREES.items():
        yield from ((module, node) for node in tree.body if isinstance(node, ast.ClassDef))


def test_no_layer_imports_from_above_or_beside_it():
    pairs = [(module, other) for module, others in OUR_IMPORTS.items() for other in others]
    crossing = [
        (module, other)
        for module, other in pairs
        if other != "lqbr_control" and layer_of(module) != layer_of(other)
    ]
    assert len(crossing) > 100
    assert not [pair for pair in crossing if LEVEL[layer_of(pair[1])] >= LEVEL[layer_of(pair[0])]]


def test_no_modules_import_each_other_in_a_circle():
    order = graphlib.TopologicalSorter(OUR_IMPORTS).static_order()  # raises on a circle
    assert set(order) == TREES.keys()


def test_only_the_nodes_import_ros():
    users = {
        layer_of(module)
        for module, imports in IMPORTS.items()
        for package in {name.split(".")[0] for name in imports}
        if package == "rclpy" or package.endswith("_msgs")
    }
    assert users == {"ros"}


def test_the_real_time_code_cannot_reach_a_solver_even_by_a_lazy_import():
    reached = {module for module in TREES if within(module, REAL_TIME)}
    assert len(reached) > 20
    while further := set().union(*map(OUR_IMPORTS.get, reached)) - reached:
        reached |= further
    assert not [module for module in reached if within(module, NOT_REAL_TIME)]
    libraries = {name.split(".")[0] for module in reached for name in IMPORTS[module]}
    assert not libraries & HEAVY_LIBRARIES


def loaded_by(module):
    program = f"import sys, {module}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


@pytest.mark.parametrize(
    "module", ["ros.realtime.state_estimator", "ros.realtime.watchdog", "workflows.control_loop"]
)
def test_a_real_time_process_loads_no_heavy_library(module):
    assert not HEAVY_LIBRARIES & loaded_by(f"lqbr_control.{module}")


def test_the_help_loads_no_numerical_library():
    assert not {"numpy", "casadi", "rclpy"} & loaded_by("lqbr_control.cli.main")


def test_no_class_name_has_two_meanings():
    homes = collections.defaultdict(list)
    for module, node in classes():
        homes[node.name].append(module)
    assert not {name: modules for name, modules in homes.items() if len(modules) > 1}


def test_every_public_class_says_what_it_is():
    public = [(module, node) for module, node in classes() if not node.name.startswith("_")]
    assert not [f"{module}.{node.name}" for module, node in public if not ast.get_docstring(node)]


def test_every_exported_name_exists():
    assert all(getattr(lqbr_control, name).__name__ == name for name in lqbr_control.__all__)
