"""One step of the estimator's Kalman filter, as one kernel.

The mean (q, v, unknown torque d) follows the full nonlinear model. The covariance is kept a joint
at a time over (q, v, b), where b = inv(M) d is the acceleration that the model misses: in those
coordinates the joints barely couple within a tick, so a step costs O(joints), not O(joints^3).
"""

import casadi as ca
import numpy as np

from lqbr_control.estimation.sensor_checks import LARGEST_VELOCITY, Reading, check_readings
from lqbr_control.kernels.recurrence import CompiledRecurrence, Recurrence
from lqbr_control.models.integrators import constant_acceleration
from lqbr_control.models.plant import difference
from lqbr_control.models.robot import Robot

OUTLIER = 8.0  # deviations. The first such reading is left out; a second in a row is believed.
MISLED_VARIANCES = [1e-4, 1.0, 0.0]  # of (q, v, b), after wrong velocities were believed
# A covariance is stored as its lower triangle, by columns.
COVARIANCE_SIZE, POSITION_VARIANCE, VELOCITY_VARIANCE = 6, 0, 3


class KalmanStep(CompiledRecurrence):
    """The filter and its sensor checks. The state `mean` is (q, v, d).

    `outputs.checks` holds whether the mean is sane, whether every position was usable, how many
    velocities are wrong, and the largest squared innovation over its variance.
    """

    def __init__(self, robot: Robot) -> None:
        d, nq, kernel = robot.dynamics, robot.nq, Recurrence()
        dt, driven, lost = kernel.input("dt"), kernel.input("driven"), kernel.input("lost", nq)
        q, v, learned = ca.vertsplit(kernel.state("mean", 3 * nq), nq)
        model = kernel.inputs.add("parameters", d.parameters.values())
        # A weight that the model has just taken on must leave the unknown torque, or count twice.
        weight = d.gravity_torque(q)
        new, old = (
            d.with_parameters(weight, parameters)
            for parameters in (kernel.advance("model", model), kernel.state("model", model.numel()))
        )
        bandwidth = kernel.input("disturbance_bandwidth")
        unknown = ca.if_else(bandwidth > 0, learned + (new - old), 0)

        # While another holds the robot its torque is unknown, and the model says nothing. A joint
        # whose readings are lost is taken to stand, so that it cannot upset the others' estimates.
        a = d.acceleration(q, v, kernel.input("applied", robot.nu), dt)
        a, v = ca.if_else(driven * (1 - lost), a, 0), (1 - lost) * v
        ahead_q, ahead_v = constant_acceleration(q, v, a, dt)

        noises = kernel.input("position_noise", nq), kernel.input("velocity_noise", nq)
        reading = Reading(kernel.input("position", nq), kernel.input("velocity", nq), noises[0], dt)
        checked = check_readings(kernel, reading, (ahead_q, ahead_v), robot.wraps)
        usable = (1 - lost) * checked.position, (1 - lost) * checked.velocity
        errors = difference(reading.position, ahead_q, robot.wraps), reading.velocity - ahead_v
        innovations = [ca.if_else(ok, error, 0) for ok, error in zip(usable, errors, strict=True)]

        transition = ca.blockcat([[1, dt, dt**2 / 2], [0, 1, dt], [0, 0, driven]])
        # White acceleration, and a walk of b that makes `bandwidth` the filter's slow pole.
        drift = ca.diagcat(ca.blockcat([[dt**2 / 3, dt / 2], [dt / 2, 1]]), driven * bandwidth**2)
        process = kernel.input("acceleration_noise", nq) ** 2 * dt
        stored = ca.vertsplit(kernel.state("covariances", COVARIANCE_SIZE * nq), COVARIANCE_SIZE)
        was_outlier, outlier = kernel.state("outlier", nq), ca.SX(nq, 1)
        corrections, covariances, surprise = ca.SX(nq, 3), [], ca.SX(nq, 1)
        for j in range(nq):
            covariance = ca.tril2symm(ca.SX(ca.Sparsity.lower(3), stored[j]))
            covariance = transition @ covariance @ transition.T + process[j] * drift
            covariance += checked.misled[j] * ca.diag(MISLED_VARIANCES)
            for i in (0, 1):
                allowed = OUTLIER**2 * (covariance[i, i] + noises[i][j] ** 2)
                outlier[j] = ca.fmax(outlier[j], innovations[i][j] ** 2 > allowed)
            correction = ca.SX.zeros(3)
            for i in (0, 1):
                used = usable[i][j] * (1 - outlier[j] * (1 - was_outlier[j]))
                variance = covariance[i, i] + noises[i][j] ** 2
                gain = used * covariance[:, i] / variance
                innovation = used * (innovations[i][j] - correction[i])
                correction += gain * innovation
                covariance -= gain @ covariance[i, :]
                surprise[j] += innovation**2 / variance
            corrections[j, :] = correction.T
            covariances.append(ca.tril(covariance).nz[:])

        learning = d.implicit_mass(q, v, dt) @ corrections[:, 2]
        position, velocity = ahead_q + corrections[:, 0], ahead_v + corrections[:, 1]
        mean = ca.vertcat(position, velocity, ca.if_else(driven, unknown + learning, 0))
        kernel.advance("mean", mean)
        kernel.advance("covariances", ca.vertcat(*covariances))
        kernel.advance("outlier", outlier)
        kernel.output("seen", usable[0])
        kernel.output("residual", usable[0] * (innovations[0] - corrections[:, 0]))
        sane, wrong = ca.sum1(ca.fabs(mean)) < 1e12, ca.sum1(kernel.next_states["wrong_velocity"])
        kernel.output("checks", ca.vertcat(sane, ca.mmin(usable[0]), wrong, ca.mmax(surprise)))
        parameters = d.with_disturbance(model, unknown)
        super().__init__("estimator", kernel, [d.parameters.symbol], [parameters])

    def restart(self, position: np.ndarray) -> None:
        """Believe this position, with a velocity that is unsure enough to be relearned at once."""
        inputs, states, nq = self.inputs, self.states, len(position)
        learned = states.wrong_velocity.copy(), states.count.copy()
        self.reset()
        states.wrong_velocity[:], states.count[:] = learned
        usable = (abs(inputs.velocity) < LARGEST_VELOCITY) & (states.wrong_velocity == 0)
        states.mean[:nq] = states.last_position[:] = position
        states.mean[nq : 2 * nq] = np.where(usable, inputs.velocity, 0.0) * inputs.use_velocity
        states.model[:], self.outputs.residual[:], inputs.lost[:] = inputs.parameters, 0.0, 0.0
        states.covariances[POSITION_VARIANCE::COVARIANCE_SIZE] = inputs.position_noise**2
        states.covariances[VELOCITY_VARIANCE::COVARIANCE_SIZE] = 1.0

    def deviations(self) -> np.ndarray:
        """The standard deviations of the positions above those of the velocities."""
        covariances = self.states.covariances.reshape(-1, COVARIANCE_SIZE)
        return np.sqrt(np.abs(covariances.T[[POSITION_VARIANCE, VELOCITY_VARIANCE]]))
