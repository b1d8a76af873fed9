"""A fixed-base robot, read from its URDF."""

from collections.abc import Mapping, Sequence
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
from lqbr_control.models.dynamics import Dynamics
from lqbr_control.models.integrators import Integrator
from lqbr_control.models.mechanism import Mechanism
from lqbr_control.models.plant import Plant
from lqbr_control.models.tree import Tree

MAX_JOINTS = 64
GRAVITY = (0.0, 0.0, -9.81)  # m/s^2
FRICTION_VELOCITY = 0.05  # rad/s or m/s
MAX_LOCKED_POSITION = 1e6  # rad or m
CAPACITY_ACCELERATION = 100.0  # rad/s^2 or m/s^2


class Robot(Mechanism):
    """A fixed-base robot: its joints and limits, its equations of motion, and their values.

    The state is x = (q, v), with one position per joint. The inputs u are the efforts of the
    actuated joints. All units are SI.
    """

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

        The others are locked at `locked_positions`, or as near 0 as their limits allow. A per-joint
        option is one number for all joints or one for each, and None keeps the URDF's value.
        """
        element = urdf.parse(text)
        movable = urdf.movable_joints(element)
        if joints is None:
            joints = [name for name, joint in movable.items() if not joint.mimics]
        names = _checked_names("model", joints, "movable", list(movable))
        if len(names) > MAX_JOINTS:
            raise ModelError(
                f"{len(names)} joints are over the limit of {MAX_JOINTS}: model fewer."
            )
        if actuated is None:
            actuated = names
        actuated_names = _checked_names("actuate", actuated, "modelled", names)
        unmodelled = {name: joint for name, joint in movable.items() if name not in names}
        description = urdf.reduced(element, _resting_positions(unmodelled, locked_positions or {}))
        if swinging:
            _checked_names("swing", swinging, "modelled", names)

        def option(key: str, value: ArrayLike | None, of: list[str] = names) -> np.ndarray:
            if value is None:
                value = [getattr(movable[name], key) for name in of]
            return per_joint(key, value, of)

        robot = cls(
            source=to_text(element),
            description=description,
            tree=Tree.of(pin.buildModelFromXML(description), names),
            joint_names=names,
            actuated_names=actuated_names,
            slides=np.array([movable[name].kind == "prismatic" for name in names]),
            wraps=np.array([movable[name].kind == "continuous" for name in names]),
            lower=option("lower", lower),
            upper=option("upper", upper),
            soft_lower=option("soft_lower", lower),
            soft_upper=option("soft_upper", upper),
            velocity_limit=option("velocity_limit", velocity_limit),
            effort_limit=option("effort_limit", effort_limit, actuated_names),
            damping=option("damping", damping),
            friction=option("friction", friction),
            rotor_inertia=option("rotor_inertia", rotor_inertia),
            friction_velocity=friction_velocity,
            gravity=np.array(gravity, dtype=float),
            swinging=tuple(swinging or ()),
        )
        robot._check([movable[name] for name in names])
        return robot

    @cached_property
    def swings(self) -> np.ndarray:
        """(nq,) bool: joints that cannot follow a path of our choosing, and are swung to a goal.

        They are passive, or named in `swinging`. A pendulum need not be named: it is a lone
        continuous joint whose motor, as the URDF describes it, cannot lift it.
        """
        swings = np.isin(self.joint_names, self.swinging)
        swings[self.passive] = True
        return swings | self._is_pendulum()

    @cached_property
    def unguarded(self) -> np.ndarray:
        """(nq,) bool: joints that may leave their reference, at any speed within their limit.

        They swing, or lie above or below a passive joint, which only their motion can swing.
        """
        supports = self.tree.supports()
        in_one_chain = supports | supports.T
        return self.swings | in_one_chain[:, self.passive].any(axis=1)

    @cached_property
    def capacity(self) -> np.ndarray:
        """(nu,): each motor's effort limit or, as many are placeholders, what is ample for it."""
        inertia = np.diag(self.mass_matrix(self.home))[self.actuated]
        return np.minimum(self.effort_limit, CAPACITY_ACCELERATION * inertia)

    @cached_property
    def dynamics(self) -> Dynamics:
        return Dynamics(self)

    def plant(self, dt: float, integrator: Integrator = "semi_implicit_euler") -> Plant:
        """The discrete-time plant that the optimizers take, with a step of `dt` [s]."""
        return self.dynamics.plant(dt, integrator)

    def acceleration(self, q: ArrayLike, v: ArrayLike, u: ArrayLike) -> np.ndarray:
        """Forward dynamics with damping and friction, shape (nq,)."""
        q = per_joint("q", q, self.joint_names)
        v = per_joint("v", v, self.joint_names)
        u = per_joint("u", u, self.actuated_names)
        (acceleration,) = self._acceleration(q, v, u, self.dynamics.parameters.values())
        return acceleration

    def mass_matrix(self, q: ArrayLike, model: np.ndarray | None = None) -> np.ndarray:
        """M(q) with the rotors' inertia, shape (nq, nq).

        `model` is a vector of `dynamics.parameters`; by default, the configured one.
        """
        model = self.dynamics.parameters.values() if model is None else model
        return self._mass_matrix(q, model).full()

    def efforts(self, points: np.ndarray, model: np.ndarray | None = None) -> np.ndarray:
        """Inverse dynamics: for each row (q, v, a), a row of the nu commands that it takes."""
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

    @cached_property
    def _poses(self) -> dict[str, CompiledFunction]:
        return {}

    @cached_property
    def _acceleration(self) -> CompiledFunction:
        dynamics = self.dynamics
        q, v, u = dynamics.q, dynamics.v, dynamics.u
        inputs = [q, v, u, dynamics.parameters.symbol]
        return CompiledFunction("forward dynamics", inputs, [dynamics.acceleration(q, v, u)])

    @cached_property
    def _efforts(self) -> BatchFunction:
        point = ca.SX.sym("point", 3 * self.nq)
        efforts = self.dynamics.inverse_dynamics(*ca.vertsplit(point, self.nq))
        return BatchFunction("inverse dynamics", point, self.dynamics.parameters.symbol, efforts)

    @cached_property
    def _mass_matrix(self) -> ca.Function:
        dynamics = self.dynamics
        inputs = [dynamics.q, dynamics.parameters.symbol]
        return ca.Function("mass_matrix", inputs, [dynamics.mass_matrix(dynamics.q)])

    def _is_pendulum(self) -> bool:
        """Whether this is a lone continuous joint that its motor cannot lift.

        A joint that swings loses guards, so settings count only where they make lifting easier: a
        payload, a heavier link or a lower effort limit never makes a pendulum.
        """
        if self.nq != 1 or not self.wraps.item():
            return False
        dynamics = self.dynamics
        # g(q) is a sinusoid, so two angles a quarter of a turn apart give its amplitude.
        angles = ca.SX(0.0), ca.SX(np.pi / 2)
        in_urdf = [dynamics.urdf_gravity_torque(q) for q in angles]
        configured = [dynamics.with_parameters(dynamics.gravity_torque(q)) for q in angles]
        amplitude = min(float(ca.evalf(ca.hypot(*torques))) for torques in (in_urdf, configured))
        (name,) = self.joint_names
        rated_effort = urdf.movable_joints(urdf.parse(self.source))[name].effort_limit
        return amplitude > max(rated_effort, self.effort_limit.item())

    def _check(self, joints: list[urdf.Joint]) -> None:
        if self.gravity.shape != (3,) or not np.isfinite(self.gravity).all():
            raise ModelError(f"gravity takes x, y and z, not {self.gravity.tolist()}.")
        for i, joint in enumerate(joints):
            if self.lower[i] >= self.upper[i]:
                raise ModelError(
                    f"Joint {joint.name!r} has no room to move, from {self.lower[i]:g} to "
                    f"{self.upper[i]:g}: give its <limit> lower and upper, or make it continuous."
                )
            for key in ("damping", "friction", "rotor_inertia"):
                if not 0 <= getattr(self, key)[i] < np.inf:
                    raise ModelError(f"The {key} of joint {joint.name!r} must be 0 or more.")
        # The pose is away from zero, where the links of many arms line up and M is nearly singular.
        mass = self.mass_matrix(np.linspace(0.3, 1.1, self.nq))
        eigenvalues, eigenvectors = np.linalg.eigh(mass)
        if not eigenvalues[0] > 1e-13 * eigenvalues[-1]:
            joint = joints[np.argmax(np.abs(eigenvectors[:, 0]))]
            raise ModelError(
                f"Joint {joint.name!r} moves no inertia: give link {joint.child!r} an <inertial> "
                "with its mass and a positive-definite inertia, or lock the joint."
            )


