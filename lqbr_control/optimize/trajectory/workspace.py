"""The arrays that the compiled loops work in. Each has spare rows up to a whole batch of lanes."""

from typing import NamedTuple

import numpy as np

from lqbr_control.optimize.trajectory.graphs import RolloutKernels, SweepKernels


class Trajectory(NamedTuple):
    knots: int
    states: np.ndarray  # (> knots, nx)
    efforts: np.ndarray  # (> knots, nu)
    gains: np.ndarray  # (> knots, nu, columns): [a, K, padding]
    reference: np.ndarray  # (> knots, cost.reference)
    parameters: np.ndarray
    weights: np.ndarray
    limit: np.ndarray  # (nu,)
    start: np.ndarray  # (nx,)


class Trial(NamedTuple):
    """Rollouts side by side, one a lane."""

    kernels: RolloutKernels
    shares: np.ndarray  # (lanes,) of the feedforward step
    states: np.ndarray  # (knots + 1, nx, lanes)
    efforts: np.ndarray  # (knots, nu, lanes)
    costs: np.ndarray  # (2, lanes): the total, and one knot's


class Sweep(NamedTuple):
    kernels: SweepKernels
    records: np.ndarray  # (> knots, size): each knot's Jacobian and cost derivatives
    value: np.ndarray
    q: np.ndarray
    first: np.ndarray  # (lanes,): 1, 0, 0, ...
    damping: np.ndarray  # (1,)
    bounds: np.ndarray  # (2, nu): free, fixed
    sides: np.ndarray  # (nu,): by its sign, the limit at which an input is fixed; 0 if it is free
    report: np.ndarray  # (2 + nu, lanes)
