"""The Panda's regulation problem, which `gradient`, `timing` and `scaling` share.

The plant steps by semi-implicit Euler, without damping or limits. The policy is
u = u_goal + gain (x - x_goal), where u_goal is the gravity torque at the goal. Each stage costs
dt/2 (10 |q - q_goal|^2 + 0.1 |v|^2 + 0.001 |u - u_goal|^2).
"""

from collections.abc import Callable

import numpy as np

from benchmarks.robots import PANDA, PANDA_POSE
from lqbr_control.costs.tracking import tracking_cost
from lqbr_control.models.robot import Robot
from lqbr_control.models.statics import holding_effort
from lqbr_control.optimize.gradient import Problem
from lqbr_control.policies.feedback import linear
from lqbr_control.policies.policy import Policy

NQ = len(PANDA_POSE)
NX = 2 * NQ
GOAL = np.append(PANDA_POSE, np.zeros(NQ))  # (q, v)
WEIGHTS = {"position": 10.0, "velocity": 0.1, "effort": 0.001}
SPREAD = 0.2  # rad and rad/s, of the starts about the goal


class PandaRegulation:
    """The problem from a number of random starts, with a stabilizing gain of shape (NQ, NX)."""

    def __init__(self, starts: int, steps: int, dt: float) -> None:
        joints = [f"panda_joint{i + 1}" for i in range(NQ)]
        robot = Robot.from_urdf(PANDA, joints, damping=0, friction=0, effort_limit=np.inf)
        self.dt = dt
        self.plant = robot.plant(dt)
        self.effort = holding_effort(robot, GOAL[:NQ])
        self.starts = GOAL + np.random.default_rng(0).uniform(-SPREAD, SPREAD, (starts, NX))
        mass = robot.mass_matrix(GOAL[:NQ])
        self.gain = -np.hstack([100 * mass, 20 * mass])  # critically damped at 10 rad/s
        cost = tracking_cost(robot, self.plant, **WEIGHTS)
        reference = cost.reference.values(position=GOAL[:NQ], effort=self.effort)
        self.problem = Problem(self.plant, cost, self.starts, steps, reference=reference)

    def linear_policy(self) -> Policy:
        block = np.concatenate([GOAL, self.effort, self.gain.ravel()])
        return Policy(linear(self.plant), block[None], self.dt)


def forward_differences(
    cost: Callable[[np.ndarray], float], p: np.ndarray, cost_at_p: float | None = None
) -> tuple[float, np.ndarray]:
    """The cost, and the cheapest numerical gradient: one more rollout for each parameter."""
    if cost_at_p is None:
        cost_at_p = cost(p)
    steps = 1e-7 * np.maximum(abs(p), 0.1)
    return cost_at_p, np.array([cost(p + step) - cost_at_p for step in np.diag(steps)]) / steps
