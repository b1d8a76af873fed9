"""The Panda's regulation problem of the gradient benchmarks.

Semi-implicit Euler without damping or limits; u = gravity torque at the goal + gain y. Each stage
costs dt/2 (10 |q - goal|^2 + 0.1 |v|^2 + 0.001 |u - that torque|^2).
"""

from collections.abc import Callable

import numpy as np

from benchmarks.robots import EXAMPLES
from lqbr_control.costs.tracking import tracking_cost
from lqbr_control.models.robot import Robot
from lqbr_control.optimize.gradient import Problem
from lqbr_control.policies.catalog import holding_effort

URDF = EXAMPLES / "panda_description/urdf/panda.urdf"
GOAL = np.array([0, -0.78, 0, -2.35, 0, 1.57, 0.78, *np.zeros(7)])
WEIGHTS = {"position": 10.0, "velocity": 0.1, "effort": 0.001}


class Arm:
    def __init__(self, starts: int, steps: int, dt: float) -> None:
        joints = [f"panda_joint{i}" for i in range(1, 8)]
        self.robot = Robot.from_urdf(URDF, joints, damping=0, friction=0, effort_limit=np.inf)
        self.plant = self.robot.plant(dt)
        self.effort = holding_effort(self.robot, GOAL[:7])
        self.starts = GOAL + np.random.default_rng(0).uniform(-0.2, 0.2, (starts, 14))
        mass = self.robot.mass_matrix(GOAL[:7])
        self.gain = -np.hstack([100 * mass, 20 * mass])  # critically damped at 10 rad/s
        cost = tracking_cost(self.robot, self.plant, **WEIGHTS)
        reference = cost.reference.values(position=GOAL[:7], effort=self.effort)
        self.problem = Problem(self.plant, cost, self.starts, steps, reference=reference)

    def block(self, gain: np.ndarray) -> np.ndarray:
        return np.concatenate([GOAL, self.effort, gain.ravel()])[None]


def forward_differences(
    cost: Callable[[np.ndarray], float], p: np.ndarray, known: float | None = None
) -> tuple[float, np.ndarray]:
    """The cheapest numerical gradient: one rollout for each parameter, and one more."""
    value, steps = cost(p) if known is None else known, 1e-7 * np.maximum(abs(p), 0.1)
    return value, np.array([cost(p + move) - value for move in np.diag(steps)]) / steps
