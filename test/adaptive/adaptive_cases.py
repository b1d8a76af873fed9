"""Small robots for these tests, few enough that little has to be compiled."""

from lqbr_control.config import schema
from lqbr_control.config.files import load_config, load_robot
from lqbr_control.config.locations import find_config
from lqbr_control.workflows.lockstep import Lockstep

# The acrobot with both joints driven is an arm of two links in a vertical plane.
TWO_LINKS = {
    "robot.actuated": ["shoulder", "elbow"],
    "robot.effort_limit": [40, 20],
    "robot.friction": 0.05,
    "robot.rotor_inertia": 0.05,
    "robot.payload_frame": "tip",
    "goal.position": [1.2, 0.8],
    "cost.position": 100,
    "cost.velocity": 1,
    "cost.effort": 0.003,
    "mpc.horizon": 30,
    "mpc.dt": 0.01,
    "mpc.rate": 100,
    "mpc.integrator": "semi_implicit_euler",
    "simulation.start": [2.2, 0.3],
    "simulation.duration": 2.5,
}
WEIGHING = {"uncertain.payload_mass": [0, 2], "simulation.payload_mass": 1.0}


def configured(name, changes):
    config = schema.changed(load_config(find_config(name)), changes)
    return load_robot(config), config


def two_links(changes):
    return Lockstep(*configured("acrobot", TWO_LINKS | changes))
