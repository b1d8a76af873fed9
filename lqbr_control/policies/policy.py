"""A policy u = pi(x, p): an expression, and a rule for which block of p is active."""

from dataclasses import dataclass, field

import casadi as ca
import numpy as np

from lqbr_control.policies.recipe import Recipe


def _no_symbols() -> ca.SX:
    return ca.SX(0, 1)


@dataclass(frozen=True, eq=False)
class Structure:
    """Expressions over a plant's x, the policy's own `memory` and the active `block`.

    The active block is the step's own if `timed`, else the one of least `distance`, else the only
    one. The optimizers and the controller compile these same expressions.
    """

    name: str
    block: ca.SX  # one sub-policy's numbers
    tunable: np.ndarray  # (block size,) bool; the rest, such as a goal or a centre, stay fixed
    control: ca.SX  # u, before limits
    timed: bool = False
    distance: ca.SX | None = None
    memory: ca.SX = field(default_factory=_no_symbols)  # zero at the start
    next_memory: ca.SX = field(default_factory=_no_symbols)
    recipe: Recipe | None = None  # what rebuilds a built-in structure, for a saved policy


@dataclass(frozen=True, eq=False)
class Policy:
    structure: Structure
    blocks: np.ndarray  # (count, block size)
    dt: float  # s: the step of timed blocks and of the memory


def structure_of(policy: Policy | Structure) -> Structure:
    return policy.structure if isinstance(policy, Policy) else policy
