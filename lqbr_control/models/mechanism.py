"""What a robot is made of: its joints, limits and inertias, without its equations of motion."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lqbr_control.drives import DRIVES, Drive, ServoDrive
from lqbr_control.errors import ModelError
from lqbr_control.models.corrections import Corrections
from lqbr_control.models.tree import Tree


@dataclass(frozen=True, eq=False)
class Mechanism:
    """The data of a fixed-base robot, from which `Dynamics` writes its equations of motion.

    There are nq joints with one position each, and nu of them are actuated. Units are given for a
    revolute joint; a prismatic one has m for rad, N for N m, and kg for kg m^2. A limit that is
    not known is infinite.
    """

    source: str  # the whole URDF, with any xacro expanded
    description: str  # the URDF of inertias and joints alone, with locked joints fixed
    tree: Tree  # the URDF's rigid bodies, without `corrections`
    joint_names: list[str]
    actuated_names: list[str]
    slides: np.ndarray  # (nq,) bool: prismatic joints
    wraps: np.ndarray  # (nq,) bool: continuous joints
    lower: np.ndarray  # (nq,) rad
    upper: np.ndarray  # (nq,) rad
    soft_lower: np.ndarray  # (nq,) rad: where control stops short of `lower`, or else the same
    soft_upper: np.ndarray  # (nq,) rad
    velocity_limit: np.ndarray  # (nq,) rad/s
    effort_limit: np.ndarray  # (nu,) N m
    damping: np.ndarray  # (nq,) N m s/rad
    friction: np.ndarray  # (nq,) N m
    rotor_inertia: np.ndarray  # (nq,) kg m^2
    friction_velocity: float  # rad/s: the speed over which friction reverses
    gravity: np.ndarray  # (3,) m/s^2, in the base link's frame
    swinging: tuple[str, ...] = ()  # the joints that the user has allowed to swing
    corrections: Corrections = Corrections()
    drive: Drive = DRIVES["effort"]

    @property
    def nq(self) -> int:
        return len(self.joint_names)

    @property
    def nu(self) -> int:
        return len(self.actuated_names)

    @property
    def command_size(self) -> int:
        return self.nu * len(self.drive.interfaces)

    @property
    def has_servo(self) -> bool:
        """Whether the drive takes positions or velocities, and so hides its effort."""
        return isinstance(self.drive, ServoDrive)

    @cached_property
    def actuated(self) -> np.ndarray:
        """(nu,) int: the index of each actuated joint in q."""
        return np.array([self.joint_names.index(name) for name in self.actuated_names])

    @cached_property
    def passive(self) -> np.ndarray:
        """(nq - nu,) int: the index in q of each joint that has no actuator."""
        return np.setdiff1d(np.arange(self.nq), self.actuated)

    @property
    def fully_actuated(self) -> bool:
        return self.nu == self.nq

    @cached_property
    def state_wraps(self) -> np.ndarray:
        """(2 nq,) bool: the entries of x = (q, v) that are the same a whole turn later."""
        return np.append(self.wraps, np.zeros(self.nq, bool))

    @property
    def home(self) -> np.ndarray:
        """The position nearest to zero that the limits allow."""
        return np.clip(0.0, self.lower, self.upper)

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is equal for robots with the same links, joints, inputs and gravity."""
        identity = (self.description, self.joint_names, self.actuated_names, self.gravity.tolist())
        return hashlib.sha256(repr(identity).encode()).hexdigest()

    def checked_frame(self, frame: str) -> str:
        """Return `frame`, or raise if no link has that name."""
        if frame not in self.tree.frames:
            raise ModelError(
                f"No link is named {frame!r}: there are {', '.join(self.tree.frames)}."
            )
        return frame
