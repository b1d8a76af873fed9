"""One step of the state estimator's Kalman filter, as one kernel. docs/estimation.md explains it.

The mean (q, v, d), where d is the disturbance effort, follows the full nonlinear model. The
covariance is kept per joint, over (q, v, b), where b = inv(M) d is the acceleration that the model
lacks. In those coordinates the joints barely couple within a tick, so the covariance's update
costs O(nq) operations, not O(nq^3).
"""

from typing import NamedTuple

import casadi as ca
import numpy as np

from lqbr_control.estimation.sensor_checks import MAX_VELOCITY, SensorReading, check_readings
from lqbr_control.kernels.layout import Layout
from lqbr_control.kernels.recurrence import CompiledRecurrence, Recurrence
from lqbr_control.models.dynamics import Dynamics
from lqbr_control.models.integrators import constant_acceleration
from lqbr_control.models.plant import difference
from lqbr_control.models.robot import Robot

# The rows of one joint's covariance and correction.
POSITION, VELOCITY, BIAS = range(3)
# That covariance is stored as its lower triangle, column by column.
COVARIANCE_LAYOUT = Layout(qq=1, vq=1, bq=1, vv=1, bv=1, bb=1)

OUTLIER_GATE = 8.0  # standard deviations of an innovation
# What is added to the variances of (q, v, b) once the velocities that were used prove wrong.
MISLED_VARIANCES = [1e-4, 1.0, 0.0]  # rad^2, (rad/s)^2, (rad/s^2)^2
RESTART_VELOCITY_VARIANCE = 1.0  # (rad/s)^2: so large that the next readings decide
DIVERGED = 1e12  # a sum of the mean's magnitudes that no working filter reaches


class FilterChecks(NamedTuple):
    """What the estimator reads after each step. A flag is 0 or 1."""

    bounded: float  # the mean has not diverged
    all_seen: float  # every joint's position was usable
    wrong_velocities: float  # the number of joints whose velocities have proved wrong
    surprise: float  # the worst joint's normalized innovation squared


class _Observation(NamedTuple):
    """The reading of one joint's position or velocity."""

    row: int  # POSITION or VELOCITY
    usable: ca.SX
    innovation: ca.SX  # the reading less the prediction, or 0 if it is not usable
    variance: ca.SX  # of the sensor's noise


class _Update(NamedTuple):
    """The result of one joint's measurement update."""

    correction: ca.SX  # (3,), to be added to the predicted (q, v, b)
    covariance: ca.SX  # (3, 3)
    surprise: ca.SX  # the sum of innovation^2 / variance over the readings that were used
    is_outlier: ca.SX


