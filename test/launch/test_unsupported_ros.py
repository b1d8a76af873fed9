"""An rclpy without `experimental`, as on Humble, is named by every way to start the nodes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import rclpy

LAUNCH = "from lqbr_control.ros.launching.arguments import resolve; resolve('mujoco', {})"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["-m", "lqbr_control.ros.main", "control_loop"], 2),
        (["-m", "lqbr_control.cli.main", "demo"], 2),
        (["-c", LAUNCH], 1),
    ],
)
def test_the_message_names_the_cause_and_the_way_out(tmp_path, arguments, code):
    (tmp_path / "rclpy").mkdir()
    for part in Path(rclpy.__file__).parent.iterdir():
        if part.name != "experimental":
            (tmp_path / "rclpy" / part.name).symlink_to(part)
    path = os.pathsep.join([str(tmp_path), *sys.path])
    done = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == code
    message = done.stderr.splitlines()[-1]
    assert all(words in message for words in ("rclpy.experimental", "Humble", "Jazzy or Lyrical"))
