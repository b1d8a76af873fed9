"""The `robot`, `uncertain` and `limits` sections of a configuration."""

from dataclasses import dataclass, replace
from typing import Any

from lqbr_control.errors import ModelError
from lqbr_control.models.corrections import MAX_DELAY, Corrections
from lqbr_control.models.robot import FRICTION_VELOCITY, GRAVITY, Robot, per_joint
from lqbr_control.setting import Names, Numbers, live, setting

FACTOR: dict[str, Any] = {"minimum": 0.01, "maximum": 100.0}


@dataclass(frozen=True)
class RobotSettings:
    urdf: str = setting(
        "", "From this file, absolute or package://. Empty: the robot_description topic."
    )
    xacro_arguments: Names = setting((), "For a xacro file, each as name:=value.")
    joints: Names = setting((), "Modelled, in this order; all others are locked. Empty: all.")
    actuated: Names = setting((), "Driven, in the order of the commands. Empty: all modelled.")
    swinging: Names = setting(
        (), "Driven joints that may swing to a goal, free of the guards on speed and tracking."
    )
    adds_gravity: bool | None = setting(
        None, "Whether the drive compensates gravity itself. Hardware will not arm without it."
    )
    adds_payload: bool | None = setting(
        None, "Whether such a drive compensates payload_mass too. Empty: found out on arming."
    )
    gravity: Numbers = setting(GRAVITY, "In the frame of the URDF's root link.", "m/s^2")
    locked_joints: Names = setting((), "Unmodelled joints that rest away from zero.")
    locked_positions: Numbers = setting((), "Where each of locked_joints rests.", "rad or m")
    rotor_inertia: Numbers = setting(
        (0.0,), "Motor inertia seen at the joint.", "kg m^2", minimum=0
    )
    damping: Numbers = setting((), "Replaces the URDF's viscous damping.", "N m s/rad", minimum=0)
    friction: Numbers = setting((), "Replaces the URDF's Coulomb friction.", "N m", minimum=0)
    friction_velocity: float = setting(
        FRICTION_VELOCITY,
        "The speed over which friction reverses.",
        "rad/s",
        minimum=1e-4,
        maximum=10,
    )
    lower: Numbers = setting((), "Replaces the URDF's lower limits.", "rad or m")
    upper: Numbers = setting((), "Replaces the URDF's upper limits.", "rad or m")
    velocity_limit: Numbers = setting((), "Replaces the URDF's limits.", "rad/s", minimum=1e-6)
    effort_limit: Numbers = setting(
        (), "Replaces the URDF's, for driven joints.", "N m", minimum=1e-9
    )
    payload_frame: str = setting("", "The link that carries a payload. Empty: there is none.")
    payload_mass: float = setting(0.0, "Beyond what the URDF holds.", "kg", minimum=0, maximum=1e4)
    payload_centre: Numbers = setting(
        (0.0, 0.0, 0.0), "Its x, y, z in payload_frame.", "m", minimum=-100, maximum=100
    )
    links: Names = setting((), "The links whose mass may differ from the URDF's.")
    link_mass: Numbers = setting((1.0,), "For each of links, over the URDF's mass.", **FACTOR)
    actuator_gain: Numbers = setting((1.0,), "Effort delivered over effort commanded.", **FACTOR)
    delay: float = setting(
        0.0, "From a state's stamp until its command acts.", "s", minimum=0, maximum=MAX_DELAY
    )

    def build(self, description: str | bytes) -> Robot:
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
        return replace(robot, corrections=self._loading(robot))

    def _loading(self, robot: Robot) -> Corrections:
        if self.payload_mass and not self.payload_frame:
            raise ModelError("robot.payload_mass needs robot.payload_frame: name the link.")
        if len(set(self.links)) < len(self.links):
            raise ModelError("robot.links names a link twice: list each once.")
        return Corrections(
            self.payload_frame and robot.checked_frame(self.payload_frame),
            self.payload_mass,
            tuple(per_joint("robot.payload_centre", self.payload_centre, "xyz")),
            tuple(map(robot.checked_frame, self.links)),
            tuple(per_joint("robot.link_mass", self.link_mass, self.links)),
            tuple(per_joint("robot.actuator_gain", self.actuator_gain, robot.actuated_names)),
            self.delay,
        )


@dataclass(frozen=True)
class UncertainSettings:
    """A range is [least, most] for all, or one such pair after another. Empty: known."""

    payload_mass: Numbers = setting(
        (), "The range of robot.payload_mass.", "kg", minimum=0, maximum=1e4
    )
    payload_centre: float = setting(
        0.0,
        "How far it may lie from robot.payload_centre, along each axis.",
        "m",
        minimum=0,
        maximum=10,
    )
    link_mass: Numbers = setting((), "The range of robot.link_mass, or of each link's.", **FACTOR)
    friction: Numbers = setting(
        (), "The range for all joints, or each.", "N m", minimum=0, maximum=1e6
    )
    damping: Numbers = setting(
        (), "The range for all joints, or each.", "N m s/rad", minimum=0, maximum=1e6
    )
    rotor_inertia: Numbers = setting(
        (), "The range for all joints, or each.", "kg m^2", minimum=0, maximum=1e6
    )
    actuator_gain: Numbers = setting((), "The range for all driven joints, or each.", **FACTOR)
    delay: Numbers = setting((), "The range of robot.delay.", "s", minimum=0, maximum=MAX_DELAY)


@dataclass(frozen=True)
class LimitSettings:
    effort: Numbers = live((), "Tightens the robot's effort limits.", "N m", minimum=1e-9)
    effort_rate: Numbers = live(
        (),
        "Empty: 450, or if more, 5 effort limits a second (100 on a joint that swings).",
        "N m/s",
        minimum=1e-6,
        maximum=1e12,
    )
    velocity: Numbers = live((), "Tightens its velocity limits.", "rad/s", minimum=1e-6)
    lower: Numbers = live((), "Tightens its lower limits.", "rad or m")
    upper: Numbers = live((), "Tightens its upper limits.", "rad or m")
