"""One affine sub-policy a knot: u = effort + gain (x - state)."""

import casadi as ca
import numpy as np

from lqbr_control.models.plant import Plant
from lqbr_control.policies.policy import Structure


def time_varying(plant: Plant) -> Structure:
    """A block is (state, effort, gain by rows)."""
    state, effort = ca.SX.sym("state", plant.nx), ca.SX.sym("effort", plant.nu)
    gain = ca.SX.sym("gain", plant.nu, plant.nx)
    block = ca.vertcat(state, effort, ca.vec(gain.T))
    tunable = np.arange(block.numel()) >= plant.nx
    control = affine_control(plant, state, effort, gain)
    return Structure("time_varying", block, tunable, control, timed=True)


def affine_control(plant: Plant, state: ca.SX, effort: ca.SX, gain: ca.SX) -> ca.SX:
    return effort + gain @ plant.difference(plant.x, state)


def split_blocks(blocks: np.ndarray, nx: int, nu: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Views of the states (knots, nx), efforts (knots, nu) and gains (knots, nu, nx)."""
    return blocks[:, :nx], blocks[:, nx : nx + nu], blocks[:, nx + nu :].reshape(-1, nu, nx)
