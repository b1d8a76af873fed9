"""Which of a robot's parameters are uncertain, and over what ranges."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lqbr_control.errors import ConfigError
from lqbr_control.models.robot import Robot
from lqbr_control.models.settings import UncertainSettings

MAX_UNCERTAIN = 64


class Uncertainty:
    """A vector theta of the uncertain entries of `robot.dynamics.parameters`."""

    def __init__(self, robot: Robot, settings: UncertainSettings) -> None:
        self._robot, self.nominal = robot, robot.dynamics.parameters.values()
        self.names: list[str] = []
        self._keys: list[str] = []
        self._rows: list[tuple[int, float, float]] = []
        corrections = robot.corrections
        if settings.payload_mass and not corrections.payload_frame:
            raise ConfigError("uncertain.payload_mass needs robot.payload_frame: name the link.")
        if settings.payload_centre and not settings.payload_mass:
            raise ConfigError("uncertain.payload_centre needs a range in uncertain.payload_mass.")
        if settings.link_mass and not corrections.links:
            raise ConfigError("uncertain.link_mass needs robot.links: name the links.")
        self._add("payload_mass", "payload_mass", settings.payload_mass, [""])
        self.reach = settings.payload_centre  # m
        if self.reach:
            most = self.reach * settings.payload_mass[1]
            self._add("payload_centre", "payload_offset", (-most, most), "xyz")
        self.payload_count = len(self.names)  # the payload's entries come first
        self._add("link_mass", "link_mass", settings.link_mass, corrections.links)
        self._add("friction", "friction", settings.friction, robot.joint_names)
        self._add("damping", "damping", settings.damping, robot.joint_names)
        self._add("rotor_inertia", "rotor_inertia", settings.rotor_inertia, robot.joint_names)
        self._add("actuator_gain", "actuator_gain", settings.actuator_gain, robot.actuated_names)
        self._add("delay", "loop_delay", settings.delay, [""])
        if len(self.names) > MAX_UNCERTAIN:
            raise ConfigError(
                f"{len(self.names)} uncertain parameters are over the limit of {MAX_UNCERTAIN}: "
                "give the known ones a range of no width."
            )
        places, self.lower, self.upper = np.reshape(self._rows, (-1, 3)).T.copy()
        self.places = places.astype(np.int64)
        self.start = self.nominal[self.places]
        self.deviation = (self.upper - self.lower) / np.sqrt(12)  # of a uniform draw
        self.lowest, self.highest = self.models(self.lower), self.models(self.upper)

    def __len__(self) -> int:
        return len(self.names)

    def _add(self, key: str, parameter: str, ends: Sequence[float], of: Sequence[str]) -> None:
        if not ends:
            return
        if len(ends) not in (2, 2 * len(of)):
            each = f", or such a pair for each of {', '.join(of)}" if len(of) > 1 else ""
            raise ConfigError(f"uncertain.{key} takes [least, most]{each}; it is {list(ends)}.")
        first = self._robot.dynamics.parameters.span(parameter).start
        for index, (least, most) in enumerate(np.resize(ends, (len(of), 2)).tolist()):
            name, value = f"{key} {of[index]}".strip(), self.nominal[first + index]
            if least != most and not least <= value <= most:
                raise ConfigError(
                    f"uncertain.{key} gives {name} the range {least:g} to {most:g}, which leaves "
                    f"out the model's {value:g}: widen it, or set robot.{key}."
                )
            if least < most:
                self.names.append(name)
                self._keys.append(key)
                self._rows.append((first + index, least, most))

    def models(self, theta: np.ndarray) -> np.ndarray:
        """The dynamics' whole parameter vector, for one theta or for each row."""
        models = np.tile(self.nominal, (*theta.shape[:-1], 1))
        models[..., self.places] = theta
        return models

    def at(self, shares: np.ndarray) -> np.ndarray:
        """The thetas that lie these shares, from 0 to 1, of the way through the ranges."""
        theta = self.lower + shares * (self.upper - self.lower)
        if self.payload_count == 4:  # an offset's range grows with the mass
            theta[..., 1:4] *= theta[..., :1] / self.upper[0]
        return theta

    def settings(self, theta: np.ndarray) -> dict[str, Any]:
        """The uncertain quantities, whole and in the user's units, by their key under `robot`."""
        parameters = self._robot.dynamics.parameters.views(self.models(theta))
        values: dict[str, Any] = {}
        for key in dict.fromkeys(self._keys):
            if key == "payload_centre":
                offset = parameters.payload_offset / max(parameters.payload_mass.item(), 1e-9)
                values[key] = (self._robot.corrections.payload_centre + offset).tolist()
            else:
                numbers = getattr(parameters, "loop_delay" if key == "delay" else key)
                values[key] = (
                    numbers.item() if key in ("delay", "payload_mass") else numbers.tolist()
                )
        return values
