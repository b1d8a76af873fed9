"""Each way to install, into a fresh environment outside the checkout, from the last commit."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.timeout(1500)

ROOT = Path(__file__).parents[2]
UV = ROOT / ".tools/bin/uv"
SANDBOX = shlex.split(os.environ.get("LQBR_TEST_SANDBOX", ""))
# The ROS wheels set these for their own environment, and they would leak it into the new one.
INHERITED = ("_ROS_WHEELS", "LD_LIBRARY_PATH", "AMENT_", "PYTHON", "VIRTUAL_ENV", "PYTEST_")
JAZZY = ["rclpy[fastrtps]", "std-srvs", "sensor-msgs", "trajectory-msgs", "diagnostic-msgs"]
FROM_ROSDEP = "platformdirs rich scipy pyyaml xacro hypothesis pytest pytest-timeout".split()


@pytest.fixture
def run(tmp_path):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(INHERITED)}

    def run(*words, code=0):
        command = [str(word) for word in words]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == code, done.stdout[-6000:] + done.stderr[-6000:]
        return done.stderr if code else done.stdout

    return run


def assert_settles(run, *command):
    assert json.loads(run(*SANDBOX, *command, "--json"))["settled"]


def assert_shares_files(share):
    for name in ("package.xml", "launch/gazebo.launch.py", "config/ros2_control/fr3.yaml"):
        assert (share / "lqbr_control" / name).is_file()


def test_a_wheel_works_without_ros_and_runs_the_demo_with_it(run, tmp_path):
    run("git", "clone", ROOT, "source")
    run(UV, "build", "source", "--out-dir", "dist")  # from the sdist, so that is checked too
    shutil.rmtree(tmp_path / "source")
    (wheel,) = tmp_path.glob("dist/*.whl")
    run(UV, "venv", "--python", sys.executable, "env")
    run(UV, "pip", "install", "--python", "env", wheel)
    assert_shares_files(tmp_path / "env/share")
    assert_settles(run, "env/bin/lqbr", "simulate", "cartpole")
    run("env/bin/lqbr", "check", "cartpole")
    assert "The nodes need rclpy" in run("env/bin/lqbr", "demo", code=2)
    run(UV, "pip", "install", "--python", "env", f"{wheel}[ros]")
    assert_settles(run, "env/bin/lqbr", "demo")


def test_a_git_url_runs_the_demo(run):
    run(UV, "venv", "--python", sys.executable, "env")
    run(UV, "pip", "install", "--python", "env", f"lqbr_control[ros] @ git+{ROOT.as_uri()}")
    assert_settles(run, "env/bin/lqbr", "demo")


def test_colcon_builds_and_the_nodes_pass_on_jazzy_with_the_systems_pinocchio(run, tmp_path):
    """conda-forge stands in for apt, as the owner of Python, NumPy and Pinocchio."""
    system = ["python=3.12", "numpy=1.26", "pinocchio=3"]
    run("micromamba", "create", "-qy", "-p", tmp_path / "system", "-c", "conda-forge", *system)
    run("git", "clone", ROOT, "ws/src/lqbr_control")
    run("system/bin/python", "-m", "venv", "--system-site-packages", "env")
    wanted = ["-r", "ws/src/lqbr_control/requirements-ros.txt", *FROM_ROSDEP]
    run(UV, "pip", "install", "--python", "env", *wanted, *(f"ros-jazzy-{n}" for n in JAZZY))

    def in_workspace(script):
        # conda-forge's Pinocchio needs its own C++ library, whichever wheel is imported first.
        entered = "export LD_PRELOAD=$PWD/system/lib/libstdc++.so.6 && . env/bin/activate && cd ws"
        return "bash", "-c", f'{entered} && {script} "$@"', "bash"

    run(*in_workspace("colcon build"))
    prefix, sourced = tmp_path / "ws/install/lqbr_control", ". install/setup.bash &&"
    assert_shares_files(prefix / "share")
    assert (prefix / "share/ament_index/resource_index/packages/lqbr_control").is_file()
    probe = "import numpy, pinocchio as p; print(numpy.__version__, p.__version__, p.__file__)"
    numpy, pinocchio, path = run(*in_workspace(f"{sourced} python -c"), probe).split()
    assert (numpy[:4], pinocchio[0]) == ("1.26", "3")
    assert Path(path).is_relative_to(tmp_path / "system")
    assert_settles(run, *in_workspace(f"{sourced} {prefix}/lib/lqbr_control/lqbr demo"))
    exported = "export PYTHONPATH=$(echo $VIRTUAL_ENV/lib/python3*/site-packages):$PYTHONPATH &&"
    as_launch = "from lqbr_control.ros.launching.arguments import resolve; resolve('mujoco', {})"
    run(*in_workspace(f"{sourced} {exported} ../system/bin/python -c"), as_launch)

    options = "--return-code-on-test-failure --event-handlers console_direct+"
    output = run(*SANDBOX, *in_workspace(f"colcon test {options} --pytest-args test/nodes"))
    assert " passed" in output
    print(run(*in_workspace("colcon test-result --all")))
