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

Plant = dict[str, Any]
# Success: the pole is within 0.1 rad for the last 2 s of 6, and the cart never meets an end stop.
CASE = {"simulation.duration": 6, "simulation.hold_time": 2, "simulation.tolerance": [2.0, 0.1]}
CERTAIN = {f"uncertain.{key}": [] for key in ("link_mass", "friction", "delay")} | {"mpc.models": 1}


def cartpole(changes: dict[str, Any]) -> Config:
    return schema.changed(load_config(find_config("cartpole_uncertain")), CASE | changes)


def plants(count: int, seed: int) -> list[Plant]:
    config = cartpole({"simulation.seed": seed})
    return draw_plants(load_robot(config), config, count)


def told(plant: Plant) -> dict[str, Any]:
    known = {
        "link_mass": plant["link_mass"],
        "friction": plant["friction"],
        "delay": plant["delay"][0],
    }
    return CERTAIN | {f"robot.{key}": value for key, value in known.items()}


def swings_up(
    plant: Plant, changes: dict[str, Any], build: Callable[[Robot, Any], Lockstep] = Lockstep
) -> bool:
    config = cartpole(changes)
    loop, own = build(load_robot(config), with_plant(config, plant)), config.simulation
    loop.run(own.duration - own.hold_time)
    # A pole that is not up by now cannot have been so for the whole hold time.
    return bool(abs(loop.judge.error[1]) <= own.tolerance[1]) and loop.run(own.hold_time).succeeded
