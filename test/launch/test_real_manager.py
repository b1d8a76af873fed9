"""The launched nodes against ros2_control itself, on its mock hardware, wherever it is installed.

That hardware has no dynamics. It goes where a position or a velocity says, and an effort leaves
it where it is. Its states mirror its commands, so they show what stands in the drive.
"""

import contextlib
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from std_msgs.msg import String
from support.scenarios import configured
from support.system import System

from lqbr_control.messages.command_routes import command_routes
from lqbr_control.messages.report import Mode
from lqbr_control.ros.common import topics
from lqbr_control.ros.launching import supervisor
from lqbr_control.ros.launching.processes import Process

pytest.importorskip("controller_manager", reason="ros2_control is not installed")
pytest.importorskip("ros2launch")
services = pytest.importorskip("controller_manager_msgs.srv")
ControllerManagerActivity = pytest.importorskip(
    "controller_manager_msgs.msg"
).ControllerManagerActivity
DynamicJointState = pytest.importorskip("control_msgs.msg").DynamicJointState
pytestmark = pytest.mark.long

ROS2 = [sys.executable, "-c", "import sys, ros2cli.cli; sys.exit(ros2cli.cli.main())"]
FORWARD = "forward_command_controller/ForwardCommandController"
MULTI = "forward_command_controller/MultiInterfaceForwardCommandController"
RATE = 250  # Hz
PATIENT = {"controller.rate": RATE, "mpc.rate": 50, "controller.state_timeout": 0.5}
PATIENT |= {"watchdog.timeout": 0.5, "robot.adds_gravity": True}


def forward(controller):
    return {"drive.forward_controller": controller, "drive.command_topic": f"{controller}/commands"}


def description(robot, config):
    """The mock moves by one interface alone, so for the others it only mirrors."""
    mode, joints = config.drive.mode, ""
    extra = {"effort": ["effort"], "impedance": ["effort", "kp", "kd"]}.get(mode, [])
    for name, start in zip(robot.joint_names, config.simulation.start, strict=True):
        joints += f'<joint name="{name}">'
        for interface in ["position", "velocity", *extra]:
            value = start if interface == "position" else 0.0
            joints += f'<command_interface name="{interface}"/>'
            if not (extra and interface == "velocity"):  # mirrored, it would belie the position
                joints += f'<state_interface name="{interface}">'
                joints += f'<param name="initial_value">{value}</param></state_interface>'
        joints += "</joint>"
    hardware = "<hardware><plugin>mock_components/GenericSystem</plugin>"
    hardware += f'<param name="calculate_dynamics">{str(not extra).lower()}</param></hardware>'
    control = f'<ros2_control name="mock" type="system">{hardware}{joints}</ros2_control>'
    return robot.source.replace("</robot>", f"{control}</robot>")


def controllers(robot, routes):
    """Each controller's type and parameters.

    In the cycle of a switch from velocity to position, the mock would go to its old position.
    """
    held_by = "velocity" if routes[0].interfaces == ["velocity"] else "position"
    hold = {"joints": robot.actuated_names, "command_interfaces": [held_by]}
    hold["gains"] = {name: {"p": 5.0} for name in robot.actuated_names}
    hold["state_interfaces"] = sorted({"position", held_by})
    hold["set_last_command_interface_value_as_state_on_activation"] = False
    found = {
        "broadcaster": ("joint_state_broadcaster/JointStateBroadcaster", {"frame_id": "base"}),
        "hold": ("joint_trajectory_controller/JointTrajectoryController", hold),
    }
    for route in routes:
        if len(route.interfaces) == 1:
            parameters = {"joints": route.joints, "interface_name": route.interfaces[0]}
            found[route.controller] = FORWARD, parameters
        else:
            parameters = {"joint": route.joints[0], "interface_names": route.interfaces}
            found[route.controller] = MULTI, parameters
    return found


