"""The `simulation` section of a configuration."""

from dataclasses import dataclass

import numpy as np

from lqbr_control.errors import ConfigError
from lqbr_control.models.corrections import MAX_DELAY
from lqbr_control.models.limits import Limits
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.models.settings import FACTOR, LimitSettings
from lqbr_control.setting import Names, Numbers, setting

AS_MODELLED = "Of the simulated robot. Empty: as in the model."
SENSOR_FAULTS = ("none", "zero_velocity", "reversed_velocity", "frozen", "jump", "missing")
DRIVE_FAULTS = ("none", "reversed", "limp", "braked")


@dataclass(frozen=True)
class SimulationSettings:
    start: Numbers = setting(
        (), "Where the joints start, at rest. Empty: nearest zero.", "rad or m"
    )
    duration: float = setting(5.0, "How long a run lasts.", "s", minimum=0.01, maximum=1e6)
    goal_speed: float = setting(
        2.0,
        "Replaces goal.speed on the way to the configured goal.",
        "rad/s",
        minimum=1e-3,
        maximum=100,
    )
    trip_rate: float = setting(
        0.0, "The drive trips if its command changes faster. 0: never.", "N m/s", minimum=0.0
    )
    payload_mass: Numbers = setting((), AS_MODELLED, "kg", minimum=0, maximum=1e4)
    payload_centre: Numbers = setting((), AS_MODELLED, "m", minimum=-100, maximum=100)
    payload_times: Numbers = setting(
        (),
        "When the payload is picked up, dropped, picked up... Empty: always held.",
        "s",
        minimum=0,
    )
    link_mass: Numbers = setting((), AS_MODELLED, **FACTOR)
    friction: Numbers = setting((), AS_MODELLED, "N m", minimum=0, maximum=1e6)
    damping: Numbers = setting((), AS_MODELLED, "N m s/rad", minimum=0, maximum=1e6)
    rotor_inertia: Numbers = setting((), AS_MODELLED, "kg m^2", minimum=0, maximum=1e6)
    adds_gravity: bool | None = setting(None, AS_MODELLED)
    adds_payload: bool | None = setting(None, AS_MODELLED)
    actuator_gain: Numbers = setting((), AS_MODELLED, **FACTOR)
    delay: Numbers = setting((), AS_MODELLED, "s", minimum=0, maximum=MAX_DELAY)
    change_time: float = setting(0.0, "Until then, the robot is as in the model.", "s", minimum=0)
    push: Numbers = setting(
        (0.0,), "An outside effort on each joint.", "N m", minimum=-1e6, maximum=1e6
    )
    push_times: Numbers = setting((), "When the push starts, ends, starts...", "s", minimum=0)
    wall: Numbers = setting(
        (), "goal.frame meets it: a point x, y, z, and the normal toward free space.", "m"
    )
    wall_stiffness: float = setting(5e4, "Of that wall.", "N/m", minimum=1.0, maximum=1e8)
    hand: Numbers = setting(
        (),
        "A hand takes goal.frame, and pulls it this far along x, y, z.",
        "m",
        minimum=-10,
        maximum=10,
    )
    blocked_beyond: Numbers = setting(
        (), "Each of mishap_joints is blocked this far from where it was.", "rad or m"
    )
    sensor_fault: str = setting(
        "none", "What goes wrong with the readings of mishap_joints.", choices=SENSOR_FAULTS
    )
    drive_fault: str = setting(
        "none", "What goes wrong with their motors. Brakes hold every joint.", choices=DRIVE_FAULTS
    )
    mishap_joints: Names = setting((), "The joints that are blocked or faulty. Empty: all.")
    mishap_times: Numbers = setting(
        (0.0,), "When the wall, hand, block and faults start, end, start...", "s", minimum=0
    )
    position_noise: Numbers = setting(
        (0.0,), "Standard deviation.", "rad or m", minimum=0, maximum=1
    )
    velocity_noise: Numbers = setting(
        (0.0,), "Standard deviation.", "rad/s", minimum=0, maximum=100
    )
    resolution: Numbers = setting(
        (0.0,), "One encoder count. 0: exact.", "rad or m", minimum=0, maximum=1
    )
    sends_velocity: bool = setting(True, "Whether joint states hold velocities.")
    drop_rate: float = setting(
        0.0, "The share of joint states that are lost.", minimum=0, maximum=1
    )
    tolerance: Numbers = setting(
        (0.1,), "A trial succeeds if it ends this near its goal...", "rad or m", minimum=1e-9
    )
    hold_time: float = setting(1.0, "...and has been so for this long.", "s", minimum=0)
    seed: int = setting(0, "Of the noise, the losses and the trials.", minimum=0, maximum=2**31)

    def true_parameters(self, robot: Robot, time: float) -> np.ndarray:
        """The simulated robot at that time, as a vector of `robot.dynamics.parameters`."""
        parameters, corrections = robot.dynamics.parameters, robot.corrections
        if (self.payload_mass or self.payload_centre) and not corrections.payload_frame:
            raise ConfigError("A simulated payload needs robot.payload_frame: name the link.")
        if self.link_mass and not corrections.links:
            raise ConfigError("simulation.link_mass needs robot.links: name the links.")
        owners = {
            "payload_mass": ["the payload"],
            "payload_centre": list("xyz"),
            "link_mass": list(corrections.links),
            "friction": robot.joint_names,
            "damping": robot.joint_names,
            "rotor_inertia": robot.joint_names,
            "actuator_gain": robot.actuated_names,
            "delay": ["the loop"],
        }
        given = {
            "loop_delay" if key == "delay" else key: per_joint(f"simulation.{key}", value, names)
            for key, names in owners.items()
            if (value := getattr(self, key))
        }
        if time < self.change_time:
            return parameters.values()
        if (
            self.payload_times
            and not toggled(self.payload_times, time)
            and corrections.payload_frame
        ):
            given["payload_mass"] = np.zeros(1)
        if (centre := given.pop("payload_centre", None)) is not None:
            mass = given.get("payload_mass", corrections.payload_mass)
            given["payload_offset"] = mass * (centre - corrections.payload_centre)
        return parameters.values(**given)

    def mishap_mask(self, robot: Robot) -> np.ndarray:
        """(nq,) bool: the joints that are blocked, or whose sensor or motor fails."""
        for name in set(self.mishap_joints) - set(robot.joint_names):
            raise ConfigError(
                f"simulation.mishap_joints names {name!r}: use {', '.join(robot.joint_names)}."
            )
        return np.isin(robot.joint_names, self.mishap_joints or robot.joint_names)

    def start_position(self, robot: Robot) -> np.ndarray:
        start = per_joint("simulation.start", self.start or robot.home, robot.joint_names)
        Limits.of(robot, LimitSettings()).check_position(robot, "simulation.start", start)
        return start


def toggled(times: Numbers, time: float) -> bool:
    """Whether something that each of `times` switches, on and off in turn, is on."""
    return sum(switch <= time for switch in times) % 2 == 1
