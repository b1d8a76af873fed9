"""A Jacobian by the chain rule, in which the costly subexpressions supply their own derivatives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import casadi as ca

from lqbr_control.kernels.ports import lanes
from lqbr_control.kernels.products import Multiply


class Subexpression(NamedTuple):
    """A function whose Jacobian has a closed form, applied to one argument."""

    symbol: ca.SX  # stands for the function's value
    argument: ca.SX  # may hold the symbols of earlier subexpressions
    rule: Callable[[ca.SX, Multiply], tuple[ca.SX, ca.SX]]  # argument -> (value, Jacobian)


@dataclass(frozen=True)
class CustomJacobian:
    """An expression that holds a symbol in place of each of its `subexpressions`."""

    expression: ca.SX
    subexpressions: tuple[Subexpression, ...] = ()

    def substituted(self, symbol: ca.SX, value: ca.SX) -> "CustomJacobian":
        """The same, with `value` in place of `symbol` throughout."""
        subexpressions = tuple(
            inner._replace(argument=ca.substitute(inner.argument, symbol, value))
            for inner in self.subexpressions
        )
        return CustomJacobian(ca.substitute(self.expression, symbol, value), subexpressions)

    def extended(self, rows: ca.SX) -> "CustomJacobian":
        """The same, with these rows appended to the expression."""
        return replace(self, expression=ca.vertcat(self.expression, rows))

    def jacobian(self, point: ca.SX, multiply: Multiply) -> ca.SX:
        """d expression / d point, in forward mode through the subexpressions."""
        # The symbols that are resolved so far, their values, and d values / d point.
        symbols = values = point
        values_jacobian = ca.SX.eye(point.numel())

        def value_and_jacobian(expression: ca.SX) -> tuple[ca.SX, ca.SX]:
            partials = ca.jacobian(expression, symbols)
            value, partials = ca.substitute([expression, partials], [symbols], [values])
            return value, partials @ values_jacobian

        for subexpression in self.subexpressions:
            argument, inner = value_and_jacobian(subexpression.argument)
            value, outer = subexpression.rule(argument, multiply)
            symbols = ca.vertcat(symbols, subexpression.symbol)
            values = ca.vertcat(values, value)
            values_jacobian = ca.vertcat(values_jacobian, multiply(lanes(outer), inner))
        _, jacobian = value_and_jacobian(self.expression)
        return jacobian
