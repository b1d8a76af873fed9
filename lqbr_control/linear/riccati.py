"""First gains from Riccati equations, for the two structures whose optimum they give."""

import warnings

import numpy as np
from scipy import linalg

from lqbr_control.linear.problem import LinearProblem


def _regulator(
    A: np.ndarray, B: np.ndarray, Q: np.ndarray, R: np.ndarray, N: np.ndarray, discrete: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The LQR gain and its value matrix."""
    Q, R = (Q + Q.T) / 2, (R + R.T) / 2
    if discrete:
        P = linalg.solve_discrete_are(A, B, Q, R, s=N)
        return np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A + N.T), P
    P = linalg.solve_continuous_are(A, B, Q, R, s=N)
    return np.linalg.solve(R, B.T @ P + N.T), P


def riccati_gain(plant: LinearProblem, order: int) -> np.ndarray | None:
    """For the first model, LQR if there are as many sensors as states, or LQG at full order."""
    A, B, C = plant.A[0], plant.B[0], plant.C[0]
    p, n = C.shape
    m = B.shape[1]
    has_riccati_solution = order >= n if order else p >= n
    if not has_riccati_solution:
        return None
    try:
        # Descent checks and refines the gain, so a poorly conditioned equation does no harm.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            F, _ = _regulator(A, B, plant.Q, plant.R, plant.N, plant.discrete)
            if not order:
                return np.ascontiguousarray(np.linalg.lstsq(C.T, F.T, rcond=None)[0].T)
            # The Kalman filter is the regulator of the dual plant.
            dual_gain, covariance = _regulator(A.T, C.T, plant.W, plant.V, plant.S, plant.discrete)
            direct = np.zeros((m, p))
            if plant.discrete:  # the estimate also uses the current measurement
                direct = F @ np.linalg.solve(C @ covariance @ C.T + plant.V, C @ covariance).T
    except ValueError:  # no stabilizing solution; LinAlgError is one
        return None
    # u = -F z - direct (y - C z), and z+ or dz/dt = A z + B u + L (y - C z).
    L = dual_gain.T
    on_estimate = F - direct @ C
    K = np.diag(np.full(order, 0.0 if plant.discrete else 1.0))  # states beyond n just decay
    K = linalg.block_diag(direct, K)
    K[:m, p : p + n] = on_estimate
    K[m : m + n, : p + n] = np.hstack([B @ direct - L, B @ on_estimate + L @ C - A])
    return K
