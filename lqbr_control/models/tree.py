"""Rigid-body algorithms over CasADi expressions.

Each body's frame is turned so that its joint acts along z, and the zeros and ones of its
placement stay structural, which keeps the expressions short.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import casadi as ca
import numpy as np
import pinocchio as pin

Z = ca.DM([0, 0, 1])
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

    mass: ca.SX
    moment: ca.SX
    rotational: ca.SX

    @classmethod
    def of(cls, inertia: pin.Inertia) -> "Inertia":
        moment = inertia.mass * inertia.lever
        return cls(ca.SX(inertia.mass), ca.SX(moment), ca.SX(inertia.matrix()[3:, 3:]))

    def __add__(self, other: "Inertia") -> "Inertia":
        return Inertia(
            self.mass + other.mass, self.moment + other.moment, self.rotational + other.rotational
        )

    def scaled(self, factor: ca.SX) -> "Inertia":
        return Inertia(factor * self.mass, factor * self.moment, factor * self.rotational)

    def moved(self, placement: Placement) -> "Inertia":
        """The same body, seen from the placement's parent."""
        rotation, offset = placement.rotation, ca.skew(placement.position)
        turned = rotation @ self.moment
        moment = turned + self.mass * placement.position
        rotational = rotation @ self.rotational @ rotation.T
        rotational -= ca.skew(turned) @ offset + offset @ ca.skew(moment)
        return Inertia(self.mass, moment, ca.tril2symm(ca.tril(rotational)))


@dataclass(frozen=True)
class Body:
    parent: int  # an earlier body, or -1 for the base
    coordinate: int  # its place in q
    slides: bool
    mount: Placement  # the joint at q = 0, in the parent
    inertia: Inertia

    def motion(self, q: ca.SX) -> Placement:
        position = q[self.coordinate]
        if self.slides:
            return Placement(ca.SX.eye(3), Z * position)
        c, s = ca.cos(position), ca.sin(position)
        return Placement(ca.blockcat([[c, -s, 0], [s, c, 0], [0, 0, 1]]), ca.SX.zeros(3))

    def to_parent(self, q: ca.SX, force: ca.SX, torque: ca.SX) -> tuple[ca.SX, ca.SX]:
        # Two sparse rotations take fewer operations than their product would.
        for placement in (self.motion(q), self.mount):
            force = placement.rotation @ force
            torque = placement.rotation @ torque + ca.cross(placement.position, force)
        return force, torque

    def effort(self, force: ca.SX, torque: ca.SX) -> ca.SX:
        return force[2] if self.slides else torque[2]


