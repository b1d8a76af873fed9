"""Tries new settings on the model before the robot gets them."""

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

KICK = 1e-6  # rad/s: so small that no limit hides its growth
REHEARSAL_TIME, REHEARSAL_TICKS = 1.0, 500  # whichever ends first
MIN_DELAY = 0.002  # s: no real loop has less, whatever its model says


class Rehearsal:
    """The estimator, the policy and the cancelled model error, in a loop with the model.

    Commands come at the controller's rate, and act after the model's delay. Nothing predicts
    across it, since prediction is only as good as the model. Nor does friction help, since it
    damps only a joint that is nearly still.
    """

    def __init__(self, robot: Robot, plant: Plant, structure: Structure, settings: Config) -> None:
        self._robot, self._rollout = robot, PolicyRollout(plant, structure)
        self._estimator = Estimator(robot, settings)

    def delay(self, parameters: np.ndarray) -> float:
        stated = parameters[self._robot.dynamics.parameters.span("loop_delay")].item()
        return max(stated, MIN_DELAY)

    def growth(self, block: np.ndarray, parameters: np.ndarray, settings: Config) -> Job[float]:
        """How much a kick grows under this block, from the first quarter of a run to the last."""
        parameters, delay = parameters.copy(), self.delay(parameters)
        delayed = yield from self._growth(block, parameters, settings, delay)
        if delay * settings.controller.rate >= 1:
            return delayed
        # A delay of part of a period blends two commands, and so can hide a chatter between them.
        return max(delayed, (yield from self._growth(block, parameters, settings, 0.0)))

    def _growth(
        self, block: np.ndarray, parameters: np.ndarray, settings: Config, delay: float
    ) -> Job[float]:
        calm = yield from self._run(block, parameters, settings, delay, 0.0)
        kicked = yield from self._run(block, parameters, settings, delay, KICK)
        with np.errstate(all="ignore"):
            quarters = np.array_split(np.linalg.norm(kicked - calm, axis=1), 4)
            growth = quarters[-1].max() / max(quarters[0].max(), KICK)
        return float(growth) if np.isfinite(growth) else math.inf

    def _run(
        self,
        block: np.ndarray,
        parameters: np.ndarray,
        settings: Config,
        delay: float,
        kick: float,
    ) -> Job[np.ndarray]:
        robot, rollout, estimator = self._robot, self._rollout, self._estimator
        inputs, model, nq, period = (
            rollout.inputs,
            rollout.model,
            robot.nq,
            1 / settings.controller.rate,
        )
        inputs.block[:], inputs.parameters[:], inputs.x[:] = block, parameters, block[: 2 * nq]
        inputs.x[nq:] += kick
        inputs.limit[:], inputs.late[0], rollout.memory[:] = np.inf, 1.0, 0.0
        # A policy with memory samples the state at its own step.
        every = max(round(model.dt.item() / period), 1) if len(inputs.memory) else 1
        ticks_a_plan = max(round(1 / (settings.mpc.rate * period)), 1)
        ticks_late, part_late = divmod(round(delay / period, 9), 1)
        # The block's effort holds the robot against the disturbance, which this model lacks.
        holding = slice(2 * nq, 2 * nq + robot.nu)
        gain = model.actuator_gain.copy()
        inputs.block[holding] += model.disturbance[robot.actuated] / gain
        model.dt[0], model.friction[:], model.loop_delay[0], model.disturbance[:] = period, 0, 0, 0
        effort = inputs.block[holding].copy()
        sent = deque([effort] * (int(ticks_late) + 2), maxlen=int(ticks_late) + 2)  # newest last
        estimator.retune(settings, timeout=2 * period)
        estimator.forget()
        estimator.parameters[:] = inputs.parameters[: len(estimator.parameters)]

        states = np.full((min(round(REHEARSAL_TIME / period), REHEARSAL_TICKS), 2 * nq), np.inf)
        for tick in range(len(states)):
            estimator.drive(sent[-1])
            estimator.update(tick * period, robot.joint_names, inputs.x[:nq], inputs.x[nq:])
            if tick % every == 0:
                inputs.sample[:], inputs.memory[:] = estimator.estimate.state, rollout.memory
            if tick % ticks_a_plan == 0:
                unknown = estimator.estimate.disturbance[robot.actuated]
                inputs.block[holding] = effort - unknown / gain
            rollout.run()
            sent.append(rollout.effort.copy())
            inputs.late_effort[:] = sent[1] + part_late * (sent[0] - sent[1])
            rollout.run()
            if not np.abs(rollout.ahead).max() < 1e9:
                break
            states[tick] = inputs.x[:] = rollout.ahead
            yield
        return states
