"""Bridges the loop's delay with the commands that are still on their way."""

import math

import casadi as ca
import numpy as np

from lqbr_control.kernels.function import CompiledFunction
from lqbr_control.kernels.inputs import Inputs
from lqbr_control.models.corrections import MAX_DELAY
from lqbr_control.models.integrators import constant_acceleration
from lqbr_control.models.robot import Robot

SLOTS = 128
SHORTEST_SLOT = 1.05 * MAX_DELAY / SLOTS  # s; faster commands share a slot
LONGEST_STEP = 0.01  # s


class Predictor:
    """A ring of (from, until, effort). The kernel weighs each by its overlap, so order is free."""

    def __init__(self, robot: Robot) -> None:
        d, nq, inputs = robot.dynamics, robot.nq, Inputs()
        sent = inputs.add("sent", np.zeros((SLOTS, 2 + robot.nu)))
        begin, end = ca.vertsplit(inputs.add("span", np.zeros(2)))
        q, v, unknown = ca.vertsplit(inputs.add("belief", np.zeros(3 * nq)), nq)
        model = d.with_disturbance(inputs.add("parameters", d.parameters.values()), unknown)
        overlap = ca.fmax(ca.fmin(sent[:, 1], end) - ca.fmax(sent[:, 0], begin), 0)
        effort, dt = sent[:, 2:].T @ overlap / ca.fmax(ca.sum1(overlap), 1e-300), end - begin
        a = ca.substitute(d.acceleration(q + dt / 2 * v, v, effort, dt), d.parameters.symbol, model)
        state = ca.vertcat(*constant_acceleration(q, v, a, dt))
        function = CompiledFunction("predictor", [inputs.symbol], ca.cse([effort, state]))
        self._inputs, self._run = inputs.views(function.inputs[0]), function.run
        self._effort, self._state = function.outputs
        self._moving = self._inputs.belief[: 2 * nq]
        self._ring = self._inputs.sent.reshape(SLOTS, -1)
        self._count, self._opened = 0, -math.inf

    def forget(self) -> None:
        self._count = 0

    def record(self, begin: float, end: float, effort: np.ndarray) -> None:
        if not self._count:  # the first command stands in for those that are not known
            self._ring[:], self._opened = 0.0, -math.inf
            begin -= MAX_DELAY
        if begin - self._opened >= SHORTEST_SLOT:
            self._count, self._opened = self._count + 1, begin
        slot = self._ring[self._count % SLOTS]
        slot[0], slot[1], slot[2:] = self._opened, end, effort

    def mean_effort(self, begin: float, end: float) -> np.ndarray:
        """Of the commands sent between those times. The next call overwrites the result."""
        span = self._inputs.span
        span[0], span[1] = begin, end
        self._run()
        return self._effort

    def ahead(
        self, belief: np.ndarray, parameters: np.ndarray, time: float, delay: float
    ) -> np.ndarray:
        """From (q, v, unknown torque) at `time`: (q, v) once every command so far has acted."""
        self._inputs.belief[:], self._inputs.parameters[:] = belief, parameters
        steps = math.ceil(delay / LONGEST_STEP)
        for left in range(steps, 0, -1):
            self.mean_effort(time - delay * left / steps, time - delay * (left - 1) / steps)
            self._moving[:] = self._state
        return self._state
