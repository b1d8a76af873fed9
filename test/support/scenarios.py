"""Bundled configurations in the lockstep loop."""

import functools

import numpy as np

from lqbr_control.config import schema
from lqbr_control.config.files import load_config, load_robot
from lqbr_control.config.locations import find_config
from lqbr_control.workflows.lockstep import Lockstep

FRANKA_TRIP_RATE = 1000.0  # N m/s


def configured(name, values=None):
    config = schema.changed(load_config(find_config(name)), values or {})
    return load_robot(config), config


@functools.cache
def bundled(name):
    return configured(name)


def armed_arm(values=None):
    """The arm as hardware, on a drive that trips like a Franka's, armed and at rest."""
    values = {"simulation.trip_rate": FRANKA_TRIP_RATE, **(values or {})}
    loop = Lockstep(*configured("arm", values), hardware=True)
    loop.run(0.05)
    loop.control.arm()
    loop.run(0.6)
    return loop


def moving_arm(values=None):
    """The same, with every joint at the top of a move: 0.5 rad/s."""
    loop = armed_arm(values)
    loop.planner.go_to(loop.plant.position + 0.4, 0.5)
    loop.run(0.75)
    np.testing.assert_allclose(loop.plant.velocity, 0.5, atol=0.03)
    return loop


def trace(loop, seconds, signal):
    """The signal at each tick of a run."""
    rows = []
    for _ in range(round(seconds / loop.plant.period)):
        loop.step()
        rows.append(np.array(signal(loop)))
    return np.array(rows)
