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

NEEDED = ("launch_ros", "ros2launch", "ros2param", "ros2service", "ros2topic")
pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, NEEDED)),
    reason="launch_ros and the ros2 command are not installed",
)

LAUNCH = Path(__file__).parents[2] / "launch"
ROS2 = [sys.executable, "-c", "import sys, ros2cli.cli; sys.exit(ros2cli.cli.main())"]
PARENT = """
from launch import LaunchDescription
from launch.actions import GroupAction, IncludeLaunchDescription, SetEnvironmentVariable
from launch_ros.actions import PushRosNamespace, SetParameter, SetRemap

def include(name, **arguments):
    path = "{folder}/" + name + ".launch.py"
    return IncludeLaunchDescription(path, launch_arguments=arguments.items())

def generate_launch_description():
    return LaunchDescription([{actions}])
"""
TWO_ARMS = """
SetParameter("publish_rate", 30.0),
GroupAction([
    PushRosNamespace("left"),
    SetEnvironmentVariable("SIDE", "left"),
    SetRemap("joint_states", "/left_driver/states"),
    include("hardware", config="cartpole", use_sim_time="True"),
]),
GroupAction([
    PushRosNamespace("right"),
    SetParameter("cost.position", [7.0, 0.5]),
    include("hardware", config="cartpole"),
]),
"""


class Launched(contextlib.AbstractContextManager):
    def __init__(self, folder, name, *arguments, including=None):
        self._log = folder / "launch.log"
        folders = {"ROS_HOME": str(folder), "XDG_STATE_HOME": str(folder), "PYTHONUNBUFFERED": "1"}
        self._environment = supervisor.private_environment() | folders
        path = LAUNCH / f"{name}.launch.py"
        if including:
            path = folder / path.name
            path.write_text(PARENT.format(folder=LAUNCH, actions=including))
        command = [*ROS2, "launch", "--noninteractive", str(path)]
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

    def wait_for(self, text, times=1):
        while self.output.count(text) < times:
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
        system.wait_for("[watchdog]: Starting.", times=2)


def test_two_arms_obey_their_parents_groups_even_after_a_restart(tmp_path):
    def watchdogs():
        return re.findall(r"\[watchdog-\d+\]: process started with pid \[(\d+)", system.output)

    with Launched(tmp_path, "cell", including=TWO_ARMS) as system:
        system.wait_for("Active: ", times=2)
        assert "/right takes cost.position=[7.0, 0.5] from the parent" in system.output
        services = system.ros2("service", "list").split()
        arms = {name for name in services if name.endswith("/arm")}
        assert arms == {"/left/controller/arm", "/right/controller/arm"}
        topics = set(system.ros2("topic", "list").split())
        assert {"/left_driver/states", "/right/joint_states"} <= topics
        assert "/left/joint_states" not in topics
        for side, is_left in (("left", True), ("right", False)):
            dump = yaml.safe_load(system.ros2("param", "dump", f"/{side}/policy_server"))
            values = dump[f"/{side}/policy_server"]["ros__parameters"]
            assert values["use_sim_time"] is is_left
            assert (values["cost"]["position"] == [7.0, 0.5]) is not is_left
        left = min(watchdogs(), key=lambda pid: b"SIDE=left" not in environment_of(pid))
        os.kill(int(left), signal.SIGKILL)
        system.wait_for("[left.watchdog]: Starting.", times=2)
        assert b"SIDE=left" in environment_of(watchdogs()[-1])


def environment_of(pid):
    return Path(f"/proc/{pid}/environ").read_bytes()


def test_a_simulation_does_not_inherit_the_namespace_of_the_robot_before_it(tmp_path):
    actions = 'include("hardware", config="cartpole"), include("mujoco")'
    with Launched(tmp_path, "twin", including=actions) as system:
        system.wait_for("[lqbr_sim.bring_up]: Active: ")


def test_two_robots_in_one_namespace_are_refused(tmp_path):
    actions = 'include("hardware", config="cartpole", namespace="left"), include("mujoco")'
    with Launched(tmp_path, "twin", including=actions) as system:
        assert system.child.wait(60) != 0
        assert "Two robots are launched in the namespace /left" in system.output
