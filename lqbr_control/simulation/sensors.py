"""Turns a simulated robot's true state into what its encoders send."""

import numpy as np

from lqbr_control.config.sections.simulation import SimulationSettings
from lqbr_control.messages.reading import JointReading
from lqbr_control.models.robot import Robot, per_joint

JUMP = 0.2  # rad or m, as when an encoder slips


class Sensors:
    """A simulated robot's encoders, with their noise, resolution, lost messages and faults."""

    def __init__(self, robot: Robot, settings: SimulationSettings) -> None:
        self._names = names = robot.joint_names
        self._settings = settings
        self._random = np.random.default_rng(settings.seed)
        position_noise = per_joint("simulation.position_noise", settings.position_noise, names)
        velocity_noise = per_joint("simulation.velocity_noise", settings.velocity_noise, names)
        self._deviations = np.stack([position_noise, velocity_noise])
        self._noisy = self._deviations.any()
        resolution = per_joint("simulation.resolution", settings.resolution, names)
        self._quantized = resolution.any()
        self._resolution = np.maximum(resolution, 1e-12)  # Zero means exact.
        self._faulty = settings.mishap_mask(robot)
        self._before_fault: tuple[np.ndarray, np.ndarray] | None = None

    def read(self, q: np.ndarray, v: np.ndarray, failing: bool) -> JointReading | None:
        """Return the reading of a true state, or None if the message is lost.

        `failing` is whether `simulation.sensor_fault` applies now.
        """
        settings = self._settings
        if settings.drop_rate and self._random.random() < settings.drop_rate:
            return None
        if self._noisy:
            deviations = self._deviations
            q_noise, v_noise = deviations * self._random.standard_normal(deviations.shape)
            q, v = q + q_noise, v + v_noise
        if self._quantized:
            q = self._resolution * np.rint(q / self._resolution)
        if not failing or self._before_fault is None:
            self._before_fault = q, v
        if failing and settings.sensor_fault != "none":
            faulty_readings: dict[str, tuple] = {
                "zero_velocity": (q, 0.0),
                "reversed_velocity": (q, -v),
                "frozen": self._before_fault,
                "jump": (q + JUMP, v),
                "missing": (np.nan, np.nan),
            }
            q_wrong, v_wrong = faulty_readings[settings.sensor_fault]
            q = np.where(self._faulty, q_wrong, q)
            v = np.where(self._faulty, v_wrong, v)
        return JointReading(self._names, q, v if settings.sends_velocity else np.zeros(0))
