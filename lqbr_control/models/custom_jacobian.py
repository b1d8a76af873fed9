"""An expression whose costly parts bring their own derivatives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import casadi as ca

from lqbr_control.kernels.ports import lanes
from lqbr_control.kernels.products import Multiply

Rule = Callable[[ca.SX, Multiply], tuple[ca.SX, ca.SX]]  # argument -> (value, Jacobian)


class Part(NamedTuple):
    symbol: ca.SX
    argument: ca.SX  # may hold earlier parts' symbols
    rule: Rule


@dataclass(frozen=True)
class CustomJacobian:
    """`expression` holds a symbol in place of each part."""

    expression: ca.SX
    parts: tuple[Part, ...] = ()

    def substituted(self, symbol: ca.SX, value: ca.SX) -> "CustomJacobian":
        parts = (p._replace(argument=ca.substitute(p.argument, symbol, value)) for p in self.parts)
        return CustomJacobian(ca.substitute(self.expression, symbol, value), tuple(parts))

    def extended(self, rows: ca.SX) -> "CustomJacobian":
        return replace(self, expression=ca.vertcat(self.expression, rows))

    def jacobian(self, point: ca.SX, times: Multiply) -> ca.SX:
        """By the chain rule, through the parts in order."""
        symbols, values, slopes = point, point, ca.SX.eye(point.numel())

        def expanded(expression: ca.SX) -> tuple[ca.SX, ca.SX]:
            value, slope = ca.substitute(
                [expression, ca.jacobian(expression, symbols)], [symbols], [values]
            )
            return value, slope @ slopes

        for part in self.parts:
            argument, inner = expanded(part.argument)
            value, outer = part.rule(argument, times)
            symbols, values = ca.vertcat(symbols, part.symbol), ca.vertcat(values, value)
            slopes = ca.vertcat(slopes, times(lanes(outer), inner))
        return expanded(self.expression)[1]
