"""What the launch files start, run without launch itself."""

import subprocess
import sys

import pytest
from support.scenarios import configured

from lqbr_control.errors import ConfigError
from lqbr_control.ros.launching import supervisor
from lqbr_control.ros.launching.arguments import ends_system, resolve
from lqbr_control.ros.launching.processes import Process

LATE_DRIVER = """
import sys, time, rclpy
from std_msgs.msg import String
from lqbr_control.ros.common.topics import LATCHED
rclpy.init(args=[])
node = rclpy.create_node("driver")
while node.count_subscribers("robot_description") < 2:
    time.sleep(0.1)
node.create_publisher(String, "robot_description", LATCHED).publish(String(data=sys.argv[1]))
rclpy.spin(node)
"""


def names(simulator, **given):
    return [process.name for process in resolve(simulator, {"config": "arm", **given}).processes]


def test_each_host_runs_its_own_nodes():
    assert names(None, host="workstation") == ["policy_server", "bring_up"]
    assert names(None, host="robot") == ["control_loop", "watchdog", "bring_up"]
    assert names("mujoco", composed="false", set="watchdog.enabled=false; mpc.horizon=20") == [
        *("policy_server", "state_estimator", "controller", "plant", "bring_up")
    ]


def test_hardware_never_arms_itself_nor_publishes_a_second_description():
    system = resolve(None, {"config": "arm"})
    assert not any("--simulated" in process.command for process in system.processes)
    assert not system.description


def test_a_simulation_keeps_out_of_a_real_robots_namespace():
    system = resolve("mujoco", {})
    assert all("__ns:=/lqbr_sim" in process.command for process in system.processes)
    assert 'name="slider"' in system.description


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "Give the launch argument config"),
        ({"config": "arm", "host": "laptop"}, "host takes all or robot or workstation"),
        ({"config": "arm", "set": "mpc.horizon=0"}, "mpc.horizon"),
        ({"config": "no_such_robot"}, "neither a file nor one of"),
    ],
)
def test_bad_arguments_start_nothing(given, message):
    with pytest.raises(ConfigError, match=message):
        resolve(None, given)


def test_without_gazebo_the_message_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("LQBR_GAZEBO", str(tmp_path))
    with pytest.raises(ConfigError, match="make gazebo"):
        resolve("gazebo", {})
    command = [sys.executable, "-m", "lqbr_control.cli.main", "demo", "--simulator", "gazebo"]
    demo = subprocess.run(command, capture_output=True, text=True)
    assert demo.returncode == 2
    assert "make gazebo" in demo.stderr


def test_a_lost_node_leaves_the_others_to_hold_the_robot():
    assert ends_system("control_loop", -9, already_ended=[])
    assert not ends_system("bring_up", 0, already_ended=[])
    assert not ends_system("control_loop", -9, already_ended=["bring_up"])
    assert ends_system("bring_up", 2, already_ended=[])
    assert ends_system("plant", 0, already_ended=["bring_up"])


def brought_up(system):
    """The exit code of the bring-up, and what all processes said until then."""
    lines = []
    with supervisor.running(system.processes) as events:
        while not isinstance(event := events.get(timeout=120)[1], int):
            lines.append(event)
    return event, "\n".join(lines)


@pytest.mark.parametrize("composed", ["true", "false"])
def test_the_nodes_come_up_in_order(composed):
    code, output = brought_up(resolve("mujoco", {"composed": composed}))
    assert code == 0, output
    assert "Active: watchdog, state_estimator, controller, policy_server, plant." in output


def test_a_node_that_cannot_be_configured_fails_the_bring_up():
    code, output = brought_up(resolve("mujoco", {"set": "simulation.start=[9, 0]"}))
    assert code == 2
    assert "plant failed to configure" in output
    assert "simulation.start" in output


def test_the_bring_up_waits_for_a_description_that_comes_by_topic():
    robot, _ = configured("cartpole")
    system = resolve(None, {"config": "cartpole", "set": "robot.urdf=''", "host": "workstation"})
    driver = [sys.executable, "-c", LATE_DRIVER, robot.source]
    system.processes.append(Process("driver", driver))
    code, output = brought_up(system)
    assert code == 0, output
