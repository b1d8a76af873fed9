"""Plants from matrices, or from a user's own equations."""

from collections.abc import Callable, Mapping, Sequence

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.errors import ModelError
from lqbr_control.kernels.inputs import Inputs
from lqbr_control.models import integrators
from lqbr_control.models.custom_jacobian import CustomJacobian
from lqbr_control.models.plant import Plant
from lqbr_control.models.robot import per_joint


def plant_from_function(
    function: Callable[..., ca.SX],
    states: int | Sequence[str],
    inputs: int | Sequence[str],
    dt: float,
    *,
    continuous: bool = False,
    parameters: Mapping[str, ArrayLike] | None = None,
    input_limit: ArrayLike = np.inf,
    wraps: Sequence[int] = (),
) -> Plant:
    """x+ = function(x, u, *parameters), or dx/dt if `continuous`, which RK4 then integrates.

    `function` is a CasADi Function, or Python that works on CasADi symbols. `parameters` names its
    further arguments and gives their defaults. `wraps` lists the states that are angles.
    """
    if not 0 < dt < np.inf:
        raise ModelError(f"dt must be a positive number of seconds: got {dt!r}.")
    state_names, input_names = _names("x", states), _names("u", inputs)
    nx = len(state_names)
    x, u = ca.SX.sym("x", nx), ca.SX.sym("u", len(input_names))
    symbols = Inputs()
    arguments = [symbols.add(name, value) for name, value in (parameters or {}).items()]
    step = symbols.add("dt", dt)

    def evaluate(state: ca.SX) -> ca.SX:
        result = function(state, u, *arguments)
        result = ca.SX(ca.vertcat(*result) if isinstance(result, list | tuple) else result)
        if result.shape != (nx, 1):
            raise ModelError(
                f"The plant's function returns shape {result.shape}: return a column of {nx}."
            )
        return ca.densify(result)

    reduced_step = integrators.rk4(evaluate, x, step) if continuous else evaluate(x)
    return Plant(
        x=x,
        u=u,
        parameters=symbols,
        reduced_step=reduced_step,
        state_map=ca.SX.eye(nx),
        jacobian_rule=CustomJacobian(reduced_step),
        adjoint_step=reduced_step,
        state_names=state_names,
        input_names=input_names,
        wraps=np.isin(np.arange(nx), wraps),
        input_limit=per_joint("input_limit", input_limit, input_names),
    )


def plant_from_matrices(
    A: ArrayLike,
    B: ArrayLike,
    dt: float,
    *,
    continuous: bool = False,
    input_limit: ArrayLike = np.inf,
) -> Plant:
    """x+ or dx/dt = A x + B u. The parameters "A" and "B" let models differ in any entry."""
    A, B = np.atleast_2d(np.array(A, dtype=float)), np.atleast_2d(np.array(B, dtype=float))
    if B.ndim != 2 or A.shape != (len(B), len(B)) or not np.isfinite(np.hstack([A, B])).all():
        raise ModelError(
            f"A has shape {A.shape} and B {B.shape}: give finite matrices of (n, n) and (n, m)."
        )
    return plant_from_function(
        lambda x, u, A, B: A @ x + B @ u,
        len(A),
        B.shape[1],
        dt,
        continuous=continuous,
        parameters={"A": A, "B": B},
        input_limit=input_limit,
    )


def _names(letter: str, count_or_names: int | Sequence[str]) -> tuple[str, ...]:
    if isinstance(count_or_names, int):
        names = tuple(f"{letter}{i}" for i in range(count_or_names))
    else:
        names = tuple(count_or_names)
    if not names:
        raise ModelError(f"A plant needs at least one entry in {letter}.")
    return names
