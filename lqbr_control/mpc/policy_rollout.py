"""The model under a policy, a step at a time: to predict a running plan, and to try a new one."""

import math

import casadi as ca
import numpy as np

from lqbr_control.kernels.function import CompiledFunction
from lqbr_control.kernels.inputs import Inputs
from lqbr_control.messages.plan import Plan
from lqbr_control.models.plant import Plant
from lqbr_control.policies.policy import Structure

PREDICTION_STEP = 0.005  # s


class PolicyRollout:
    """`run` gives the policy's `effort` and `memory` at `inputs.sample`, and the state `ahead`."""

    def __init__(self, plant: Plant, structure: Structure) -> None:
        inputs = Inputs()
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
        self.inputs, self.run = inputs.views(function.inputs[0]), function.run
        self.ahead, self.effort, self.memory = function.outputs
        self.model = plant.parameters.views(self.inputs.parameters)

    def predict(
        self,
        plan: Plan,
        state: np.ndarray,
        times: tuple[float, float],
        parameters: np.ndarray,
        limit: np.ndarray,
    ) -> np.ndarray:
        """Where a time-varying plan takes the robot between the two times."""
        inputs, span = self.inputs, times[1] - times[0]
        steps = math.ceil(span / PREDICTION_STEP - 1e-6)
        inputs.x[:], inputs.parameters[:], inputs.limit[:] = state, parameters, limit
        inputs.late[0] = 0.0
        for k in range(steps):
            knot, blend = plan.knot(times[0] + k * span / steps)
            self.model.dt[0], inputs.sample[:] = span / steps, inputs.x
            inputs.block[:] = plan.blocks[knot]
            if blend:
                inputs.block += blend * (plan.blocks[knot + 1] - inputs.block)
            self.run()
            inputs.x[:] = self.ahead
        return inputs.x.copy()
