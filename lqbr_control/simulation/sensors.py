"""Turns a simulated robot's true state into what its encoders send."""

import numpy as np

from lqbr_control.config.sections.simulation import SimulationSettings
from lqbr_control.models.robot import Robot, per_joint

Reading = tuple[list[str], np.ndarray, np.ndarray]  # names, positions, velocities or none
JUMP = 0.2  # rad or m, as when an encoder slips


class Sensors:
    def __init__(self, robot: Robot, settings: SimulationSettings) -> None:
        self._names, self._settings = robot.joint_names, settings
        self._random = np.random.default_rng(settings.seed)
        position, velocity, self._step = (
            per_joint(f"simulation.{key}", getattr(settings, key), self._names)
            for key in ("position_noise", "velocity_noise", "resolution")
        )
        self._noise = np.stack([position, velocity])
        self._noisy, self._coarse = self._noise.any(), self._step.any()
        self._step = np.maximum(self._step, 1e-12)
        self._faulty = settings.mishap_mask(robot)
        self._last: tuple[np.ndarray, np.ndarray] | None = None  # before the fault began

    def read(self, position: np.ndarray, velocity: np.ndarray, failing: bool) -> Reading | None:
        """`failing` is whether `simulation.sensor_fault` applies now."""
        own = self._settings
        if own.drop_rate and self._random.random() < own.drop_rate:
            return None
        if self._noisy:
            noise = self._noise * self._random.standard_normal(self._noise.shape)
            position, velocity = position + noise[0], velocity + noise[1]
        if self._coarse:
            position = self._step * np.rint(position / self._step)
        if not failing or self._last is None:
            self._last = position, velocity
        if failing and own.sensor_fault != "none":
            readings: dict[str, tuple] = {
                "zero_velocity": (position, 0.0),
                "reversed_velocity": (position, -velocity),
                "frozen": self._last,
                "jump": (position + JUMP, velocity),
                "missing": (np.nan, np.nan),
            }
            wrong = readings[own.sensor_fault]
            position = np.where(self._faulty, wrong[0], position)
            velocity = np.where(self._faulty, wrong[1], velocity)
        return self._names, position, velocity if own.sends_velocity else velocity[:0]
