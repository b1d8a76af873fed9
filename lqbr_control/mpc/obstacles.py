"""The obstacles in `constraints.spheres` and `constraints.half_spaces`, as named objects."""

from dataclasses import dataclass

import numpy as np

from lqbr_control.config.sections.planning import ConstraintSettings
from lqbr_control.costs.constraints import Constraint, outside_half_space, outside_sphere
from lqbr_control.errors import ConfigError
from lqbr_control.models.robot import Robot

MAX_OBSTACLES = 32
SPHERE_NUMBERS = 4
HALF_SPACE_NUMBERS = 6


@dataclass(frozen=True)
class Sphere:
    """A solid ball, in the frame of the URDF's root link."""

    name: str
    centre: tuple[float, ...]  # x, y, z [m]
    radius: float  # m

    def clearance(self, robot: Robot, frame: str) -> Constraint:
        """Return the constraint that keeps the origin of that link outside."""
        return outside_sphere(robot, frame, self.centre, self.radius, self.name)


@dataclass(frozen=True)
class HalfSpace:
    """All the space on one side of a plane, in the frame of the URDF's root link."""

    name: str
    point: tuple[float, ...]  # x, y, z on the plane [m]
    normal: tuple[float, ...]  # toward free space

    def clearance(self, robot: Robot, frame: str) -> Constraint:
        """Return the constraint that keeps the origin of that link outside."""
        return outside_half_space(robot, frame, self.point, self.normal, self.name)


Obstacle = Sphere | HalfSpace


def obstacles_of(settings: ConstraintSettings) -> list[Obstacle]:
    """Return sphere1, sphere2, ... and then half_space1, half_space2, ..."""
    if len(settings.spheres) % SPHERE_NUMBERS or len(settings.half_spaces) % HALF_SPACE_NUMBERS:
        raise ConfigError(
            "constraints.spheres takes four numbers for each, and constraints.half_spaces six."
        )
    if not np.isfinite(settings.spheres + settings.half_spaces).all():
        raise ConfigError("constraints.spheres and constraints.half_spaces take finite numbers.")
    obstacles: list[Obstacle] = []
    spheres = np.reshape(settings.spheres, (-1, SPHERE_NUMBERS)).tolist()
    for number, (*centre, radius) in enumerate(spheres, start=1):
        obstacles.append(Sphere(f"sphere{number}", tuple(centre), radius))
    planes = np.reshape(settings.half_spaces, (-1, 2, 3)).tolist()
    for number, (point, normal) in enumerate(planes, start=1):
        obstacles.append(HalfSpace(f"half_space{number}", tuple(point), tuple(normal)))
    if len(obstacles) > MAX_OBSTACLES:
        raise ConfigError(
            f"{len(obstacles)} obstacles are over the limit of {MAX_OBSTACLES}: merge some."
        )
    return obstacles
