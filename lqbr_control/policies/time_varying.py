"""One affine sub-policy for each knot: u = effort + gain (x - state)."""

import casadi as ca

from lqbr_control.models.plant import Plant
from lqbr_control.policies.layout import affine_layout
from lqbr_control.policies.policy import Structure


def time_varying(plant: Plant) -> Structure:
    """The structure that iLQR optimizes. Its efforts and gains are tunable."""
    layout = affine_layout(plant.nx, plant.nu)
    block = ca.SX.sym("block", layout.size)
    state, effort, gain = (layout.symbols(block, name) for name in ("state", "effort", "gain"))
    tunable = layout.pack(effort=True, gain=True).astype(bool)
    control = affine_control(plant, state, effort, gain)
    return Structure("time_varying", block, tunable, control, timed=True, layout=layout)


def affine_control(plant: Plant, state: ca.SX, effort: ca.SX, gain: ca.SX) -> ca.SX:
    """u = effort + gain (x - state), with angles taken the short way round."""
    return effort + gain @ plant.difference(plant.x, state)
