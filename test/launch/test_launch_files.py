"""The launch files and the parameters through the real `ros2` command, wherever that is."""

import contextlib
import importlib.util
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from lqbr_control.config.files import load_config
from lqbr_control.errors import ConfigError
from lqbr_control.ros.launching import supervisor
from lqbr_control.ros.launching.processes import Process
from lqbr_control.simulation.gazebo.install import find_gazebo

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("launch_ros", "ros2launch", "ros2param", "ros2topic"))),
    reason="launch_ros and the ros2 command are not installed",
)

LAUNCH = Path(__file__).parents[2] / "launch"
ROS2 = [sys.executable, "-c", "import sys, ros2cli.cli; sys.exit(ros2cli.cli.main())"]


class Launched(contextlib.AbstractContextManager):
    def __init__(self, folder, name, *arguments):
        self._log = folder / "launch.log"
        folders = {"ROS_HOME": str(folder), "XDG_STATE_HOME": str(folder), "PYTHONUNBUFFERED": "1"}
        self._environment = supervisor.private_environment() | folders
        command = [*ROS2, "launch", "--noninteractive", str(LAUNCH / f"{name}.launch.py")]
        with self._log.open("w") as log:
            process = Process(name, [*command, *arguments])
            self.child = supervisor.spawn(process, self._environment, stdout=log, stderr=log)

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()

    @property
    def output(self):
        return self._log.read_text()

    def wait_for(self, text):
        while text not in self.output:
            assert self.child.poll() is None, self.output
            time.sleep(0.1)

    def ros2(self, group, verb, *words):
        """It tries again when the command loses its race with discovery."""
        command = [*ROS2, group, verb, "--no-daemon", "--spin-time", "3", *words]
        options = {"env": self._environment, "capture_output": True, "text": True, "timeout": 40}
        reason = "It never ended."
        for _ in range(5):
            with contextlib.suppress(subprocess.TimeoutExpired):
                if not (done := subprocess.run(command, **options)).returncode:
                    return done.stdout + done.stderr
                reason = done.stderr
        pytest.fail(f"ros2 {group} {verb} failed. {reason} {self.output}")

    def interrupt(self):
        self.child.send_signal(signal.SIGINT)
        assert self.child.wait(30) == 0
        assert self.output.count("process started") == self.output.count("finished cleanly")


@pytest.mark.parametrize("simulator", ["mujoco", "gazebo"])
def test_a_simulation_is_launched_tuned_and_stopped(tmp_path, simulator):
    if simulator == "gazebo":
        try:
            find_gazebo()
        except ConfigError as error:
            pytest.skip(str(error))
    with Launched(tmp_path, simulator) as system:
        system.wait_for("Active: ")
        change = ["/lqbr_sim/policy_server", "goal.position", "[0.5, 0.0]"]
        assert "successful" in system.ros2("param", "set", *change)
        arrived = "abs(m.position[0] - 0.5) < 0.01 and abs(m.velocity[0]) < 0.01"
        states = ["/lqbr_sim/lqbr_simulation/joint_states", "sensor_msgs/msg/JointState"]
        assert "slider" in system.ros2("topic", "echo", *states, "--once", "--filter", arrived)
        system.interrupt()


def test_hardware_is_launched_and_its_parameters_are_set_dumped_and_loaded(tmp_path):
    arguments = "config:=cartpole", "namespace:=left", "composed:=false", "rviz:=false"
    node, saved = "/left/policy_server", tmp_path / "dump.yaml"
    with Launched(tmp_path, "hardware", *arguments) as system:
        system.wait_for("Active: ")
        assert "successful" in system.ros2("param", "set", node, "cost.effort", "3")
        assert "failed" in system.ros2("param", "set", node, "cost.position", "[1.0, 2.0, 3.0]")
        saved.write_text(system.ros2("param", "dump", node))
        assert load_config(saved).cost.effort == (3.0,)
        assert "successful" in system.ros2("param", "set", node, "cost.effort", "0.5")
        loaded = system.ros2("param", "load", node, str(saved)).splitlines()
        assert all("read-only" in line for line in loaded if "failed" in line)  # one of ROS's own
        assert yaml.safe_load(system.ros2("param", "dump", node)) == yaml.safe_load(
            saved.read_text()
        )
        system.interrupt()


def test_a_failed_bring_up_stops_the_launch_with_a_failure(tmp_path):
    with Launched(tmp_path, "mujoco", "set:=simulation.start=[9, 0]") as system:
        assert system.child.wait(200) != 0
        assert "plant failed to configure" in system.output


def test_a_killed_watchdog_is_started_again(tmp_path):
    with Launched(tmp_path, "hardware", "config:=cartpole") as system:
        system.wait_for("Active: ")
        (pid,) = re.findall(r"\[watchdog-\d+\]: process started with pid \[(\d+)", system.output)
        os.kill(int(pid), signal.SIGKILL)
        while system.output.count("[watchdog]: Starting.") < 2:
            assert system.child.poll() is None, system.output
            time.sleep(0.1)
