"""Independent references for the linear solver, from SciPy alone."""

import numpy as np
from scipy import linalg

both_times = ("discrete", [False, True])


def growth(loop, discrete):
    poles = np.linalg.eigvals(loop)
    return abs(poles).max() - 1 if discrete else poles.real.max()


def true_cost(K, A, B, C, Q, R, X0, discrete, N=None, V=None, S=None, **_):
    """The cost from the loop's covariance; infinite if the loop is unstable."""
    F, BK = K @ C, B @ K
    loop = A - B @ F
    if growth(loop, discrete) >= 0:
        return np.inf
    charge = Q + F.T @ R @ F - (0 if N is None else N @ F + F.T @ N.T)
    noise = X0 + (0 if V is None else BK @ V @ BK.T) - (0 if S is None else BK @ S.T + S @ BK.T)
    loop, (scale, _) = linalg.matrix_balance(loop, permute=False, separate=True)
    units = np.outer(scale, scale)
    if not discrete:
        return np.vdot(charge * units, linalg.solve_continuous_lyapunov(loop, -noise / units))
    direct = 0 if V is None else np.vdot(R @ K, K @ V)
    return np.vdot(charge * units, linalg.solve_discrete_lyapunov(loop, noise / units)) + direct


def riccati(A, B, Q, R, N, discrete):
    """(K, P)."""
    if discrete:
        P = linalg.solve_discrete_are(A, B, Q, R, s=N)
        return np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A + N.T), P
    P = linalg.solve_continuous_are(A, B, Q, R, s=N)
    return np.linalg.solve(R, B.T @ P + N.T), P


def random_problem(seed, n, m, p, discrete, stable=True, noisy=False):
    """Keyword arguments of `true_cost`, with cross weights."""
    random = np.random.default_rng(seed)

    def joint(extra):
        root = random.normal(size=(n + extra, 2 * (n + extra)))
        whole = root @ root.T / (n + extra)
        return whole[:n, :n].copy(), whole[n:, n:].copy(), whole[:n, n:].copy()

    A, wanted = random.normal(size=(n, n)), -0.2 if stable else 0.2
    if discrete:
        A *= (1 + wanted) / (1 + growth(A, True))
    else:
        A += (wanted - growth(A, False)) * np.eye(n)
    B, C = random.normal(size=(n, m)), random.normal(size=(p, n))
    (Q, R, N), (X0, V, S) = joint(m), joint(p)
    problem = {"A": A, "B": B, "C": C, "Q": Q, "R": R, "N": N, "X0": X0, "discrete": discrete}
    return problem | ({"V": V, "S": S} if noisy else {})


def in_other_coordinates(problem, seed):
    """The same problem with its states mixed, and every unit changed up to a hundredfold.

    Also returns the function that takes a gain back to the original units.
    """
    random = np.random.default_rng(seed)
    (n, m), p = problem["B"].shape, len(problem["C"])
    left, right = (np.linalg.qr(random.normal(size=(n, n)))[0] for _ in range(2))
    states, inputs, outputs = (np.diag(10 ** random.uniform(-2, 2, size)) for size in (n, m, p))
    T = states @ (left * 10 ** random.uniform(-0.5, 0.5, n)) @ right
    inverse = np.linalg.inv(T)
    sides = {
        "A": (T, inverse), "B": (T, inputs), "C": (outputs, inverse), "Q": (inverse.T, inverse),
        "R": (inputs, inputs), "N": (inverse.T, inputs), "X0": (T, T.T), "V": (outputs, outputs),
        "S": (T, outputs),
    }  # fmt: skip
    moved = {key: a @ problem[key] @ b for key, (a, b) in sides.items() if key in problem}
    return problem | moved, lambda K: inputs @ K @ outputs
