"""The `robot` section of a configuration."""

from dataclasses import dataclass

from lqbr_control.models.robot import FRICTION_VELOCITY, GRAVITY, Robot, per_joint
from lqbr_control.setting import Names, Numbers, setting


@dataclass(frozen=True)
class RobotSettings:
    urdf: str = setting(
        "", "From this file, absolute or package://. Empty: the robot_description topic."
    )
    xacro_arguments: Names = setting((), "For a xacro file, each as name:=value.")
    joints: Names = setting((), "Modelled, in this order; all others are locked. Empty: all.")
    actuated: Names = setting((), "Driven, in the order of the commands. Empty: all modelled.")
    adds_gravity: bool | None = setting(
        None, "Whether the drive compensates gravity itself. Hardware will not arm without it."
    )
    gravity: Numbers = setting(GRAVITY, "In the frame of the URDF's root link.", "m/s^2")
    locked_joints: Names = setting((), "Unmodelled joints that rest away from zero.")
    locked_positions: Numbers = setting((), "Where each of locked_joints rests.", "rad or m")
    rotor_inertia: Numbers = setting((0.0,), "Motor inertia seen at the joint.", "kg m^2", least=0)
    damping: Numbers = setting((), "Replaces the URDF's viscous damping.", "N m s/rad", least=0)
    friction: Numbers = setting((), "Replaces the URDF's Coulomb friction.", "N m", least=0)
    friction_velocity: float = setting(
        FRICTION_VELOCITY, "The speed over which friction reverses.", "rad/s", least=1e-4, most=10
    )
    lower: Numbers = setting((), "Replaces the URDF's lower limits.", "rad or m")
    upper: Numbers = setting((), "Replaces the URDF's upper limits.", "rad or m")
    velocity_limit: Numbers = setting((), "Replaces the URDF's limits.", "rad/s", least=1e-6)
    effort_limit: Numbers = setting(
        (), "Replaces the URDF's, for driven joints.", "N m", least=1e-9
    )

    def build(self, description: str | bytes) -> Robot:
        resting = per_joint("robot.locked_positions", self.locked_positions, self.locked_joints)
        return Robot.from_description(
            description,
            self.joints or None,
            self.actuated or None,
            locked_positions=dict(zip(self.locked_joints, resting.tolist(), strict=True)),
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
