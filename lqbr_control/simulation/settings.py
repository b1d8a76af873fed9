"""The `simulation` section of a configuration."""

from dataclasses import dataclass

import numpy as np

from lqbr_control.control.limits import Limits
from lqbr_control.control.settings import ControlSettings, LimitSettings
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.setting import Numbers, section, setting

PLANT = "plant"


@dataclass(frozen=True)
class SimulationSettings:
    start: Numbers = setting(
        (), "Where the joints start, at rest. Empty: nearest zero.", "rad or m"
    )
    duration: float = setting(5.0, "How long a run lasts.", "s", least=0.01, most=1e6)
    goal_speed: float = setting(
        2.0, "Replaces goal.speed on the way to the configured goal.", "rad/s", least=1e-3, most=100
    )
    trip_rate: float = setting(
        0.0, "The drive trips if its command changes faster. 0: never.", "N m/s", least=0.0
    )

    def start_position(self, robot: Robot) -> np.ndarray:
        start = per_joint("simulation.start", self.start or robot.home, robot.joint_names)
        Limits.of(robot, LimitSettings()).check_position(robot, "simulation.start", start)
        return start


@dataclass(frozen=True)
class Scenario(ControlSettings):
    """A controller, and the simulated robot that it is tried on."""

    simulation: SimulationSettings = section(SimulationSettings, PLANT)
