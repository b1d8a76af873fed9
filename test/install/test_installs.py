"""Each way to install, into a fresh environment outside the checkout, from the last commit."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.timeout(1500)

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
UV = ROOT / ".tools/bin/uv"
SANDBOX = shlex.split(os.environ.get("LQBR_TEST_SANDBOX", ""))
# The ROS wheels set these for their own environment, and they would leak it into the new one.
INHERITED = ("_ROS_WHEELS", "LD_LIBRARY_PATH", "AMENT_", "PYTHON", "VIRTUAL_ENV", "PYTEST_")
LQBR = "install/lqbr_control/lib/lqbr_control/lqbr"  # what `ros2 run` starts
# What leans hardest on Python itself, NumPy, Numba and Pinocchio.
SAMPLE = ["test/kernels/test_recurrence.py", "test/models/test_statics.py"]


@pytest.fixture
def run(tmp_path):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(INHERITED)}
    environment.pop("LQBR_TEST_DATA", None)  # which users do not have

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


def test_a_git_url_runs_the_demo_on_the_oldest_pinocchio(run):
    run(UV, "venv", "--python", sys.executable, "env")
    package = f"lqbr_control[ros] @ git+{ROOT.as_uri()}"
    oldest = "pin<4", "cmeel-urdfdom<5", "cmeel-tinyxml2<11"  # Its wheels omit those two bounds.
    run(UV, "pip", "install", "--python", "env", package, *oldest)
    assert_settles(run, "env/bin/lqbr", "demo")


def make_system(run, python, packages):
    """conda-forge stands in for apt as the source of Python, and PyPI as that of its packages."""
    run("micromamba", "create", "-y", "-p", "./system", "-c", "conda-forge", f"python={python}")
    # Pinocchio's wheels ask for the latest NumPy, though they run on these.
    listed = ["-r", packages, "--overrides", packages]
    run(UV, "pip", "install", "--python", "system/bin/python", *listed)


def build_workspace(run, tmp_path):
    """Follow the manual, and return a prefix for commands in a shell that is then ready.

    The manual's own pip matters: it keeps what the system has, where uv would install afresh.
    """
    run("git", "clone", ROOT, "ws/src/lqbr_control")
    manual = (tmp_path / "ws/src/lqbr_control/docs/install.md").read_text()
    steps = re.search(r"```sh\nsource /opt/ros/.*\nrosdep .*\n((?:.+\n)+?)ros2 run", manual)[1]
    system = "export PATH=$PWD/system/bin:$PATH; cd ws"
    run("bash", "-ec", f"{system}\n{steps}")
    again = "\n".join(re.findall(r"(?:source|export) .*", steps))
    ready = "bash", "-ec", f'{system}\n{again}\n"$@"', "bash"

    prefix = tmp_path / "ws/install/lqbr_control"
    assert_shares_files(prefix / "share")
    assert (prefix / "share/ament_index/resource_index/packages/lqbr_control").is_file()
    probe = "import numpy, pinocchio, scipy; print(numpy, pinocchio, scipy, sep='\\n')"
    assert run(*ready, "python", "-c", probe).count(str(tmp_path / "system")) == 3
    return ready


def test_the_manuals_install_runs_the_nodes_on_ubuntu_24_04_and_jazzy(run, tmp_path):
    make_system(run, "3.12", HERE / "jazzy_system.txt")
    ready = build_workspace(run, tmp_path)
    assert_settles(run, *ready, LQBR, "demo")
    as_launch = "from lqbr_control.ros.launching.arguments import resolve; resolve('mujoco', {})"
    run(*ready, "../system/bin/python", "-c", as_launch)

    options = ["--return-code-on-test-failure", "--event-handlers", "console_direct+"]
    output = run(*SANDBOX, *ready, "colcon", "test", *options, "--pytest-args", "test/nodes")
    assert " passed" in output
    print(run(*ready, "colcon", "test-result", "--all"))


def test_python_3_14_works_without_ros_in_a_workspace_and_from_pip(run, tmp_path):
    """The system has Lyrical's Python, NumPy and Pinocchio. There is no rclpy to add to it."""
    make_system(run, "3.14", HERE / "lyrical_system.txt")
    ready = build_workspace(run, tmp_path)
    assert_settles(run, *ready, LQBR, "simulate", "arm")
    sample = [f"src/lqbr_control/{name}" for name in SAMPLE]
    print(run(*ready, "python", "-m", "pytest", "-q", "-m", "not long", *sample))

    run(UV, "venv", "--python", "system/bin/python", "env")
    run(UV, "pip", "install", "--python", "env", f"lqbr_control[ros] @ git+{ROOT.as_uri()}")
    assert_settles(run, "env/bin/lqbr", "simulate", "cartpole")
    assert "on Python 3.13 or older" in run("env/bin/controller", code=2)
