"""The state estimator: from joint states as drivers really send them, to state and disturbance."""

import math
from collections.abc import Sequence

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.config.sections.realtime import EstimatorSettings
from lqbr_control.estimation.joint_order import JointOrder
from lqbr_control.estimation.kalman import KalmanStep
from lqbr_control.estimation.predictor import Predictor
from lqbr_control.estimation.sensor_checks import MAX_POSITION
from lqbr_control.messages.estimate import Estimate, Sensor
from lqbr_control.models.corrections import MAX_DELAY
from lqbr_control.models.robot import Robot, per_joint

MAX_SURPRISE = 25.0  # innovations of five standard deviations, on average
SURPRISE_WEIGHT = 0.01  # of each reading in the running mean


def noise_levels(robot: Robot, settings: EstimatorSettings) -> dict[str, np.ndarray]:
    """The noise settings with one value per joint. Raises if one has the wrong length."""
    return {
        key: per_joint(f"estimator.{key}", getattr(settings, key), robot.joint_names)
        for key in ("position_noise", "velocity_noise", "acceleration_noise")
    }


class Estimator:
    """Turns joint state messages into an `Estimate` of the state and the disturbance effort.

    It runs the Kalman filter and the delay predictor, keeps track of when each joint was last seen,
    and restarts the filter after a gap. Call `drive` with each command, and `update` with each
    message. Whoever owns it writes the model's latest values into `parameters`.
    """

    def __init__(self, robot: Robot, settings: Config) -> None:
        self.robot = robot
        self.estimate = Estimate(robot)
        self.time = -math.inf  # the stamp of the last message that was used
        self.restarts = 0  # after the first start
        self.rejected = 0  # messages that were late, malformed, or held an unusable position
        self.surprise = 0.0  # the running mean of the worst joint's normalized innovation squared

        self._filter = KalmanStep(robot)
        self._predictor = Predictor(robot)
        inputs = self._filter.inputs
        self._order = JointOrder(robot.joint_names, inputs.position, inputs.velocity)
        self.parameters = inputs.parameters
        self._delay = robot.dynamics.parameters.views(self.parameters).loop_delay
        self._mean = self._filter.states.mean
        self._published_mean = self.estimate.fields.mean

        self._reports_resolution = "resolution" in self.estimate.layout
        self._sent = np.zeros(robot.nu)
        self._driven = False
        self._running = False
        self._wrong_velocities = 0.0  # how many `estimate.sensors` already names
        # When all joints last had a usable position in one message, and when each had one in any
        # other message. The usual message then costs the store of one number.
        self._all_seen_at = -math.inf
        self._seen_at = np.full(robot.nq, -math.inf)
        # The positions to restart from, and when each came.
        self._start_position = np.zeros(robot.nq)
        self._start_position_at = np.full(robot.nq, -math.inf)
        self.retune(settings)

    def retune(self, settings: Config, timeout: float | None = None) -> None:
        """Take new settings. `timeout` [s] replaces controller.state_timeout."""
        inputs = self._filter.inputs
        for key, values in noise_levels(self.robot, settings.estimator).items():
            getattr(inputs, key)[:] = values
        inputs.use_velocity[0] = settings.estimator.use_velocity
        inputs.disturbance_bandwidth[0] = settings.estimator.disturbance_bandwidth
        self._timeout = timeout or settings.controller.state_timeout
        self._filter_positions = settings.estimator.filter_positions

    def forget(self) -> None:
        """Restart at the next reading, and trust every sensor again."""
        self._filter.reset()
        self.time = -math.inf
        self._running = False

    @property
    def health(self) -> dict[str, bool | float | list[float]]:
        """`surprise` is near 1 if the noise settings are right, and large if the model is wrong."""
        position_deviation, velocity_deviation = self._filter.deviations()
        sensors_good = not self.estimate.sensors.any()
        return {
            "healthy": self._running and self.surprise < MAX_SURPRISE and sensors_good,
            "surprise": self.surprise,
            "rejected": self.rejected,
            "restarts": self.restarts,
            "delay": self._delay.item(),
            "position_deviation": position_deviation.tolist(),
            "velocity_deviation": velocity_deviation.tolist(),
        }

    def drive(self, applied: np.ndarray | None) -> None:
        """Set the effort sent since the last reading, or None if something else holds the robot."""
        if self._driven != (applied is not None):
            self._filter.inputs.driven[0] = self._driven = applied is not None
            self._predictor.forget()
        if applied is not None:
            self._sent[:] = applied

    def silent_joints(self, time: float) -> list[str]:
        """The joints that have had no usable position within the timeout."""
        fresh = self._is_fresh(
            self._last_seen() if self._running else self._start_position_at, time
        )
        return [name for name, ok in zip(self.robot.joint_names, fresh, strict=True) if not ok]

    def update(
        self,
        time: float,
        names: Sequence[str],
        positions: Sequence[float],
        velocities: Sequence[float] = (),
    ) -> bool:
        """Take one message, stamped `time`. Return whether `estimate` is new."""
        if len(positions) != len(names):
            self.rejected += 1
            return False
        if not self._order.write(names, positions, velocities):
            return False
        dt = time - self.time
        if -self._timeout <= dt < 0:  # a later message has overtaken it
            self.rejected += 1
            return False
        if not (self._running and 0 <= dt <= self._timeout):
            return self._gather_start(time)
        if dt == 0 and self._all_seen_at == time:  # a duplicate
            return False

        kalman = self._filter
        kalman.inputs.dt[0] = dt
        delay = min(self._delay.item(), MAX_DELAY) if self._driven else 0.0
        if delay > 0:
            self._predictor.record(self.time, time, self._sent)
            kalman.inputs.applied[:] = self._predictor.mean_effort(self.time - delay, time - delay)
        else:
            self._predictor.forget()
            kalman.inputs.applied[:] = self._sent
        kalman.run()
        checks = kalman.read_checks()
        if not checks.bounded:
            return self._gather_start(time)
        kalman.commit()

        self.time = time
        self._publish(delay)
        self.surprise += SURPRISE_WEIGHT * (checks.surprise - self.surprise)
        if checks.wrong_velocities != self._wrong_velocities:
            self._wrong_velocities = checks.wrong_velocities
            sensors = self.estimate.sensors
            np.maximum(sensors, Sensor.WRONG_VELOCITY * kalman.states.wrong_velocity, out=sensors)
        if checks.all_seen:
            self._all_seen_at = time
            return dt > 0
        return self._note_unseen(time, names) and dt > 0

    def _note_unseen(self, time: float, names: Sequence[str]) -> bool:
        """Follow up a message that lacked a usable position. Return whether to hand on `estimate`.

        A joint that has been unseen for the timeout is lost. The filter restarts from its next good
        reading, but only after a second timeout, so that the controller cannot overlook the loss.
        """
        inputs, outputs = self._filter.inputs, self._filter.outputs
        self._seen_at[outputs.seen > 0] = time
        if outputs.seen.sum() < len(set(names) & set(self.robot.joint_names)):
            self.rejected += 1
        ages = time - self._last_seen()
        lost = ages > self._timeout
        if not lost.any():
            return bool(outputs.seen.any())
        frozen = outputs.frozen > 0
        live = (outputs.present > 0) & ~frozen  # if such a joint is lost, its position has jumped
        cause = np.select([frozen, live], [Sensor.FROZEN, Sensor.JUMPED], Sensor.MISSING)
        newly_lost = lost & (inputs.lost == 0)
        self.estimate.sensors[newly_lost] = cause[newly_lost]
        inputs.lost[newly_lost] = 1.0
        self._keep_start_positions(live, time)
        can_restart = (time - self._start_position_at <= self._timeout).all()
        if ages.max() > 2 * self._timeout and can_restart:
            self._restart(time)
        return True

    def _publish(self, delay: float) -> None:
        """Fill `estimate`, and keep its position plus its residual equal to the reading."""
        estimate = self.estimate
        estimate.time = self.time
        self._published_mean[:] = self._mean
        estimate.residual[:] = self._filter.outputs.residual
        if self._reports_resolution:
            estimate.fields.resolution[:] = self._filter.states.resolution
        if delay > 0:
            predicted = self._predictor.predict(self._mean, self.parameters, self.time, delay)
            estimate.residual += estimate.position
            estimate.state[:] = predicted
            estimate.residual -= estimate.position
        if not self._filter_positions:
            estimate.position += estimate.residual
            estimate.residual[:] = 0.0

    def _gather_start(self, time: float) -> bool:
        """Stop the filter until every joint has a fresh position. Return whether it runs again."""
        if self._running:
            self.restarts += 1
        self._running = False
        self._all_seen_at = -math.inf
        self.time = time
        self._keep_start_positions(np.abs(self._filter.inputs.position) < MAX_POSITION, time)
        if self._is_fresh(self._start_position_at, time).all():
            self._restart(time)
        return self._running

    def _restart(self, time: float) -> None:
        if self._running:
            self.restarts += 1
        self._running = True
        self._filter.restart(self._start_position)
        self._predictor.forget()
        self._all_seen_at = -math.inf
        self._seen_at[:] = time
        self._start_position_at[:] = -math.inf
        self.estimate.sensors[:] = Sensor.WRONG_VELOCITY * self._filter.states.wrong_velocity
        self._publish(0.0)

    def _keep_start_positions(self, joints: np.ndarray, time: float) -> None:
        self._start_position[joints] = self._filter.inputs.position[joints]
        self._start_position_at[joints] = time

    def _last_seen(self) -> np.ndarray:
        return np.maximum(self._seen_at, self._all_seen_at)

    def _is_fresh(self, stamps: np.ndarray, time: float) -> np.ndarray:
        ages = time - stamps
        return (ages >= 0) & (ages <= self._timeout)
