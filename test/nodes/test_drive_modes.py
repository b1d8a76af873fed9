"""Every drive mode through the nodes: arms as `lqbr init` sets them up, and each kind of output."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from support.robots import UR5
from support.scenarios import configured
from support.system import System

from lqbr_control.drives import DRIVES

pytestmark = pytest.mark.long

LQBR = [sys.executable, "-m", "lqbr_control.cli.main"]


@pytest.mark.parametrize("mode", DRIVES)
@pytest.mark.parametrize("name", ["franka_fr3", "ur5", "so100"])
def test_an_arm_from_init_settles(tmp_path, third_party_robots, name, mode):
    def lqbr(*words):
        environment = os.environ | {"XDG_STATE_HOME": str(tmp_path)}
        done = subprocess.run([*LQBR, *words], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr[-3000:]
        return done.stdout

    path, urdf = (
        tmp_path / "robot.yaml",
        UR5 if name == "ur5" else third_party_robots / f"{name}.urdf",
    )
    path.write_text(lqbr("init", urdf, "--drive", mode))
    verdict = json.loads(lqbr("demo", path, "--json"))
    assert verdict["settled"]
    assert not verdict["faults"]


@pytest.mark.parametrize(
    ("mode", "output", "topic"),
    [
        ("impedance", "array", "{joint}/commands"),
        ("impedance", "joint_state", "commands"),
        ("position", "joint_state", "commands"),
        ("velocity", "per_joint", "{joint}/{interface}"),
    ],
)
def test_a_command_reaches_the_drive_in_parts_and_as_a_joint_state(tmp_path, mode, output, topic):
    drive = {"mode": mode, "output": output, "command_topic": topic, "forward_controller": ""}
    values = {f"drive.{key}": value for key, value in drive.items()} | {"controller.rate": 500}
    with System(*configured("arm", values), tmp_path) as system:
        system.arm()
        goal = system.position + np.linspace(-0.1, 0.1, 7)
        system.go_to(goal)
        system.run(1.5)
        np.testing.assert_allclose(system.position, goal, atol=2e-3)
        assert not system.faults
