"""Rigid-body algorithms over CasADi expressions, with each body in its joint's frame.

Each body's frame is turned so that its joint acts along z, and the zeros and ones of its
placement stay structural, which keeps the expressions short.

common_frame.py works in one frame for all bodies, and has a second mass matrix. Neither form can
replace the other without adding operations. Real arms' mounts are mostly zeros and ones, which only
the joints' frames preserve. But here each entry of the mass matrix costs a change of frame, so on a
deep tree the common frame wins.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import casadi as ca
import numpy as np
import pinocchio as pin

Z = ca.DM([0, 0, 1])  # every joint's axis, in its frame
BASE = -1  # stands for the fixed base where a body's index is expected
# URDFs write pi/2 to about twelve digits; what is left of its cosine is not geometry.
ROUNDING = 2e-11


@dataclass(frozen=True)
class Placement:
    """A frame in its parent: x_parent = position + rotation x."""

    rotation: ca.SX
    position: ca.SX

    @classmethod
    def of(cls, transform: pin.SE3) -> "Placement":
        return cls(_snapped(transform.rotation), _snapped(transform.translation))

    def __matmul__(self, inner: "Placement") -> "Placement":
        return Placement(
            self.rotation @ inner.rotation, self.position + self.rotation @ inner.position
        )


@dataclass(frozen=True)
class Inertia:
    """Mass, first moment (mass times centre) and rotational inertia about the frame's origin."""

    mass: ca.SX  # kg
    moment: ca.SX  # (3,) kg m
    rotational: ca.SX  # (3, 3) kg m^2

    @classmethod
    def of(cls, inertia: pin.Inertia) -> "Inertia":
        moment = inertia.mass * inertia.lever
        rotational = inertia.matrix()[3:, 3:]  # Pinocchio's order is (linear, angular)
        return cls(ca.SX(inertia.mass), ca.SX(moment), ca.SX(rotational))

    def __add__(self, other: "Inertia") -> "Inertia":
        return Inertia(
            self.mass + other.mass, self.moment + other.moment, self.rotational + other.rotational
        )

    def scaled(self, factor: ca.SX) -> "Inertia":
        return Inertia(factor * self.mass, factor * self.moment, factor * self.rotational)

    def moved(self, placement: Placement) -> "Inertia":
        """The same body in the placement's parent frame, by the parallel-axis theorem."""
        rotation, offset = placement.rotation, ca.skew(placement.position)
        turned = rotation @ self.moment
        moment = turned + self.mass * placement.position
        rotational = rotation @ self.rotational @ rotation.T
        rotational -= ca.skew(turned) @ offset + offset @ ca.skew(moment)
        return Inertia(self.mass, moment, ca.tril2symm(ca.tril(rotational)))


@dataclass(frozen=True)
class Body:
    """One joint, and the links that move rigidly with it."""

    parent: int  # an earlier body, or BASE
    coordinate: int  # its index in q
    slides: bool  # whether the joint is prismatic
    mount: Placement  # the joint at q = 0, in the parent
    inertia: Inertia

    def motion(self, q: ca.SX) -> Placement:
        """The body's frame in its `mount`."""
        position = q[self.coordinate]
        if self.slides:
            return Placement(ca.SX.eye(3), Z * position)
        c, s = ca.cos(position), ca.sin(position)
        return Placement(ca.blockcat([[c, -s, 0], [s, c, 0], [0, 0, 1]]), ca.SX.zeros(3))

    def to_parent(self, q: ca.SX, force: ca.SX, torque: ca.SX) -> tuple[ca.SX, ca.SX]:
        """A wrench on this body, in its parent's frame."""
        # Two sparse rotations take fewer operations than their product would.
        for placement in (self.motion(q), self.mount):
            force = placement.rotation @ force
            torque = placement.rotation @ torque + ca.cross(placement.position, force)
        return force, torque

    def effort(self, force: ca.SX, torque: ca.SX) -> ca.SX:
        """The component of a wrench that acts along the joint."""
        return force[2] if self.slides else torque[2]