class MockRobot(System):
    """The bundled arm, held by a trajectory controller. `takes` overrides the driver's mode."""

    def __init__(self, folder, values, takes=None):
        values = PATIENT | forward("forward_{interface}") | values
        robot, config = configured("arm", values)
        super().__init__(
            robot, config, folder, without=["policy_server", "control_loop", "watchdog", "plant"]
        )
        its_robot, its_config = configured("arm", values | (takes or {}))
        routes = command_routes(its_config.drive, robot.actuated_names, its_robot.drive.interfaces)
        self.forward = [route.controller for route in routes]
        self._controllers = controllers(robot, routes)
        types = {name: {"type": kind} for name, (kind, _) in self._controllers.items()}
        nodes = {name: parameters for name, (_, parameters) in self._controllers.items()}
        nodes["controller_manager"] = {
            "update_rate": RATE,
            "overruns.print_warnings": False,
            **types,
        }
        file = folder / "controllers.yaml"
        file.write_text(
            yaml.safe_dump({f"/**/{n}": {"ros__parameters": p} for n, p in nodes.items()})
        )
        latched = self.node.create_publisher(String, "robot_description", topics.LATCHED)
        latched.publish(String(data=description(robot, its_config)))
        self.drive = []  # what has stood in the drive, as each joint's values by interface
        self.node.create_subscription(
            DynamicJointState, "dynamic_joint_states", self._on_drive, 100
        )
        command = [
            *ROS2,
            "launch",
            "--noninteractive",
            str(Path(__file__).with_name("mock_robot.launch.py")),
        ]
        command += [f"config:={folder / 'robot.yaml'}", f"controllers:={file}"]
        command.append(f"namespace:={self.node.get_namespace()}")
        environment = self._environment | {"ROS_HOME": str(folder)}
        self.launch = supervisor.spawn(Process("launch", command), environment)

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.launch.pid, signal.SIGKILL)
        self.launch.wait()
        super().__exit__()

    def _on_drive(self, message):
        values = [
            dict(zip(v.interface_names, v.values, strict=True)) for v in message.interface_values
        ]
        self.drive.append(dict(zip(message.joint_names, values, strict=True)))

    def wait(self, condition):
        def checked():
            assert self.launch.poll() is None
            return condition()

        return super().wait(checked)

    def manager(self, kind, service, **fields):
        return self.call(kind, f"controller_manager/{service}", kind.Request(**fields))

    def spawn(self):
        self.wait(
            lambda: (
                self.manager(services.ListHardwareComponents, "list_hardware_components").component
            )
        )
        for name in self._controllers:
            assert self.manager(services.LoadController, "load_controller", name=name).ok
            assert self.manager(services.ConfigureController, "configure_controller", name=name).ok
        self.switch(activate_controllers=["broadcaster", "hold"])

    def switch(self, **lists):
        assert self.manager(
            services.SwitchController, "switch_controller", strictness=2, **lists
        ).ok

    @property
    def commanding(self):
        listed = self.manager(services.ListControllers, "list_controllers").controller
        return sorted(controller.name for controller in listed if controller.claimed_interfaces)

    def assert_stands(self):
        self.run(1.0)
        before = self.position
        self.run(0.5)
        np.testing.assert_allclose(self.position, before, atol=1e-5)


