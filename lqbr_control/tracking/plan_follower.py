"""Evaluates the plan that is due: the expressions in the law's kernel, and what feeds them."""

import math

import casadi as ca
import numpy as np

from lqbr_control.kernels.function import BatchFunction
from lqbr_control.kernels.recurrence import CompiledRecurrence, Recurrence
from lqbr_control.messages.plan import Plan
from lqbr_control.models.robot import Robot
from lqbr_control.policies.layout import affine_layout
from lqbr_control.policies.policy import Structure

MAX_WAITING = 64  # plans that have yet to start
TIME_TOLERANCE = 1e-6  # s


def regulator_effort(kernel: Recurrence, robot: Robot) -> ca.SX:
    """u = effort + gain (x - state), from the affine block in the input `regulator`."""
    layout = affine_layout(2 * robot.nq, robot.nu)
    block = kernel.input("regulator", layout.size)
    state, effort, gain = (layout.symbols(block, name) for name in ("state", "effort", "gain"))
    return effort + gain @ robot.dynamics.state_error(state)


def policy_effort(
    kernel: Recurrence, structure: Structure, x: ca.SX, reference_travel: ca.SX
) -> ca.SX:
    """u = pi(x, block), for the block that `PlanFollower` has loaded.

    Holding one block until the next would make steps in the effort. So a time-varying policy
    interpolates between two knots. Any other has the goal position in its block moved on by
    `reference_travel`, which is how far the reference has come since the plan's start.
    """
    blocks = kernel.input("blocks", 2, structure.block.numel())
    block, next_block = blocks[0, :].T, blocks[1, :].T
    if structure.timed:
        block = block + kernel.input("blend") * (next_block - block)
    else:
        velocity_change = ca.SX.zeros(reference_travel.numel())
        block[structure.layout.span("state")] += ca.vertcat(reference_travel, velocity_change)
    symbols, values = [structure.block], [block]
    if memory_size := structure.memory.numel():  # such a policy samples the state at its own step
        symbols += [structure.memory, x]
        values += [kernel.input("memory", memory_size), kernel.input("sample", x.numel())]
    effort, next_memory = ca.substitute([structure.control, structure.next_memory], symbols, values)
    kernel.output("next_memory", next_memory)
    return effort


class PlanFollower:
    """Keeps the plans that have arrived, and loads the control law with the one that is due."""

    def __init__(self, law: CompiledRecurrence, structure: Structure, x: ca.SX) -> None:
        self._law, self._structure = law, structure
        self._has_memory = structure.memory.numel() > 0
        self._distances = None  # from the state to each sub-policy of a `local` policy
        if structure.distance is not None:
            self._distances = BatchFunction("regions", structure.block, x, structure.distance)
        self._plan: Plan | None = None
        self._waiting: list[Plan] = []
        self._loaded_block = -1
        self._sample_time, self._next_sample_time = 0.0, -math.inf

    def clear(self) -> None:
        self._plan = None
        self._waiting.clear()
        self._next_sample_time = -math.inf
        if self._has_memory:
            self._law.outputs.next_memory[:] = 0.0

    def add(self, plan: Plan) -> None:
        """A newer plan replaces those that would start after it."""
        earlier = [other for other in self._waiting[-MAX_WAITING:] if other.start < plan.start]
        self._waiting = [*earlier, plan]

    def advance(self, time: float) -> Plan | None:
        """Move on to the plan for this time, and return it if there is one."""
        while self._waiting and self._waiting[0].start <= time + TIME_TOLERANCE:
            self._plan = plan = self._waiting.pop(0)
            self._loaded_block = -1
            self._law.inputs.parameters[:] = plan.parameters
            self._law.inputs.reference[:] = plan.reference
            self._law.inputs.reference_acceleration[:] = plan.acceleration
        return self._plan if self._plan is not None and time <= self._plan.expiry else None

    def load(self, plan: Plan, time: float, state: np.ndarray) -> None:
        """Write the block for this time and state into the law's inputs."""
        inputs, index = self._law.inputs, 0
        if self._structure.timed:
            index, inputs.blend[0] = plan.knot(time)
        elif self._distances is not None:
            index = int(self._distances(plan.blocks, state).argmin())
        if index != self._loaded_block:
            self._loaded_block = index
            this_and_next = plan.blocks[index : index + 2].ravel()
            inputs.blocks[: len(this_and_next)] = this_and_next
        if self._has_memory and time >= self._next_sample_time - TIME_TOLERANCE:
            self._sample(time, state, plan.dt)
        inputs.plan_age[0] = (self._sample_time if self._has_memory else time) - plan.start

    def _sample(self, time: float, state: np.ndarray, dt: float) -> None:
        """The memory belongs to the controller, so it survives a change of plan."""
        self._law.inputs.memory[:] = self._law.outputs.next_memory
        self._law.inputs.sample[:], self._sample_time = state, time
        is_late = time - self._next_sample_time > dt
        self._next_sample_time = (time if is_late else self._next_sample_time) + dt
