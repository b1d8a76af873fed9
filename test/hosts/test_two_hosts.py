"""The policy server on a workstation, across a bad network."""

import os
import signal

import numpy as np
import pytest
from support.scenarios import configured
from support.system import System
from support.tracking import begin_sweep, sweep_error
from two_hosts import ROBOT, WORKSTATION, two_hosts

from lqbr_control.messages.report import Mode
from lqbr_control.ros.launching import supervisor
from lqbr_control.ros.launching.processes import Process

DELAY, LOSS, PARTITION = 0.02, 0.1, 2.0  # s and a share, each way; s
FOR_A_BAD_LINK = {"mpc.dt": 0.02, "mpc.horizon": 25, "mpc.lifetime": 0.2}


@pytest.fixture
def network(tmp_path):
    """It needs a pytest process to itself: Fast DDS lists the network interfaces only once."""
    if os.geteuid() != 0:
        pytest.skip("network namespaces need root")
    with two_hosts(tmp_path, DELAY, LOSS) as hosts:
        yield hosts


def test_the_arm_tracks_across_a_bad_link_and_survives_a_partition(network, tmp_path, monkeypatch):
    robot, config = configured("arm", FOR_A_BAD_LINK)
    environment = supervisor.private_environment()
    monkeypatch.setattr(
        supervisor, "private_environment", lambda: environment | {"ROS_STATIC_PEERS": WORKSTATION}
    )
    on_workstation, link = network
    with System(robot, config, tmp_path) as system:
        system.arm()
        alone = sweep_error(system)

    with System(robot, config, tmp_path, without=["policy_server"]) as system:
        # The robot's clock began a moment ago. This one gives the date.
        command = [w.replace("time:=true", "time:=false") for w in system.commands["policy_server"]]
        system.children["policy_server"] = supervisor.spawn(
            Process("policy_server", on_workstation + command),
            environment | {"ROS_STATIC_PEERS": ROBOT},
        )
        system.arm()
        apart = sweep_error(system)
        print(f"RMS error: {alone:.5f} rad on one host, {apart:.5f} on two. {system.faults}")

        start = begin_sweep(system)
        system.run(0.5)
        link.send_signal(signal.SIGUSR1)
        cut = system.position
        system.run(PARTITION)
        assert system.mode is Mode.HOLDING
        assert np.abs(system.velocity).max() < 0.01
        print(f"It stopped {np.abs(system.position - cut).max():.3f} rad after the cut.")
        link.send_signal(signal.SIGUSR2)
        system.wait(lambda: system.mode is Mode.ACTIVE)
        system.go_to(start)
        system.wait(lambda: np.abs(system.position - start).max() < 0.005)

        positions = np.array([state.position for state in system.states])
        velocities = np.array([state.velocity for state in system.states])
        assert ((robot.lower < positions) & (positions < robot.upper)).all()
        assert (np.abs(velocities) < robot.velocity_limit).all()
    assert apart < 0.005
