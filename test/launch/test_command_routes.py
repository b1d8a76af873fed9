"""How a command is split among ros2_control's forward controllers, and what refuses arming."""

from types import SimpleNamespace

import pytest

from lqbr_control.config.sections.drive import DriveSettings
from lqbr_control.errors import ConfigError
from lqbr_control.messages.command_routes import command_routes
from lqbr_control.ros.realtime.controller_list import ControllerList

JOINTS = ["hip", "knee"]
IMPEDANCE = ("effort", "position", "velocity", "stiffness", "damping")


def named(controller, **settings):
    topic = f"{controller}/commands"
    return DriveSettings(command_topic=topic, forward_controller=controller, **settings)


@pytest.mark.parametrize(
    ("controller", "count"),
    [("all", 1), ("{interface}", 5), ("{joint}", 2), ("{joint}_{interface}", 10)],
)
def test_every_number_reaches_its_own_interface_however_the_command_is_split(controller, count):
    routes = command_routes(named(controller, gain_interfaces=("p", "d")), JOINTS, IMPEDANCE)
    flat = [f"{j}/{name}" for name in ("effort", "position", "velocity", "p", "d") for j in JOINTS]
    assert len(routes) == count
    assert sorted(claim for route in routes for claim in route.claims) == sorted(flat)
    for route in routes:
        assert [flat[index] for index in route.indices] == route.claims
        assert route.topic == f"{route.controller}/commands"


@pytest.mark.parametrize(
    ("drive", "complaint"),
    [
        (DriveSettings(command_topic="{joint}/commands"), "must both hold"),
        (DriveSettings(command_topic="all", forward_controller="{joint}"), "must both hold"),
        (DriveSettings(output="per_joint", command_topic="force"), "must hold {joint}"),
        (DriveSettings(output="per_joint", command_topic="{joint}"), "must hold {interface} too"),
        (named("all", gain_interfaces=("kp",)), "such as"),
        (named("all", gain_interfaces=("kp", "kp")), "such as"),
        (named("all", gain_interfaces=("position", "kd")), "such as"),
    ],
)
def test_settings_that_would_mix_numbers_up_are_refused(drive, complaint):
    with pytest.raises(ConfigError, match=complaint):
        command_routes(drive, JOINTS, IMPEDANCE)


def listed(drive, **controllers):
    """Each controller is its state and the interface that it commands on every joint."""
    entries = []
    for name, (state, interface) in controllers.items():
        required = [f"{joint}/{interface}" for joint in JOINTS]
        claimed = required if state == "active" else []
        fields = {"required_command_interfaces": required, "claimed_interfaces": claimed}
        entries.append(SimpleNamespace(name=name, state=state, **fields))
    return ControllerList(drive, command_routes(drive, JOINTS, [drive.mode]), entries)


@pytest.mark.parametrize("mode", ["effort", "position", "velocity"])
@pytest.mark.parametrize("interface", ["effort", "position", "velocity"])
def test_only_a_controller_of_the_modes_interface_is_armed_against(mode, interface):
    blocker = listed(named("/left/forward", mode=mode), forward=("inactive", interface)).blocker()
    assert blocker is None if mode == interface else f"drive.mode {mode} sends it" in blocker


def test_a_topic_that_leads_to_another_controller_or_nowhere_is_refused():
    ours, theirs = ("inactive", "effort"), ("active", "position")
    controllers = listed(named("forward"), forward=ours, servo=theirs)
    assert controllers.misrouted("forward", ["forward", "recorder"]) is None
    assert "read by servo" in controllers.misrouted("forward", ["servo"])
    assert "read by no node" in controllers.misrouted("forward", [])


def test_a_stop_controller_must_be_ready_before_it_is_needed():
    drive, ours = named("forward", stop_controller="hold"), ("inactive", "effort")
    assert "hold is not loaded" in listed(drive, forward=ours).blocker()
    assert listed(drive, forward=ours, hold=("active", "position")).blocker() is None


def test_without_a_forward_controller_an_active_stop_controller_means_that_nothing_acts():
    drive = DriveSettings(forward_controller="", stop_controller="hold")
    running = listed(drive, theirs=("active", "effort"), hold=("inactive", "position"))
    assert running.blocker() is None
    assert running.others_commanding(["hold"]) == ["theirs"]
    stopped = listed(drive, theirs=("inactive", "effort"), hold=("active", "position"))
    assert "hold has the robot" in stopped.blocker()
