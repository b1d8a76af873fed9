"""Which of a robot's parameters are uncertain, and over what ranges."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lqbr_control.errors import ConfigError
from lqbr_control.models.corrections import WEIGHTLESS
from lqbr_control.models.robot import Robot
from lqbr_control.models.settings import SERVO_GAIN, UncertainSettings

MAX_UNCERTAIN = 64
# A servo's ranges where the user gives none:
USUAL_MAX_LAG = 0.15  # s
MAX_DEFLECTION = 0.15  # rad or m under the motor's whole capacity, as on a hobby servo
GAIN_TOLERANCE = 1.5  # the factor by which a servo may be softer than stated; it may be any stiffer
# If the payload's mass is uncertain it begins theta, and any offsets of its centre follow.
PAYLOAD_MASS = 0
FIRST_OFFSET = 1
# The settings whose parameter in `Dynamics` has another name.
_PARAMETER_NAMES = {
    "payload_centre": "payload_offset",
    "delay": "loop_delay",
    "servo_gain": "servo_compliance",
}


class _Entry(NamedTuple):
    name: str  # such as "friction elbow"
    key: str  # of its setting
    parameter_index: int  # in the dynamics' parameters
    lower: float
    upper: float


class Uncertainty:
    """The vector theta of the uncertain entries of `robot.dynamics.parameters`, with its ranges.

    `names`, `indices`, `start`, `lower`, `upper` and `deviation` have one entry for each of
    theta's. `nominal`, `lowest` and `highest` are whole vectors of the dynamics' parameters, with
    theta as configured and at either end of its ranges.
    """

    def __init__(self, robot: Robot, settings: UncertainSettings) -> None:
        corrections = robot.corrections
        if settings.payload_mass and not corrections.payload_frame:
            raise ConfigError("uncertain.payload_mass needs robot.payload_frame: name the link.")
        if settings.payload_centre and not settings.payload_mass:
            raise ConfigError("uncertain.payload_centre needs a range in uncertain.payload_mass.")
        if settings.link_mass and not corrections.links:
            raise ConfigError("uncertain.link_mass needs robot.links: name the links.")
        self._robot = robot
        self.nominal = robot.dynamics.parameters.values()
        self.payload_reach = settings.payload_centre  # m

        entries = self._entries("payload_mass", settings.payload_mass)
        mass_is_uncertain = bool(entries)
        if self.payload_reach:
            max_offset = self.payload_reach * settings.payload_mass[-1]
            entries += self._entries("payload_centre", (-max_offset, max_offset), "xyz")
        self.payload_count = len(entries)
        # An offset is the mass times a distance, so its range scales with an uncertain mass.
        self.scaled_offsets = len(entries) - FIRST_OFFSET if mass_is_uncertain else 0
        entries += self._entries("link_mass", settings.link_mass, corrections.links)
        entries += self._entries("friction", settings.friction, robot.joint_names)
        entries += self._entries("damping", settings.damping, robot.joint_names)
        entries += self._entries("rotor_inertia", settings.rotor_inertia, robot.joint_names)
        entries += self._entries("actuator_gain", settings.actuator_gain, robot.actuated_names)
        entries += self._entries("delay", settings.delay)
        if len(entries) > MAX_UNCERTAIN:
            raise ConfigError(
                f"{len(entries)} uncertain parameters are over the limit of {MAX_UNCERTAIN}: "
                "give the known ones a range of no width."
            )
        if robot.has_servo:  # These two are not adapted by the planner, and so do not count.
            entries += self._entries("servo_lag", settings.servo_lag, robot.actuated_names)
            entries += self._entries("servo_gain", settings.servo_gain, robot.actuated_names)

        self.names = [entry.name for entry in entries]
        self._keys = list(dict.fromkeys(entry.key for entry in entries))
        self.indices = np.array([entry.parameter_index for entry in entries], np.int64)
        self.lower = np.array([entry.lower for entry in entries], float)
        self.upper = np.array([entry.upper for entry in entries], float)
        self.start = self.nominal[self.indices]
        self.deviation = (self.upper - self.lower) / np.sqrt(12)  # of a uniform draw
        self.lowest = self.models(self.lower)
        self.highest = self.models(self.upper)

    def __len__(self) -> int:
        return len(self.names)

    def models(self, theta: np.ndarray) -> np.ndarray:
        """The dynamics' whole parameter vector, for one theta or for each row."""
        models = np.tile(self.nominal, (*theta.shape[:-1], 1))
        models[..., self.indices] = theta
        return models

    def at(self, fractions: np.ndarray) -> np.ndarray:
        """The thetas that lie these fractions, from 0 to 1, of the way through the ranges."""
        theta = self.lower + fractions * (self.upper - self.lower)
        if self.scaled_offsets:
            mass_fraction = theta[..., PAYLOAD_MASS, None] / self.upper[PAYLOAD_MASS]
            theta[..., FIRST_OFFSET : FIRST_OFFSET + self.scaled_offsets] *= mass_fraction
        return theta

    def settings(self, theta: np.ndarray) -> dict[str, Any]:
        """The uncertain quantities, whole and in the user's units, by their key under `robot`."""
        parameters = self._robot.dynamics.parameters.views(self.models(theta))
        values: dict[str, Any] = {}
        for key in self._keys:
            numbers = getattr(parameters, _PARAMETER_NAMES.get(key, key))
            if key == "payload_centre":
                shift = numbers / max(parameters.payload_mass.item(), WEIGHTLESS)
                values[key] = (self._robot.corrections.payload_centre + shift).tolist()
            elif key == "servo_gain":
                values[key] = servo_gain_of(numbers).tolist()
            elif key in ("delay", "payload_mass"):
                values[key] = numbers.item()
            else:
                values[key] = numbers.tolist()
        return values

    def _entries(
        self, key: str, bounds: Sequence[float], labels: Sequence[str] = ("",)
    ) -> list[_Entry]:
        """One entry per label whose range has a width. `bounds` is one pair, or one per label."""
        if not bounds:
            return []
        if len(bounds) not in (2, 2 * len(labels)):
            each = f", or such a pair for each of {', '.join(labels)}" if len(labels) > 1 else ""
            raise ConfigError(f"uncertain.{key} takes [min, max]{each}; it is {list(bounds)}.")
        first = self._robot.dynamics.parameters.span(_PARAMETER_NAMES.get(key, key)).start
        pairs = np.resize(bounds, (len(labels), 2)).tolist()
        entries = []
        for index, (label, (lower, upper)) in enumerate(zip(labels, pairs, strict=True), first):
            if lower == upper:
                continue
            name = f"{key} {label}".strip()
            is_gain = key == "servo_gain"
            if key.startswith("servo") and self.nominal[index] == 0:  # It is not stated.
                self.nominal[index] = 1 / upper if is_gain else lower
            nominal = servo_gain_of(self.nominal[index]) if is_gain else self.nominal[index]
            if not (lower <= nominal <= upper or np.isclose(nominal, [lower, upper], atol=0).any()):
                raise ConfigError(
                    f"uncertain.{key} gives {name} the range {lower:g} to {upper:g}, which leaves "
                    f"out the model's {nominal:g}: widen it, or set robot.{key}."
                )
            ends = (1 / upper, 1 / lower) if is_gain else (lower, upper)
            entries.append(_Entry(name, key, index, *ends))
        return entries


def servo_gain_of(compliance: np.ndarray) -> np.ndarray:
    """The inverse, which for a rigid servo is the largest gain that a setting takes."""
    return 1 / np.maximum(compliance, 1 / SERVO_GAIN["maximum"])


def with_servo_ranges(robot: Robot, settings: UncertainSettings) -> UncertainSettings:
    """These settings, with wide ranges for a servo's lag and gain where they have none."""
    corrections = robot.corrections
    compliance = np.resize(corrections.servo_compliance, robot.nu)
    softest = GAIN_TOLERANCE * compliance if compliance.any() else MAX_DEFLECTION / robot.capacity
    gains = np.column_stack([1 / softest, np.full(robot.nu, SERVO_GAIN["maximum"])])
    return replace(
        settings,
        servo_lag=settings.servo_lag or (0.0, max(USUAL_MAX_LAG, *corrections.servo_lag)),
        servo_gain=settings.servo_gain or tuple(gains.ravel()),
    )
