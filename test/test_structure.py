"""The rules of docs/architecture.md."""

import ast
import subprocess
import sys
from pathlib import Path

import lqbr_control

PACKAGE = Path(lqbr_control.__file__).parent
LAYERS = [
    ["errors"],
    ["setting", "reading", "writing"],
    ["kernels"],
    ["models"],
    ["policies", "costs"],
    ["descent"],
    ["linear"],
    ["optimize"],
    ["control"],
    ["simulation"],
    ["config"],
    ["workflows"],
    ["ros"],
    ["cli"],
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imports():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield from ((path, layer, f"{node.module}.{name.name}") for name in node.names)
            elif isinstance(node, ast.Import):
                yield from ((path, layer, name.name) for name in node.names)


def test_no_layer_imports_from_above_or_beside_it():
    ours = [
        (p, layer, m.split(".")[1]) for p, layer, m in imports() if m.startswith("lqbr_control.")
    ]
    assert len(ours) > 100
    assert not [(p, to) for p, layer, to in ours if to != layer and LEVEL[to] >= LEVEL[layer]]


def test_only_the_nodes_import_ros():
    packages = {(layer, module.split(".")[0]) for _, layer, module in imports()}
    assert {layer for layer, name in packages if name == "rclpy" or name.endswith("_msgs")} == {
        "ros"
    }


def loaded_by(module):
    program = f"import sys, {module}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def test_help_and_the_control_loop_load_no_more_than_they_need():
    assert not {"numpy", "casadi", "rclpy"} & loaded_by("lqbr_control.cli.main")
    assert not {"numba", "mujoco"} & loaded_by("lqbr_control.ros.realtime.state_estimator")


def test_every_exported_name_exists():
    assert all(getattr(lqbr_control, name).__name__ == name for name in lqbr_control.__all__)
