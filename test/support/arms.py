"""Arms as `lqbr init` sets them up, in a MuJoCo world that the controller is not told about."""

import functools
import tempfile
import xml.etree.ElementTree as ET
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lqbr_control import ControlLoop
from lqbr_control.config import schema
from lqbr_control.config.files import load_robot
from lqbr_control.simulation.mujoco_plant import MujocoPlant
from lqbr_control.workflows.starter.compose import first_draft
from support.robots import EXAMPLES, UR5, UR10, XARM7, words

BUNDLED = Path(__file__).parents[2] / "urdf/arm.urdf"
TICK = 0.001  # s
SCRATCH = tempfile.TemporaryDirectory(prefix="lqbr-arms-")


def desk_arm():
    """The bundled arm at half its length: 2.2 kg, with a twelfth of its efforts."""
    robot, path = ET.parse(BUNDLED), Path(SCRATCH.name, "desk_arm.urdf")
    scales = {
        "origin": {"xyz": 1 / 2},
        "mass": {"value": 1 / 8},
        "inertia": dict.fromkeys(["ixx", "ixy", "ixz", "iyy", "iyz", "izz"], 1 / 32),
        "limit": {"effort": 1 / 12},
        "dynamics": {"damping": 1 / 12, "friction": 1 / 12},
    }
    for tag, factors in scales.items():
        for element in robot.iter(tag):
            for key in factors.keys() & element.attrib.keys():
                element.set(key, words(factors[key] * np.array(element.get(key).split(), float)))
    robot.write(path)
    return path


@dataclass(frozen=True)
class Arm:
    urdf: Path
    tool: str
    pose: tuple  # in which it works
    stretched: tuple
    rotors: tuple  # kg m^2, assumed
    payload: float = 2.0  # kg that it carries undeclared
    drive: str = "effort"


SEVEN = (0, 0.4, 0, 1.4, 0, 1.0, 0), (0, 1.4, 0, 0.1, 0, 0, 0)
UR = (0, -1.2, 1.5, -1.8, -1.5, 0), (0, -0.1, 0.1, -1.5, -1.5, 0)
ARMS = {
    "bundled": Arm(BUNDLED, "tool", *SEVEN, (0.4, 0.4, 0.3, 0.3, 0.1, 0.1, 0.05)),
    "desk": Arm(desk_arm(), "tool", *SEVEN, (0.03, 0.03, 0.02, 0.02, 0.008, 0.008, 0.004), 0.4),
    "z1": Arm(
        EXAMPLES / "z1_description/urdf/z1.urdf",
        "link06",
        (0, 1.2, -1.1, 0.2, 0, 0),
        (0, 2.6, -2.5, 0, 0, 0),
        (0.08, 0.15, 0.08, 0.06, 0.06, 0.06),
    ),
    "xarm7": Arm(
        XARM7,
        "link7",
        (0, 0.2, 0, 1.2, 0, 1.0, 0),
        (0, 1.3, 0, 2.6, 0, 0.5, 0),
        (0.5, 0.5, 0.3, 0.3, 0.3, 0.1, 0.1),
    ),
    "ur5": Arm(UR5, "tool0", *UR, (2.0, 2.0, 2.0, 0.25, 0.25, 0.25)),
    "ur10": Arm(UR10, "tool0", *UR, (5.0, 5.0, 2.0, 0.5, 0.5, 0.5)),
}


def arm_named(name):
    """One of ARMS, perhaps with its drive, as in ur5-position."""
    name, _, drive = name.partition("-")
    return replace(ARMS[name], drive=drive or "effort")


@functools.cache
def starter(arm):
    return first_draft(str(arm.urdf), drive=arm.drive)[0].config()


def control_loop(arm, settings=()):
    """The rotors are stated, and the drive adds gravity. None leaves what `init` wrote."""
    stated = {"robot.adds_gravity": True, "robot.rotor_inertia": arm.rotors, "goal.frame": arm.tool}
    stated = {key: value for key, value in (stated | dict(settings)).items() if value is not None}
    config = schema.changed(starter(arm), stated)
    return ControlLoop(load_robot(config), config)


@functools.cache
def true_robot(arm):
    """The configuration and the robot of the plant, whose every mass can be changed."""
    config, links = starter(arm), []
    robot = load_robot(config)
    for joint in ET.fromstring(robot.description).findall("joint"):
        links += [joint.find("child").get("link")] * (joint.get("name") in robot.joint_names)
    values = {"robot.links": links, "robot.payload_frame": arm.tool, "goal.frame": arm.tool}
    config = schema.changed(config, values | {"robot.rotor_inertia": arm.rotors})
    robot = load_robot(config)
    robot.frame_pose(arm.tool, robot.home)
    return config, robot


class Trace(NamedTuple):
    """A row a tick."""

    q: np.ndarray
    v: np.ndarray
    tool: np.ndarray
    force: np.ndarray  # N, of a wall or a hand
    share: np.ndarray  # the drive's effort beside any gravity that it adds, over the limit

    @property
    def speed(self):
        return np.abs(self.v).max()

    @property
    def travel(self):
        return np.linalg.norm(self.tool - self.tool[0], axis=1).max()

    @property
    def tool_speed(self):
        return np.linalg.norm(np.diff(self.tool, axis=0), axis=1).max() / TICK


class World:
    """`truth` holds keys of `simulation`. Unless it says otherwise, the joints have extra friction
    of 0.5% of their effort limits, commands act 2 ms late, and the readings have a little noise. A
    servo lags by 30 ms, and gives way by 0.02 rad under its motor's capacity.
    """

    def __init__(self, arm, settings=(), loop=None, extra_friction=0.005, **truth):
        self.arm, self.loop = arm, loop or control_loop(arm, settings)
        config, self.robot = true_robot(arm)
        usual = {
            "start": arm.pose,
            "adds_gravity": self.loop.config.robot.adds_gravity,
            "friction": self.robot.friction + extra_friction * self.robot.effort_limit,
            "delay": 0.002,
            "position_noise": 1e-5,
            "velocity_noise": 2e-3,
        }
        if self.robot.has_servo:
            usual |= {"servo_gain": self.robot.capacity / 0.02, "servo_lag": 0.03}
        values = {f"simulation.{k}": np.asarray(v).tolist() for k, v in (usual | truth).items()}
        self.plant = MujocoPlant(self.robot, schema.changed(config, values))

    @property
    def q(self):
        return self.plant.position

    @property
    def faults(self):
        return " ".join(self.loop.faults)

    def tool(self, q=None):
        return self.robot.frame_pose(self.arm.tool, self.q if q is None else q)[0]

    def start(self, settle=0.4):
        """Arm at the time 0.1."""
        self.run(0.1)
        self.loop.arm()
        return self.run(settle)

    def _effort(self):
        """The command if it is an effort, and otherwise what the drive has made of it."""
        plant, config = self.plant, self.loop.config
        if plant.command is None:
            return np.zeros(self.robot.nu)
        if config.drive.mode == "effort":
            return plant.command
        return plant.effort - (plant._drive_gravity() if config.robot.adds_gravity else 0.0)

    def run(self, seconds):
        plant, rows = self.plant, []
        for _ in range(round(seconds / TICK)):
            _, position, velocity = plant.read() or (None, None, ())
            command = self.loop.step(plant.time, position, velocity if len(velocity) else None)
            if command is not None:
                plant.command = command.numbers(self.robot.drive)
            plant.step()
            share = self._effort() / self.robot.effort_limit
            rows.append((plant.position, plant.velocity, self.tool(), plant.contact.force, share))
        return Trace(*map(np.array, zip(*rows, strict=True)))
