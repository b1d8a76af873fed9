"""What the planner hands the controller, and its form on the wire."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np

from lqbr_control.errors import PlanError
from lqbr_control.kernels.layout import Layout
from lqbr_control.models.corrections import MAX_DELAY
from lqbr_control.models.robot import Robot
from lqbr_control.policies.layout import affine_layout
from lqbr_control.policies.policy import Policy, Structure

VERSION = 2
MAX_MAGNITUDE = 1e15  # no real plan comes near this, and sums of products of it stay finite
MAX_LEAD = 0.25  # s: a planner starts its plan ahead by its latency, and never by more than this


@dataclass(frozen=True, eq=False)
class Plan:
    """A feedback policy for the next moments, with the model and the reference that it is for.

    Times are those of the state stamps, so the planner and the controller need no common clock.
    """

    epoch: int  # of the report that it answers
    start: float  # s
    expiry: float  # s
    dt: float  # s between knots
    parameters: np.ndarray  # of the robot's dynamics
    reference: np.ndarray  # (2 nq,): the (q, v) where the robot is meant to be at `start`
    acceleration: np.ndarray  # (nq,): of that reference
    fallback: np.ndarray  # one affine block: the regulator about the goal
    blocks: np.ndarray  # (count, block size): the policy

    @classmethod
    def lasting(cls, robot: Robot, policy: Policy, epoch: int, start: float) -> "Plan":
        """A saved policy as a plan that never expires, and has no reference or fallback."""
        return cls(
            epoch=epoch,
            start=start,
            expiry=math.inf,
            dt=policy.dt,
            parameters=robot.dynamics.parameters.values(),
            reference=np.zeros(2 * robot.nq),
            acceleration=np.zeros(robot.nq),
            fallback=affine_layout(2 * robot.nq, robot.nu).pack(),
            blocks=policy.blocks,
        )

    def knot(self, time: float) -> tuple[int, float]:
        """The knot at or before `time`, and how far `time` is toward the next, from 0 to 1."""
        place = min(max((time - self.start) / self.dt, 0.0), len(self.blocks) - 1)
        return int(place), place % 1


class PlanFormat:
    """Turns a plan into float64 numbers and back: the fields of `layout`, and then the blocks."""

    def __init__(self, robot: Robot, structure: Structure) -> None:
        nx, parameters = 2 * robot.nq, robot.dynamics.parameters
        self._block_size, self._timed = structure.block.numel(), structure.timed
        identity = repr((robot.fingerprint, list(parameters), structure.name, self._block_size))
        self._fingerprint = int(hashlib.sha256(identity.encode()).hexdigest()[:12], 16)
        self._gains, self._delay = parameters.span("actuator_gain"), parameters.span("loop_delay")
        self.layout = Layout(
            version=1,
            fingerprint=1,
            epoch=1,
            start=1,
            expiry=1,
            dt=1,
            parameters=len(parameters),
            reference=nx,
            acceleration=robot.nq,
            fallback=affine_layout(nx, robot.nu).size,
        )
        self.layout.group("header", "version", "dt")

    def pack(self, plan: Plan) -> np.ndarray:
        header = VERSION, self._fingerprint, plan.epoch, plan.start, plan.expiry, plan.dt
        arrays = plan.parameters, plan.reference, plan.acceleration, plan.fallback
        return np.concatenate([header, *arrays, plan.blocks.ravel()])

    def unpack(self, numbers: np.ndarray) -> Plan:
        """The plan's arrays are views of `numbers`. Whatever could be unsafe raises a PlanError."""
        columns = self.layout.columns
        if len(numbers) < columns["header"].stop:
            raise PlanError(f"The plan is malformed: it has {len(numbers)} numbers.")
        version, fingerprint, epoch, start, expiry, dt = numbers[columns["header"]].tolist()
        if version != VERSION:
            raise PlanError(f"The plan is not of version {VERSION}: run one release on all hosts.")
        if fingerprint != self._fingerprint:
            raise PlanError(
                "The plan is for another robot or policy structure: "
                "give the policy server and the controller the same configuration."
            )
        count, left_over = divmod(len(numbers) - self.layout.size, self._block_size)
        if count < 1 or left_over:
            raise PlanError(f"The plan is malformed: it has {len(numbers)} numbers.")
        if not (numbers.min() > -MAX_MAGNITUDE and numbers.max() < MAX_MAGNITUDE):
            raise PlanError("The plan is malformed: it holds a number that is huge or not finite.")
        if not (dt > 0 and start < expiry) or (self._timed and expiry - start > count * dt):
            raise PlanError("The plan is malformed: its times do not fit its knots.")
        parameters = numbers[columns["parameters"]]
        if not parameters[self._gains].min() > 0:
            raise PlanError("The plan is malformed: an actuator gain is not positive.")
        if not 0 <= parameters[self._delay].item() <= MAX_DELAY:
            raise PlanError(f"The plan is malformed: its delay is not from 0 to {MAX_DELAY:g} s.")
        return Plan(
            epoch=int(epoch),
            start=start,
            expiry=expiry,
            dt=dt,
            parameters=parameters,
            reference=numbers[columns["reference"]],
            acceleration=numbers[columns["acceleration"]],
            fallback=numbers[columns["fallback"]],
            blocks=numbers[self.layout.size :].reshape(count, -1),
        )