def per_joint(key: str, value: ArrayLike, names: Sequence[str]) -> np.ndarray:
    """One number per name, from one number for all or a list. Errors call the value `key`."""
    numbers = np.array(value, dtype=float).ravel()
    if numbers.size not in (1, len(names)) or np.isnan(numbers).any():
        raise ModelError(
            f"{key} takes one number, or one for each of {', '.join(names)}; "
            f"it is {numbers.tolist()}."
        )
    return np.resize(numbers, len(names))


def _resting_positions(
    unmodelled: dict[str, urdf.Joint], stated: Mapping[str, float]
) -> dict[str, float]:
    """Where each unmodelled joint is locked: as stated, or as near 0 as its limits allow."""
    if stated:
        _checked_names("lock", list(stated), "unmodelled", list(unmodelled))
    positions = {}
    for name, joint in unmodelled.items():
        position = stated.get(name, min(max(0.0, joint.lower), joint.upper))
        if not abs(position) < MAX_LOCKED_POSITION:
            raise ModelError(f"Cannot lock {name!r} at {position:g}: give a finite position.")
        positions[name] = position
    return positions


def _checked_names(verb: str, names: Sequence[str], kind: str, valid: list[str]) -> list[str]:
    """`names` as a list, if there is at least one and each is valid and listed once."""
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
