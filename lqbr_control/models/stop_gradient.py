"""Values that differentiation treats as constants."""

import casadi as ca


class StopGradient:
    """Hides expressions from differentiation, by standing a fresh symbol in for each.

    Differentiate what was built from those symbols, and then call `restore` on the derivative.
    """

    def __init__(self, pairs: tuple[tuple[ca.SX, ca.SX], ...] = ()) -> None:
        self.pairs = pairs  # (symbol, the expression that it hides)

    def __call__(self, expression: ca.SX) -> ca.SX:
        symbol = ca.SX.sym("stopped", expression.sparsity())
        self.pairs += ((symbol, expression),)
        return symbol

    def restore(self, expression: ca.SX) -> ca.SX:
        """`expression`, with the hidden expressions back in place of their symbols."""
        for symbol, value in reversed(self.pairs):  # a later value may hold earlier symbols
            if symbol.nnz():
                expression = ca.substitute(expression, symbol.nz[:], value.nz[:])
        return expression
