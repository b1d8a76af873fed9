"""The real nodes against headless Gazebo."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest
from sensor_msgs.msg import JointState
from support.scenarios import configured
from support.system import EVERYTHING, System
from support.tracking import sweep_error

from lqbr_control.messages.report import Mode
from lqbr_control.ros.launching import supervisor
from lqbr_control.ros.launching.processes import processes
from lqbr_control.simulation.gazebo.install import gazebo_environment


def start_gazebo(system):
    system.commands["plant"] = [
        word.replace("=mujoco", "=gazebo") for word in system.commands["plant"]
    ]
    system.start("plant")
    system.wait(lambda: system.states)


@pytest.mark.parametrize("name", ["cartpole", "arm_payload"])
def test_the_demo_settles_in_gazebo(name):
    command = ["-m", "lqbr_control.cli.main", "demo", name, "--simulator", "gazebo", "--json"]
    demo = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert json.loads(demo.stdout)["settled"], demo.stderr


def test_the_arm_weighs_a_payload_and_tracks_a_trajectory_with_it(tmp_path):
    robot, config = configured("arm_payload")
    with System(robot, config, tmp_path, without=["plant"]) as system:
        start_gazebo(system)
        system.arm()
        system.run(2.0)
        error = sweep_error(system)
        mass = json.loads(system.diagnostics["policy_server"]["payload_mass"])
    print(f"RMS error {error:.5f} rad, payload {mass} kg")
    assert error < 0.005
    np.testing.assert_allclose(mass, config.simulation.payload_mass, rtol=0.05)


def test_a_simulation_survives_gazebos_own_pause_and_reset(gazebo, tmp_path, monkeypatch):
    monkeypatch.setenv("GZ_PARTITION", supervisor.private_namespace())

    def control(request):
        command = "gz service -s /world/lqbr/control --reqtype gz.msgs.WorldControl"
        command += " --reptype gz.msgs.Boolean --timeout 30000 --req"
        answer = subprocess.check_output(
            [*command.split(), request], env=gazebo_environment(gazebo)
        )
        assert b"true" in answer

    def balanced():
        return np.cos(system.position[1]) > 0.9999 and np.abs(system.velocity).max() < 0.1

    def stands_still():
        before = system.time
        time.sleep(1.0)
        return system.time == before

    topics = {"drive.state_topic": "lqbr_simulation/joint_states"}
    robot, config = configured("cartpole", topics)
    names = [process.name for process in processes(config, "", simulator="gazebo")]
    with System(robot, config, tmp_path, without=names) as system:
        system.node.create_subscription(
            JointState, config.drive.state_topic, system._on_state, EVERYTHING
        )
        for name in names:
            system.commands[name].insert(4, "--simulated")
            start_gazebo(system) if name == "plant" else system.start(name)
        system.wait(balanced)
        control("pause: true")
        system.wait(stands_still)
        control("pause: false")
        system.run(1.0)
        assert system.mode is Mode.ACTIVE
        assert balanced()
        before = system.time
        control("reset: {all: true}")
        system.wait(lambda: system.time < before)
        assert np.cos(system.position[1]) < 0.9
        system.wait(balanced)
        assert system.mode is Mode.ACTIVE
        assert not system.faults
