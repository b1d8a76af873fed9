"""Simulates the whole feedback loop on the model, to try new settings before the robot does."""

import math
from collections import deque

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.estimation.estimator import Estimator
from lqbr_control.job import Job
from lqbr_control.models.plant import Plant
from lqbr_control.models.robot import Robot
from lqbr_control.mpc.policy_rollout import PolicyRollout
from lqbr_control.policies.policy import Structure

KICK = 1e-6  # rad/s on every joint, which is so small that no limit hides its growth
MAX_DURATION = 1.0  # s
MAX_TICKS = 500
MIN_DELAY = 0.002  # s: no real loop has less, whatever its model says
DIVERGED = 1e9  # rad or rad/s


def rehearsed_delay(robot: Robot, parameters: np.ndarray) -> float:
    """Return the delay [s] under which a rehearsal runs."""
    stated = parameters[robot.dynamics.parameters.span("loop_delay")].item()
    return max(stated, MIN_DELAY)


class Rehearsal:
    """A simulation of the estimator, a policy and the cancelling of model error, on the model.

    Commands come at the controller's rate, and act after the model's delay. Nothing predicts
    across that delay, since prediction is only as good as the model. Friction is left out too,
    since it damps only a joint that is nearly still.
    """

    def __init__(self, robot: Robot, plant: Plant, structure: Structure, config: Config) -> None:
        self._robot = robot
        self._layout = structure.layout
        self._rollout = PolicyRollout(plant, structure)
        self._estimator = Estimator(robot, config)

    def growth(self, block: np.ndarray, parameters: np.ndarray, config: Config) -> Job[float]:
        """Return the factor by which a kick grows, from the first quarter of a run to the last."""
        parameters = parameters.copy()  # The planner goes on changing its own between two slices.
        delay = rehearsed_delay(self._robot, parameters)
        delayed = yield from self._growth(block, parameters, config, delay)
        if delay * config.controller.rate >= 1:
            return delayed
        # A delay of part of a period blends two commands, and so can hide a chatter between them.
        undelayed = yield from self._growth(block, parameters, config, 0.0)
        return max(delayed, undelayed)

    def _growth(
        self, block: np.ndarray, parameters: np.ndarray, config: Config, delay: float
    ) -> Job[float]:
        undisturbed = yield from self._run(block, parameters, config, delay, 0.0)
        kicked = yield from self._run(block, parameters, config, delay, KICK)
        with np.errstate(all="ignore"):
            first, _, _, last = np.array_split(np.linalg.norm(kicked - undisturbed, axis=1), 4)
            growth = last.max() / max(first.max(), KICK)
        return float(growth) if np.isfinite(growth) else math.inf

    def _run(
        self, block: np.ndarray, parameters: np.ndarray, config: Config, delay: float, kick: float
    ) -> Job[np.ndarray]:
        """Return the state after each tick, shape (ticks, 2 nq), which is infinite if diverged."""
        robot, rollout, estimator = self._robot, self._rollout, self._estimator
        inputs, nq = rollout.inputs, robot.nq
        period = 1 / config.controller.rate
        # A policy with memory samples the state at its own step, and any other at every tick.
        ticks_per_sample = max(round(config.mpc.dt / period), 1) if len(inputs.memory) else 1
        ticks_per_plan = max(round(1 / (config.mpc.rate * period)), 1)
        whole_ticks, part_tick = divmod(round(delay / period, 9), 1)
        self._reset(block, parameters, config)
        inputs.state[nq:] += kick
        feedforward = self._layout.view(inputs.block, "effort")
        holding_effort = feedforward.copy()
        history = int(whole_ticks) + 2
        sent = deque([holding_effort] * history, maxlen=history)  # The newest command is last.

        states = np.full((min(round(MAX_DURATION / period), MAX_TICKS), 2 * nq), np.inf)
        for tick in range(len(states)):
            estimator.drive(sent[-1])
            estimator.update(tick * period, robot.joint_names, inputs.state[:nq], inputs.state[nq:])
            if tick % ticks_per_sample == 0:
                inputs.measured_state[:] = estimator.estimate.state
                inputs.memory[:] = rollout.next_memory
            if tick % ticks_per_plan == 0:  # Each plan cancels the estimated disturbance.
                disturbance = estimator.estimate.disturbance[robot.actuated]
                feedforward[:] = holding_effort - disturbance / rollout.model.actuator_gain
            rollout.run()  # This run gives the command, and the next one moves the plant.
            sent.append(rollout.effort.copy())
            older, newer = sent[0], sent[1]  # the two commands that share the delayed period
            inputs.delayed_effort[:] = newer + part_tick * (older - newer)
            rollout.run()
            if not np.abs(rollout.next_state).max() < DIVERGED:
                break
            states[tick] = inputs.state[:] = rollout.next_state
            yield
        return states

    def _reset(self, block: np.ndarray, parameters: np.ndarray, config: Config) -> None:
        """Put the model at rest at the block's state, and start the estimator afresh."""
        rollout, estimator = self._rollout, self._estimator
        inputs, model = rollout.inputs, rollout.model
        period = 1 / config.controller.rate
        inputs.block[:] = block
        inputs.state[:] = self._layout.view(block, "state")
        inputs.parameters[:] = parameters
        inputs.limit[:] = np.inf
        inputs.is_delayed[:] = True
        rollout.next_memory[:] = 0.0
        # The block's effort also cancels the estimated disturbance, which this model will lack.
        feedforward = self._layout.view(inputs.block, "effort")
        feedforward += model.disturbance[self._robot.actuated] / model.actuator_gain
        model.disturbance[:] = model.friction[:] = model.loop_delay[:] = 0.0
        model.dt[:] = period
        estimator.retune(config, timeout=2 * period)
        estimator.forget()
        estimator.parameters[:] = inputs.parameters[: len(estimator.parameters)]
