"""The MPC solve on robots and horizons that nothing was tuned to, against the best peer."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import constrained, mpc
from benchmarks.reaching import InverseKinematics, chain, panda
from benchmarks.robots import SIZES

ROUNDS = 5


def limited(reach: InverseKinematics) -> InverseKinematics:
    """Effort limits that the free optimum would break."""
    return replace(reach, effort_limit=1.05 * np.abs(reach.gravity_torque()) + 0.2)


def within(
    reach: InverseKinematics, bounds: Callable[[InverseKinematics], constrained.Bounds]
) -> dict:
    return constrained.compare(reach, bounds(reach), ROUNDS)


def run() -> dict:
    robots = {f"{joints} joints": chain(joints) for joints in SIZES} | {"panda": panda()}
    free = partial(mpc.compare, rounds=ROUNDS)
    cases = {}
    for name, reach in robots.items():
        cases[name] = partial(free, reach)
        cases[f"{name}, 20 knots"] = partial(free, replace(reach, knots=20))
        cases[f"{name}, 500 knots"] = partial(free, replace(reach, knots=500))
        cases[f"{name}, effort limits"] = partial(free, limited(reach))
        cases[f"{name}, velocity limits"] = partial(within, reach, constrained.slowed)
        cases[f"{name}, wall"] = partial(within, reach, constrained.walled)
    results = {}
    for name, compare in cases.items():
        results[name] = compare()
        print(name, results[name], file=sys.stderr)
    return mpc.summary(results)