class KalmanStep(CompiledRecurrence):
    """The filter's prediction, sensor checks and measurement update, compiled together.

    Besides the readings and the settings, its inputs are `dt`, the time since the last reading;
    `applied` (nu,), the mean effort in that time; `driven`, whether that effort is known; and
    `lost` (nq,), the joints whose readings are to be ignored. The outputs `seen` and `residual`
    (nq,) say which positions were usable, and how far they lie from the new mean.
    """

    def __init__(self, robot: Robot) -> None:
        dynamics, nq = robot.dynamics, robot.nq
        kernel = Recurrence()
        dt = kernel.input("dt")
        driven = kernel.input("driven")
        tracked = 1 - kernel.input("lost", nq)
        bandwidth = kernel.input("disturbance_bandwidth")
        parameters = kernel.inputs.add("parameters", dynamics.parameters.values())
        mean_layout = Layout(position=nq, velocity=nq, disturbance=nq)
        mean = mean_layout.split(kernel.state("mean", mean_layout.size))
        q = mean.position

        # A weight that the model has just taken on must leave the disturbance, or it counts twice.
        disturbance = mean.disturbance + _gravity_change(kernel, dynamics, q, parameters)
        disturbance = ca.if_else(bandwidth > 0, disturbance, 0)

        # While something else holds the robot, the effort is unknown and the model says nothing. A
        # lost joint is taken to stand still, so that it cannot upset the others' estimates.
        a = dynamics.acceleration(q, mean.velocity, kernel.input("applied", robot.nu), dt)
        a = ca.if_else(driven * tracked, a, 0)
        v = tracked * mean.velocity
        predicted_q, predicted_v = constant_acceleration(q, v, a, dt)

        reading = SensorReading(
            position=kernel.input("position", nq),
            velocity=kernel.input("velocity", nq),
            position_noise=kernel.input("position_noise", nq),
            velocity_noise=kernel.input("velocity_noise", nq),
            dt=dt,
        )
        verdict = check_readings(kernel, reading, predicted_q, predicted_v, robot.wraps)
        seen = tracked * verdict.position_usable
        has_velocity = tracked * verdict.velocity_usable
        q_innovation = ca.if_else(seen, difference(reading.position, predicted_q, robot.wraps), 0)
        v_innovation = ca.if_else(has_velocity, reading.velocity - predicted_v, 0)

        covariances = _predicted_covariances(kernel, nq, dt, driven, bandwidth)
        was_outlier = kernel.state("outlier", nq)
        updates = []
        for j, covariance in enumerate(covariances):
            covariance += verdict.misled[j] * ca.diag(MISLED_VARIANCES)
            observations = [
                _Observation(POSITION, seen[j], q_innovation[j], reading.position_noise[j] ** 2),
                _Observation(
                    VELOCITY, has_velocity[j], v_innovation[j], reading.velocity_noise[j] ** 2
                ),
            ]
            updates.append(_measurement_update(covariance, observations, was_outlier[j]))
        corrections = ca.vertcat(*(update.correction.T for update in updates))  # (nq, 3)

        learned = dynamics.implicit_mass(q, v, dt) @ corrections[:, BIAS]
        next_mean = ca.vertcat(
            predicted_q + corrections[:, POSITION],
            predicted_v + corrections[:, VELOCITY],
            ca.if_else(driven, disturbance + learned, 0),
        )
        kernel.advance("mean", next_mean)
        triangles = (ca.tril(update.covariance).nz[:] for update in updates)
        kernel.advance("covariances", ca.vertcat(*triangles))
        kernel.advance("outlier", ca.vertcat(*(update.is_outlier for update in updates)))
        kernel.output("seen", seen)
        kernel.output("residual", seen * (q_innovation - corrections[:, POSITION]))
        kernel.output_record(
            FilterChecks(
                bounded=ca.sum1(ca.fabs(next_mean)) < DIVERGED,
                all_seen=ca.mmin(seen),
                wrong_velocities=ca.sum1(kernel.next_states["wrong_velocity"]),
                surprise=ca.mmax(ca.vertcat(*(update.surprise for update in updates))),
            )
        )
        model = dynamics.with_disturbance(parameters, disturbance)
        super().__init__("estimator", kernel, [dynamics.parameters.symbol], [model])
        self.read_checks = self.reader(FilterChecks)
        self._mean = mean_layout.views(self.states.mean)
        self._covariances = COVARIANCE_LAYOUT.views(self.states.covariances.reshape(nq, -1))

    def restart(self, position: np.ndarray) -> None:
        """Start from this position, and forget all but what was learned about the sensors."""
        inputs, states = self.inputs, self.states
        wrong_velocity = states.wrong_velocity.copy()
        resolution = states.resolution.copy()
        self.reset()
        states.wrong_velocity[:] = wrong_velocity
        states.resolution[:] = resolution
        states.last_position[:] = states.last_reading[:] = position
        states.last_parameters[:] = inputs.parameters
        inputs.lost[:] = 0.0
        self.outputs.residual[:] = 0.0
        has_velocity = (abs(inputs.velocity) < MAX_VELOCITY) & (wrong_velocity == 0)
        self._mean.position[:] = position
        self._mean.velocity[:] = np.where(has_velocity, inputs.velocity, 0.0) * inputs.use_velocity
        self._covariances.qq[:] = inputs.position_noise[:, None] ** 2
        self._covariances.vv[:] = RESTART_VELOCITY_VARIANCE

    def deviations(self) -> tuple[np.ndarray, np.ndarray]:
        """The standard deviations of the positions and of the velocities, each of shape (nq,)."""
        covariances = self._covariances
        return np.sqrt(abs(covariances.qq)).ravel(), np.sqrt(abs(covariances.vv)).ravel()


def _gravity_change(kernel: Recurrence, dynamics: Dynamics, q: ca.SX, parameters: ca.SX) -> ca.SX:
    """g(q) with these parameters, less g(q) with those of the last tick."""
    last_parameters = kernel.state("last_parameters", parameters.numel())
    kernel.advance("last_parameters", parameters)
    gravity = dynamics.gravity_torque(q)
    before = dynamics.with_parameters(gravity, last_parameters)
    return dynamics.with_parameters(gravity, parameters) - before


def _predicted_covariances(
    kernel: Recurrence, nq: int, dt: ca.SX, driven: ca.SX, bandwidth: ca.SX
) -> list[ca.SX]:
    """F P F' + Q for each joint, over (q, v, b).

    Q is that of a white acceleration, and of a random walk of b whose strength makes `bandwidth`
    the filter's slow pole.
    """
    F = ca.blockcat([[1, dt, dt**2 / 2], [0, 1, dt], [0, 0, driven]])
    unit_Q = ca.diagcat(ca.blockcat([[dt**2 / 3, dt / 2], [dt / 2, 1]]), driven * bandwidth**2)
    strength = kernel.input("acceleration_noise", nq) ** 2 * dt
    size = COVARIANCE_LAYOUT.size
    predicted = []
    for j, triangle in enumerate(ca.vertsplit(kernel.state("covariances", size * nq), size)):
        P = ca.tril2symm(ca.SX(ca.Sparsity.lower(3), triangle))
        predicted.append(F @ P @ F.T + strength[j] * unit_Q)
    return predicted


def _measurement_update(P: ca.SX, observations: list[_Observation], was_outlier: ca.SX) -> _Update:
    """Update one joint with each observation in turn, which takes no matrix inverse.

    The first outlier is left out, as a glitch. A second in a row is believed.
    """
    is_outlier = ca.SX(0)
    for row, _, innovation, noise_variance in observations:
        gate = OUTLIER_GATE**2 * (P[row, row] + noise_variance)
        is_outlier = ca.fmax(is_outlier, innovation**2 > gate)
    believed = 1 - is_outlier * (1 - was_outlier)
    correction = ca.SX.zeros(3)
    surprise = ca.SX(0)
    for row, usable, innovation, noise_variance in observations:
        used = usable * believed
        variance = P[row, row] + noise_variance
        gain = used * P[:, row] / variance
        remaining = used * (innovation - correction[row])
        correction += gain * remaining
        P -= gain @ P[row, :]
        surprise += remaining**2 / variance
    return _Update(correction, P, surprise, is_outlier)
