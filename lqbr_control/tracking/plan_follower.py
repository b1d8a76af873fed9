"""Keeps the plans that have arrived, and loads the control law with the one that is due."""

import math

import casadi as ca
import numpy as np

from lqbr_control.kernels.function import BatchFunction
from lqbr_control.messages.plan import Plan
from lqbr_control.policies.policy import Structure
from lqbr_control.tracking.law import ControlLaw

MAX_WAITING = 64
MAX_LEAD = 0.25  # s: a planner starts its plan ahead by its latency, and never by more


class PlanFollower:
    def __init__(self, law: ControlLaw, structure: Structure, x: ca.SX) -> None:
        self._law, self._structure = law, structure
        self._remembers = structure.memory.numel() > 0
        self._distances = None
        if structure.distance is not None:
            self._distances = BatchFunction("regions", structure.block, x, structure.distance)
        self.plan: Plan | None = None
        self._waiting: list[Plan] = []
        self._knot, self._sampled, self._next_sample = -1, 0.0, -math.inf

    def clear(self) -> None:
        self.plan = None
        self._waiting.clear()
        self._next_sample = -math.inf
        if self._remembers:
            self._law.outputs.next_memory[:] = 0.0

    def add(self, plan: Plan) -> None:
        """A newer plan replaces those that would start after it."""
        self._waiting = [p for p in self._waiting[-MAX_WAITING:] if p.start < plan.start] + [plan]

    def advance(self, time: float) -> Plan | None:
        """The plan for this time, if there is one."""
        while self._waiting and self._waiting[0].start <= time + 1e-6:
            self.plan = plan = self._waiting.pop(0)
            self._knot = -1
            self._law.inputs.parameters[:] = plan.parameters
            self._law.inputs.reference[:] = plan.reference
            self._law.inputs.reference_acceleration[:] = plan.acceleration
        return self.plan if self.plan is not None and time <= self.plan.expiry else None

    def load(self, plan: Plan, time: float, state: np.ndarray) -> None:
        inputs, knot = self._law.inputs, 0
        if self._structure.timed:
            knot, inputs.blend[0] = plan.knot(time)
        elif self._distances is not None:
            knot = int(self._distances(plan.blocks, state).argmin())
        if knot != self._knot:
            self._knot = knot
            pair = plan.blocks[knot : knot + 2].ravel()
            inputs.blocks[: len(pair)] = pair
        if self._remembers and time >= self._next_sample - 1e-6:
            # The memory belongs to the controller, so it survives a change of plan.
            inputs.memory[:], inputs.sample[:] = self._law.outputs.next_memory, state
            self._sampled = time
            late = time - self._next_sample > plan.dt
            self._next_sample = (time if late else self._next_sample) + plan.dt
        inputs.age[0] = (self._sampled if self._remembers else time) - plan.start
