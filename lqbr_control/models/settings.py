"""The `robot`, `uncertain` and `limits` sections of a configuration."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lqbr_control.drives import Drive
from lqbr_control.errors import ModelError
from lqbr_control.models.corrections import MAX_DELAY, MAX_SERVO_LAG, Corrections
from lqbr_control.models.robot import FRICTION_VELOCITY, GRAVITY, Robot, per_joint
from lqbr_control.setting import Names, Numbers, live, setting

FACTOR: dict[str, Any] = {"minimum": 0.01, "maximum": 100.0}  # the bounds of any scale factor
ABSURD_DEFLECTION = 0.35  # rad or m of a servo, under its motor's capacity
SERVO_GAIN: dict[str, Any] = {"unit": "N m/rad", "minimum": 1e-3, "maximum": 1e12}
SERVO_LAG: dict[str, Any] = {"unit": "s", "minimum": 1e-6, "maximum": MAX_SERVO_LAG}


@dataclass(frozen=True)
class RobotSettings:
    """The `robot` section: which URDF to read, and what it leaves out or gets wrong."""

    urdf: str = setting(
        "",
        "The robot is described by this URDF or xacro file, given relative to the configuration, "
        "as an absolute path or as package://. If empty, the nodes read the robot_description "
        "topic.",
    )
    xacro_arguments: Names = setting(
        (), "A xacro file is expanded with these arguments, each written as name:=value."
    )
    joints: Names = setting(
        (),
        "These joints are modelled, in this order, and all others are locked. If empty, every "
        "movable joint that mimics no other is modelled.",
    )
    actuated: Names = setting(
        (),
        "These joints are driven, in the order of the commands. If empty, all modelled joints are "
        "driven.",
    )
    swinging: Names = setting(
        (),
        "These driven joints may swing to a goal, and are exempt from the guards on speed and "
        "tracking error.",
    )
    adds_gravity: bool | None = setting(
        None,
        "Set this true if the drive compensates gravity itself, and false if not. Hardware will "
        "not arm until it is stated.",
    )
    adds_payload: bool | None = setting(
        None,
        "Set this true if the drive's gravity compensation includes robot.payload_mass. If empty, "
        "the controller finds out when it is armed.",
    )
    gravity: Numbers = setting(
        GRAVITY, "Gravity has this x, y, z in the frame of the URDF's root link.", "m/s^2"
    )
    locked_joints: Names = setting(
        (), "These joints are not modelled, and rest at robot.locked_positions rather than at zero."
    )
    locked_positions: Numbers = setting(
        (), "The joints in robot.locked_joints rest at these positions.", "rad or m"
    )
    rotor_inertia: Numbers = setting(
        (0.0,),
        "Each motor adds this inertia at its joint, which is its rotor's inertia times the squared "
        "gear ratio.",
        "kg m^2",
        minimum=0,
    )
    damping: Numbers = setting(
        (),
        "Each joint has this viscous damping. If empty, the URDF's values apply.",
        "N m s/rad",
        minimum=0,
    )
    friction: Numbers = setting(
        (),
        "Each joint has this Coulomb friction. If empty, the URDF's values apply.",
        "N m",
        minimum=0,
    )
    friction_velocity: float = setting(
        FRICTION_VELOCITY,
        "The model's Coulomb friction changes sign smoothly over about this speed.",
        "rad/s",
        minimum=1e-4,
        maximum=10,
    )
    lower: Numbers = setting(
        (), "These lower position limits replace the URDF's, hard and soft.", "rad or m"
    )
    upper: Numbers = setting(
        (), "These upper position limits replace the URDF's, hard and soft.", "rad or m"
    )
    velocity_limit: Numbers = setting(
        (), "These velocity limits replace the URDF's.", "rad/s", minimum=1e-6
    )
    effort_limit: Numbers = setting(
        (), "These effort limits, one per driven joint, replace the URDF's.", "N m", minimum=1e-9
    )
    payload_frame: str = setting(
        "", "This link carries the payload. If empty, the model has no payload."
    )
    payload_mass: float = setting(
        0.0,
        "The payload has this mass, in addition to the masses in the URDF.",
        "kg",
        minimum=0,
        maximum=1e4,
    )
    payload_centre: Numbers = setting(
        (0.0, 0.0, 0.0),
        "The payload's centre of mass is at this x, y, z in robot.payload_frame.",
        "m",
        minimum=-100,
        maximum=100,
    )
    links: Names = setting(
        (),
        "The masses of these links may differ from the URDF's, by the factors in robot.link_mass.",
    )
    link_mass: Numbers = setting(
        (1.0,),
        "The mass and inertia of each link in robot.links are the URDF's times this factor.",
        **FACTOR,
    )
    actuator_gain: Numbers = setting(
        (1.0,), "Each motor delivers this factor times the effort that it is commanded.", **FACTOR
    )
    delay: float = setting(
        0.0,
        "A command acts this long after the stamp of the joint state that it answers.",
        "s",
        minimum=0,
        maximum=MAX_DELAY,
    )
    servo_gain: Numbers = setting(
        (),
        "A position drive pulls each joint toward its command with this stiffness. For a velocity "
        "drive, this is the integral gain. If empty, it is learned while the robot moves.",
        **SERVO_GAIN,
    )
    servo_lag: Numbers = setting(
        (),
        "A joint follows a position or velocity drive's command with this time constant. The "
        "controller starts from this value, or from 0 if empty, and learns the true one.",
        **SERVO_LAG,
    )
    servo_creeps: bool = setting(
        False,
        "Set this true if a velocity drive creeps under a load, because it has no integral action. "
        "Contact is then noticed later. A drive that creeps on arming is recognized without this.",
    )

    def build(self, description: str | bytes, drive: Drive) -> Robot:
        """The robot that these settings make of a URDF's text."""
        resting = per_joint("robot.locked_positions", self.locked_positions, self.locked_joints)
        robot = Robot.from_description(
            description,
            self.joints or None,
            self.actuated or None,
            locked_positions=dict(zip(self.locked_joints, resting.tolist(), strict=True)),
            swinging=self.swinging,
            gravity=self.gravity,
            rotor_inertia=self.rotor_inertia,
            friction_velocity=self.friction_velocity,
            damping=self.damping or None,
            friction=self.friction or None,
            lower=self.lower or None,
            upper=self.upper or None,
            velocity_limit=self.velocity_limit or None,
            effort_limit=self.effort_limit or None,
        )
        robot = replace(robot, corrections=self._corrections(robot), drive=drive)
        if robot.has_servo:
            _check_servo_gain(robot)
        return robot

    def _corrections(self, robot: Robot) -> Corrections:
        if self.payload_mass and not self.payload_frame:
            raise ModelError("robot.payload_mass needs robot.payload_frame: name the link.")
        if len(set(self.links)) < len(self.links):
            raise ModelError("robot.links names a link twice: list each once.")
        gain = per_joint("robot.servo_gain", self.servo_gain or np.inf, robot.actuated_names)
        lag = per_joint("robot.servo_lag", self.servo_lag or 0.0, robot.actuated_names)
        return Corrections(
            payload_frame=self.payload_frame and robot.checked_frame(self.payload_frame),
            payload_mass=self.payload_mass,
            payload_centre=tuple(per_joint("robot.payload_centre", self.payload_centre, "xyz")),
            links=tuple(map(robot.checked_frame, self.links)),
            link_mass=tuple(per_joint("robot.link_mass", self.link_mass, self.links)),
            actuator_gain=tuple(
                per_joint("robot.actuator_gain", self.actuator_gain, robot.actuated_names)
            ),
            delay=self.delay,
            servo_compliance=tuple(1 / gain),
            servo_lag=tuple(lag),
        )