@dataclass(frozen=True)
class Tree:
    """The bodies of a fixed-base robot, with each parent before its children."""

    bodies: tuple[Body, ...]
    frames: dict[str, tuple[int, Placement]]  # link name: its body, and where it is on that body

    @classmethod
    def of(cls, model: pin.Model, joint_names: Sequence[str]) -> "Tree":
        """The tree of Pinocchio's model, with q in the order of `joint_names`."""
        data = model.createData()
        pin.computeJointJacobians(model, data, pin.neutral(model))
        # Pinocchio's joint 0 is the base, so its joint i is our body i - 1.
        onto_z = [pin.SE3.Identity()]  # our frame of each joint, in Pinocchio's
        bodies = []
        for joint in range(1, model.njoints):
            twist = data.oMi[joint].actInv(pin.Motion(data.J.reshape(6, -1)[:, joint - 1]))
            slides = bool(np.linalg.norm(twist.angular) < 0.5)
            axis = twist.linear if slides else twist.angular
            onto_z.append(pin.SE3(_frame_along(axis), np.zeros(3)))
            parent = model.parents[joint]
            mount = onto_z[parent].inverse() * model.jointPlacements[joint] * onto_z[joint]
            inertia = Inertia.of(onto_z[joint].actInv(model.inertias[joint]))
            coordinate = joint_names.index(model.names[joint])
            bodies.append(Body(parent - 1, coordinate, slides, Placement.of(mount), inertia))
        frames = {}
        for frame in model.frames:
            if frame.type == pin.FrameType.BODY:
                placement = onto_z[frame.parentJoint].inverse() * frame.placement
                frames[frame.name] = frame.parentJoint - 1, Placement.of(placement)
        return cls(tuple(bodies), frames)

    def carrying(self, frame: str, load: Inertia) -> "Tree":
        """This tree with `load`, given in that link's frame, fixed to the link."""
        index, placement = self.frames[frame]
        bodies = list(self.bodies)
        if index >= 0:
            inertia = bodies[index].inertia + load.moved(placement)
            bodies[index] = replace(bodies[index], inertia=inertia)
        return replace(self, bodies=tuple(bodies))

    @property
    def mean_depth(self) -> float:
        """The mean number of bodies between a body and the base."""
        depths: list[int] = []
        for body in self.bodies:
            depths.append(depths[body.parent] + 1 if body.parent >= 0 else 0)
        return sum(depths) / len(depths)

    def supports(self) -> np.ndarray:
        """(nq, nq) bool: whether joint i lies between the base and joint j, or is joint j."""
        supports = np.eye(len(self.bodies), dtype=bool)
        for body in self.bodies:
            if body.parent >= 0:
                supports[:, body.coordinate] |= supports[:, self.bodies[body.parent].coordinate]
        return supports

    def placements(self, q: ca.SX) -> list[Placement]:
        """Each body's frame in the base."""
        placements: list[Placement] = []
        for body in self.bodies:
            mount = placements[body.parent] @ body.mount if body.parent >= 0 else body.mount
            placements.append(mount @ body.motion(q))
        return placements

    def pose(self, frame: str, q: ca.SX) -> Placement:
        """A link's frame in the base."""
        index, pose = self.frames[frame]
        while index >= 0:
            body = self.bodies[index]
            pose = body.mount @ (body.motion(q) @ pose)
            index = body.parent
        return pose

    def inverse_dynamics(self, q: ca.SX, v: ca.SX, a: ca.SX, gravity: ca.SX) -> ca.SX:
        """M(q) a + c(q, v) + g(q), shape (nq,), by the recursive Newton-Euler algorithm."""
        # Each body's angular velocity w, its derivative dw, and the acceleration of its origin, in
        # its frame. Gravity enters as an upward acceleration of the base.
        motions = {BASE: (ca.SX.zeros(3), ca.SX.zeros(3), -ca.SX(gravity))}
        forces, torques = [], []
        inertias = self.regrouped_inertias()
        for index, (body, inertia) in enumerate(zip(self.bodies, inertias, strict=True)):
            w, dw, acceleration = motions[body.parent]
            for placement in (body.mount, body.motion(q)):
                acceleration = acceleration + _point_acceleration(w, dw) @ placement.position
                w, dw, acceleration = (placement.rotation.T @ y for y in (w, dw, acceleration))
            joint_velocity = Z * v[body.coordinate]
            joint_acceleration = Z * a[body.coordinate]
            if body.slides:
                acceleration = acceleration + joint_acceleration + 2 * ca.cross(w, joint_velocity)
            else:
                dw = dw + joint_acceleration + ca.cross(w, joint_velocity)
                w = w + joint_velocity
            motions[index] = w, dw, acceleration
            forces.append(inertia.mass * acceleration + _point_acceleration(w, dw) @ inertia.moment)
            torque = inertia.rotational @ dw + ca.cross(w, inertia.rotational @ w)
            torques.append(torque + ca.cross(inertia.moment, acceleration))

        effort = ca.SX.zeros(len(self.bodies))
        for index, body in self.leaves_first():
            effort[body.coordinate] = body.effort(forces[index], torques[index])
            if body.parent >= 0:
                force, torque = body.to_parent(q, forces[index], torques[index])
                forces[body.parent] += force
                torques[body.parent] += torque
        return effort

    def mass_matrix(self, q: ca.SX) -> ca.SX:
        """M(q), shape (nq, nq), by the composite-rigid-body algorithm."""
        composites = self.regrouped_inertias()
        matrix = ca.SX(len(self.bodies), len(self.bodies))
        for index, body in self.leaves_first():
            inertia = composites[index]
            if body.parent >= 0:
                composites[body.parent] += inertia.moved(body.motion(q)).moved(body.mount)
            # The wrench (force, torque) that gives this joint a unit acceleration.
            if body.slides:
                wrench = inertia.mass * Z, ca.cross(inertia.moment, Z)
            else:
                wrench = ca.cross(Z, inertia.moment), inertia.rotational @ Z
            i = body.coordinate
            matrix[i, i] = body.effort(*wrench)
            ancestor = body
            while ancestor.parent >= 0:
                wrench = ancestor.to_parent(q, *wrench)
                ancestor = self.bodies[ancestor.parent]
                j = ancestor.coordinate
                matrix[i, j] = matrix[j, i] = ancestor.effort(*wrench)
        return matrix

    def regrouped_inertias(self) -> list[Inertia]:
        """Inertias with the same dynamics and more zeros, as in a robot's base parameters.

        The part of a body that turning about its joint leaves unchanged may as well sit on its
        parent: its mass, the moment along z, and equal inertias about x and y.
        """
        inertias = [body.inertia for body in self.bodies]
        for index, body in self.leaves_first():
            if body.slides:
                continue
            whole = inertias[index]
            about_y = whole.rotational[1, 1]
            symmetric = Inertia(
                whole.mass, Z * whole.moment[2], ca.diag(ca.vertcat(about_y, about_y, 0))
            )
            inertias[index] = Inertia(
                ca.SX(0), whole.moment - symmetric.moment, whole.rotational - symmetric.rotational
            )
            if body.parent >= 0:
                inertias[body.parent] += symmetric.moved(body.mount)
        return inertias

    def leaves_first(self) -> list[tuple[int, Body]]:
        """Each body with its index, with children before their parent."""
        return list(enumerate(self.bodies))[::-1]


def _point_acceleration(w: ca.SX, dw: ca.SX) -> ca.SX:
    """The matrix that gives a point's acceleration, less the origin's, from its position."""
    return ca.skew(dw) + ca.skew(w) @ ca.skew(w)


def _frame_along(axis: np.ndarray) -> np.ndarray:
    """A rotation whose z column is `axis`; it holds only 0 and +-1 if the axis does."""
    x = np.cross(np.eye(3)[np.argmin(np.abs(axis).round(9))], axis)
    x /= np.linalg.norm(x)
    return np.column_stack([x, np.cross(axis, x), axis])


def _snapped(numbers: np.ndarray) -> ca.SX:
    """These numbers, with those that are whole but for rounding made exactly so."""
    whole = np.round(numbers)
    return ca.SX(np.where(np.abs(numbers - whole) < ROUNDING, whole + 0.0, numbers))
