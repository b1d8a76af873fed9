"""Cart-poles of unknown masses, friction and delay, to be swung up from encoder counts alone."""

from collections.abc import Callable
from typing import Any

from lqbr_control.config import schema
from lqbr_control.config.config import Config
from lqbr_control.config.files import load_config, load_robot
from lqbr_control.config.locations import find_config
from lqbr_control.models.robot import Robot
from lqbr_control.workflows.lockstep import Lockstep
from lqbr_control.workflows.trials import draw_plants, with_plant

Changes = dict[str, Any]  # dotted settings
Plant = dict[str, Any]  # the true values, under their keys in the section `simulation`

# Success: the pole is within 0.1 rad for the last 2 s of 6, and the cart never meets an end stop.
CASE = {"simulation.duration": 6, "simulation.hold_time": 2, "simulation.tolerance": [2.0, 0.1]}
CERTAIN = {f"uncertain.{key}": [] for key in ("link_mass", "friction", "delay")} | {"mpc.models": 1}
# A controller that ignores the example's own ranges still swings up, so these are much wider.
WIDE_RANGES = {
    "uncertain.link_mass": [0.4, 3.0],
    "uncertain.friction": [0, 4, 0, 0],  # N on the cart, and none on the pole
    "uncertain.delay": [0, 0.06],  # s
    "robot.delay": 0.03,
}


def cartpole(changes: Changes) -> Config:
    return schema.changed(load_config(find_config("cartpole_uncertain")), CASE | changes)


def plants(count: int, seed: int, ranges: Changes | None = None) -> list[Plant]:
    config = cartpole((ranges or {}) | {"simulation.seed": seed})
    return draw_plants(load_robot(config), config, count)


def told(plant: Plant) -> Changes:
    """The settings that make this plant the controller's model."""
    (delay,) = plant["delay"]
    return {
        "robot.link_mass": plant["link_mass"],
        "robot.friction": plant["friction"],
        "robot.delay": delay,
    }


def swings_up(
    plant: Plant, changes: Changes, build: Callable[[Robot, Config], Lockstep] = Lockstep
) -> bool:
    config = cartpole(changes)
    simulation = config.simulation
    loop = build(load_robot(config), with_plant(config, plant))
    loop.run(simulation.duration - simulation.hold_time)
    # A pole that is not up by now cannot stay so for the whole hold time.
    if (abs(loop.judge.error) > simulation.tolerance).any():
        return False
    return loop.run(simulation.hold_time).succeeded
