"""A policy u = pi(x, p): an expression, and a rule for which block of p is active."""

from dataclasses import dataclass, field

import casadi as ca
import numpy as np

from lqbr_control.errors import ProblemError
from lqbr_control.kernels.layout import Layout
from lqbr_control.policies.recipe import Recipe


def _no_symbols() -> ca.SX:
    return ca.SX(0, 1)


@dataclass(frozen=True, eq=False)
class Structure:
    """The form of a feedback law, as expressions of a plant's x, a `memory` and a `block`.

    A block holds the numbers of one sub-policy. If the structure is `timed`, each step has a block
    of its own. If it has a `distance`, the nearest block is active. Otherwise there is one block.
    The optimizers and the controller compile these same expressions.
    """

    name: str
    block: ca.SX  # the symbols of the active block
    tunable: np.ndarray  # (block size,) bool; the other entries, such as a goal, stay fixed
    control: ca.SX  # u, before limits
    timed: bool = False
    distance: ca.SX | None = None
    memory: ca.SX = field(default_factory=_no_symbols)  # the policy's own states, zero at the start
    next_memory: ca.SX = field(default_factory=_no_symbols)
    recipe: Recipe | None = None  # rebuilds a built-in structure when a saved policy is loaded
    # Every built-in block begins with "state", "effort" and "gain". A user's may name no parts.
    layout: Layout = field(default_factory=Layout)

    def __post_init__(self) -> None:
        if self.layout.size > self.block.numel():
            raise ProblemError(
                f"The layout of {self.name} names {self.layout.size} numbers, but its block has "
                f"{self.block.numel()}: make the block from the layout's size."
            )


@dataclass(frozen=True, eq=False)
class Policy:
    """A feedback law: a structure, and the numbers of each of its blocks."""

    structure: Structure
    blocks: np.ndarray  # (count, block size)
    dt: float  # s: the step of timed blocks and of the memory

    def part(self, name: str) -> np.ndarray:
        """A view of the named part of every block, such as the gains, (count, nu, nx)."""
        return self.structure.layout.view(self.blocks, name)


def structure_of(policy: Policy | Structure) -> Structure:
    return policy.structure if isinstance(policy, Policy) else policy
