"""Builds the planner that a configuration describes, with the saved policy that it names."""

from lqbr_control.config.config import Config
from lqbr_control.models.robot import Robot
from lqbr_control.mpc.planner import Planner
from lqbr_control.policies.storage import load_policy


def build_planner(robot: Robot, config: Config, simulated: bool) -> Planner:
    first_goal_speed = config.simulation.goal_speed if simulated else None
    end_policy = load_policy(config.cost.end_policy, robot) if config.cost.end_policy else None
    return Planner(robot, config, first_goal_speed, end_policy)
