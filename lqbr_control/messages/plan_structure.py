"""The policy structure that the settings name. The controller needs no optimizer for it."""

from lqbr_control.config.config import Config
from lqbr_control.config.sections.planning import PolicySettings
from lqbr_control.errors import ConfigError
from lqbr_control.models.robot import Robot
from lqbr_control.policies import catalog
from lqbr_control.policies.policy import Structure
from lqbr_control.policies.recipe import Recipe


def build_structure(robot: Robot, settings: Config) -> Structure:
    return catalog.build_structure(robot, settings.mpc.dt, recipe_of(settings.policy))


def recipe_of(own: PolicySettings) -> Recipe:
    if own.mask and own.decentralized:
        raise ConfigError("policy.mask and policy.decentralized both choose gains: keep one.")
    mask = "decentralized" if own.decentralized else [own.mask] if own.mask else None
    return Recipe(own.structure, own.sensors, mask, own.memory or None, own.features)
