"""One cost and gradient of a 7 x 14 gain on the Panda, on one thread."""

import os
import tempfile
from collections.abc import Callable

from threadpoolctl import threadpool_limits

from benchmarks import pages
from benchmarks.measure import best_seconds
from benchmarks.regulation import PandaRegulation, forward_differences
from lqbr_control.optimize.gradient import Optimizer

STARTS = 32
STEPS = 250
DT = 0.002  # s
ROUNDS = 30
PEERS = {
    "casadi_with_our_adjoint": "CasADi's reverse mode in C, with our cheaper form of the step",
    "casadi": "The same, from the plain step",
    "jax": "JAX with jit, vmap and scan",
    "differences_over_our_rollout": "Finite differences over our rollout",
    "differences_over_pinocchio": "Finite differences over a Python loop on Pinocchio",
}


def run() -> dict:
    """`ratio` is the time of CasADi's faster form over ours."""
    from benchmarks.peers import gradients

    arm = PandaRegulation(STARTS, STEPS, DT)
    optimizer = Optimizer(arm.problem, arm.linear_policy(), threads=1)
    p = arm.gain.ravel()
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})  # XLA's threads inherit it, and ignore other limits
    try:
        with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
            analytic = {
                "ours": lambda: optimizer.cost_and_gradient(p),
                "casadi": gradients.casadi_gradient(arm, folder, our_adjoint=False),
                "casadi_with_our_adjoint": gradients.casadi_gradient(arm, folder, our_adjoint=True),
                "jax": gradients.jax_gradient(arm),
            }
            numerical = {
                "differences_over_our_rollout": lambda: forward_differences(optimizer.cost, p),
                "differences_over_pinocchio": gradients.pinocchio_gradient(arm),
            }
            ours = analytic["ours"]
            errors = {name: _checked_error(ours, peer, 1e-9) for name, peer in analytic.items()}
            errors |= {name: _checked_error(ours, peer, 1e-3) for name, peer in numerical.items()}
            seconds = best_seconds(analytic, ROUNDS) | best_seconds(numerical, rounds=2)
    finally:
        os.sched_setaffinity(0, cores)
    ratios = {name: seconds[name] / seconds["ours"] for name in PEERS}
    ratio = min(ratios["casadi"], ratios["casadi_with_our_adjoint"])
    return {"ratio": ratio, "ratios": ratios, "seconds": seconds, "relative_errors": errors}


def _checked_error(ours: Callable, peer: Callable, tolerance: float) -> float:
    """The larger relative difference, of the costs or of the gradients."""
    cost, gradient = ours()
    peer_cost, peer_gradient = peer()
    gradient_error = abs(peer_gradient - gradient).max() / abs(gradient).max()
    error = max(abs(peer_cost / cost - 1), gradient_error)
    if not error <= tolerance:
        raise RuntimeError(f"A peer's answer differs from ours by {error:.2g}.")
    return float(error)


def render(results: dict) -> str:
    rows = [(label, results["ratios"][name]) for name, label in PEERS.items()]
    ours = f"Ours takes {pages.number(1e3 * results['seconds']['ours'])} ms."
    return pages.section(results, ours, pages.table(["Peer", "Ratio"], rows))


RENDERERS = {"gradient": render}
