"""Builds the planner that a configuration describes, with the saved policy that it names."""

from lqbr_control.config.config import Config
from lqbr_control.models.robot import Robot
from lqbr_control.mpc.planner import Planner
from lqbr_control.policies.storage import load_policy


def build_planner(robot: Robot, config: Config, simulated: bool) -> Planner:
    speed, saved = config.simulation.goal_speed if simulated else None, config.cost.end_policy
    return Planner(robot, config, speed, load_policy(saved, robot) if saved else None)
