"""Joint readings in, as drivers really send them; the state and the unknown torque out."""

import math
from collections.abc import Sequence

import numpy as np

from lqbr_control.control.kalman import KalmanStep
from lqbr_control.control.predictor import Predictor
from lqbr_control.control.settings import ControlSettings
from lqbr_control.models.loading import MAX_DELAY
from lqbr_control.models.robot import Robot, per_joint

MOST_LAYOUTS = 32
LARGEST_POSITION = 1e9
MOST_SURPRISE = 25.0  # innovations of five deviations, on average


class Estimator:
    def __init__(self, robot: Robot, settings: ControlSettings) -> None:
        self.robot, self._filter = robot, KalmanStep(robot)
        inputs = self._filter.inputs
        self.parameters = inputs.parameters  # of the model; the owner keeps them up to date
        # q, v and the unknown torque, for the moment at which a command sent now will act.
        self.estimate = np.zeros(3 * robot.nq)
        self.residual = np.zeros(robot.nq)  # the measured positions less the estimate's
        self._belief = inputs.belief[: 3 * robot.nq]
        self._predictor = Predictor(robot)
        self._delay = self.parameters[robot.dynamics.parameters.span("loop_delay")]
        self._sent, self._driven = np.zeros(robot.nu), False
        self.restarts = 0  # after the first start
        self.time = -math.inf
        self.rejected = 0  # messages that were late, or held an unusable position
        self.surprise = 0.0  # mean of the worst joint's squared innovation, in variances
        self._running = False
        self._all_seen = -math.inf
        self._seen = np.full(robot.nq, -math.inf)  # when each joint last had a good reading
        self._first = np.full(robot.nq, math.nan)
        self._layouts: dict[tuple[str, ...], tuple[np.ndarray, np.ndarray] | None] = {}
        self.retune(settings)

    def retune(self, settings: ControlSettings) -> None:
        own, inputs = settings.estimator, self._filter.inputs
        noises = {
            key: per_joint(f"estimator.{key}", getattr(own, key), self.robot.joint_names)
            for key in ("position_noise", "velocity_noise", "acceleration_noise")
        }
        for key, values in noises.items():
            getattr(inputs, key)[:] = values
        inputs.use_velocity[0] = own.use_velocity
        inputs.disturbance_bandwidth[0] = own.disturbance_bandwidth
        self._timeout, self._filters = settings.controller.state_timeout, own.filter_positions

    @property
    def health(self) -> dict[str, bool | float | list[float]]:
        """`surprise` is near 1 if the noise settings are right, and large if the model is wrong."""
        position, velocity = self._filter.deviations()
        return {
            "healthy": self._running and self.surprise < MOST_SURPRISE,
            "surprise": self.surprise,
            "rejected": int(self.rejected),
            "restarts": self.restarts,
            "delay": self._delay.item(),
            "position_deviation": position.tolist(),
            "velocity_deviation": velocity.tolist(),
        }

    def drive(self, applied: np.ndarray | None) -> None:
        """Set the torque sent since the last reading, or None if another holds the robot."""
        if self._driven != (applied is not None):
            self._filter.inputs.driven[0] = self._driven = applied is not None
            self._predictor.forget()
        if applied is not None:
            self._sent[:] = applied

    def silent_joints(self, time: float) -> list[str]:
        ages = time - np.maximum(self._seen, self._all_seen)
        fresh = (ages >= 0) & (ages <= self._timeout)
        return [name for name, ok in zip(self.robot.joint_names, fresh, strict=True) if not ok]

    def update(
        self,
        time: float,
        names: Sequence[str],
        positions: Sequence[float],
        velocities: Sequence[float] = (),
    ) -> bool:
        """Take one message. Return whether `estimate` is new, and fresh for every joint."""
        if not self._read(names, positions, velocities):
            return False
        step, dt = self._filter, time - self.time
        if -self._timeout <= dt < 0:  # overtaken on the way
            self.rejected += 1
            return False
        if not (self._running and 0 <= dt <= self._timeout):
            return self._start(time)
        if dt == 0 and self._all_seen == time:
            return False
        step.inputs.dt[0] = dt
        delay = min(self._delay.item(), MAX_DELAY) if self._driven else 0.0
        if delay > 0:
            self._predictor.record(self.time, time, self._sent)
            step.inputs.applied[:] = self._predictor.mean_effort(self.time - delay, time - delay)
        else:
            self._predictor.forget()
            step.inputs.applied[:] = self._sent
        step.run()
        sane, all_seen, surprise = step.checks.tolist()
        if not sane:
            return self._start(time)
        step.inputs.belief[:] = step.belief
        self.time = time
        self._publish(delay)
        self.surprise += 0.01 * (surprise - self.surprise)
        if all_seen:
            self._all_seen = time
            return dt > 0
        self._seen[step.seen > 0] = time
        self.rejected += step.seen.sum() < len(set(names) & set(self.robot.joint_names))
        if self.silent_joints(time):
            self._running = False
        return self._running and dt > 0 and bool(step.seen.any())

    def _publish(self, delay: float) -> None:
        nq = len(self.residual)
        self.estimate[:], self.residual[:] = self._belief, self._filter.residual
        if delay > 0:
            self.estimate[: 2 * nq] = self._predictor.ahead(
                self._belief, self.parameters, self.time, delay
            )
            self.residual += self._belief[:nq] - self.estimate[:nq]
        if not self._filters:
            self.estimate[:nq] += self.residual
            self.residual[:] = 0.0

    def _start(self, time: float) -> bool:
        """Gather a position of every joint, and begin from there."""
        inputs = self._filter.inputs
        good = np.abs(inputs.position) < LARGEST_POSITION
        self.restarts += self._running
        self._running, self._all_seen, self.time = False, -math.inf, time
        self._first[good], self._seen[good] = inputs.position[good], time
        if self.silent_joints(time) or np.isnan(self._first).any():
            return False
        self._filter.restart(self._first, inputs.velocity * inputs.use_velocity)
        self._first[:], self._running = math.nan, True
        self._predictor.forget()
        self._publish(0.0)
        return True

    def _read(
        self, names: Sequence[str], positions: Sequence[float], velocities: Sequence[float]
    ) -> bool:
        """Put the readings in model order, with NaN for those that are missing."""
        inputs, count = self._filter.inputs, len(names)
        if len(positions) != count:
            self.rejected += 1
            return False
        if names == self.robot.joint_names:
            inputs.position[:] = positions
            inputs.velocity[:] = velocities if len(velocities) == count else math.nan
            return True
        if (layout := self._layout(tuple(names))) is None:
            return False
        ours, theirs = layout
        inputs.position[:] = inputs.velocity[:] = math.nan
        inputs.position[ours] = np.asarray(positions)[theirs]
        if len(velocities) == count:
            inputs.velocity[ours] = np.asarray(velocities)[theirs]
        return True

    def _layout(self, names: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray] | None:
        if names not in self._layouts:
            if len(self._layouts) >= MOST_LAYOUTS:
                self._layouts.clear()
            pairs = [
                (i, names.index(n)) for i, n in enumerate(self.robot.joint_names) if n in names
            ]
            self._layouts[names] = tuple(np.transpose(pairs)) if pairs else None
        return self._layouts[names]
