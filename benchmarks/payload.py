"""The arm follows a path, is handed 3 kg, and drops it, with 4 ms of delay and noisy sensors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.config import schema
from lqbr_control.config.config import Config
from lqbr_control.config.files import load_config, load_robot
from lqbr_control.config.locations import find_config
from lqbr_control.models.robot import Robot
from lqbr_control.reference.motion import Motion
from lqbr_control.workflows.lockstep import Lockstep

MASS = 3.0  # kg
PICK = 1.0  # s
DROP = 4.0  # s
END = 6.0  # s
SWING = np.array([0.5, 0.3, 0.3, 0.4, 0.5, 0.4, 0.5])  # rad, from end to end
FREQUENCY = np.array([1.5, 1.9, 1.3, 2.1, 1.7, 2.3, 1.1])  # rad/s
SAMPLE = 0.005  # s
# These are changes to the `arm_payload` example. CASE always applies, CERTAIN turns adaptation
# off, and TOLD gives the controller the true payload and delay, with the payload held throughout.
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
    """The arm's run along its path. Each array has one entry per sample."""

    times: np.ndarray  # s
    errors: np.ndarray  # m, of the tool from its path
    masses: np.ndarray  # kg, as estimated
    costs: np.ndarray  # the stage cost per second, on the true state
    usage: np.ndarray  # the largest fraction used of a position, velocity or effort limit
    faults: list[str]

    def error(self, begin: float, end: float) -> float:
        """The tool's RMS error between these times."""
        return float(np.sqrt(np.mean(self.errors[self._between(begin, end)] ** 2)))

    def max_mass_error(self, begin: float, end: float, mass: float) -> float:
        """The estimate's largest distance from `mass` between these times."""
        return float(abs(self.masses[self._between(begin, end)] - mass).max())

    def _between(self, begin: float, end: float) -> np.ndarray:
        return (begin <= self.times) & (self.times < end)


def arm(changes: dict[str, Any], build: Callable[[Robot, Config], Lockstep] = Lockstep) -> Lockstep:
    config = schema.changed(load_config(find_config("arm_payload")), CASE | changes)
    return build(load_robot(config), config)


def follow_path(loop: Lockstep, seconds: float) -> Run:
    plant = loop.plant
    robot = plant.robot
    loop.run(0.05)
    path = _swinging(loop.control.config.simulation.start, plant.time, seconds + 1)
    loop.planner.goals.follow(path)
    middle = (robot.upper + robot.lower) / 2
    half_range = (robot.upper - robot.lower) / 2
    samples = []
    while plant.time < seconds:
        verdict = loop.run(SAMPLE)
        point = path.at(plant.time)
        wanted_position, _, _ = point
        tool, _ = robot.frame_pose("tool", plant.position)
        wanted_tool, _ = robot.frame_pose("tool", wanted_position)
        fractions = [
            (plant.position - middle) / half_range,
            plant.velocity / robot.velocity_limit,
            verdict.max_effort / robot.effort_limit,
        ]
        error = np.linalg.norm(tool - wanted_tool)
        mass = loop.planner.estimates.get("payload_mass", np.nan)
        samples.append((plant.time, error, mass, _cost_rate(loop, point), np.abs(fractions).max()))
    return Run(*np.transpose(samples), verdict.faults)


def _swinging(start: ArrayLike, time: float, seconds: float) -> Motion:
    """q = start + SWING (1 - cos(FREQUENCY t)) / 2, which begins at rest at `time`."""
    times = np.arange(0.0, seconds, 0.05)
    phase = np.outer(times, FREQUENCY)
    position = start + SWING / 2 * (1 - np.cos(phase))
    velocity = SWING / 2 * FREQUENCY * np.sin(phase)
    acceleration = SWING / 2 * FREQUENCY**2 * np.cos(phase)
    return Motion.through(time + times, np.stack([position, velocity, acceleration], axis=1))


def _cost_rate(loop: Lockstep, point: np.ndarray) -> float:
    """The stage cost per second about the path's (q, v, a), with the effort that it truly needs."""
    plant = loop.plant
    weights = loop.control.config.cost
    position, velocity, _ = point
    (needed,) = plant.robot.efforts(point.reshape(1, -1), plant.parameters)
    squares = (
        np.array(weights.position) * (plant.position - position) ** 2
        + np.array(weights.velocity) * (plant.velocity - velocity) ** 2
        + np.array(weights.effort) * (plant.effort - needed) ** 2
    )
    return squares.sum() / 2


def drift_at_rest(seconds: float) -> float:
    """The largest relative change of the mass estimate while the arm stands with its load."""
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
    """The relative rise in closed-loop cost from doubting a model that is right."""
    doubted = follow_path(arm(TOLD), seconds).costs.sum()
    trusted = follow_path(arm(TOLD | CERTAIN), seconds).costs.sum()
    return float(doubted / trusted - 1)
