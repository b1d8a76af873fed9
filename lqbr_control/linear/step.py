"""The damped Newton step: (Hessian + damping Metric) step = -gradient, within the mask.

Metric[D] = 2 inputs D outputs is the positive part T of the Hessian, as one Kronecker product.
Unlike the identity, it makes the steps the same in any coordinates and units.
"""

import math

import numpy as np

from lqbr_control.kernels.jit import compiled, compiled_allocating
from lqbr_control.linear.dense import add, assign, cholesky, inner, multiply, solve_rows
from lqbr_control.linear.hessian import hessian_product
from lqbr_control.linear.lyapunov import ADJOINT, FORWARD
from lqbr_control.linear.objective import GainExpansion

Metric = tuple[np.ndarray, np.ndarray]  # inputs (m, m) and outputs (p, p)
RIDGE = 1e-12  # keeps the metric definite when sensors or inputs are redundant


@compiled
def _add_ridge(matrix: np.ndarray) -> None:
    for i in range(matrix.shape[0]):
        matrix[i, i] = matrix[i, i] * (1.0 + RIDGE) if matrix[i, i] > 0.0 else 1.0


@compiled
def fill_metric(expansion: GainExpansion, cost: float, metric: Metric) -> None:
    """Write the two factors. Each model's T is a sum of two products, which `GainExpansion` keeps
    at the indices 2 model and 2 model + 1 of `left` and `right`. The metric takes the first.
    """
    inputs, outputs = metric
    models = expansion.L.shape[0]
    assign(inputs, 0.0, expansion.left[0])
    assign(outputs, 0.0, expansion.right[0])
    for model in range(models):
        add(inputs, 1.0, expansion.left[2 * model])
        add(outputs, 1.0 / models, expansion.right[2 * model])
    # In continuous time R has no weight on a compensator's inputs. Each is weighted by the state
    # that it builds up over the loop's time constant, tr(P X) / cost.
    m = inputs.shape[0]
    for model in range(models):
        if cost > 0.0:
            X, P = expansion.solutions[model, FORWARD], expansion.solutions[model, ADJOINT]
            duration = inner(X, P) / cost
            for i in range(m):
                for k in range(m):
                    if expansion.left[0, i, i] == 0.0 and expansion.left[0, k, k] == 0.0:
                        inputs[i, k] += duration * expansion.left[2 * model + 1, i, k]
    _add_ridge(inputs)
    _add_ridge(outputs)


@compiled
def apply_metric(metric: Metric, D: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    inputs, outputs = metric
    multiply(work, 0.0, 2.0, inputs, False, D, False)
    multiply(out, 0.0, 1.0, work, False, outputs, False)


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
    inputs, outputs = metric
    count = free.shape[0]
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
    expansion: GainExpansion,
    mask: np.ndarray,
    responses: bool,
    cost: float,
    metric: Metric,
    damping: float,
    step: np.ndarray,
) -> bool:
    """Solve by conjugate gradients, preconditioned by the metric; false on negative curvature."""
    inputs, outputs = metric
    m, p = step.shape
    input_factor, output_factor, transposed = np.empty((m, m)), np.empty((p, p)), np.empty((p, m))
    assign(input_factor, 1.0, inputs)
    assign(output_factor, 1.0, outputs)
    if not (cholesky(input_factor) and cholesky(output_factor)):
        return False
    spare = np.empty((5, m, p))
    residual, direction, product, damped, work = spare[0], spare[1], spare[2], spare[3], spare[4]
    assign(residual, -1.0, expansion.gradient)
    assign(direction, 0.0, mask)
    assign(step, 0.0, mask)
    previous, target = 1.0, 0.0
    for iteration in range(2 * m * p):
        # Precondition: work = inv(2 inputs) residual inv(outputs), within the mask.
        assign(work, 0.5, residual)
        solve_rows(output_factor, work)
        for i in range(m):
            for j in range(p):
                transposed[j, i] = work[i, j]
        solve_rows(input_factor, transposed)
        for i in range(m):
            for j in range(p):
                work[i, j] = transposed[j, i] * mask[i, j]
        size = inner(residual, work)
        if iteration == 0:
            # Solving more exactly as the gradient shrinks keeps convergence superlinear.
            target = size * min(1e-2, max(math.sqrt(size / cost), 1e-6))
        if size <= target:
            break
        assign(direction, size / previous, direction)
        add(direction, 1.0, work)
        previous = size

        hessian_product(expansion, direction, responses, product)
        apply_metric(metric, direction, work, damped)
        add(product, damping, damped)
        curvature = inner(direction, product)
        if not curvature > 0.0:
            return False
        length = size / curvature
        add(step, length, direction)
        for i in range(m):
            for j in range(p):
                residual[i, j] -= length * product[i, j] * mask[i, j]
    return True
