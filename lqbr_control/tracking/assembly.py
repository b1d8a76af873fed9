"""Builds the controller that a configuration describes, with the saved policy that it names."""

from lqbr_control.config.config import Config
from lqbr_control.messages.plan_structure import build_structure
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Policy, Structure
from lqbr_control.policies.storage import load_policy
from lqbr_control.tracking.controller import Controller


def controller_policy(robot: Robot, config: Config) -> Policy | Structure:
    """The saved policy, or else the structure of the policy server's plans."""
    if config.policy.file:
        return load_policy(config.policy.file, robot)
    return build_structure(robot, config)


def build_controller(robot: Robot, config: Config, simulated: bool) -> Controller:
    speed = config.simulation.goal_speed if simulated else None
    return Controller(robot, config, controller_policy(robot, config), speed)