def _check_servo_gain(robot: Robot) -> None:
    """The setpoint leads the joint by effort / gain, so a gain far too low would throw it."""
    deflection = robot.capacity * robot.corrections.servo_compliance
    for motor in np.flatnonzero(deflection > ABSURD_DEFLECTION):
        raise ModelError(
            f"robot.servo_gain lets joint {robot.actuated_names[motor]!r} give way by "
            f"{deflection[motor]:.2g} rad under {robot.capacity[motor]:.2g} N m, which no servo "
            "does: give it in N m/rad, or leave it out to have it learned."
        )


LEARNED = "it is learned within a wide one"


def _range(key: str, per: str = "", if_empty: str = "it is known") -> str:
    """The description of the range of `robot.key`, which may have one pair `per` joint or link."""
    form = (
        f": [min, max] for all {per}s, or one such pair per {per}"
        if per
        else ", written [min, max]"
    )
    return f"The true robot.{key} lies in this range{form}. If empty, {if_empty}."


@dataclass(frozen=True)
class UncertainSettings:
    """The `uncertain` section: the range of each of the robot's parameters that is not known."""

    payload_mass: Numbers = setting((), _range("payload_mass"), "kg", minimum=0, maximum=1e4)
    payload_centre: float = setting(
        0.0,
        "The payload's true centre lies at most this far from robot.payload_centre along each "
        "axis.",
        "m",
        minimum=0,
        maximum=10,
    )
    link_mass: Numbers = setting((), _range("link_mass", "link"), **FACTOR)
    friction: Numbers = setting((), _range("friction", "joint"), "N m", minimum=0, maximum=1e6)
    damping: Numbers = setting((), _range("damping", "joint"), "N m s/rad", minimum=0, maximum=1e6)
    rotor_inertia: Numbers = setting(
        (), _range("rotor_inertia", "joint"), "kg m^2", minimum=0, maximum=1e6
    )
    actuator_gain: Numbers = setting((), _range("actuator_gain", "driven joint"), **FACTOR)
    delay: Numbers = setting((), _range("delay"), "s", minimum=0, maximum=MAX_DELAY)
    servo_gain: Numbers = setting((), _range("servo_gain", "driven joint", LEARNED), **SERVO_GAIN)
    servo_lag: Numbers = setting(
        (), _range("servo_lag", "driven joint", LEARNED), "s", minimum=0, maximum=MAX_SERVO_LAG
    )


