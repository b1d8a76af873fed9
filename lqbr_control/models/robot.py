"""A fixed-base robot, read from its URDF."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import casadi as ca
import numpy as np
import pinocchio as pin
from numpy.typing import ArrayLike

from lqbr_control.description import urdf
from lqbr_control.description.xml_tree import to_text
from lqbr_control.errors import ModelError
from lqbr_control.kernels.function import BatchFunction, CompiledFunction
from lqbr_control.models.corrections import Corrections
from lqbr_control.models.dynamics import Dynamics
from lqbr_control.models.integrators import Integrator
from lqbr_control.models.plant import Plant
from lqbr_control.models.tree import Tree

MAX_JOINTS = 64
GRAVITY = (0.0, 0.0, -9.81)
FRICTION_VELOCITY = 0.05


@dataclass(frozen=True, eq=False)
class Robot:
    """State x = (q, v), one position a joint. Inputs u are the driven joints' efforts. SI units."""

    source: str  # the whole URDF, with any xacro expanded
    description: str  # the URDF of inertias and joints alone, with locked joints fixed
    tree: Tree
    joint_names: list[str]
    actuated_names: list[str]
    slides: np.ndarray  # (nq,) bool
    wraps: np.ndarray  # (nq,) bool: continuous joints
    lower: np.ndarray  # (nq,); a limit that is not known is infinite
    upper: np.ndarray
    velocity_limit: np.ndarray
    effort_limit: np.ndarray  # (nu,)
    damping: np.ndarray  # (nq,)
    friction: np.ndarray
    rotor_inertia: np.ndarray
    friction_velocity: float
    gravity: np.ndarray  # (3,), in the base link's frame
    swinging: tuple[str, ...] = ()  # as stated; `swings` has the passive joints too
    corrections: Corrections = Corrections()

    @classmethod
    def from_urdf(
        cls,
        path: str | Path,
        joints: Sequence[str] | None = None,
        actuated: Sequence[str] | None = None,
        *,
        xacro_arguments: Sequence[str] = (),
        **options: Any,
    ) -> "Robot":
        """Read a URDF or xacro file. `options` are those of `from_description`."""
        text = urdf.read_file(path, xacro_arguments)
        return cls.from_description(text, joints, actuated, **options)

    @classmethod
    def from_description(
        cls,
        text: str | bytes,
        joints: Sequence[str] | None = None,
        actuated: Sequence[str] | None = None,
        *,
        locked_positions: Mapping[str, float] | None = None,
        swinging: Sequence[str] = (),
        gravity: ArrayLike = GRAVITY,
        rotor_inertia: ArrayLike = 0.0,
        friction_velocity: float = FRICTION_VELOCITY,
        damping: ArrayLike | None = None,
        friction: ArrayLike | None = None,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        velocity_limit: ArrayLike | None = None,
        effort_limit: ArrayLike | None = None,
    ) -> "Robot":
        """Model `joints`, in that order; by default, all that move and mimic no other.

        The rest are locked at `locked_positions`, or as near 0 as their limits allow. A per-joint
        option is one number or one a joint, and None keeps the URDF's value.
        """
        element = urdf.parse(text)
        movable = urdf.movable_joints(element)
        default = [name for name, joint in movable.items() if not joint.mimics]
        names = _chosen("model", default if joints is None else joints, "movable", list(movable))
        if len(names) > MAX_JOINTS:
            raise ModelError(
                f"{len(names)} joints are over the limit of {MAX_JOINTS}: model fewer."
            )
        driven = _chosen("actuate", names if actuated is None else actuated, "modelled", names)
        locked = {n: min(max(0.0, j.lower), j.upper) for n, j in movable.items() if n not in names}
        if locked_positions:
            _chosen("lock", list(locked_positions), "unmodelled", list(locked))
        locked |= locked_positions or {}
        for name in (name for name, position in locked.items() if not abs(position) < 1e6):
            raise ModelError(f"Cannot lock {name!r} at {locked[name]:g}: give a finite position.")
        description = urdf.reduced(element, locked)

        def setting(key: str, given: ArrayLike | None, of: list[str] = names) -> np.ndarray:
            stated = [getattr(movable[name], key) for name in of] if given is None else given
            return per_joint(key, stated, of)

        robot = cls(
            source=to_text(element),
            description=description,
            tree=Tree.of(pin.buildModelFromXML(description), names),
            joint_names=names,
            actuated_names=driven,
            slides=np.array([movable[name].kind == "prismatic" for name in names]),
            wraps=np.array([movable[name].kind == "continuous" for name in names]),
            lower=setting("lower", lower),
            upper=setting("upper", upper),
            velocity_limit=setting("velocity_limit", velocity_limit),
            effort_limit=setting("effort_limit", effort_limit, driven),
            damping=setting("damping", damping),
            friction=setting("friction", friction),
            rotor_inertia=setting("rotor_inertia", rotor_inertia),
            friction_velocity=friction_velocity,
            gravity=np.array(gravity, dtype=float),
            swinging=tuple(_chosen("swing", swinging, "modelled", names)) if swinging else (),
        )
        robot._check([movable[name] for name in names])
        return robot

    @property
    def nq(self) -> int:
        return len(self.joint_names)

    @property
    def nu(self) -> int:
        return len(self.actuated_names)

    @cached_property
    def actuated(self) -> np.ndarray:
        """The place of each actuated joint in q."""
        return np.array([self.joint_names.index(name) for name in self.actuated_names])

    @cached_property
    def state_wraps(self) -> np.ndarray:
        return np.append(self.wraps, np.zeros(self.nq, bool))

    @property
    def fully_actuated(self) -> bool:
        return self.nu == self.nq

    @cached_property
    def swings(self) -> np.ndarray:
        """(nq,) bool: joints that follow no path of our choosing, and are swung to a goal.

        They are passive, or named in `swinging`. A pendulum need not be named: it is a lone
        continuous joint whose motor, as the URDF describes it, cannot lift it.
        """
        swings = np.isin(self.joint_names, self.swinging) | ~np.isin(
            self.joint_names, self.actuated_names
        )
        if self.nq == 1 and self.wraps[0]:
            weight = [ca.evalf(self.dynamics.gravity(ca.SX(q))) for q in (0.0, np.pi / 2)]
            rated = urdf.movable_joints(urdf.parse(self.source))[self.joint_names[0]].effort_limit
            swings |= float(ca.norm_2(ca.vertcat(*weight))) > max(rated, self.effort_limit.item())
        return swings

    @cached_property
    def unguarded(self) -> np.ndarray:
        """(nq,) bool: joints that may leave their reference, at any speed within their limit.

        They swing, or lie above or below a passive joint, which only their motion can swing.
        """
        above = self.tree.supports()
        passive = ~np.isin(self.joint_names, self.actuated_names)
        return self.swings | (above | above.T)[:, passive].any(axis=1)

    @property
    def home(self) -> np.ndarray:
        """The position nearest to zero that the limits allow."""
        return np.clip(0.0, self.lower, self.upper)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for robots with the same links, joints, inputs and gravity."""
        identity = (self.description, self.joint_names, self.actuated_names, self.gravity.tolist())
        return hashlib.sha256(repr(identity).encode()).hexdigest()

    @cached_property
    def dynamics(self) -> Dynamics:
        return Dynamics(self)

    def plant(self, dt: float, integrator: Integrator = "semi_implicit_euler") -> Plant:
        return self.dynamics.plant(dt, integrator)

    def acceleration(self, q: ArrayLike, v: ArrayLike, u: ArrayLike) -> np.ndarray:
        """Forward dynamics with damping and friction, shape (nq,)."""
        q, v = per_joint("q", q, self.joint_names), per_joint("v", v, self.joint_names)
        u = per_joint("u", u, self.actuated_names)
        return self._acceleration(q, v, u, self.dynamics.parameters.values())[0]

    def mass_matrix(self, q: ArrayLike, model: np.ndarray | None = None) -> np.ndarray:
        """`model` is a vector of `dynamics.parameters`; by default, the configured one."""
        model = self.dynamics.parameters.values() if model is None else model
        return self._mass_matrix(q, model).full()

    def efforts(self, points: np.ndarray, model: np.ndarray | None = None) -> np.ndarray:
        """Inverse dynamics: for each row (q, v, a), the commands that it takes."""
        model = self.dynamics.parameters.values() if model is None else model
        return self._efforts(points, model).copy()

    def frame_pose(self, frame: str, q: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """A link's position (3,) and rotation (3, 3) in the base link's frame."""
        if frame not in self._poses:
            pose = self.tree.pose(self.checked_frame(frame), self.dynamics.q)
            outputs = [pose.position, pose.rotation]
            self._poses[frame] = CompiledFunction("frame pose", [self.dynamics.q], outputs)
        position, rotation = self._poses[frame](q)
        return position, rotation

    def checked_frame(self, frame: str) -> str:
        if frame not in self.tree.frames:
            raise ModelError(
                f"No link is named {frame!r}: there are {', '.join(self.tree.frames)}."
            )
        return frame

    @cached_property
    def _poses(self) -> dict[str, CompiledFunction]:
        return {}

    @cached_property
    def _acceleration(self) -> CompiledFunction:
        d = self.dynamics
        inputs = [d.q, d.v, d.u, d.parameters.symbol]
        return CompiledFunction("forward dynamics", inputs, [d.acceleration(d.q, d.v, d.u)])

    @cached_property
    def _efforts(self) -> BatchFunction:
        d, point = self.dynamics, ca.SX.sym("point", 3 * self.nq)
        efforts = d.inverse_dynamics(*ca.vertsplit(point, self.nq))
        return BatchFunction("inverse dynamics", point, d.parameters.symbol, efforts)

    @cached_property
    def _mass_matrix(self) -> ca.Function:
        d = self.dynamics
        return ca.Function("mass_matrix", [d.q, d.parameters.symbol], [d.mass_matrix(d.q)])

    def _check(self, joints: list[urdf.Joint]) -> None:
        if self.gravity.shape != (3,) or not np.isfinite(self.gravity).all():
            raise ModelError(f"gravity takes x, y and z, not {self.gravity.tolist()}.")
        # Away from zero, where the links of many arms line up and M is nearly singular.
        mass = self.mass_matrix(np.linspace(0.3, 1.1, self.nq))
        for i, joint in enumerate(joints):
            if self.lower[i] >= self.upper[i]:
                raise ModelError(
                    f"Joint {joint.name!r} has no room to move, from {self.lower[i]:g} to "
                    f"{self.upper[i]:g}: give its <limit> lower and upper, or make it continuous."
                )
            for key in ("damping", "friction", "rotor_inertia"):
                if not 0 <= getattr(self, key)[i] < np.inf:
                    raise ModelError(f"The {key} of joint {joint.name!r} must be 0 or more.")
        values, vectors = np.linalg.eigh(mass)
        if not values[0] > 1e-13 * values[-1]:
            joint = joints[np.argmax(np.abs(vectors[:, 0]))]
            raise ModelError(
                f"Joint {joint.name!r} moves no inertia: give link {joint.child!r} an <inertial> "
                "with its mass and a positive-definite inertia, or lock the joint."
            )


def per_joint(key: str, value: ArrayLike, names: Sequence[str]) -> np.ndarray:
    """One number a name, from one for all or a list."""
    numbers = np.array(value, dtype=float).ravel()
    if numbers.size not in (1, len(names)) or np.isnan(numbers).any():
        raise ModelError(
            f"{key} takes one number, or one for each of {', '.join(names)}; "
            f"it is {numbers.tolist()}."
        )
    return np.resize(numbers, len(names))


def _chosen(verb: str, names: Sequence[str], kind: str, valid: list[str]) -> list[str]:
    names = list(names)
    for name in names:
        if name not in valid:
            listed = ", ".join(valid) or "none"
            raise ModelError(f"Cannot {verb} {name!r}: the {kind} joints are {listed}.")
        if names.count(name) > 1:
            raise ModelError(f"Cannot {verb} {name!r} twice: list it once.")
    if not names:
        raise ModelError(f"There is no joint to {verb}: the robot needs at least one that moves.")
    return names
