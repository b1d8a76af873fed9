"""The structure of the policy in a plan. Both ends build it from the settings, so they agree."""

from lqbr_control.config.config import Config
from lqbr_control.config.sections.planning import PolicySettings
from lqbr_control.errors import ConfigError
from lqbr_control.models.robot import Robot
from lqbr_control.policies import catalog
from lqbr_control.policies.policy import Structure
from lqbr_control.policies.recipe import Recipe


def build_structure(robot: Robot, config: Config) -> Structure:
    return catalog.build_structure(robot, config.mpc.dt, recipe_of(config.policy))


def recipe_of(settings: PolicySettings) -> Recipe:
    """The `policy` section in the form that the catalog of structures takes."""
    if settings.mask and settings.decentralized:
        raise ConfigError("policy.mask and policy.decentralized both choose gains: keep one.")
    explicit_mask = [settings.mask] if settings.mask else None
    return Recipe(
        structure=settings.structure,
        sensors=settings.sensors,
        mask="decentralized" if settings.decentralized else explicit_mask,
        memory=settings.memory or None,
        features=settings.features,
    )