@dataclass(frozen=True)
class Tree:
    bodies: tuple[Body, ...]
    frames: dict[str, tuple[int, Placement]]  # link name: its body, and where it is on that body

    @classmethod
    def of(cls, model: pin.Model, joint_names: Sequence[str]) -> "Tree":
        data = model.createData()
        pin.computeJointJacobians(model, data, pin.neutral(model))
        turns, bodies = [pin.SE3.Identity()], []
        for index in range(1, model.njoints):
            twist = data.oMi[index].actInv(pin.Motion(data.J.reshape(6, -1)[:, index - 1]))
            slides = bool(np.linalg.norm(twist.angular) < 0.5)
            axis = twist.linear if slides else twist.angular
            turns.append(pin.SE3(_frame_along(axis), np.zeros(3)))
            parent = model.parents[index]
            mount = turns[parent].inverse() * model.jointPlacements[index] * turns[index]
            inertia = Inertia.of(turns[index].actInv(model.inertias[index]))
            coordinate = joint_names.index(model.names[index])
            bodies.append(Body(parent - 1, coordinate, slides, Placement.of(mount), inertia))
        frames = {
            f.name: (f.parentJoint - 1, Placement.of(turns[f.parentJoint].inverse() * f.placement))
            for f in model.frames
            if f.type == pin.FrameType.BODY
        }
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
        """How many bodies a body has above it."""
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
            pose, index = body.mount @ (body.motion(q) @ pose), body.parent
        return pose

    def inverse_dynamics(self, q: ca.SX, v: ca.SX, a: ca.SX, gravity: ca.SX) -> ca.SX:
        """M(q) a + c(q, v) + g(q), by the recursive Newton-Euler algorithm."""
        # Each body's angular velocity, angular acceleration and origin's acceleration, in its frame
        motions = {-1: (ca.SX.zeros(3), ca.SX.zeros(3), -ca.SX(gravity))}
        wrenches = []
        for index, (body, inertia) in enumerate(
            zip(self.bodies, self.regrouped_inertias(), strict=True)
        ):
            w, dw, acceleration = motions[body.parent]
            for placement in (body.mount, body.motion(q)):
                acceleration = acceleration + _lever(w, dw) @ placement.position
                w, dw, acceleration = (placement.rotation.T @ y for y in (w, dw, acceleration))
            rate, change = Z * v[body.coordinate], Z * a[body.coordinate]
            if body.slides:
                acceleration = acceleration + change + 2 * ca.cross(w, rate)
            else:
                w, dw = w + rate, dw + change + ca.cross(w, rate)
            motions[index] = w, dw, acceleration
            force = inertia.mass * acceleration + _lever(w, dw) @ inertia.moment
            torque = inertia.rotational @ dw + ca.cross(w, inertia.rotational @ w)
            wrenches.append((force, torque + ca.cross(inertia.moment, acceleration)))
        effort = ca.SX.zeros(len(self.bodies))
        for body in reversed(self.bodies):
            wrench = wrenches.pop()
            effort[body.coordinate] = body.effort(*wrench)
            if body.parent >= 0:
                force, torque = body.to_parent(q, *wrench)
                total = wrenches[body.parent]
                wrenches[body.parent] = total[0] + force, total[1] + torque
        return effort

    def mass_matrix(self, q: ca.SX) -> ca.SX:
        """M(q), by the composite-rigid-body algorithm."""
        composites = self.regrouped_inertias()
        matrix = ca.SX(len(self.bodies), len(self.bodies))
        for body in reversed(self.bodies):
            inertia = composites.pop()
            if body.parent >= 0:
                composites[body.parent] += inertia.moved(body.motion(q)).moved(body.mount)
            if body.slides:
                wrench = inertia.mass * Z, ca.cross(inertia.moment, Z)
            else:
                wrench = ca.cross(Z, inertia.moment), inertia.rotational @ Z
            matrix[body.coordinate, body.coordinate] = body.effort(*wrench)
            link = body
            while link.parent >= 0:
                wrench, link = link.to_parent(q, *wrench), self.bodies[link.parent]
                matrix[body.coordinate, link.coordinate] = link.effort(*wrench)
                matrix[link.coordinate, body.coordinate] = link.effort(*wrench)
        return matrix

    def regrouped_inertias(self) -> list[Inertia]:
        """Inertias with the same dynamics and more zeros.

        The part of a body that turning about its joint leaves unchanged may as well sit on its
        parent: its mass, the moment along z, and equal inertias about x and y.
        """
        inertias = [body.inertia for body in self.bodies]
        for index, body in reversed(list(enumerate(self.bodies))):
            if body.slides:
                continue
            own = inertias[index]
            about_y = own.rotational[1, 1]
            part = Inertia(own.mass, Z * own.moment[2], ca.diag(ca.vertcat(about_y, about_y, 0)))
            inertias[index] = Inertia(
                ca.SX(0), own.moment - part.moment, own.rotational - part.rotational
            )
            if body.parent >= 0:
                inertias[body.parent] += part.moved(body.mount)
        return inertias


def _lever(w: ca.SX, dw: ca.SX) -> ca.SX:
    """The matrix that gives a point's acceleration, less the origin's, from its position."""
    return ca.skew(dw) + ca.skew(w) @ ca.skew(w)


def _frame_along(axis: np.ndarray) -> np.ndarray:
    """A rotation whose z column is `axis`; it holds only 0 and +-1 if the axis does."""
    x = np.cross(np.eye(3)[np.argmin(np.abs(axis).round(9))], axis)
    x /= np.linalg.norm(x)
    return np.column_stack([x, np.cross(axis, x), axis])


def _snapped(numbers: np.ndarray) -> ca.SX:
    whole = np.round(numbers)
    return ca.SX(np.where(np.abs(numbers - whole) < ROUNDING, whole + 0.0, numbers))
