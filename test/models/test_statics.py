"""Gravity torques, against the closed form of a rod of 1 kg and 0.5 m with a mass at its tip."""

import numpy as np
import pytest
from support.scenarios import configured

from lqbr_control.models.statics import Statics, holding_effort
from lqbr_control.workflows.checks.goal import check_goal

ROD, KILOGRAM_AT_TIP = 9.81 * 0.25, 9.81 * 0.5  # N m, when level
PAYLOAD = {"robot.payload_frame": "tip", "robot.payload_mass": 2.0}
HEAVY_ROD = {"robot.links": ["rod"], "robot.link_mass": 3.0}
POSES = np.array([[0.3], [-1.0], [2.5]])


def test_gravity_torque_includes_the_payload_and_the_stated_masses():
    robot, _ = configured("pendulum", PAYLOAD | HEAVY_ROD | {"robot.actuator_gain": 0.5})
    statics, level = Statics(robot), 3 * ROD + 2 * KILOGRAM_AT_TIP
    np.testing.assert_allclose(statics.gravity_torque(POSES), -level * np.sin(POSES))
    q = POSES[0]
    np.testing.assert_allclose(statics.gravity_stiffness(q), [-level * np.cos(q)])
    np.testing.assert_allclose(holding_effort(robot, q), -2 * level * np.sin(q))
    lighter = robot.plant(0.01).parameters.values(payload_mass=0, disturbance=1.0)
    np.testing.assert_allclose(holding_effort(robot, q, lighter), 2 * (-3 * ROD * np.sin(q) - 1))


@pytest.mark.parametrize(
    ("with_payload", "level"), [(False, ROD), (True, ROD + 2 * KILOGRAM_AT_TIP)]
)
def test_a_drive_compensates_the_links_of_the_urdf_and_perhaps_the_payload(with_payload, level):
    statics = Statics(configured("pendulum", PAYLOAD | HEAVY_ROD)[0])
    np.testing.assert_allclose(statics.drive_gravity(POSES, with_payload), -level * np.sin(POSES))
    assert statics.drive_gravity(POSES[0], with_payload).shape == (1,)


def test_check_finds_a_goal_that_only_the_payload_makes_too_heavy():
    def errors(settings):
        robot, config = configured("pendulum", settings)
        findings = check_goal(robot, config, np.array([0.3]))
        return [finding.message for finding in findings if finding.level == "error"]

    assert not errors({})
    assert any("too heavy" in message for message in errors(PAYLOAD))


@pytest.mark.parametrize(
    ("rated_effort", "settings", "swings"),
    [
        (1.5, {}, True),
        (1.5, PAYLOAD, True),
        (1.5, {"robot.effort_limit": 3.0}, False),
        (1.5, {"robot.links": ["rod"], "robot.link_mass": 0.5}, False),
        (3.0, {}, False),
        (3.0, PAYLOAD, False),
        (3.0, HEAVY_ROD, False),
        (3.0, {"robot.effort_limit": 1.5}, False),
    ],
)
def test_no_load_or_weaker_limit_lifts_the_guards_of_a_lone_joint(rated_effort, settings, swings):
    bundled, config = configured("pendulum", settings | {"robot.swinging": []})
    robot = config.build_robot(bundled.source.replace('effort="1.5"', f'effort="{rated_effort}"'))
    assert robot.swings.tolist() == robot.unguarded.tolist() == [swings]
