"""The damped Newton step: (Hessian + damping Metric) step = -gradient, within the mask.

Metric[D] = 2 inputs D outputs is the positive part T of the Hessian, as one Kronecker product.
Unlike the identity, it makes the steps the same in any coordinates and units.
"""

import math

import numpy as np

from lqbr_control.kernels.jit import compiled, compiled_allocating
from lqbr_control.linear.dense import add, assign, cholesky, inner, multiply, solve_rows
from lqbr_control.linear.hessian import hessian_product
from lqbr_control.linear.objective import Expansion

Metric = tuple[np.ndarray, np.ndarray]  # inputs (m, m) and outputs (p, p)
RIDGE = 1e-12  # keeps the metric definite when sensors or inputs are redundant


@compiled
def _add_ridge(matrix: np.ndarray) -> None:
    for i in range(matrix.shape[0]):
        matrix[i, i] = matrix[i, i] * (1.0 + RIDGE) if matrix[i, i] > 0.0 else 1.0


@compiled
def fill_metric(at: Expansion, cost: float, metric: Metric) -> None:
    (inputs, outputs), models = metric, at.L.shape[0]
    assign(inputs, 0.0, at.left[0])
    assign(outputs, 0.0, at.right[0])
    for model in range(models):
        add(inputs, 1.0, at.left[2 * model])
        add(outputs, 1.0 / models, at.right[2 * model])
    # In continuous time R misses a compensator's inputs. They are charged for the state that they
    # build up over the loop's time constant, tr(P X) / cost.
    m = inputs.shape[0]
    for model in range(models):
        if cost > 0.0:
            duration = inner(at.solutions[model, 0], at.solutions[model, 1]) / cost
            for i in range(m):
                for k in range(m):
                    if at.left[0, i, i] == 0.0 and at.left[0, k, k] == 0.0:
                        inputs[i, k] += duration * at.left[2 * model + 1, i, k]
    _add_ridge(inputs)
    _add_ridge(outputs)


@compiled
def apply_metric(metric: Metric, D: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    multiply(work, 0.0, 2.0, metric[0], False, D, False)
    multiply(out, 0.0, 1.0, work, False, metric[1], False)


@compiled_allocating
def dense_step(
    hessian: np.ndarray,
    free: np.ndarray,
    gradient: np.ndarray,
    metric: Metric,
    damping: float,
    step: np.ndarray,
) -> bool:
    """Solve by Cholesky; false if the damped Hessian is not positive definite."""
    (inputs, outputs), count = metric, free.shape[0]
    system, solution = np.empty((count, count)), np.empty((1, count))
    for a in range(count):
        i, j = free[a, 0], free[a, 1]
        solution[0, a] = -gradient[i, j]
        for b in range(a + 1):
            entry = 2.0 * inputs[i, free[b, 0]] * outputs[j, free[b, 1]]
            system[a, b] = hessian[a, b] + damping * entry
    if not cholesky(system):
        return False
    solve_rows(system, solution)
    for a in range(count):
        step[free[a, 0], free[a, 1]] = solution[0, a]
    return True


@compiled_allocating
def iterative_step(
    at: Expansion,
    mask: np.ndarray,
    responses: bool,
    cost: float,
    metric: Metric,
    damping: float,
    step: np.ndarray,
) -> bool:
    """Solve by conjugate gradients, preconditioned by the metric; false on negative curvature."""
    (inputs, outputs), (m, p) = metric, step.shape
    input_factor, output_factor, flipped = np.empty((m, m)), np.empty((p, p)), np.empty((p, m))
    assign(input_factor, 1.0, inputs)
    assign(output_factor, 1.0, outputs)
    if not (cholesky(input_factor) and cholesky(output_factor)):
        return False
    spare = np.empty((5, m, p))
    residual, direction, curved, damped, work = spare[0], spare[1], spare[2], spare[3], spare[4]
    assign(residual, -1.0, at.gradient)
    assign(direction, 0.0, mask)
    assign(step, 0.0, mask)
    previous, target = 1.0, 0.0
    for iteration in range(2 * m * p):
        assign(work, 0.5, residual)
        solve_rows(output_factor, work)
        for i in range(m):
            for j in range(p):
                flipped[j, i] = work[i, j]
        solve_rows(input_factor, flipped)
        for i in range(m):
            for j in range(p):
                work[i, j] = flipped[j, i] * mask[i, j]
        size = inner(residual, work)
        if iteration == 0:
            # Solving more exactly as the gradient shrinks keeps convergence superlinear.
            target = size * min(1e-2, max(math.sqrt(size / cost), 1e-6))
        if size <= target:
            break
        assign(direction, size / previous, direction)
        add(direction, 1.0, work)
        previous = size

        hessian_product(at, direction, responses, curved)
        apply_metric(metric, direction, work, damped)
        add(curved, damping, damped)
        curvature = inner(direction, curved)
        if not curvature > 0.0:
            return False
        length = size / curvature
        add(step, length, direction)
        for i in range(m):
            for j in range(p):
                residual[i, j] -= length * curved[i, j] * mask[i, j]
    return True
