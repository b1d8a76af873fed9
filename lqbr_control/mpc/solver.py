"""What the planner needs from a receding-horizon solver."""

from typing import Protocol

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.mpc.problem import MpcInput
from lqbr_control.optimize.trajectory.optimizer import Outcome


class Solver(Protocol):
    """A solver that keeps a policy between plans, and improves it for each new input."""

    def search(self, now: MpcInput) -> Outcome:
        """Solve from a cold start, however long that takes."""

    def improve(self, now: MpcInput, elapsed_knots: float, budget: float) -> Outcome:
        """Solve from the last policy, within `budget` [s].

        That policy began `elapsed_knots` ago. This is 0 while the robot follows no plan.
        """

    def blocks(self, knots: int) -> np.ndarray:
        """Return a copy of the policy's blocks: for a time-varying one, its first `knots`."""

    def path(self) -> np.ndarray:
        """Return the predicted (x, u), one row per knot."""

    def retune(self, config: Config) -> None:
        """Take on new live settings."""

    def candidate(self, now: MpcInput, config: Config) -> np.ndarray:
        """Return the block that `config` would give at a resting goal. The policy is unchanged."""
