"""The model under a policy, a step at a time: to predict a running plan, and to try a new one."""

import math
from collections import deque

import casadi as ca
import numpy as np

from lqbr_control.control.plan import Plan
from lqbr_control.kernels.function import CompiledFunction
from lqbr_control.kernels.inputs import Inputs
from lqbr_control.models.plant import Plant
from lqbr_control.policies.policy import Structure

PREDICTION_STEP = 0.005  # s
KICK = 1e-6  # rad/s: so small that no limit hides its growth
REHEARSAL_TIME, REHEARSAL_TICKS = 1.0, 500  # whichever ends first


class Stepper:
    def __init__(self, plant: Plant, structure: Structure) -> None:
        self._plant, inputs = plant, Inputs()
        sizes = {"x": plant.nx, "sample": plant.nx, "limit": plant.nu, "late_effort": plant.nu}
        sizes |= {"late": 1, "block": structure.block.numel(), "memory": structure.memory.numel()}
        sizes["parameters"] = len(plant.parameters)
        given = {name: inputs.add(name, np.zeros(size)) for name, size in sizes.items()}
        u, memory = ca.substitute(
            [structure.control, structure.next_memory],
            [plant.x, structure.block, structure.memory],
            [given["sample"], given["block"], given["memory"]],
        )
        u = ca.fmin(ca.fmax(u, -given["limit"]), given["limit"])
        (ahead,) = ca.substitute(
            [plant.next_state],
            [plant.x, plant.u, plant.parameters.symbol],
            [given["x"], ca.if_else(given["late"], given["late_effort"], u), given["parameters"]],
        )
        function = CompiledFunction("prediction", [inputs.symbol], ca.cse([ahead, u, memory]))
        self._inputs, self._run = inputs.views(function.inputs[0]), function.run
        self._ahead, self._effort, self._memory = function.outputs
        self._model = plant.parameters.views(self._inputs.parameters)

    def predict(
        self,
        plan: Plan,
        state: np.ndarray,
        times: tuple[float, float],
        parameters: np.ndarray,
        limit: np.ndarray,
    ) -> np.ndarray:
        """Where a time-varying plan takes the robot between the two times."""
        inputs, span = self._inputs, times[1] - times[0]
        steps = math.ceil(span / PREDICTION_STEP - 1e-6)
        inputs.x[:], inputs.parameters[:], inputs.limit[:] = state, parameters, limit
        inputs.late[0] = 0.0
        for k in range(steps):
            knot, blend = plan.knot(times[0] + k * span / steps)
            self._model.dt[0], inputs.sample[:] = span / steps, inputs.x
            inputs.block[:] = plan.blocks[knot]
            if blend:
                inputs.block += blend * (plan.blocks[knot + 1] - inputs.block)
            self._run()
            inputs.x[:] = self._ahead
        return inputs.x.copy()

    def growth(self, block: np.ndarray, parameters: np.ndarray, period: float) -> float:
        """How much a kick grows under this block, from the first quarter of a run to the last.

        Commands come every `period` [s] and act after the model's delay. Nothing predicts across
        it, since prediction is only as good as the model; nor does friction help, since it damps
        only a joint that is nearly still.
        """
        with np.errstate(all="ignore"):
            calm, kicked = (self._rehearse(block, parameters, period, kick) for kick in (0.0, KICK))
            quarters = np.array_split(np.linalg.norm(kicked - calm, axis=1), 4)
            growth = quarters[-1].max() / max(quarters[0].max(), KICK)
        return float(growth) if np.isfinite(growth) else math.inf

    def _rehearse(
        self, block: np.ndarray, parameters: np.ndarray, period: float, kick: float
    ) -> np.ndarray:
        inputs, model, nx = self._inputs, self._model, self._plant.nx
        inputs.block[:], inputs.parameters[:], inputs.x[:] = block, parameters, block[:nx]
        inputs.x[nx // 2 :] += kick
        inputs.limit[:], self._memory[:] = np.inf, 0.0
        # A policy with memory samples the state at its own step.
        every = max(round(model.dt.item() / period), 1) if len(inputs.memory) else 1
        model.dt[0], model.friction[:] = period, 0.0
        waiting = deque([block[nx : nx + self._plant.nu]] * round(model.loop_delay.item() / period))
        inputs.late[0] = bool(waiting)
        states = np.zeros((min(round(REHEARSAL_TIME / period), REHEARSAL_TICKS), nx))
        for tick in range(len(states)):
            if tick % every == 0:
                inputs.sample[:], inputs.memory[:] = inputs.x, self._memory
            if waiting:
                inputs.late_effort[:] = waiting.popleft()
            self._run()
            if inputs.late[0]:
                waiting.append(self._effort.copy())
            states[tick] = inputs.x[:] = self._ahead
        return states
