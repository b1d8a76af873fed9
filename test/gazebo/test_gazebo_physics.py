"""Gazebo's plant against MuJoCo's, under the same commands."""

import contextlib

import numpy as np
import pytest
from support.scenarios import configured

from lqbr_control.errors import ModelError
from lqbr_control.simulation.gazebo.plant import GazeboPlant
from lqbr_control.simulation.mujoco_plant import MujocoPlant

CARRIED = {"robot.adds_gravity": True}
CASES = {
    "cartpole": ("cartpole", {"simulation.start": [0.2, 2.0]}),
    "tilted, at 250 Hz": ("furuta", {"robot.gravity": [2.0, 0.0, -9.0], "controller.rate": 250}),
    "rotors and friction": ("arm", CARRIED),
    "falling": ("arm", {}),
    "position drive, at 250 Hz": ("arm", {"drive.mode": "position", "controller.rate": 250}),
    "velocity drive": ("cartpole", {"drive.mode": "velocity"}),
    "impedance drive": ("arm", CARRIED | {"drive.mode": "impedance"}),
    "heavier link": ("arm", CARRIED | {"robot.links": ["link5"], "simulation.link_mass": 1.4}),
    "payload picked up and dropped": (
        "arm_payload",
        CARRIED | {"simulation.payload_times": [0.1, 0.2]},
    ),
}


def swaying_command(robot, start, time):
    wave, each = np.sin(20 * time), np.ones(robot.nu)
    fields = {
        "effort": 0.1 * robot.effort_limit * wave,
        "position": start + 0.05 * np.sin(10 * time) ** 2,
        "velocity": 0.5 * wave * each,
        "stiffness": 20 * each,
        "damping": each,
    }
    return np.concatenate([fields[interface] for interface in robot.drive.interfaces])


def positions(plant, seconds=0.3):
    rows = []
    with contextlib.closing(plant):
        for _ in range(20):  # braked
            plant.step()
        start = plant.position[plant.robot.actuated]
        while plant.time < seconds:
            plant.command = swaying_command(plant.robot, start, plant.time)
            plant.step()
            rows.append(plant.position.copy())
    return np.array(rows)


def assert_alike(robot, config):
    expected = positions(MujocoPlant(robot, config))
    travel = np.ptp(expected, axis=0).max()
    assert travel > 0.02
    np.testing.assert_allclose(positions(GazeboPlant(robot, config)), expected, atol=0.02 * travel)


@pytest.mark.parametrize("case", CASES)
def test_gazebo_moves_the_robot_as_mujoco_does(case):
    assert_alike(*configured(*CASES[case]))


@pytest.mark.parametrize("name", ["franka_fr3", "kuka_iiwa14", "rrbot"])
def test_a_third_party_urdf_makes_a_world(third_party_robots, name):
    values = {"robot.urdf": str(third_party_robots / f"{name}.urdf"), "robot.effort_limit": 20.0}
    values |= {"robot.joints": [], "robot.actuated": [], "robot.swinging": []}
    values |= {"robot.rotor_inertia": 0.3}
    robot, _ = configured("pendulum", values)
    start = np.clip(robot.home + 0.3, robot.lower + 0.02, robot.upper - 0.02)
    values |= CARRIED | {"simulation.start": start.tolist(), "robot.lower": -9, "robot.upper": 9}
    assert_alike(*configured("pendulum", values))


def test_a_server_that_has_gone_is_an_error_and_not_a_hang():
    with contextlib.closing(GazeboPlant(*configured("pendulum"))) as plant:
        plant.server.kill()
        with pytest.raises(ModelError, match="Gazebo has stopped"):
            plant.step()
            plant.step()
