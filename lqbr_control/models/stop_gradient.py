"""Values that differentiation treats as constants."""

import casadi as ca


class StopGradient:
    """Stands symbols in for expressions until `restore` puts the expressions back."""

    def __init__(self, pairs: tuple[tuple[ca.SX, ca.SX], ...] = ()) -> None:
        self.pairs = pairs

    def __call__(self, expression: ca.SX) -> ca.SX:
        symbol = ca.SX.sym("frozen", expression.sparsity())
        self.pairs += ((symbol, expression),)
        return symbol

    def restore(self, expression: ca.SX) -> ca.SX:
        for symbol, value in reversed(self.pairs):  # a later value may hold earlier symbols
            if symbol.nnz():
                expression = ca.substitute(expression, symbol.nz[:], value.nz[:])
        return expression
