"""A tree's mass matrix and the derivatives of its inverse dynamics, with all bodies in one frame.

Bringing a body there costs a few hundred operations, but each entry is then a dot product. The
equations are those of Singh, Russell and Wensing (2022). The frame is the one in which each
branch's first body is at this instant, so that numbers stay small wherever the robot is mounted.
A motion is (angular, linear), and a wrench (torque, force).
"""

from collections.abc import Iterator
from typing import NamedTuple

import casadi as ca

from lqbr_control.models.tree import Inertia, Placement, Tree, Z


class _Flow(NamedTuple):
    """What a moving body adds to the derivatives: B m = (spin w, 2 w x momentum), where w is the
    angular part of m, and the wrench that its motion needs.
    """

    spin: ca.SX  # (3, 3)
    momentum: ca.SX
    wrench: ca.SX

    def times(self, motion: ca.SX) -> ca.SX:
        return ca.vertcat(self.spin @ motion[:3], 2 * ca.cross(motion[:3], self.momentum))

    def transposed_times(self, motion: ca.SX) -> ca.SX:
        """The angular part; the rest is zero."""
        return self.spin.T @ motion[:3] + 2 * ca.cross(self.momentum, motion[3:])


class CommonFrame:
    def __init__(self, tree: Tree, q: ca.SX) -> None:
        self._bodies, self._q = tree.bodies, q
        poses: list[Placement] = []
        self._axes = []  # S: the motion that each joint makes at unit speed
        for body in tree.bodies:
            joint = Placement(ca.SX.eye(3), ca.SX(3, 1))
            if body.parent >= 0:
                joint = poses[body.parent] @ body.mount
            poses.append(joint @ body.motion(q) if body.parent >= 0 else joint)
            z = joint.rotation @ Z
            parts = (ca.SX(3, 1), z) if body.slides else (z, ca.cross(joint.position, z))
            self._axes.append(ca.densify(ca.vertcat(*parts)))
        inertias = zip(tree.regrouped_inertias(), poses, strict=True)
        self._inertias = [inertia.moved(pose) for inertia, pose in inertias]
        self._composites = list(self._inertias)
        for index, body in reversed(list(enumerate(tree.bodies))):
            if body.parent >= 0:
                self._composites[body.parent] += self._composites[index]

    def mass_matrix(self) -> ca.SX:
        matrix = ca.SX(len(self._bodies), len(self._bodies))
        for index, (axis, inertia) in enumerate(zip(self._axes, self._composites, strict=True)):
            momentum = _momentum(inertia, axis)
            for above, i, j in self._chain(index):
                matrix[i, j] = matrix[j, i] = ca.dot(momentum, self._axes[above])
        return matrix

    def slopes(self, v: ca.SX, a: ca.SX, gravity: ca.SX) -> tuple[ca.SX, ca.SX]:
        """The derivatives of M(q) a + c(q, v) + g(q) in q and in v."""
        rates, changes, flows = self._forward(v, a, gravity)
        count = len(self._bodies)
        by_q, by_v = ca.SX(count, count), ca.SX(count, count)
        for index, body in reversed(list(enumerate(self._bodies))):
            axis, inertia, flow = self._axes[index], self._composites[index], flows[index]
            if body.parent >= 0:
                flows[body.parent] = _Flow(*map(ca.plus, flows[body.parent], flow))
            momentum, dragged = _momentum(inertia, axis), flow.transposed_times(axis)
            # How the wrench of all that this joint carries changes with its position and velocity
            with_q = flow.times(rates[index]) + _momentum(inertia, changes[index])
            with_q += _cross_wrench(axis, flow.wrench)
            with_v = flow.times(axis) + 2 * _momentum(inertia, rates[index])
            for above, i, j in self._chain(index):
                other, rate = self._axes[above], rates[above]
                by_q[j, i], by_v[j, i] = ca.dot(other, with_q), ca.dot(other, with_v)
                by_q[i, j] = ca.dot(dragged, rate[:3]) + ca.dot(momentum, changes[above])
                by_v[i, j] = ca.dot(dragged, other[:3]) + 2 * ca.dot(momentum, rate)
        return by_q, by_v

    def _forward(
        self, v: ca.SX, a: ca.SX, gravity: ca.SX
    ) -> tuple[list[ca.SX], list[ca.SX], list[_Flow]]:
        """For each body: S' and S'', as its parent's motion carries the axis, and its flow."""
        motions, rates, changes, flows = list[tuple[ca.SX, ca.SX]](), [], [], []
        for body, axis, inertia in zip(self._bodies, self._axes, self._inertias, strict=True):
            if body.parent >= 0:
                velocity, acceleration = motions[body.parent]
            else:
                up = body.motion(self._q).rotation.T @ (body.mount.rotation.T @ -ca.SX(gravity))
                velocity, acceleration = ca.SX.zeros(6), ca.vertcat(ca.SX.zeros(3), up)
            rate = _cross_motion(velocity, axis)
            rates.append(rate)
            changes.append(_cross_motion(acceleration, axis) + _cross_motion(velocity, rate))
            velocity = velocity + axis * v[body.coordinate]
            acceleration = acceleration + axis * a[body.coordinate] + rate * v[body.coordinate]
            motions.append((velocity, acceleration))
            momentum = _momentum(inertia, velocity)
            half = ca.skew(velocity[:3]) @ inertia.rotational
            half -= ca.skew(velocity[3:]) @ ca.skew(inertia.moment)
            spin = half + half.T - ca.skew(momentum[:3])
            wrench = _momentum(inertia, acceleration) + _cross_wrench(velocity, momentum)
            flows.append(_Flow(spin, momentum[3:], wrench))
        return rates, changes, flows

    def _chain(self, index: int) -> Iterator[tuple[int, int, int]]:
        """This body and each above it, with the coordinates of the two."""
        above = index
        while above >= 0:
            yield above, self._bodies[index].coordinate, self._bodies[above].coordinate
            above = self._bodies[above].parent


def _momentum(inertia: Inertia, motion: ca.SX) -> ca.SX:
    w, u = motion[:3], motion[3:]
    angular = inertia.rotational @ w + ca.cross(inertia.moment, u)
    return ca.vertcat(angular, inertia.mass * u + ca.cross(w, inertia.moment))


def _cross_motion(motion: ca.SX, other: ca.SX) -> ca.SX:
    w, u = motion[:3], motion[3:]
    return ca.vertcat(ca.cross(w, other[:3]), ca.cross(w, other[3:]) + ca.cross(u, other[:3]))


def _cross_wrench(motion: ca.SX, wrench: ca.SX) -> ca.SX:
    w, u = motion[:3], motion[3:]
    return ca.vertcat(ca.cross(w, wrench[:3]) + ca.cross(u, wrench[3:]), ca.cross(w, wrench[3:]))
