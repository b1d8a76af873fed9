"""A scenario's control objects, with the saved policies that it names."""

from typing import TYPE_CHECKING

from lqbr_control.config.sections.simulation import Scenario
from lqbr_control.messages.plan_structure import build_structure
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Policy, Structure
from lqbr_control.policies.storage import load_policy
from lqbr_control.tracking.controller import Controller

if TYPE_CHECKING:
    from lqbr_control.mpc.planner import Planner


def controller_policy(robot: Robot, scenario: Scenario) -> Policy | Structure:
    """The saved policy, or else the structure of the policy server's plans."""
    if scenario.policy.file:
        return load_policy(scenario.policy.file, robot)
    return build_structure(robot, scenario)


def build_controller(robot: Robot, scenario: Scenario, simulated: bool) -> Controller:
    speed = scenario.simulation.goal_speed if simulated else None
    return Controller(robot, scenario, controller_policy(robot, scenario), speed)


def build_planner(robot: Robot, scenario: Scenario, simulated: bool) -> "Planner":
    from lqbr_control.mpc.planner import Planner  # the control loop does without Numba

    speed, saved = scenario.simulation.goal_speed if simulated else None, scenario.cost.end_policy
    return Planner(robot, scenario, speed, load_policy(saved, robot) if saved else None)
