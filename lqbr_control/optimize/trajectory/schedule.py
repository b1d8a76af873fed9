"""The plant's parameters that take a value of their own at each knot."""

import casadi as ca
import numpy as np

from lqbr_control.models.plant import Plant


class Schedule:
    """Splits a plant's parameters into those that `with_schedule` named, and the rest.

    The kernels read the scheduled ones from each knot's row of inputs, after the cost's reference.
    A plant with none therefore compiles to the same arithmetic as if there were no such feature.
    """

    def __init__(self, plant: Plant) -> None:
        parameters = plant.parameters
        indices: list[int] = []
        self._columns: dict[str, slice] = {}
        for name in plant.scheduled:
            span, first = parameters.span(name), len(indices)
            indices += range(span.start, span.stop)
            self._columns[name] = slice(first, len(indices))
        self.symbol = ca.vertcat(ca.SX(0, 1), *(parameters.symbol[index] for index in indices))
        self.defaults = parameters.values()[indices]
        # The vector of parameters keeps its layout, and its scheduled entries go unread.
        self.constant_parameters = ca.SX(parameters.symbol)
        for index in indices:
            self.constant_parameters[index] = ca.SX.sym("unread")

    def views(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Each scheduled parameter's columns of `rows`, which are laid out like `symbol`."""
        return {name: rows[:, columns] for name, columns in self._columns.items()}
