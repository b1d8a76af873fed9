"""Predicts the state across the loop's delay, from the commands that are still on their way."""

import math

import casadi as ca
import numpy as np

from lqbr_control.kernels.function import CompiledFunction
from lqbr_control.kernels.inputs import Inputs
from lqbr_control.models.corrections import MAX_DELAY
from lqbr_control.models.integrators import constant_acceleration
from lqbr_control.models.robot import Robot

SLOTS = 128
# Commands that come faster than this share a slot, so that the slots always span the longest delay.
MIN_SLOT_DURATION = 1.05 * MAX_DELAY / SLOTS  # s
MAX_STEP = 0.01  # s


class Predictor:
    """Remembers the recent commands, and integrates the model under them.

    The commands lie in a ring of slots, each with an effort and the times from which and until
    which it was sent. The kernel weights each slot by its overlap with the interval from `begin` to
    `end`, so it need not know where the ring starts.
    """

    def __init__(self, robot: Robot) -> None:
        dynamics, nq = robot.dynamics, robot.nq
        inputs = Inputs()
        sent_from = inputs.add("sent_from", np.zeros(SLOTS))
        sent_until = inputs.add("sent_until", np.zeros(SLOTS))
        sent_efforts = inputs.add("sent_efforts", np.zeros((SLOTS, robot.nu)))
        begin = inputs.add("begin", 0.0)
        end = inputs.add("end", 0.0)
        q, v, disturbance = ca.vertsplit(inputs.add("mean", np.zeros(3 * nq)), nq)
        parameters = inputs.add("parameters", dynamics.parameters.values())

        overlap = ca.fmax(ca.fmin(sent_until, end) - ca.fmax(sent_from, begin), 0)
        effort = sent_efforts.T @ overlap / ca.fmax(ca.sum1(overlap), 1e-300)
        dt = end - begin
        midpoint = q + dt / 2 * v
        a = dynamics.acceleration(midpoint, v, effort, dt)
        a = dynamics.with_parameters(a, dynamics.with_disturbance(parameters, disturbance))
        next_state = ca.vertcat(*constant_acceleration(q, v, a, dt))

        function = CompiledFunction("predictor", [inputs.symbol], ca.cse([effort, next_state]))
        self._run = function.run
        self._inputs = inputs.views(*function.inputs)
        self._effort, self._next_state = function.outputs
        self._state = self._inputs.mean[: next_state.numel()]  # the mean without its disturbance
        self._sent_efforts = self._inputs.sent_efforts.reshape(SLOTS, robot.nu)
        self._slots_used = 0
        self._slot_begin = -math.inf

    def forget(self) -> None:
        self._slots_used = 0

    def record(self, begin: float, end: float, effort: np.ndarray) -> None:
        """Note the effort that was sent between those times."""
        inputs = self._inputs
        if not self._slots_used:
            inputs.sent_from[:] = inputs.sent_until[:] = inputs.sent_efforts[:] = 0.0
            self._slot_begin = -math.inf
            begin -= MAX_DELAY  # the first command stands in for the earlier, unknown ones
        if begin - self._slot_begin >= MIN_SLOT_DURATION:
            self._slots_used += 1
            self._slot_begin = begin
        slot = self._slots_used % SLOTS
        inputs.sent_from[slot] = self._slot_begin
        inputs.sent_until[slot] = end
        self._sent_efforts[slot] = effort

    def mean_effort(self, begin: float, end: float) -> np.ndarray:
        """The mean of the efforts sent between those times. The next call overwrites the result."""
        self._inputs.begin[0] = begin
        self._inputs.end[0] = end
        self._run()
        return self._effort

    def predict(
        self, mean: np.ndarray, parameters: np.ndarray, time: float, delay: float
    ) -> np.ndarray:
        """The state (q, v) at time + delay, from the filter's mean (q, v, disturbance) at `time`.

        By then, every command that was sent so far has acted. The next call overwrites the result.
        """
        inputs = self._inputs
        inputs.mean[:] = mean
        inputs.parameters[:] = parameters
        steps = math.ceil(delay / MAX_STEP)
        for remaining in range(steps, 0, -1):
            inputs.begin[0] = time - delay * remaining / steps
            inputs.end[0] = time - delay * (remaining - 1) / steps
            self._run()
            self._state[:] = self._next_state
        return self._next_state
