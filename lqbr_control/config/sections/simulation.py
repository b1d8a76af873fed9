"""The `simulation` section of a configuration."""

from dataclasses import dataclass, replace

import numpy as np

from lqbr_control.errors import ConfigError
from lqbr_control.models.corrections import MAX_DELAY
from lqbr_control.models.limits import Limits
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.models.settings import FACTOR, SERVO_GAIN, SERVO_LAG, LimitSettings
from lqbr_control.setting import Names, Numbers, setting

SENSOR_FAULTS = ("none", "zero_velocity", "reversed_velocity", "frozen", "jump", "missing")
DRIVE_FAULTS = ("none", "reversed", "limp", "braked")


@dataclass(frozen=True)
class SimulationSettings:
    """The `simulation` section: the true robot, its sensors, its mishaps, and the run."""

    start: Numbers = setting(
        (),
        "The simulated joints start at rest in these positions. If empty, they start as near zero "
        "as their limits allow.",
        "rad or m",
    )
    duration: float = setting(
        5.0, "A simulated run lasts this long.", "s", minimum=0.01, maximum=1e6
    )
    goal_speed: float = setting(
        2.0,
        "In a simulation, this replaces goal.speed on the way to the configured goal.",
        "rad/s",
        minimum=1e-3,
        maximum=100,
    )
    trip_rate: float = setting(
        0.0,
        "The simulated drive trips if its effort changes faster than this. If 0, it never trips.",
        "N m/s",
        minimum=0.0,
    )
    payload_mass: Numbers = setting(
        (),
        "The simulated payload has this mass. If empty, it is as in the model.",
        "kg",
        minimum=0,
        maximum=1e4,
    )
    payload_centre: Numbers = setting(
        (),
        "The simulated payload's centre is at this x, y, z in robot.payload_frame. If empty, it "
        "is as in the model.",
        "m",
        minimum=-100,
        maximum=100,
    )
    payload_times: Numbers = setting(
        (),
        "The payload is picked up and dropped in turn at these times. If empty, it is always held.",
        "s",
        minimum=0,
    )
    link_mass: Numbers = setting(
        (),
        "The true mass of each link in robot.links is the URDF's times this factor. If empty, it "
        "is as in the model.",
        **FACTOR,
    )
    friction: Numbers = setting(
        (),
        "Each simulated joint has this Coulomb friction. If empty, it is as in the model.",
        "N m",
        minimum=0,
        maximum=1e6,
    )
    damping: Numbers = setting(
        (),
        "Each simulated joint has this viscous damping. If empty, it is as in the model.",
        "N m s/rad",
        minimum=0,
        maximum=1e6,
    )
    rotor_inertia: Numbers = setting(
        (),
        "Each simulated motor adds this inertia at its joint. If empty, it is as in the model.",
        "kg m^2",
        minimum=0,
        maximum=1e6,
    )
    adds_gravity: bool | None = setting(
        None,
        "If true, the simulated drive compensates gravity itself. If empty, it follows "
        "robot.adds_gravity.",
    )
    adds_payload: bool | None = setting(
        None,
        "If true, the simulated drive's gravity compensation includes the payload. If empty, it "
        "follows robot.adds_payload.",
    )
    actuator_gain: Numbers = setting(
        (),
        "Each simulated motor delivers this factor times its command. If empty, it is as in the "
        "model.",
        **FACTOR,
    )
    delay: Numbers = setting(
        (),
        "A command acts on the simulated robot after this delay. If empty, it is as in the model.",
        "s",
        minimum=0,
        maximum=MAX_DELAY,
    )
    servo_gain: Numbers = setting(
        (),
        "A simulated position or velocity drive has this gain. If empty, it is robot.servo_gain, "
        "or else that of a stiff servo.",
        **SERVO_GAIN,
    )
    servo_lag: Numbers = setting(
        (),
        "A simulated position or velocity drive has this lag. If empty, it is robot.servo_lag, "
        "or else 20 ms.",
        **SERVO_LAG,
    )
    change_time: float = setting(
        0.0,
        "The simulated robot has the model's parameters until this time, and those of this "
        "section afterward.",
        "s",
        minimum=0,
    )
    push: Numbers = setting(
        (0.0,),
        "This outside effort acts on each joint during simulation.push_times.",
        "N m",
        minimum=-1e6,
        maximum=1e6,
    )
    push_times: Numbers = setting(
        (), "The push starts and ends in turn at these times.", "s", minimum=0
    )
    wall: Numbers = setting(
        (),
        "goal.frame can run into this wall. It takes six numbers: a point x, y, z on the wall, "
        "and the normal toward free space.",
        "m",
    )
    wall_stiffness: float = setting(
        5e4, "The wall in simulation.wall has this stiffness.", "N/m", minimum=1.0, maximum=1e8
    )
    hand: Numbers = setting(
        (),
        "A simulated hand grips goal.frame, and pulls it this far along x, y and z.",
        "m",
        minimum=-10,
        maximum=10,
    )
    blocked_beyond: Numbers = setting(
        (),
        "Each joint in simulation.mishap_joints runs into a block this far from where it was when "
        "the mishap began.",
        "rad or m",
    )
    sensor_fault: str = setting(
        "none", "The readings of simulation.mishap_joints fail in this way.", choices=SENSOR_FAULTS
    )
    drive_fault: str = setting(
        "none",
        "The motors of simulation.mishap_joints fail in this way. With braked, every joint is "
        "held.",
        choices=DRIVE_FAULTS,
    )
    mishap_joints: Names = setting(
        (), "These joints are blocked, or have the faulty sensor or motor. If empty, all joints do."
    )
    mishap_times: Numbers = setting(
        (0.0,),
        "The wall, the hand, the block and the faults start and end in turn at these times.",
        "s",
        minimum=0,
    )
    position_noise: Numbers = setting(
        (0.0,),
        "Gaussian noise of this standard deviation is added to each measured position.",
        "rad or m",
        minimum=0,
        maximum=1,
    )
    velocity_noise: Numbers = setting(
        (0.0,),
        "Gaussian noise of this standard deviation is added to each measured velocity.",
        "rad/s",
        minimum=0,
        maximum=100,
    )
    resolution: Numbers = setting(
        (0.0,),
        "Measured positions are rounded to encoder counts of this size. If 0, they are not "
        "rounded.",
        "rad or m",
        minimum=0,
        maximum=1,
    )
    sends_velocity: bool = setting(True, "If true, the simulated joint states include velocities.")
    drop_rate: float = setting(
        0.0, "This fraction of the simulated joint states is lost.", minimum=0, maximum=1
    )
    tolerance: Numbers = setting(
        (0.1,),
        "A trial succeeds only if every joint ends within this distance of its goal.",
        "rad or m",
        minimum=1e-9,
    )
    hold_time: float = setting(
        1.0,
        "A trial succeeds only if the robot has stayed within simulation.tolerance for this long "
        "at its end.",
        "s",
        minimum=0,
    )
    seed: int = setting(
        0,
        "This seeds the random sensor noise, the lost states and the robots of the trials.",
        minimum=0,
        maximum=2**31,
    )

    def true_parameters(self, robot: Robot, time: float) -> np.ndarray:
        """Return the simulated robot at that time, as a vector of `robot.dynamics.parameters`."""
        parameters, corrections = robot.dynamics.parameters, robot.corrections
        values = self._stated_parameters(robot)
        if time < self.change_time:
            return parameters.values()
        payload_is_dropped = self.payload_times and not toggled(self.payload_times, time)
        if payload_is_dropped and corrections.payload_frame:
            values["payload_mass"] = np.zeros(1)
        # The dynamics are linear in the payload's first moment, so they take that for its centre.
        if "payload_centre" in values:
            mass = values.get("payload_mass", corrections.payload_mass)
            displacement = values.pop("payload_centre") - corrections.payload_centre
            values["payload_offset"] = mass * displacement
        if "delay" in values:
            values["loop_delay"] = values.pop("delay")
        if "servo_gain" in values:
            values["servo_compliance"] = 1 / values.pop("servo_gain")
        return parameters.values(**values)

    def _stated_parameters(self, robot: Robot) -> dict[str, np.ndarray]:
        """Return the parameters in which this section departs from the model, by their keys."""
        corrections = robot.corrections
        if (self.payload_mass or self.payload_centre) and not corrections.payload_frame:
            raise ConfigError("A simulated payload needs robot.payload_frame: name the link.")
        if self.link_mass and not corrections.links:
            raise ConfigError("simulation.link_mass needs robot.links: name the links.")
        one_number_for_each = {
            "payload_mass": ["the payload"],
            "payload_centre": list("xyz"),
            "link_mass": list(corrections.links),
            "friction": robot.joint_names,
            "damping": robot.joint_names,
            "rotor_inertia": robot.joint_names,
            "actuator_gain": robot.actuated_names,
            "delay": ["the loop"],
        }
        if robot.has_servo:
            one_number_for_each |= dict.fromkeys(["servo_gain", "servo_lag"], robot.actuated_names)
        return {
            key: per_joint(f"simulation.{key}", getattr(self, key), names)
            for key, names in one_number_for_each.items()
            if getattr(self, key)
        }

    def mishap_mask(self, robot: Robot) -> np.ndarray:
        """Return whether each joint is one that is blocked, or whose sensor or motor fails."""
        for name in set(self.mishap_joints) - set(robot.joint_names):
            raise ConfigError(
                f"simulation.mishap_joints names {name!r}: use {', '.join(robot.joint_names)}."
            )
        return np.isin(robot.joint_names, self.mishap_joints or robot.joint_names)

    def start_position(self, robot: Robot) -> np.ndarray:
        start = per_joint("simulation.start", self.start or robot.home, robot.joint_names)
        stops = replace(Limits.of(robot, LimitSettings()), lower=robot.lower, upper=robot.upper)
        stops.check_position(robot, "simulation.start", start)
        return start


def toggled(times: Numbers, time: float) -> bool:
    """Whether a switch is on at `time`, if it begins off and flips at each of `times`."""
    return sum(switch <= time for switch in times) % 2 == 1
