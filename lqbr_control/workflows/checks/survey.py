"""Runs every check of a configuration, in order."""

from collections.abc import Iterator

from lqbr_control.config.config import Config
from lqbr_control.errors import LqbrError
from lqbr_control.models.robot import Robot
from lqbr_control.simulation.judge import Judge
from lqbr_control.workflows.checks.description import check_description
from lqbr_control.workflows.checks.finding import Finding
from lqbr_control.workflows.checks.goal import check_goal
from lqbr_control.workflows.checks.rates import check_rates
from lqbr_control.workflows.checks.safety import check_safety


def survey(robot: Robot, config: Config) -> Iterator[Finding]:
    yield from check_description(robot)
    if config.robot.adds_gravity is None and not robot.has_servo:
        yield Finding(
            "warning",
            "drive",
            "robot.adds_gravity is not stated, so hardware will not arm: set it true if the drive "
            "compensates gravity itself, and false if not.",
        )
    yield from check_safety(robot, config)
    try:
        yield from check_goal(robot, config, Judge(robot, config).goal)
        yield from check_rates(robot, config)
    except LqbrError as error:
        yield Finding("error", "settings", str(error))
