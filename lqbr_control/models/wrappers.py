"""Plants made from others: with delay, lag, the previous input, a model to follow or a schedule.

A wrapper keeps the plant's symbols, so costs, constraints and structures that were written for the
plant hold for the result; u is then the command. `initial` is where the new states start.
"""

from collections.abc import Sequence
from dataclasses import replace

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.errors import ModelError
from lqbr_control.models.plant import Plant
from lqbr_control.models.robot import per_joint
from lqbr_control.models.stop_gradient import StopGradient

MAX_DELAY_STEPS = 100


def with_delay(plant: Plant, seconds: float, initial: ArrayLike = 0.0) -> Plant:
    """Commands act late. The parameter "delay" may be anything from 0 to `seconds`.

    If the delay is not a whole number of steps, two commands act within one step, and the input is
    their mean over it.
    """
    dt = plant.parameters.values()[plant.parameters.span("dt")].item()
    if not 0 < seconds <= MAX_DELAY_STEPS * dt:
        raise ModelError(
            f"A delay must be above 0 and at most {MAX_DELAY_STEPS} steps of {dt:g} s: "
            f"got {seconds!r} s."
        )
    plant = replace(plant, parameters=plant.parameters.copy())
    steps = max(1, int(np.ceil(seconds / dt - 1e-9)))
    steps_late = ca.fmin(ca.fmax(plant.parameters.add("delay", seconds) / plant.dt, 0), steps)
    history = [plant.u, *(ca.SX.sym(f"sent{age}", plant.nu) for age in range(steps))]
    applied = sum(
        ca.fmax(0, 1 - ca.fabs(steps_late - age)) * command for age, command in enumerate(history)
    )
    names = [f"{name}.sent{age + 1}" for age in range(steps) for name in plant.input_names]
    start = np.tile(per_joint("initial", initial, plant.input_names), steps)
    queue = ca.vertcat(*history[1:])
    next_queue = ca.vertcat(*history[:-1])
    return _extended(_driven_by(plant, applied), queue, next_queue, names, start)


def with_lag(plant: Plant, seconds: ArrayLike, initial: ArrayLike = 0.0) -> Plant:
    """Each actuator follows its command with the time constant in the parameter "lag"."""
    constants = per_joint("lag", seconds, plant.input_names)
    if not (constants > 0).all():
        raise ModelError(f"A lag must be above 0 s: got {constants.tolist()}.")
    plant = replace(plant, parameters=plant.parameters.copy())
    relative_step = plant.dt / plant.parameters.add("lag", constants)
    decay = ca.exp(-relative_step)
    output = ca.SX.sym("lagged", plant.nu)
    gap = output - plant.u
    mean = plant.u + gap * (1 - decay) / relative_step  # of the output, over the step
    names = [f"{name}.lagged" for name in plant.input_names]
    start = per_joint("initial", initial, plant.input_names)
    return _extended(_driven_by(plant, mean), output, plant.u + gap * decay, names, start)


def with_input_memory(plant: Plant, initial: ArrayLike = 0.0) -> Plant:
    """Append the previous command, as the states "NAME.previous"."""
    names = [f"{name}.previous" for name in plant.input_names]
    start = per_joint("initial", initial, plant.input_names)
    return _extended(plant, ca.SX.sym("previous", plant.nu), plant.u, names, start)


def with_reference_model(plant: Plant, A: ArrayLike, initial: ArrayLike = 0.0) -> Plant:
    """Append the states "reference0", ... of r+ = A r, for a cost that follows them."""
    A = np.atleast_2d(np.array(A, dtype=float))
    if A.shape != (len(A), len(A)) or not np.isfinite(A).all():
        raise ModelError(f"The reference model must be a finite square matrix: got {A.shape}.")
    plant = replace(plant, parameters=plant.parameters.copy())
    state = ca.SX.sym("reference", len(A))
    names = [f"reference{i}" for i in range(len(A))]
    next_state = plant.parameters.add("reference_model", A) @ state
    return _extended(plant, state, next_state, names, per_joint("initial", initial, names))


def with_schedule(plant: Plant, *names: str) -> Plant:
    """Let these parameters differ from knot to knot, such as "disturbance" or "dt".

    A trajectory optimizer then takes their values from its `schedule`. To every other user of the
    plant they remain ordinary parameters.
    """
    for name in names:
        if name not in plant.parameters:
            known = ", ".join(plant.parameters)
            raise ModelError(f"Cannot schedule {name!r}: the plant's parameters are {known}.")
    return replace(plant, scheduled=tuple(dict.fromkeys((*plant.scheduled, *names))))


def _driven_by(plant: Plant, applied: ca.SX) -> Plant:
    """The plant with the expression `applied` in place of its input, in every form of its step."""

    def driven(expression: ca.SX) -> ca.SX:
        return ca.substitute(expression, plant.u, applied)

    stop_gradient = StopGradient(
        tuple((symbol, driven(value)) for symbol, value in plant.stop_gradient.pairs)
    )
    jacobian_rule = plant.jacobian_rule.substituted(plant.u, applied)
    return replace(
        plant,
        reduced_step=driven(plant.reduced_step),
        jacobian_rule=jacobian_rule,
        adjoint_step=driven(plant.adjoint_step),
        stop_gradient=stop_gradient,
    )


def _extended(
    plant: Plant, state: ca.SX, next_state: ca.SX, names: Sequence[str], start: np.ndarray
) -> Plant:
    """The plant with `state` appended, which begins at `start` and steps to `next_state`."""
    return replace(
        plant,
        x=ca.vertcat(plant.x, state),
        reduced_step=ca.vertcat(plant.reduced_step, next_state),
        jacobian_rule=plant.jacobian_rule.extended(next_state),
        adjoint_step=ca.vertcat(plant.adjoint_step, next_state),
        state_map=ca.diagcat(plant.state_map, ca.SX.eye(len(names))),
        state_names=(*plant.state_names, *names),
        wraps=np.append(plant.wraps, np.zeros(len(names), bool)),
        tail=np.append(plant.tail, start),
    )