@dataclass(frozen=True)
class LimitSettings:
    """The `limits` section: bounds that tighten the robot's, and may change while it runs."""

    effort: Numbers = live(
        (),
        "Efforts stay within these limits, wherever they are tighter than the robot's.",
        "N m",
        minimum=1e-9,
    )
    effort_rate: Numbers = live(
        (),
        "No effort command changes faster than this. If empty, a joint may change by 5 times its "
        "effort limit per second (100 times if it swings, or swings another), or by 450 N m/s if "
        "that is more.",
        "N m/s",
        minimum=1e-6,
        maximum=1e12,
    )
    velocity: Numbers = live(
        (),
        "Speeds stay within these limits, wherever they are tighter than the robot's.",
        "rad/s",
        minimum=1e-6,
    )
    lower: Numbers = live(
        (),
        "Positions stay above these limits, wherever they are tighter than the robot's.",
        "rad or m",
    )
    upper: Numbers = live(
        (),
        "Positions stay below these limits, wherever they are tighter than the robot's.",
        "rad or m",
    )
    stiffness: Numbers = live(
        (),
        "An impedance drive is sent no more stiffness than this, and the rest acts through the "
        "effort.",
        "N m/rad",
        minimum=0,
    )
    damping: Numbers = live(
        (),
        "An impedance drive is sent no more damping than this, and the rest acts through the "
        "effort.",
        "N m s/rad",
        minimum=0,
    )
