"""What the controller runs under a configuration."""

from lqbr_control.config.config import Config
from lqbr_control.control.structures import build_structure
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Policy, Structure
from lqbr_control.policies.storage import load_policy


def controller_policy(config: Config, robot: Robot) -> Policy | Structure:
    """The saved policy, or else the structure of the policy server's plans."""
    if config.policy.file:
        return load_policy(config.policy.file, robot)
    return build_structure(robot, config)