@pytest.mark.parametrize(
    ("mode", "controller"),
    [
        ("effort", "forward_{interface}"),
        ("position", "forward_{interface}"),
        ("velocity", "forward_{interface}"),
        ("impedance", "forward_{interface}"),
        ("impedance", "forward_{joint}"),
    ],
)
def test_arm_goal_disarm_arm_again_and_an_outside_deactivation(tmp_path, mode, controller):
    values = {"drive.mode": mode, "drive.stop_controller": "hold", **forward(controller)}
    moves = mode in ("position", "velocity")
    with MockRobot(tmp_path, values) as system:
        system.spawn()
        start, active = system.position, []
        system.node.create_subscription(
            ControllerManagerActivity,
            "controller_manager/activity",
            lambda m: active.append({c.name for c in m.controllers if c.state.label == "active"}),
            topics.HISTORY,
        )
        system.wait(lambda: active)
        system.arm()
        assert system.commanding == sorted(system.forward)
        system.run(0.5)
        if "forward_kp" in system.forward:  # the gains start after their targets
            first = next(names for names in active if "hold" not in names)
            assert first == {
                "broadcaster",
                "forward_effort",
                "forward_position",
                "forward_velocity",
            }
        assert np.abs(system.positions_since(0) - start).max() < 2e-3

        goal = start + (0.2 if moves else 0.002)
        system.go_to(goal)
        if moves:
            system.wait(lambda: np.abs(system.position - goal).max() < 1e-3)
        else:
            system.wait(lambda: system.drive[-1]["joint1"]["effort"] > 0.05)
        if mode == "impedance":
            assert all(joint["kp"] > joint["kd"] > 0 for joint in system.drive[-1].values())

        reached = system.position
        assert system.trigger("controller/disarm").success
        system.wait(lambda: system.mode is Mode.DISARMED and system.commanding == ["hold"])
        system.assert_stands()
        np.testing.assert_allclose(system.position, reached, atol=5e-3)

        system.arm()
        assert system.commanding == sorted(system.forward)
        system.run(0.5)
        np.testing.assert_allclose(system.position, reached, atol=5e-3)
        assert not system.faults

        if moves:
            system.go_to(start - 0.3)
            system.wait(lambda: system.velocity.max() < -0.1)
        system.switch(deactivate_controllers=system.forward[:1])
        system.wait(lambda: system.mode is Mode.DISARMED and system.faults)
        assert f"{system.forward[0]} was deactivated" in system.faults[0]
        system.assert_stands()
        assert system.commanding == sorted(system.forward[1:])
        system.arm()
        assert system.commanding == sorted(system.forward)


def test_efforts_are_never_sent_to_a_position_controller(tmp_path):
    with MockRobot(tmp_path, forward("forward"), takes={"drive.mode": "position"}) as system:
        system.spawn()
        system.wait(lambda: "drive.mode effort sends" in system.trigger("controller/arm").message)
        assert system.commanding == ["hold"]


def test_the_stop_controller_takes_over_from_a_forward_controller_that_is_not_named(tmp_path):
    values = {"drive.forward_controller": "", "drive.stop_controller": "hold"}
    with MockRobot(tmp_path, values, takes=forward("forward_effort")) as system:
        system.spawn()
        system.wait(lambda: "hold has the robot" in system.trigger("controller/arm").message)
        system.switch(activate_controllers=system.forward, deactivate_controllers=["hold"])
        system.arm()
        system.trigger("controller/disarm")
        system.wait(lambda: system.mode is Mode.DISARMED and system.commanding == ["hold"])
        assert not system.faults


def test_the_watchdog_stops_a_velocity_drive_and_hands_it_over_on_shutdown(tmp_path):
    psutil = pytest.importorskip("psutil")
    values = {"drive.mode": "velocity", "drive.stop_controller": "hold", "watchdog.timeout": 0.1}
    with MockRobot(tmp_path, values) as system:
        system.spawn()
        system.arm()
        children = psutil.Process(system.launch.pid).children()
        loop, watchdog = (
            next(child for child in children if name in " ".join(child.cmdline()[:4]))
            for name in ("control_loop", "watchdog")
        )
        start = system.position
        system.go_to(start + 0.5)
        system.wait(lambda: system.velocity.min() > 0.1)
        loop.kill()
        system.wait(lambda: system.takeovers)
        system.run(1.0)
        assert np.abs(system.velocity).max() < 0.01
        watchdog.send_signal(signal.SIGINT)
        system.wait(lambda: system.commanding == ["hold"])
        system.assert_stands()
        assert (system.position - start).max() < 0.25
