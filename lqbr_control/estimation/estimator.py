"""Joint readings in, as drivers really send them; the state and the unknown torque out."""

import math
from collections.abc import Sequence

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.config.sections.realtime import EstimatorSettings
from lqbr_control.estimation.kalman import KalmanStep
from lqbr_control.estimation.predictor import Predictor
from lqbr_control.estimation.sensor_checks import LARGEST_POSITION
from lqbr_control.messages.estimate import Estimate, Sensor
from lqbr_control.models.corrections import MAX_DELAY
from lqbr_control.models.robot import Robot, per_joint

MAX_LAYOUTS = 32
MAX_SURPRISE = 25.0  # innovations of five deviations, on average


def noise_levels(robot: Robot, settings: EstimatorSettings) -> dict[str, np.ndarray]:
    return {
        key: per_joint(f"estimator.{key}", getattr(settings, key), robot.joint_names)
        for key in ("position_noise", "velocity_noise", "acceleration_noise")
    }


class Estimator:
    """The Kalman filter, with the bookkeeping of which joint was last seen when."""

    def __init__(self, robot: Robot, settings: Config) -> None:
        self.robot, self._filter = robot, KalmanStep(robot)
        inputs = self._filter.inputs
        self.parameters = inputs.parameters  # of the model; the owner keeps them up to date
        self.estimate = Estimate(robot)
        self._mean, self._published = (
            self._filter.states.mean,
            self.estimate.field("position", "disturbance"),
        )
        self._wrong_velocities = 0.0  # how many `estimate.sensors` names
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
        # The positions to start afresh from, and when each came.
        self._first, self._offered = np.zeros(robot.nq), np.full(robot.nq, -math.inf)
        self._layouts: dict[tuple[str, ...], tuple[np.ndarray, np.ndarray] | None] = {}
        self.retune(settings)

    def retune(self, settings: Config, timeout: float | None = None) -> None:
        """`timeout` [s] replaces controller.state_timeout."""
        own, inputs = settings.estimator, self._filter.inputs
        for key, values in noise_levels(self.robot, own).items():
            getattr(inputs, key)[:] = values
        inputs.use_velocity[0] = own.use_velocity
        inputs.disturbance_bandwidth[0] = own.disturbance_bandwidth
        self._timeout = timeout or settings.controller.state_timeout
        self._filters = own.filter_positions

    def forget(self) -> None:
        """Start afresh at the next reading, with no doubt of any sensor."""
        self._filter.reset()
        self.time, self._running = -math.inf, False

    @property
    def health(self) -> dict[str, bool | float | list[float]]:
        """`surprise` is near 1 if the noise settings are right, and large if the model is wrong."""
        position, velocity = self._filter.deviations()
        return {
            "healthy": self._running
            and self.surprise < MAX_SURPRISE
            and not self.estimate.sensors.any(),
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
        ages = time - (np.maximum(self._seen, self._all_seen) if self._running else self._offered)
        fresh = (ages >= 0) & (ages <= self._timeout)
        return [name for name, ok in zip(self.robot.joint_names, fresh, strict=True) if not ok]

    def update(
        self,
        time: float,
        names: Sequence[str],
        positions: Sequence[float],
        velocities: Sequence[float] = (),
    ) -> bool:
        """Take one message. Return whether `estimate` is new."""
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
        sane, all_seen, wrong_velocities, surprise = step.outputs.checks.tolist()
        if not sane:
            return self._start(time)
        step.commit()
        self.time = time
        self._publish(delay)
        self.surprise += 0.01 * (surprise - self.surprise)
        if wrong_velocities != self._wrong_velocities:
            self._wrong_velocities, sensors = wrong_velocities, self.estimate.sensors
            np.maximum(sensors, Sensor.WRONG_VELOCITY * step.states.wrong_velocity, out=sensors)
        if all_seen:
            self._all_seen = time
            return dt > 0
        return self._note_unseen(time, names) and dt > 0

    def _note_unseen(self, time: float, names: Sequence[str]) -> bool:
        """After a message that lacked some joint: whether the estimate is worth handing on.

        A joint that has been unseen for the timeout is lost. The filter starts afresh from its
        next good reading, but only after as long again, so that the controller cannot miss it.
        """
        inputs, outputs = self._filter.inputs, self._filter.outputs
        self._seen[outputs.seen > 0] = time
        self.rejected += outputs.seen.sum() < len(set(names) & set(self.robot.joint_names))
        ages = time - np.maximum(self._seen, self._all_seen)
        lost, good = ages > self._timeout, (outputs.given > 0) & (outputs.frozen == 0)
        if not lost.any():
            return bool(outputs.seen.any())
        cause = np.select(
            [outputs.frozen > 0, good], [Sensor.FROZEN, Sensor.JUMPED], Sensor.MISSING
        )
        new = lost & (inputs.lost == 0)
        self.estimate.sensors[new], inputs.lost[new] = cause[new], 1.0
        self._first[good], self._offered[good] = inputs.position[good], time
        if ages.max() > 2 * self._timeout and (time - self._offered <= self._timeout).all():
            return self._restart(time)
        return True

    def _publish(self, delay: float) -> None:
        estimate = self.estimate
        estimate.time = self.time
        self._published[:], estimate.residual[:] = self._mean, self._filter.outputs.residual
        if delay > 0:
            estimate.residual += estimate.position
            estimate.state[:] = self._predictor.ahead(self._mean, self.parameters, self.time, delay)
            estimate.residual -= estimate.position
        if not self._filters:
            estimate.position += estimate.residual
            estimate.residual[:] = 0.0

    def _start(self, time: float) -> bool:
        """Gather a position of every joint, and begin from there."""
        inputs = self._filter.inputs
        good = np.abs(inputs.position) < LARGEST_POSITION
        self.restarts += self._running
        self._running, self._all_seen, self.time = False, -math.inf, time
        self._first[good], self._offered[good] = inputs.position[good], time
        ages = time - self._offered
        return bool(((ages >= 0) & (ages <= self._timeout)).all()) and self._restart(time)

    def _restart(self, time: float) -> bool:
        self.restarts += self._running
        self._filter.restart(self._first)
        self._running, self._all_seen = True, -math.inf
        self._seen[:], self._offered[:] = time, -math.inf
        self.estimate.sensors[:] = Sensor.WRONG_VELOCITY * self._filter.states.wrong_velocity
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
            if len(self._layouts) >= MAX_LAYOUTS:
                self._layouts.clear()
            pairs = [
                (i, names.index(n)) for i, n in enumerate(self.robot.joint_names) if n in names
            ]
            self._layouts[names] = tuple(np.transpose(pairs)) if pairs else None
        return self._layouts[names]
