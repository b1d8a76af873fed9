"""A cost: the sum of stage terms L(x, u) over the knots, plus end terms Lf(x)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import casadi as ca

from lqbr_control.kernels.inputs import Inputs


class Term(Protocol):
    """One summand of a cost."""

    @property
    def value(self) -> ca.SX: ...

    def expansion(self, point: ca.SX) -> tuple[ca.SX, ca.SX]:
        """The gradient in `point`, and the Hessian that a Gauss-Newton step uses."""
        ...


@dataclass(frozen=True)
class Squares:
    """The least-squares term r' W r / 2. W is one number, a diagonal or a symmetric matrix."""

    residual: ca.SX
    weight: ca.SX

    @property
    def value(self) -> ca.SX:
        return ca.dot(self.residual, self._matrix @ self.residual) / 2

    def expansion(self, point: ca.SX) -> tuple[ca.SX, ca.SX]:
        jacobian = ca.jacobian(self.residual, point)
        weighted = self._matrix @ jacobian
        return weighted.T @ self.residual, jacobian.T @ weighted

    @property
    def _matrix(self) -> ca.SX:
        weight = ca.SX(self.weight)
        return ca.diag(weight * ca.SX.ones(self.residual.numel())) if weight.is_column() else weight


@dataclass(frozen=True)
class Smooth:
    """A term that is any twice-differentiable expression. Its Hessian is the exact one."""

    value: ca.SX

    def expansion(self, point: ca.SX) -> tuple[ca.SX, ca.SX]:
        hessian, gradient = ca.hessian(self.value, point)
        return gradient, hessian


@dataclass
class Cost:
    """A list of stage terms and of end terms, and the run-time inputs that they read.

    A term may also read the plant's x, u and parameters.
    """

    stage: list[Term] = field(default_factory=list)
    end: list[Term] = field(default_factory=list)
    weights: Inputs = field(default_factory=Inputs)  # the same at every knot
    reference: Inputs = field(default_factory=Inputs)  # may differ from knot to knot

    def copy(self) -> "Cost":
        """The same terms and symbols, to which more can be added without touching the original."""
        return Cost(list(self.stage), list(self.end), self.weights.copy(), self.reference.copy())


def total(terms: Sequence[Term]) -> ca.SX:
    return sum((term.value for term in terms), ca.SX(0))


def expansion(terms: Sequence[Term], point: ca.SX) -> tuple[ca.SX, ca.SX]:
    """The gradient (n,) and the Gauss-Newton Hessian (n, n) of the terms' sum, in `point` (n,)."""
    size = point.numel()
    gradient, hessian = ca.SX(size, 1), ca.SX(size, size)
    for term in terms:
        term_gradient, term_hessian = term.expansion(point)
        gradient = gradient + term_gradient
        hessian = hessian + term_hessian
    return gradient, hessian
