"""A tree's mass matrix and the Jacobians of its inverse dynamics, with all bodies in one frame.

Bringing a body there costs a few hundred operations, but each entry is then a dot product. The
equations are those of Singh, Russell and Wensing (2022). The frame is the one in which each
branch's first body is at this instant, so that numbers stay small wherever the robot is mounted.
tree.py says why it keeps a mass matrix too.

Spatial vectors have shape (6,): a motion is (angular, linear), and a wrench is (torque, force). S
is a joint's motion at unit speed, and S' and S'' are its time derivatives as its parent moves. I,
B and f are the inertia, Coriolis matrix and wrench of all that a joint carries. For a joint i, and
a joint j that is i or lies between it and the base:

    M[i, j]           = S_j . I_i S_i
    d tau_i / d q_j   = S_i . (B_i S_j' + I_i S_j'')
    d tau_i / d v_j   = S_i . (B_i S_j + 2 I_i S_j')
    d tau_j / d q_i   = S_j . (B_i S_i' + I_i S_i'' + S_i x f_i)
    d tau_j / d v_i   = S_j . (B_i S_i + 2 I_i S_i')
"""

from collections.abc import Iterator
from typing import NamedTuple

import casadi as ca

from lqbr_control.models.tree import Inertia, Placement, Tree, Z


class _MotionTerms(NamedTuple):
    """The B and f of a body or of a subtree.

    B times a motion whose angular part is w is (angular_block w, 2 w x linear_momentum).
    """

    angular_block: ca.SX  # (3, 3)
    linear_momentum: ca.SX  # (3,)
    wrench: ca.SX  # f

    def coriolis_times(self, motion: ca.SX) -> ca.SX:
        w = motion[:3]
        return ca.vertcat(self.angular_block @ w, 2 * ca.cross(w, self.linear_momentum))

    def coriolis_transposed_times(self, motion: ca.SX) -> ca.SX:
        """Only the angular part, since the rest is zero."""
        return self.angular_block.T @ motion[:3] + 2 * ca.cross(self.linear_momentum, motion[3:])


class CommonFrame:
    """The joints' axes and the bodies' inertias at the position q, all in one frame."""

    def __init__(self, tree: Tree, q: ca.SX) -> None:
        self._tree = tree
        self._q = q
        self._axes = []  # S
        poses: list[Placement] = []
        for body in tree.bodies:
            if body.parent >= 0:
                joint = poses[body.parent] @ body.mount
                poses.append(joint @ body.motion(q))
            else:
                joint = Placement(ca.SX.eye(3), ca.SX(3, 1))
                poses.append(joint)
            z = joint.rotation @ Z
            if body.slides:
                axis = ca.vertcat(ca.SX(3, 1), z)
            else:
                axis = ca.vertcat(z, ca.cross(joint.position, z))
            self._axes.append(ca.densify(axis))
        inertias = zip(tree.regrouped_inertias(), poses, strict=True)
        self._inertias = [inertia.moved(pose) for inertia, pose in inertias]
        self._composites = list(self._inertias)  # I
        for index, body in tree.leaves_first():
            if body.parent >= 0:
                self._composites[body.parent] += self._composites[index]

    def mass_matrix(self) -> ca.SX:
        """M(q), shape (nq, nq)."""
        nq = len(self._axes)
        matrix = ca.SX(nq, nq)
        for index, (axis, inertia) in enumerate(zip(self._axes, self._composites, strict=True)):
            momentum = _momentum(inertia, axis)
            for ancestor, i, j in self._ancestors(index):
                matrix[i, j] = matrix[j, i] = ca.dot(momentum, self._axes[ancestor])
        return matrix

    def inverse_dynamics_jacobians(self, v: ca.SX, a: ca.SX, gravity: ca.SX) -> tuple[ca.SX, ca.SX]:
        """d tau / d q and d tau / d v, each (nq, nq), of tau = M(q) a + c(q, v) + g(q)."""
        S = self._axes
        dS, ddS, subtrees = self._forward_pass(v, a, gravity)
        nq = len(S)
        by_q, by_v = ca.SX(nq, nq), ca.SX(nq, nq)
        for index, body in self._tree.leaves_first():
            inertia, terms = self._composites[index], subtrees[index]
            if body.parent >= 0:
                subtrees[body.parent] = _MotionTerms(*map(ca.plus, subtrees[body.parent], terms))
            momentum = _momentum(inertia, S[index])
            coriolis = terms.coriolis_transposed_times(S[index])
            wrench_by_q = terms.coriolis_times(dS[index]) + _momentum(inertia, ddS[index])
            wrench_by_q += _cross_wrench(S[index], terms.wrench)
            wrench_by_v = terms.coriolis_times(S[index]) + 2 * _momentum(inertia, dS[index])
            for above, i, j in self._ancestors(index):
                by_q[j, i] = ca.dot(S[above], wrench_by_q)
                by_v[j, i] = ca.dot(S[above], wrench_by_v)
                by_q[i, j] = ca.dot(coriolis, dS[above][:3]) + ca.dot(momentum, ddS[above])
                by_v[i, j] = ca.dot(coriolis, S[above][:3]) + 2 * ca.dot(momentum, dS[above])
        return by_q, by_v

    def _forward_pass(
        self, v: ca.SX, a: ca.SX, gravity: ca.SX
    ) -> tuple[list[ca.SX], list[ca.SX], list[_MotionTerms]]:
        """S', S'', and the B and f of each body alone."""
        motions: list[tuple[ca.SX, ca.SX]] = []  # each body's spatial velocity and acceleration
        dS, ddS, terms = [], [], []
        for body, axis, inertia in zip(self._tree.bodies, self._axes, self._inertias, strict=True):
            if body.parent >= 0:
                velocity, acceleration = motions[body.parent]
            else:
                up = body.motion(self._q).rotation.T @ (body.mount.rotation.T @ -ca.SX(gravity))
                velocity = ca.SX.zeros(6)
                acceleration = ca.vertcat(ca.SX.zeros(3), up)
            axis_rate = _cross_motion(velocity, axis)
            dS.append(axis_rate)
            ddS.append(_cross_motion(acceleration, axis) + _cross_motion(velocity, axis_rate))
            velocity = velocity + axis * v[body.coordinate]
            acceleration = acceleration + axis * a[body.coordinate] + axis_rate * v[body.coordinate]
            motions.append((velocity, acceleration))

            momentum = _momentum(inertia, velocity)
            half = ca.skew(velocity[:3]) @ inertia.rotational
            half -= ca.skew(velocity[3:]) @ ca.skew(inertia.moment)
            angular_block = half + half.T - ca.skew(momentum[:3])
            wrench = _momentum(inertia, acceleration) + _cross_wrench(velocity, momentum)
            terms.append(_MotionTerms(angular_block, momentum[3:], wrench))
        return dS, ddS, terms

    def _ancestors(self, index: int) -> Iterator[tuple[int, int, int]]:
        """The index of this body and of each above it, with the coordinates (i, j) of the pair."""
        bodies = self._tree.bodies
        ancestor = index
        while ancestor >= 0:
            yield ancestor, bodies[index].coordinate, bodies[ancestor].coordinate
            ancestor = bodies[ancestor].parent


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
