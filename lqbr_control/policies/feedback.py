"""Structures that are linear in their gain, over outputs y(x, goal) and a memory z:

    [u - effort; z+] = gain [y; z]

A block holds the goal "state", the "effort" and the "gain", so a new goal compiles nothing.
"""

from collections.abc import Callable, Sequence

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.errors import ProblemError
from lqbr_control.kernels.layout import Layout
from lqbr_control.models.plant import Plant
from lqbr_control.policies.policy import Structure

# Either the indices of the states whose errors are measured, or a function from the goal to y(x).
Outputs = Sequence[int] | Callable[[ca.SX], ca.SX] | None


def linear(
    plant: Plant, outputs: Outputs = None, mask: ArrayLike | None = None, tune_effort: bool = False
) -> Structure:
    """u = effort + gain y. `mask` has the gain's shape, with 0 where there is no gain."""
    return _feedback("linear", plant, outputs, mask, 0, tune_effort)


def features(
    plant: Plant, outputs: Outputs, mask: ArrayLike | None = None, tune_effort: bool = False
) -> Structure:
    """u = effort + gain y, for features y that should vanish at the goal."""
    return _feedback("features", plant, outputs, mask, 0, tune_effort)


def dynamic(
    plant: Plant,
    memory: int,
    outputs: Outputs = None,
    mask: ArrayLike | None = None,
    tune_effort: bool = False,
) -> Structure:
    """A compensator with `memory` states. `mask` restricts only the direct gain from y to u."""
    return _feedback("dynamic", plant, outputs, mask, memory, tune_effort)


def _feedback(
    name: str, plant: Plant, outputs: Outputs, mask: ArrayLike | None, order: int, tune_effort: bool
) -> Structure:
    nx, nu = plant.nx, plant.nu
    goal, effort = ca.SX.sym("goal", nx), ca.SX.sym("effort", nu)
    memory = ca.SX.sym("memory", order)
    if callable(outputs):
        y = ca.vec(outputs(goal))
    else:
        sensed = list(range(nx) if outputs is None else outputs)
        if not sensed or not set(sensed) <= set(range(nx)):
            raise ProblemError(f"outputs must list states from 0 to {nx - 1}: got {sensed}.")
        y = plant.difference(plant.x, goal)[sensed]
    free = np.ones((nu + order, y.numel() + order), bool)
    if mask is not None:
        free[:nu, : y.numel()] = checked_mask(mask, nu, y.numel())
    gain = ca.SX.sym("gain", *free.shape)
    action = (gain * ca.sparsify(ca.DM(free.astype(float)))) @ ca.vertcat(y, memory)
    layout = Layout(state=(nx,), effort=(nu,), gain=free.shape)
    return Structure(
        name,
        block=ca.vertcat(goal, effort, ca.vec(gain.T)),
        layout=layout,
        tunable=layout.pack(effort=tune_effort, gain=free).astype(bool),
        control=effort + action[:nu, 0],
        memory=memory,
        next_memory=ca.densify(action[nu:, 0]),
    )


def checked_mask(mask: ArrayLike, inputs: int, outputs: int) -> np.ndarray:
    try:
        entries = np.array(mask, dtype=float).reshape(inputs, -1)
    except (TypeError, ValueError):
        entries = np.zeros((0, 0))
    if entries.shape != (inputs, outputs) or not np.isin(entries, (0, 1)).all():
        raise ProblemError(
            f"mask must hold 0 or 1 in {inputs} row(s), one per input, of {outputs} column(s), "
            "one per sensor."
        )
    return entries.astype(bool)
