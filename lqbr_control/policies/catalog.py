"""The built-in structures and feature sets of a robot, by name."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import casadi as ca
import numpy as np

from lqbr_control.errors import ProblemError
from lqbr_control.models.plant import Plant
from lqbr_control.models.robot import Robot
from lqbr_control.policies import feedback
from lqbr_control.policies.local import local
from lqbr_control.policies.policy import Structure
from lqbr_control.policies.recipe import Recipe
from lqbr_control.policies.time_varying import time_varying


def _trigonometric(robot: Robot, sensed: list[int], goal: ca.SX) -> ca.SX:
    angles = [i for i in sensed if i < robot.nq and not robot.slides[i]]
    error = robot.dynamics.state_error(goal)[angles, 0]
    return ca.vertcat(ca.sin(error), ca.cos(error) - 1)


def _quadratic(robot: Robot, sensed: list[int], goal: ca.SX) -> ca.SX:
    error = robot.dynamics.state_error(goal)
    return ca.vertcat(*(error[i] * error[j] for i in sensed for j in sensed if i <= j))


def _cubic(robot: Robot, sensed: list[int], goal: ca.SX) -> ca.SX:
    return robot.dynamics.state_error(goal)[sensed] ** 3


def _gravity(robot: Robot, sensed: list[int], goal: ca.SX) -> ca.SX:
    if not set(range(robot.nq)) <= set(sensed):
        raise ProblemError("The gravity features need every joint's position among the sensors.")
    dynamics = robot.dynamics
    change = dynamics.holding_effort(dynamics.q) - dynamics.holding_effort(goal[: robot.nq])
    return dynamics.with_parameters(change)


# Each maps the robot, its sensed states and the goal to features that vanish at the goal.
FEATURE_SETS: dict[str, Callable[[Robot, list[int], ca.SX], ca.SX]] = {
    "trigonometric": _trigonometric,
    "quadratic": _quadratic,
    "cubic": _cubic,
    "gravity": _gravity,
}


def build_structure(robot: Robot, dt: float, recipe: Recipe) -> Structure:
    """The structure that `recipe` names, over the state of any of the robot's plants."""
    plant = robot.plant(dt)
    sensed = sensed_states(plant, recipe.sensors)
    mask = _mask(robot, sensed, recipe)
    if recipe.structure == "linear":
        structure = feedback.linear(plant, sensed, mask, recipe.tune_effort)
    elif recipe.structure == "dynamic":
        order = recipe.memory or plant.nx
        structure = feedback.dynamic(plant, order, sensed, mask, recipe.tune_effort)
    elif recipe.structure == "features":
        structure = _with_features(robot, plant, sensed, mask, recipe)
    elif recipe.structure == "local":
        structure = local(plant)
    else:
        structure = time_varying(plant)
    saved_mask = None if recipe.mask is None else mask.astype(int).tolist()
    return replace(structure, recipe=replace(recipe, mask=saved_mask))


def sensed_states(plant: Plant, sensors: Sequence[str]) -> list[int]:
    """The states that these sensors read, in the sensors' order."""
    sensed: list[int] = []
    for sensor in sensors:
        found = [
            index
            for index, name in enumerate(plant.state_names)
            if sensor in (name, name.split(".")[-1])
        ]
        if not found:
            raise ProblemError(
                f"No sensor is named {sensor!r}: use position, velocity, "
                f"{', '.join(plant.state_names)}."
            )
        sensed += [index for index in found if index not in sensed]
    return sensed or list(range(plant.nx))


def _mask(robot: Robot, sensed: list[int], recipe: Recipe) -> np.ndarray:
    if recipe.mask is None:
        return np.ones((robot.nu, len(sensed)), bool)
    if not isinstance(recipe.mask, str):
        return feedback.checked_mask(recipe.mask, robot.nu, len(sensed))
    if recipe.mask != "decentralized":
        raise ProblemError(f"No mask is named {recipe.mask!r}: use decentralized, or a matrix.")
    # Each actuator reads only the position and velocity of its own joint.
    return robot.actuated[:, None] == np.array(sensed) % robot.nq


def _with_features(
    robot: Robot, plant: Plant, sensed: list[int], mask: np.ndarray, recipe: Recipe
) -> Structure:
    for name in recipe.features:
        if name not in FEATURE_SETS:
            raise ProblemError(f"No feature set is named {name!r}: use {', '.join(FEATURE_SETS)}.")

    def outputs(goal: ca.SX) -> ca.SX:
        added = (FEATURE_SETS[name](robot, sensed, goal) for name in dict.fromkeys(recipe.features))
        return ca.vertcat(plant.difference(plant.x, goal)[sensed], *added)

    extra = outputs(ca.SX.sym("goal", plant.nx)).numel() - len(sensed)
    mask = np.pad(mask, ((0, 0), (0, extra)), constant_values=True)
    return feedback.features(plant, outputs, mask, recipe.tune_effort)
