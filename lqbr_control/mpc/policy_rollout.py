"""Simulates the model under a policy, to predict a running plan and to rehearse a new one."""

import math

import casadi as ca
import numpy as np

from lqbr_control.kernels.function import CompiledFunction
from lqbr_control.kernels.inputs import Inputs
from lqbr_control.messages.plan import Plan
from lqbr_control.models.plant import Plant
from lqbr_control.policies.policy import Structure

PREDICTION_STEP = 0.005  # s: the longest step of a prediction


class PolicyRollout:
    """One compiled step of a plant under a policy. Write into `inputs`, and then call `run`:

        effort, next_memory = policy(measured_state, block, memory),  with |effort| <= limit
        next_state = f(state, delayed_effort if is_delayed else effort; parameters)

    `model` holds views of `inputs.parameters` by name.
    """

    def __init__(self, plant: Plant, structure: Structure) -> None:
        inputs = Inputs()
        state = inputs.add("state", np.zeros(plant.nx))
        measured_state = inputs.add("measured_state", np.zeros(plant.nx))
        limit = inputs.add("limit", np.zeros(plant.nu))
        delayed_effort = inputs.add("delayed_effort", np.zeros(plant.nu))
        is_delayed = inputs.add("is_delayed", 0.0)
        block = inputs.add("block", np.zeros(structure.block.numel()))
        memory = inputs.add("memory", np.zeros(structure.memory.numel()))
        parameters = inputs.add("parameters", np.zeros(len(plant.parameters)))
        effort, next_memory = ca.substitute(
            [structure.control, structure.next_memory],
            [plant.x, structure.block, structure.memory],
            [measured_state, block, memory],
        )
        effort = ca.fmin(ca.fmax(effort, -limit), limit)
        (next_state,) = ca.substitute(
            [plant.next_state],
            [plant.x, plant.u, plant.parameters.symbol],
            [state, ca.if_else(is_delayed, delayed_effort, effort), parameters],
        )
        outputs = ca.cse([next_state, effort, next_memory])
        function = CompiledFunction("prediction", [inputs.symbol], outputs)
        self.run = function.run
        self.inputs = inputs.views(*function.inputs)
        self.next_state, self.effort, self.next_memory = function.outputs
        self.model = plant.parameters.views(self.inputs.parameters)

    def predict(
        self,
        plan: Plan,
        state: np.ndarray,
        start: float,
        end: float,
        parameters: np.ndarray,
        limit: np.ndarray,
    ) -> np.ndarray:
        """Return the state at the time `end`, under a time-varying plan from `state` at `start`."""
        inputs, duration = self.inputs, end - start
        inputs.state[:] = state
        inputs.parameters[:] = parameters
        inputs.limit[:] = limit
        inputs.is_delayed[:] = False
        steps = math.ceil(duration / PREDICTION_STEP - 1e-6)
        for step in range(steps):
            knot, blend = plan.knot(start + step * duration / steps)
            self.model.dt[:] = duration / steps
            inputs.measured_state[:] = inputs.state
            inputs.block[:] = plan.blocks[knot]
            if blend:
                inputs.block += blend * (plan.blocks[knot + 1] - inputs.block)
            self.run()
            inputs.state[:] = self.next_state
        return inputs.state.copy()
