import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from std_msgs.msg import Float64MultiArray
from support.scenarios import configured
from support.system import System

from lqbr_control.ros.launching import supervisor

DEMO = [sys.executable, "-m", "lqbr_control.cli.main", "demo"]


def marked_processes(mark):
    def environment(folder):
        try:
            return (folder / "environ").read_bytes()
        except OSError:
            return b""

    return [p.name for p in Path("/proc").glob("[0-9]*") if str(mark).encode() in environment(p)]


def start(tmp_path, *arguments, **environment):
    environment = {**os.environ, "XDG_STATE_HOME": str(tmp_path), **environment}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*DEMO, *arguments], env=environment, **streams)


@pytest.mark.parametrize(
    ("name", "environment"), [([], {"RMW_IMPLEMENTATION": "rmw_zenoh_cpp"}), (["arm"], {})]
)
def test_the_demo_settles_and_leaves_no_process(tmp_path, name, environment):
    demo = start(tmp_path, *name, "--json", **environment)
    output, status = demo.communicate()
    assert json.loads(output)["settled"], status
    assert demo.returncode == 0
    assert "largest error" in status
    assert not marked_processes(tmp_path)


def test_a_killed_demo_leaves_no_process(tmp_path):
    demo = start(tmp_path, "--set", "simulation.duration=1000")
    next(line for line in demo.stderr if "largest error" in line)
    assert len(marked_processes(tmp_path)) == 5
    demo.send_signal(signal.SIGKILL)
    demo.communicate()
    while marked_processes(tmp_path):  # the test's time limit ends a wait in vain
        time.sleep(0.05)


def test_a_setting_that_only_a_node_can_judge_exits_2(tmp_path):
    demo = start(tmp_path, "--set", "cost.position=[1, 2, 3]")
    status = demo.communicate()[1]
    assert demo.returncode == 2
    assert "cost.position takes one number" in status.splitlines()[-1]
    assert not marked_processes(tmp_path)


def test_a_simulation_cannot_reach_a_driver_even_in_its_own_domain_and_namespace(tmp_path):
    robot, config = configured("cartpole")
    nodes = ["policy_server", "control_loop", "watchdog"]
    with System(robot, config, tmp_path, without=nodes) as system:  # the real driver
        real, simulated = [], []
        system.node.create_subscription(
            Float64MultiArray, "effort_controller/commands", real.append, 1
        )
        system.listen("lqbr_simulation/commands", simulated.append)
        onto_the_driver = [  # as a parent launch file could ask
            *("-r", "lqbr_simulation/commands:=effort_controller/commands"),
            *("-r", f"lqbr_simulation/joint_states:={config.drive.state_topic}"),
        ]
        for name in nodes:
            system.commands[name] += onto_the_driver
            system.start(name, "--simulated")
        system.wait(
            lambda: "no fresh state" in system.diagnostics.get("controller", {}).get("summary", "")
        )
        system.commands["own_plant"] = system.commands["plant"]
        system.start("own_plant", "--simulated")
        system.wait(lambda: len(simulated) > 200)
        assert not real


def test_the_demo_stays_on_this_computer_and_out_of_the_users_domain(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "77")
    monkeypatch.setenv("ROS_STATIC_PEERS", "localhost")
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "SUBNET")
    monkeypatch.setenv("RMW_IMPLEMENTATION", "rmw_zenoh_cpp")  # which ignores the range
    for environment in (supervisor.private_environment() for _ in range(300)):
        assert environment["ROS_DOMAIN_ID"] != "77"
        assert environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
        assert "ROS_STATIC_PEERS" not in environment
        assert environment["RMW_IMPLEMENTATION"] == "rmw_fastrtps_cpp"
