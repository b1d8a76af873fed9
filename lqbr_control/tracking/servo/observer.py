"""Learns how a position or velocity drive follows its setpoint, with a Kalman filter per joint.

The servo's deflection, setpoint - q, is modelled as

    offset + lag v + compliance (u - u0) + delay d(setpoint)/dt,

where u is the effort that the model's motion takes, and u0 was that effort when the robot was
armed. The filter's state is (offset, lag, compliance). The offset is a random walk that takes up
what the model lacks, so it is the controller's integral action. Every vector is (nu,).
"""

from typing import NamedTuple

import casadi as ca
import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import clip
from lqbr_control.models.robot import Robot
from lqbr_control.models.settings import UncertainSettings
from lqbr_control.models.uncertainty import Uncertainty, with_servo_ranges

OFFSET, LAG, COMPLIANCE = range(3)
STATES = 3

INTEGRAL_BANDWIDTH = 5.0  # rad/s, unless the servo is too slow for that
MAX_LAG_PHASE = 0.4  # rad of phase that the lag and the delay may cost at that bandwidth
CORRELATION_TIME = 0.1  # s over which the model's errors are alike, and so count once
# The lag and the compliance change with the pose, by this fraction of their ranges per root second.
PARAMETER_WALK = 0.01
DEVIATIONS_PER_RANGE = 3.0


class ServoEstimate(NamedTuple):
    """The mean of the filter's state, or its standard deviation."""

    offset: ca.SX  # rad
    lag: ca.SX  # s
    compliance: ca.SX  # rad/(N m)


class ServoSignals(NamedTuple):
    """What one tick's deflection is to be explained by. The first two are low-passed like it."""

    velocity: ca.SX
    effort: ca.SX  # u - u0
    deviation: ca.SX  # rad: of the model's error in the deflection
    learns_offset: ca.SX
    learns_servo: ca.SX  # the lag and the compliance, which only a free motion teaches


class ServoObserver:
    """The filter, in the control law's kernel. Read `prior`, call `update`, and then `advance`."""

    def __init__(self, kernel: Recurrence, robot: Robot, drift: ca.SX, dt: ca.SX) -> None:
        """`drift` [rad/s] is the rate at which the offset is known to change."""
        self._kernel, self._dt = kernel, dt
        parameters, nu = robot.dynamics.parameters, robot.nu
        # The columns are the lag and the compliance.
        self._lowest = kernel.input("servo_lowest", nu, 2)
        self._highest = kernel.input("servo_highest", nu, 2)
        _, self.max_compliance = ca.horzsplit(self._highest)

        # The states hold the differences from the start, so that their reset is a fresh filter.
        zeros = ca.SX.zeros(nu)
        self._start = ca.horzcat(zeros, parameters["servo_lag"], parameters["servo_compliance"])
        mean = self._start + ca.reshape(kernel.state("servo_mean", STATES * nu), nu, STATES)
        mean[:, OFFSET] += dt * drift
        self.prior = ServoEstimate(*ca.horzsplit(mean))
        changes = ca.vertsplit(kernel.state("servo_covariances", STATES**2 * nu), STATES**2)
        self._covariances = [
            self._start_covariance(joint) + ca.reshape(change, STATES, STATES)
            for joint, change in enumerate(changes)
        ]
        variances = ca.horzcat(*map(ca.diag, self._covariances)).T
        self.deviation = ServoEstimate(*ca.horzsplit(ca.sqrt(ca.fmax(variances, 0))))
        total_lag = self.prior.lag + parameters["loop_delay"]
        self.bandwidth = ca.fmin(INTEGRAL_BANDWIDTH, MAX_LAG_PHASE / total_lag)  # of the offset

    def update(self, innovation: ca.SX, signals: ServoSignals) -> ServoEstimate:
        """Return the mean after a deflection that differed from `prior`'s by `innovation`."""
        dt, means = self._dt, []
        noise = signals.deviation**2 * CORRELATION_TIME / dt
        for j, P in enumerate(self._covariances):
            learns = ca.vertcat(signals.learns_offset[j], *[signals.learns_servo[j]] * 2)
            offset_gain = self.bandwidth[j] * dt  # which this process noise gives in steady state
            walk = PARAMETER_WALK**2 * dt * (self._highest - self._lowest)[j, :].T ** 2
            P = P + ca.diag(learns * ca.vertcat(noise[j] * offset_gain**2, walk))

            # What is not being learned keeps its mean. Joseph's form keeps P right for any gain.
            H = ca.horzcat(1, signals.learns_servo[j] * signals.velocity[j], signals.effort[j])
            gain = learns * (P @ H.T) / (H @ P @ H.T + noise[j])
            # P takes a while to follow a rise in the noise, but the integral action must not wait.
            gain[OFFSET] += signals.learns_offset[j] * ca.fmax(offset_gain - H @ gain, 0)
            kept = ca.SX.eye(STATES) - gain @ H
            P = kept @ P @ kept.T + noise[j] * gain @ gain.T
            self._covariances[j] = ca.tril2symm(ca.tril(P))
            means.append(ca.horzcat(*(field[j] for field in self.prior)) + gain.T * innovation[j])
        offset, *unbounded = ca.horzsplit(ca.vertcat(*means))
        lag, compliance = ca.horzsplit(clip(ca.horzcat(*unbounded), self._lowest, self._highest))
        # A range's end must not shift the deflection that was just fitted.
        return ServoEstimate(
            offset + (unbounded[-1] - compliance) * signals.effort, lag, compliance
        )

    def advance(self, mean: ServoEstimate, restarted: ca.SX) -> None:
        """Keep this mean. Where the offset was `restarted`, it is tied to nothing else any more."""
        self._kernel.advance("servo_mean", ca.vec(ca.horzcat(*mean) - self._start))
        changes = []
        for j, P in enumerate(self._covariances):
            untied = ca.diagcat(0, P[LAG:, LAG:])
            changes.append(ca.vec(ca.if_else(restarted[j], untied, P) - self._start_covariance(j)))
        self._kernel.advance("servo_covariances", ca.vertcat(*changes))

    def _start_covariance(self, joint: int) -> ca.SX:
        deviations = (self._highest - self._lowest)[joint, :].T / DEVIATIONS_PER_RANGE
        return ca.diag(ca.vertcat(0, deviations**2))


def servo_ranges(robot: Robot, config: Config) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest (lag, compliance) of each joint, each of shape (nu, 2)."""
    servo = UncertainSettings(
        servo_gain=config.uncertain.servo_gain, servo_lag=config.uncertain.servo_lag
    )
    ranges = with_servo_ranges(robot, servo)
    uncertainty = Uncertainty(robot, ranges)
    views = map(robot.dynamics.parameters.views, (uncertainty.lowest, uncertainty.highest))
    lowest, highest = (np.column_stack([end.servo_lag, end.servo_compliance]) for end in views)
    return lowest, highest
