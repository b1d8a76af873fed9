"""The arm follows a path, is handed 3 kg, and drops it, with 4 ms of delay and noisy sensors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lqbr_control.config import schema
from lqbr_control.config.config import Config
from lqbr_control.config.files import load_config, load_robot
from lqbr_control.config.locations import find_config
from lqbr_control.models.robot import Robot
from lqbr_control.reference.motion import Motion
from lqbr_control.workflows.lockstep import Lockstep

MASS, PICK, DROP, END = 3.0, 1.0, 4.0, 6.0  # kg, and s
SWING = np.array([0.5, 0.3, 0.3, 0.4, 0.5, 0.4, 0.5])  # rad
PACE = np.array([1.5, 1.9, 1.3, 2.1, 1.7, 2.3, 1.1])  # rad/s
SAMPLE = 0.005  # s
CASE = {
    "goal.frame": "",
    "goal.frame_position": [],
    "goal.frame_orientation": [],
    "simulation.payload_times": [PICK, DROP],
    "simulation.position_noise": 2e-5,
    "simulation.velocity_noise": 0.005,
}
CERTAIN = {
    "uncertain.payload_mass": [],
    "uncertain.payload_centre": 0,
    "uncertain.delay": [],
    "mpc.models": 1,
}
TOLD = {
    "robot.payload_mass": MASS,
    "robot.payload_centre": [0.02, -0.01, 0.05],
    "robot.delay": 0.004,
    "simulation.payload_times": [],
}


class Run(NamedTuple):
    """A row a sample."""

    times: np.ndarray
    errors: np.ndarray  # m, of the tool from its path
    masses: np.ndarray  # kg, as estimated
    costs: np.ndarray  # the stage cost's rate, on the true state
    usage: np.ndarray  # the largest share of a position range, velocity limit or effort limit
    faults: list[str]

    def error(self, begin: float, end: float) -> float:
        return float(np.sqrt(np.mean(self.errors[(begin <= self.times) & (self.times < end)] ** 2)))

    def mass_miss(self, begin: float, end: float, mass: float) -> float:
        return float(abs(self.masses[(begin <= self.times) & (self.times < end)] - mass).max())


def arm(changes: dict[str, Any], build: Callable[[Robot, Config], Lockstep] = Lockstep) -> Lockstep:
    config = schema.changed(load_config(find_config("arm_payload")), CASE | changes)
    return build(load_robot(config), config)


def follow_path(loop: Lockstep, seconds: float) -> Run:
    """Each joint swings at its own pace, starting from rest."""
    robot, plant, weights = loop.plant.robot, loop.plant, loop.control.config.cost
    loop.run(0.05)
    times = np.arange(0.0, seconds + 1, 0.05)
    phase = np.outer(times, PACE)
    waves = [1 - np.cos(phase), PACE * np.sin(phase), PACE**2 * np.cos(phase)]
    points = SWING / 2 * np.stack(waves, axis=1)
    points[:, 0] += loop.control.config.simulation.start
    path = Motion.through(plant.time + times, points)
    loop.planner.goals.follow(path)
    middle, room, rows = (robot.upper + robot.lower) / 2, (robot.upper - robot.lower) / 2, []
    while plant.time < seconds:
        verdict, point = loop.run(SAMPLE), path.at(plant.time)
        q, v = plant.position, plant.velocity
        miss = robot.frame_pose("tool", q)[0] - robot.frame_pose("tool", point[0])[0]
        needed = loop.planner.objective.references(
            point.reshape(1, -1), np.append(plant.parameters, 0)
        )
        excess = plant.effort - needed[0, 2 * robot.nq : 3 * robot.nq]
        terms = (
            (weights.position, q - point[0]),
            (weights.velocity, v - point[1]),
            (weights.effort, excess),
        )
        cost = sum(np.sum(np.array(weight) * error**2) for weight, error in terms) / 2
        used = [
            (q - middle) / room,
            v / robot.velocity_limit,
            verdict.max_effort / robot.effort_limit,
        ]
        mass = loop.planner.estimates.get("payload_mass", np.nan)
        rows.append((plant.time, np.linalg.norm(miss), mass, cost, np.abs(used).max()))
    return Run._make([*np.transpose(rows), verdict.faults])


def drift_at_rest(seconds: float) -> float:
    """The most that the mass estimate moves, as a share, while the arm stands with its load."""
    loop = arm({"simulation.payload_times": [PICK]})
    follow_path(loop, PICK + 1.5)
    loop.planner.go_to(loop.plant.position, 2.0)
    loop.run(2.0)
    masses = [loop.planner.estimates["payload_mass"]]
    for _ in range(round(seconds)):
        loop.run(1.0)
        masses.append(loop.planner.estimates["payload_mass"])
    return float(np.abs(np.array(masses) / masses[0] - 1).max())


def price_of_adapting(seconds: float) -> float:
    """The rise in closed-loop cost, as a share, from doubting a model that is right."""
    doubted, trusted = (follow_path(arm(c), seconds).costs.sum() for c in (TOLD, TOLD | CERTAIN))
    return float(doubted / trusted - 1)
