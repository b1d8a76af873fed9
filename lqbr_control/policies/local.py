"""Affine sub-policies, each active in the region where its own state is the nearest."""

from dataclasses import replace

import casadi as ca
import numpy as np

from lqbr_control.models.plant import Plant
from lqbr_control.policies.policy import Structure
from lqbr_control.policies.time_varying import time_varying


def local(plant: Plant) -> Structure:
    """A block is an affine one and a "scale". Its distance is |scale * (x - state)|^2."""
    affine = time_varying(plant)
    state = affine.layout.symbols(affine.block, "state")
    scale = ca.SX.sym("scale", plant.nx)
    return replace(
        affine,
        name="local",
        block=ca.vertcat(affine.block, scale),
        layout=affine.layout.extended(scale=(plant.nx,)),
        tunable=np.append(affine.tunable, np.zeros(plant.nx, bool)),
        timed=False,
        distance=ca.sumsqr(scale * plant.difference(plant.x, state)),
    )
