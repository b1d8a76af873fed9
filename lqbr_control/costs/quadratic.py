"""Quadratic costs for any plant: regulation, and following a linear model."""

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.costs.cost import Cost, Squares
from lqbr_control.errors import ProblemError
from lqbr_control.models.plant import Plant


def quadratic_cost(plant: Plant, Q: ArrayLike, R: ArrayLike, end: ArrayLike = 0.0) -> Cost:
    """A stage costs dt (e'Qe + u'Ru) / 2 and the end e' end e / 2, where e = x - state.

    A weight is one number, a diagonal or a matrix. The weights "Q", "R" and "end_state" and the
    references "state" and "effort" are run-time inputs.
    """
    cost = Cost()
    error = plant.difference(plant.x, cost.reference.add("state", np.zeros(plant.nx)))
    effort = plant.u - cost.reference.add("effort", np.zeros(plant.nu))
    cost.stage += [
        Squares(error, plant.dt * _weight(cost, "Q", Q, plant.nx)),
        Squares(effort, plant.dt * _weight(cost, "R", R, plant.nu)),
    ]
    cost.end.append(Squares(error, _weight(cost, "end_state", end, plant.nx)))
    return cost


def follow_explicit_model(
    cost: Cost, plant: Plant, output: ca.SX, C: ArrayLike, weight: ArrayLike
) -> None:
    """Penalize output - C r, where r is the state that `with_reference_model` appended."""
    if "reference_model" not in list(plant.parameters):
        raise ProblemError("The plant has no model to follow: wrap it in with_reference_model.")
    first = plant.state_names.index("reference0")
    size = plant.parameters["reference_model"].size1()
    wanted = _matrix("C", C, output.numel(), size) @ plant.x[first : first + size]
    _add_following(cost, plant, output - wanted, weight)


def follow_implicit_model(
    cost: Cost, plant: Plant, output: ca.SX, A: ArrayLike, weight: ArrayLike
) -> None:
    """Penalize (output+ - A output) / dt, so that the output comes to obey y+ = A y."""
    wanted = _matrix("A", A, output.numel(), output.numel()) @ output
    error = ca.substitute(output, plant.x, plant.next_state) - wanted
    _add_following(cost, plant, error / plant.dt, weight)


def _add_following(cost: Cost, plant: Plant, error: ca.SX, weight: ArrayLike) -> None:
    cost.stage.append(Squares(error, plant.dt * _weight(cost, "following", weight, error.numel())))


def _matrix(name: str, entries: ArrayLike, rows: int, columns: int) -> ca.DM:
    values = np.atleast_2d(np.array(entries, dtype=float))
    if values.shape != (rows, columns):
        raise ProblemError(f"{name} has shape {values.shape}: give it shape {rows, columns}.")
    return ca.DM(values)


def _weight(cost: Cost, name: str, entries: ArrayLike, size: int) -> ca.SX:
    values = np.array(entries, dtype=float)
    if values.shape not in ((), (size,), (size, size)) or not np.isfinite(values).all():
        raise ProblemError(
            f"{name} has shape {values.shape}: give one finite number, {size}, or {size} x {size}."
        )
    symmetric = (values + values.T) / 2 if values.ndim == 2 else np.broadcast_to(values, size)
    return cost.weights.add(name, symmetric)
