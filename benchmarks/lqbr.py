"""LQBR against SciPy's BFGS with analytic gradients, from the same gain to the same cost.

The peer minimizes log J, which suits it better than J, and is stopped by the first evaluation that
comes within `SAME_COST` of the optimum. Ours is the public function, with its checks and defaults.
"""

import math
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

import numpy as np
from scipy import linalg, optimize
from threadpoolctl import threadpool_limits

from benchmarks import pages
from benchmarks.measure import best_seconds
from lqbr_control.linear import lqbr

SAME_COST = 1e-6  # relative
# (states, inputs, outputs)
SIZES = [
    (2, 1, 1),
    (4, 2, 2),
    (8, 2, 4),
    (16, 3, 5),
    (30, 3, 6),
    (60, 4, 6),
    (120, 4, 6),
    (200, 4, 6),
]
UNSTABLE_LOG_COST = 1e3  # finite, so that the peer's line search can interpolate


@dataclass(frozen=True)
class LinearCase:
    """A stable plant, so that K = 0 is a start. Its Q, R and initial covariance are identities."""

    name: str
    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    discrete: bool


def spring_chain(n: int, m: int, p: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Lightly damped masses in a row, with forces and sensors of position or speed along it."""
    masses = n // 2
    springs = random.uniform(0.5, 2.0, masses + 1)
    stiffness = np.diag(springs[:-1] + springs[1:])
    stiffness -= np.diag(springs[1:-1], 1) + np.diag(springs[1:-1], -1)
    damping = 0.02 * (np.eye(masses) + stiffness)
    A = np.block([[np.zeros_like(stiffness), np.eye(masses)], [-stiffness, -damping]])
    driven = np.linspace(0, masses - 1, m).round().astype(int)
    sensed = np.concatenate([masses + driven, driven])[:p]
    return A, np.eye(n)[:, masses + driven], np.eye(n)[sensed]


def random_plant(n: int, m: int, p: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Dense Gaussian matrices, shifted so that the slowest pole is at -0.05."""
    A = random.normal(size=(n, n)) / math.sqrt(n)
    A -= (np.linalg.eigvals(A).real.max() + 0.05) * np.eye(n)
    return A, random.normal(size=(n, m)), random.normal(size=(p, n))


def cases() -> list[LinearCase]:
    """Both families at every size, taking turns at discrete time."""
    found = []
    for index, (n, m, p) in enumerate(SIZES):
        for turn, family in enumerate((spring_chain, random_plant)):
            A, B, C = family(n, m, p, np.random.default_rng(n))
            discrete = (index + turn) % 2 == 1
            if discrete:
                zero_order_hold = linalg.expm(0.1 * np.block([[A, B], [np.zeros((m, n + m))]]))
                A, B = zero_order_hold[:n, :n].copy(), zero_order_hold[:n, n:].copy()
            name = f"{family.__name__}_{n}_{'discrete' if discrete else 'continuous'}"
            found.append(LinearCase(name, A, B, C, discrete))
    return found


def cost_and_gradient(case: LinearCase, K: np.ndarray) -> tuple[float, np.ndarray]:
    """J = trace(P) and dJ/dK = 2 E X C', for u = -K C x, by SciPy's Lyapunov solvers.

    P is the closed loop's cost-to-go, and X the state's covariance summed over time.
    """
    F = K @ case.C
    loop = case.A - case.B @ F
    identity = np.eye(len(case.A))
    solve = linalg.solve_discrete_lyapunov if case.discrete else linalg.solve_continuous_lyapunov
    sign = 1 if case.discrete else -1
    try:
        P = solve(loop.T, sign * (identity + F.T @ F))
        np.linalg.cholesky(P)  # with Q = I this tests stability, for far less than the eigenvalues
    except np.linalg.LinAlgError:
        return math.inf, np.zeros_like(K)
    X = solve(loop, sign * identity)
    E = F - case.B.T @ P @ loop if case.discrete else F - case.B.T @ P
    return float(np.trace(P)), 2 * E @ X @ case.C.T


class _Reached(Exception):
    """Ends the peer's run in the middle of a line search."""

    def __init__(self, gains: np.ndarray) -> None:
        self.gains = gains


def bfgs(case: LinearCase, K0: np.ndarray, target: float) -> tuple[np.ndarray, int]:
    """The peer's gain, and how many evaluations it took."""
    evaluations = 0

    def objective(gains: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal evaluations
        evaluations += 1
        cost, gradient = cost_and_gradient(case, gains.reshape(K0.shape))
        if cost <= target:
            raise _Reached(gains)
        return min(math.log(cost), UNSTABLE_LOG_COST), gradient.ravel() / cost

    try:
        gains = optimize.minimize(objective, K0.ravel(), jac=True, options={"gtol": 1e-9}).x
    except _Reached as reached:
        gains = reached.gains
    return gains.reshape(K0.shape), evaluations


def compare(case: LinearCase, repeats: int) -> dict[str, Any]:
    """Check both answers, then take the best of `repeats` interleaved runs of each."""
    n, m = case.B.shape
    p = len(case.C)
    Q, R, K0 = np.eye(n), np.eye(m), np.zeros((m, p))

    def ours() -> Any:
        return lqbr(case.A, case.B, Q, R, C=case.C, discrete=case.discrete, K0=K0)

    design = ours()
    cost = cost_and_gradient(case, design.K)[0]
    target = cost * (1 + SAME_COST)
    peer_gain, evaluations = bfgs(case, K0, target)
    peer_cost = cost_and_gradient(case, peer_gain)[0]
    # A peer that settles for less would be timed on another task; one that goes lower beats us.
    if not all(math.isclose(x, cost, rel_tol=2 * SAME_COST) for x in (design.cost, peer_cost)):
        raise RuntimeError(f"{case.name}: LQBR ends at {design.cost} and BFGS at {peer_cost}.")
    runs = {"ours": ours, "peer": lambda: bfgs(case, K0, target)}
    seconds, peer_seconds = best_seconds(runs, repeats).values()
    return {
        "ratio": peer_seconds / seconds,
        "states": n,
        "seconds": seconds,
        "peer_seconds": peer_seconds,
        "iterations": design.iterations,
        "peer_evaluations": evaluations,
        "cost": cost,
        "peer_cost": peer_cost,
    }


def run() -> dict[str, Any]:
    """`ratio` is the geometric mean of the peer's time over ours, and `worst_ratio` the lowest."""
    with threadpool_limits(1):
        figures = {case.name: compare(case, max(2, 100 // len(case.A))) for case in cases()}
    ratios = [figure["ratio"] for figure in figures.values()]
    return {"ratio": geometric_mean(ratios), "worst_ratio": min(ratios), "cases": figures}


def render(results: dict) -> str:
    rows = []
    for states, _, _ in SIZES:
        figures = [case for case in results["cases"].values() if case["states"] == states]
        times = " and ".join(pages.number(1e3 * case["seconds"], 2) for case in figures)
        ratios = " and ".join(pages.number(case["ratio"]) for case in figures)
        rows.append((states, times, ratios))
    summary = (
        f"The ratio is **{pages.number(results['ratio'])}** in the geometric mean, and "
        f"{pages.number(results['worst_ratio'])} at worst.\n"
        "Each cell gives the spring chain and then the random plant."
    )
    return pages.section(results, summary, pages.table(["States", "Ours, ms", "Ratio"], rows))


RENDERERS = {"lqbr": render}
