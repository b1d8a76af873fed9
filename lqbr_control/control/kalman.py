"""One step of the estimator's Kalman filter, as one kernel.

The mean (q, v, unknown torque d) follows the full nonlinear model. The covariance is kept a joint
at a time over (q, v, b), where b = inv(M) d is the acceleration that the model misses: in those
coordinates the joints barely couple within a tick, so a step costs O(joints), not O(joints^3).
"""

import casadi as ca
import numpy as np

from lqbr_control.kernels.function import CompiledFunction
from lqbr_control.kernels.inputs import Inputs
from lqbr_control.models.plant import difference
from lqbr_control.models.robot import Robot

# A reading this far from the prediction is no motion of a robot.
ABSURD_POSITION, ABSURD_VELOCITY = 0.5, 100.0


class KalmanStep:
    """Write into `inputs`, call `run`, and copy `belief` back into `inputs.belief`.

    A reading that is NaN or absurd is left out. A belief is (q, v, d, each joint's covariance,
    the parameters that d goes with).
    """

    def __init__(self, robot: Robot) -> None:
        d, nq, inputs = robot.dynamics, robot.nq, Inputs()

        def add(name: str, *shape: int) -> ca.SX:
            return inputs.add(name, np.zeros(shape))

        belief, dt, driven = add("belief", 9 * nq + len(d.parameters)), add("dt"), add("driven")
        q, v, learned = ca.vertsplit(belief[: 3 * nq], nq)
        model = inputs.add("parameters", d.parameters.values())
        # A weight that the model has just taken on must leave the unknown torque, or count twice.
        weight = d.tree.inverse_dynamics(q, ca.SX.zeros(nq), ca.SX.zeros(nq), robot.gravity)
        new, old = (
            ca.substitute(weight, d.parameters.symbol, p) for p in (model, belief[9 * nq :])
        )
        bandwidth = add("disturbance_bandwidth")
        unknown = ca.if_else(bandwidth > 0, learned + (new - old), 0)
        # While another holds the robot its torque is unknown, and the model says nothing.
        a = ca.if_else(driven, d.acceleration(q, v, add("applied", robot.nu), dt), 0)
        ahead_q, ahead_v = q + dt * (v + dt / 2 * a), v + dt * a
        misses = [
            difference(add("position", nq), ahead_q, robot.wraps),
            add("velocity", nq) - ahead_v,
        ]
        seen = [ca.fabs(misses[0]) < ABSURD_POSITION, ca.fabs(misses[1]) < ABSURD_VELOCITY]
        seen[1] *= seen[0] * add("use_velocity")
        noises = add("position_noise", nq), add("velocity_noise", nq)
        process = add("acceleration_noise", nq) ** 2

        transition = ca.blockcat([[1, dt, dt**2 / 2], [0, 1, dt], [0, 0, driven]])
        corrections, covariances, surprise = ca.SX(nq, 3), [], ca.SX(nq, 1)
        for j in range(nq):
            stored = belief[3 * nq + 6 * j : 3 * nq + 6 * j + 6]
            covariance = ca.tril2symm(ca.SX(ca.Sparsity.lower(3), stored))
            # White acceleration, and a walk of b that makes `bandwidth` the filter's slow pole.
            drift = ca.diagcat(
                ca.blockcat([[dt**2 / 3, dt / 2], [dt / 2, 1]]), driven * bandwidth**2
            )
            covariance = transition @ covariance @ transition.T + process[j] * dt * drift
            correction = ca.SX.zeros(3)
            for i in (0, 1):
                variance = covariance[i, i] + noises[i][j] ** 2
                gain = seen[i][j] * covariance[:, i] / variance
                innovation = ca.if_else(seen[i][j], misses[i][j] - correction[i], 0)
                correction += gain * innovation
                covariance -= gain @ covariance[i, :]
                surprise[j] += innovation**2 / variance
            corrections[j, :] = correction.T
            covariances.append(ca.tril(covariance).nz[:])
        unknown_next = ca.if_else(
            driven, unknown + d.implicit_mass(q, v, dt) @ corrections[:, 2], 0
        )
        mean = ca.vertcat(ahead_q + corrections[:, 0], ahead_v + corrections[:, 1], unknown_next)
        sane = ca.sum1(ca.fabs(mean)) < 1e12
        checks = ca.vertcat(sane, ca.mmin(seen[0]), ca.mmax(surprise))
        parameters = d.with_disturbance(model, unknown)
        position = mean[:nq]
        residual = ca.if_else(seen[0], misses[0] + ahead_q - position, 0)
        outputs = ca.substitute(
            [ca.vertcat(mean, *covariances, model), seen[0], checks, residual],
            [d.parameters.symbol],
            [parameters],
        )
        function = CompiledFunction("estimator", [inputs.symbol], ca.cse(outputs))
        function.inputs[0][:] = inputs.values()
        self.inputs, self.run = inputs.views(function.inputs[0]), function.run
        # checks: whether the belief is sane, whether every joint was seen, and the largest
        # squared innovation over its variance. residual: the readings less the belief's positions.
        self.belief, self.seen, self.checks, self.residual = function.outputs

    def restart(self, position: np.ndarray, velocity: np.ndarray) -> None:
        """Believe this reading, with a velocity that is unsure enough to be relearned at once."""
        inputs, nq = self.inputs, len(position)
        inputs.belief[:] = 0.0
        inputs.belief[:nq] = position
        inputs.belief[nq : 2 * nq] = np.where(abs(velocity) < ABSURD_VELOCITY, velocity, 0.0)
        inputs.belief[9 * nq :], self.residual[:] = inputs.parameters, 0.0
        covariances = inputs.belief[3 * nq : 9 * nq].reshape(nq, 6)  # lower triangles, by columns
        covariances[:, 0], covariances[:, 3] = inputs.position_noise**2, 1.0

    def deviations(self) -> np.ndarray:
        """The standard deviations of the positions above those of the velocities."""
        nq = len(self.seen)
        return np.sqrt(np.abs(self.inputs.belief[3 * nq : 9 * nq].reshape(nq, 6).T[[0, 3]]))
