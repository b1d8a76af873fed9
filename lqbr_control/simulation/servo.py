"""The simulated loop inside a position or velocity drive.

The effort u is held for a whole step h. It is therefore taken implicitly, at the step's end, or a
stiff servo would throw a light link:

    u = gain (setpoint - q - (lag + h) (v + h a)),      a = last a + inv(M) S (u - last u).

So all other forces are taken to be what they were in the last step, in any simulator.
"""

from typing import Any

import numpy as np

from lqbr_control.drives import ServoDrive
from lqbr_control.models.robot import Robot

# A gain that is not stated is that of a stiff industrial servo, which gives its motor's whole
# capacity at this deflection. If the lag is short, it is higher, for a damping ratio of a half.
TYPICAL_DEFLECTION = 0.02  # rad or m
TYPICAL_LAG = 0.02  # s
WINDUP_LIMIT = 1.5  # effort limits, at which a velocity drive's integrator stops


class SimulatedServo:
    """Turns commands into efforts (nu,), in steps of `step` [s]."""

    def __init__(self, robot: Robot, drive: ServoDrive, step: float) -> None:
        self._robot, self._drive, self._step = robot, drive, step
        self._setpoint: np.ndarray | None = None
        self._origin = np.zeros(robot.nu)  # the first setpoint
        self._effort = np.zeros(robot.nu)
        self._velocity = np.zeros(robot.nu)

    def set_parameters(self, model: np.ndarray, true: Any) -> None:
        """Take on a vector of the dynamics' parameters, of which `true` has named views."""
        robot, self._model = self._robot, model
        self._lag = np.where(true.servo_lag > 0, true.servo_lag, TYPICAL_LAG)
        inertia = np.diag(robot.mass_matrix(robot.home, model))[robot.actuated]
        well_damped = (self._lag + self._step) ** 2 / inertia
        typical = np.minimum(TYPICAL_DEFLECTION / robot.capacity, well_damped)
        self._gain = 1 / np.where(true.servo_compliance > 0, true.servo_compliance, typical)

    def effort(
        self,
        command: np.ndarray,
        state: tuple[np.ndarray, np.ndarray],
        gravity: np.ndarray | float,
        reversed_motors: np.ndarray,
    ) -> np.ndarray:
        """The effort for the next step, with the `gravity` that the drive adds by itself."""
        robot, h, driven = self._robot, self._step, self._robot.actuated
        limit, gain = robot.effort_limit, self._gain
        q, v = (values[driven] for values in state)
        if self._setpoint is None:  # It has been holding the robot where it is.
            (self._effort,) = robot.efforts(
                np.append(state[0], np.zeros(2 * robot.nq))[None], self._model
            )
            self._setpoint = self._origin = q + (self._effort - gravity) / gain
        self._setpoint = self._drive.setpoint(self._setpoint, command, h)
        # Its own loop is stable, so a reversed joint is one whose commands count the wrong way.
        aim = np.where(reversed_motors, 2 * self._origin - self._setpoint, self._setpoint)
        if self._drive.integrates:
            stretch, reach = aim - q - (self._lag + h) * v, WINDUP_LIMIT * limit / gain
            excess = stretch - np.clip(stretch, -reach, reach)
            self._setpoint = self._setpoint - np.where(reversed_motors, -excess, excess)

        mobility = np.linalg.inv(robot.mass_matrix(state[0], self._model))[np.ix_(driven, driven)]
        coasting = 2 * v - self._velocity - h * mobility @ self._effort  # v + h a, if u were 0
        damping = gain * (self._lag + h)
        explicit = gain * (aim - q) - damping * coasting + gravity
        effort = np.linalg.solve(np.eye(robot.nu) + h * damping[:, None] * mobility, explicit)
        self._effort, self._velocity = np.clip(effort, -limit, limit), v
        return self._effort
