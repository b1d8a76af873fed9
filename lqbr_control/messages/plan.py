"""What the planner hands the controller, and its form on the wire."""

import hashlib
import itertools
import math
from dataclasses import dataclass

import numpy as np

from lqbr_control.errors import PlanError
from lqbr_control.models.corrections import MAX_DELAY
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Policy, Structure

VERSION = 2
HEADER = 6  # version, fingerprint, epoch, start, expiry, dt
LARGEST = 1e15  # no real plan comes near, and sums of products stay finite


@dataclass(frozen=True, eq=False)
class Plan:
    """Times are those of the state stamps, so the two ends need no common clock."""

    epoch: int  # of the report that it answers
    start: float
    expiry: float
    dt: float
    parameters: np.ndarray  # of the robot's dynamics
    reference: np.ndarray  # (2 nq,): where the robot is meant to be at `start`
    acceleration: np.ndarray  # (nq,): of that reference
    fallback: np.ndarray  # one affine block: the regulator about the goal
    blocks: np.ndarray  # (count, block size)

    @classmethod
    def lasting(cls, robot: Robot, policy: Policy, epoch: int, start: float) -> "Plan":
        """A saved policy as a plan that never expires, and has no reference or fallback."""
        nx = 2 * robot.nq
        return cls(
            epoch=epoch,
            start=start,
            expiry=math.inf,
            dt=policy.dt,
            parameters=robot.dynamics.parameters.values(),
            reference=np.zeros(nx),
            acceleration=np.zeros(robot.nq),
            fallback=np.zeros(nx + robot.nu * (1 + nx)),
            blocks=policy.blocks,
        )

    def knot(self, time: float) -> tuple[int, float]:
        """The timed block that `time` falls in, and how far it is toward the next."""
        place = min(max((time - self.start) / self.dt, 0.0), len(self.blocks) - 1)
        return int(place), place % 1


class PlanFormat:
    """The header, then parameters, reference, acceleration, fallback and blocks, all as float64."""

    def __init__(self, robot: Robot, structure: Structure) -> None:
        nx, parameters = 2 * robot.nq, robot.dynamics.parameters
        self._block_size, self._timed = structure.block.numel(), structure.timed
        identity = repr((robot.fingerprint, list(parameters), structure.name, self._block_size))
        self._fingerprint = int(hashlib.sha256(identity.encode()).hexdigest()[:12], 16)
        self._ends = np.cumsum(
            [HEADER, len(parameters), nx, robot.nq, nx + robot.nu * (1 + nx)]
        ).tolist()
        self._gain = parameters.span("actuator_gain")
        self._delay = HEADER + parameters.span("loop_delay").start

    def pack(self, plan: Plan) -> np.ndarray:
        header = VERSION, self._fingerprint, plan.epoch, plan.start, plan.expiry, plan.dt
        parts = header, plan.parameters, plan.reference, plan.acceleration, plan.fallback
        return np.concatenate([*parts, plan.blocks.ravel()])

    def unpack(self, numbers: np.ndarray) -> Plan:
        if len(numbers) < HEADER or numbers[0] != VERSION:
            raise PlanError(f"The plan is not of version {VERSION}: run one release on all hosts.")
        _, fingerprint, epoch, start, expiry, dt = numbers[:HEADER].tolist()
        if fingerprint != self._fingerprint:
            raise PlanError(
                "The plan is for another robot or policy structure: "
                "give the policy server and the controller the same configuration."
            )
        count, spare = divmod(len(numbers) - self._ends[-1], self._block_size)
        if count < 1 or spare:
            raise PlanError(f"The plan is malformed: it has {len(numbers)} numbers.")
        if not (numbers.min() > -LARGEST and numbers.max() < LARGEST):
            raise PlanError("The plan is malformed: it holds a number that is huge or not finite.")
        if not (dt > 0 and start < expiry) or (self._timed and expiry - start > count * dt):
            raise PlanError("The plan is malformed: its times do not fit its knots.")
        parameters, reference, acceleration, fallback = (
            numbers[first:end] for first, end in itertools.pairwise(self._ends)
        )
        if not parameters[self._gain].min() > 0:
            raise PlanError("The plan is malformed: an actuator gain is not positive.")
        if not 0 <= numbers[self._delay] <= MAX_DELAY:
            raise PlanError(f"The plan is malformed: its delay is not from 0 to {MAX_DELAY:g} s.")
        blocks = numbers[self._ends[-1] :].reshape(count, -1)
        return Plan(
            int(epoch), start, expiry, dt, parameters, reference, acceleration, fallback, blocks
        )
