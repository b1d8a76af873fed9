"""One cost and gradient of a 7 x 14 gain on the Panda: 32 starts, 250 steps of 2 ms, one thread.

CasADi is given our simplified equations of motion, the cheapest that we know. Its
reverse mode is compiled to C for this CPU, both from the plain step and from our cheaper-to-
differentiate form of it, and the faster counts. Pinocchio is called from a Python loop.
"""

import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import casadi as ca
import numpy as np
import pinocchio as pin
from threadpoolctl import threadpool_limits

from benchmarks.arm import GOAL, URDF, WEIGHTS, Arm, forward_differences
from benchmarks.measure import least_seconds
from lqbr_control.optimize.gradient import Optimizer
from lqbr_control.policies.feedback import linear
from lqbr_control.policies.policy import Policy

STARTS, STEPS, DT = 32, 250, 0.002
STATE_WEIGHTS = np.repeat([WEIGHTS["position"], WEIGHTS["velocity"]], 7)
COMPILER = (
    "cc -O3 -march=native -ffp-contract=fast -fno-math-errno -fno-trapping-math -fno-signed-zeros "
    "-freciprocal-math"
).split()

Gradient = Callable[[], tuple[float, np.ndarray]]


def closed_loop_step(arm: Arm) -> tuple[ca.Function, ca.Function]:
    """(x, gain) -> (x+, cost), and its reverse mode through the plant's tangent."""
    plant, gain = arm.plant, ca.SX.sym("gain", 98)
    error = plant.x - GOAL
    feedback = ca.reshape(gain, 14, 7).T @ error
    loss = DT / 2 * (ca.dot(STATE_WEIGHTS * error, error) + WEIGHTS["effort"] * ca.sumsqr(feedback))

    def closed(expressions: list[ca.SX]) -> list[ca.SX]:
        values = [arm.effort + feedback, ca.SX(plant.parameters.values())]
        return ca.cse(ca.substitute(expressions, [plant.u, plant.parameters.symbol], values))

    step = ca.Function("step", [plant.x, gain], closed([plant.next_state, loss]))
    costate, weight = ca.SX.sym("costate", 14), ca.SX.sym("weight")
    point = ca.vertcat(plant.x, plant.u)
    pulled = plant.stop_gradient.restore(
        ca.jtimes(plant.adjoint_step, point, plant.state_map.T @ costate, True)
    )
    slopes = ca.jtimes(
        ca.vertcat(plant.x, feedback, loss),
        ca.vertcat(plant.x, gain),
        ca.vertcat(pulled, weight),
        True,
    )
    unused = [ca.SX.sym("next", ca.Sparsity(14, 1)), ca.SX.sym("loss", ca.Sparsity(1, 1))]
    inputs = [plant.x, gain, *unused, costate, weight]
    return step, ca.Function("adj1_step", inputs, closed([slopes[:14], slopes[14:]]))


def casadi_gradient(arm: Arm, folder: str, tangent: bool) -> Gradient:
    step, reverse = closed_loop_step(arm)
    options: dict[str, Any] = {"der_options": {"cse": True}}
    if tangent:
        options = {"cache": {"adj1_step": reverse}}
    symbols = step.sx_in()
    step = ca.Function("step", symbols, step(*symbols), options)
    start, gain = ca.MX.sym("start", 14), ca.MX.sym("gain", 98)
    x, cost = start, 0
    for _ in range(STEPS):
        x, loss = step(x, gain)
        cost += loss / STARTS
    one = ca.Function("one", [start, gain], [cost, ca.gradient(cost, gain)])
    generator = ca.CodeGenerator(f"peer{int(tangent)}.c")
    generator.add(one.map("every", "serial", STARTS, [1], [0, 1]))
    source = generator.generate(f"{folder}/")
    library = str(Path(source).with_suffix(".so"))
    subprocess.run([*COMPILER, "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
    function, inputs = ca.external("every", library), (ca.DM(arm.starts.T), ca.DM(arm.gain.ravel()))

    def evaluate() -> tuple[float, np.ndarray]:
        cost, gradient = function(*inputs)
        return float(cost), gradient.full().ravel()

    return evaluate


def jax_gradient(arm: Arm) -> Gradient:
    """jit, vmap and scan over rigid-body dynamics in spatial vectors."""
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    model = pinocchio_model()
    joints = range(1, 8)
    turns = np.array([model.jointPlacements[j].rotation for j in joints])
    shifts = np.array([model.jointPlacements[j].translation for j in joints])
    inertias = np.array([model.inertias[j].matrix() for j in joints])
    axis = np.eye(6)[5]

    def acceleration(q: Any, v: Any, u: Any) -> Any:
        """Every Panda joint turns about its z. Spatial vectors are (linear, angular)."""
        velocity, bias = jnp.zeros(6), jnp.array([0, 0, 9.81, 0, 0, 0])
        jacobian, mass, load = jnp.zeros((6, 7)), 0.0, 0.0
        for j in range(7):
            c, s = jnp.cos(q[j]), jnp.sin(q[j])
            inverse = jnp.array([[c, s, 0], [-s, c, 0], [0, 0, 1]]) @ turns[j].T
            lever = -inverse @ pin.skew(shifts[j])
            carry = jnp.block([[inverse, lever], [jnp.zeros((3, 3)), inverse]])
            velocity = carry @ velocity + axis * v[j]
            linear_part, spin = velocity[:3], velocity[3:]
            swept = jnp.cross(velocity.reshape(2, 3), axis[3:] * v[j]).ravel()
            bias, jacobian = carry @ bias + swept, (carry @ jacobian).at[5, j].set(1.0)
            momentum = inertias[j] @ velocity
            torque = jnp.cross(spin, momentum[3:]) + jnp.cross(linear_part, momentum[:3])
            force = inertias[j] @ bias + jnp.concatenate([jnp.cross(spin, momentum[:3]), torque])
            mass, load = mass + jacobian.T @ inertias[j] @ jacobian, load + jacobian.T @ force
        return jax.scipy.linalg.solve(mass, u - load, assume_a="pos")

    def rollout(gain: Any, start: Any) -> Any:
        def advance(x: Any, _: None) -> tuple[Any, Any]:
            error = x - GOAL
            feedback = gain @ error
            v = x[7:] + DT * acceleration(x[:7], x[7:], arm.effort + feedback)
            loss = STATE_WEIGHTS @ error**2 + WEIGHTS["effort"] * feedback @ feedback
            return jnp.concatenate([x[:7] + DT * v, v]), DT / 2 * loss

        return jax.lax.scan(advance, start, length=STEPS)[1].sum()

    mean = jax.value_and_grad(lambda gain: jax.vmap(rollout, (None, 0))(gain, arm.starts).mean())
    function, gain = jax.jit(mean), jnp.array(arm.gain)

    def evaluate() -> tuple[float, np.ndarray]:
        cost, gradient = function(gain)
        return float(cost), np.ravel(gradient)

    return evaluate


def pinocchio_model() -> pin.Model:
    full = pin.buildModelFromUrdf(str(URDF))
    return pin.buildReducedModel(full, list(range(8, full.njoints)), pin.neutral(full))


def pinocchio_gradient(arm: Arm) -> Gradient:
    """All but the dynamics is done for every start at once, in NumPy."""
    model = pinocchio_model()
    data = model.createData()

    def cost(p: np.ndarray) -> float:
        q, v, total = arm.starts[:, :7].copy(), arm.starts[:, 7:].copy(), 0.0
        a = np.zeros_like(q)
        for _ in range(STEPS):
            error = np.hstack([q, v]) - GOAL
            feedback = error @ p.reshape(7, 14).T
            total += (error**2 @ STATE_WEIGHTS).sum() + WEIGHTS["effort"] * (feedback**2).sum()
            for i, u in enumerate(arm.effort + feedback):
                a[i] = pin.aba(model, data, q[i], v[i], u)
            v += DT * a
            q += DT * v
        return DT / 2 * total / STARTS

    return lambda: forward_differences(cost, arm.gain.ravel())


def run(rounds: int = 30) -> dict[str, Any]:
    """`ratio` is the time of CasADi's faster form over ours."""
    arm, cores = Arm(STARTS, STEPS, DT), os.sched_getaffinity(0)
    ours = Optimizer(arm.problem, Policy(linear(arm.plant), arm.block(arm.gain), DT), threads=1)
    p = arm.gain.ravel()
    os.sched_setaffinity(0, {max(cores)})  # XLA's threads inherit it, and ignore other limits
    try:
        with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
            analytic = {
                "ours": lambda: ours.cost_and_gradient(p),
                "casadi": casadi_gradient(arm, folder, tangent=False),
                "casadi_with_our_tangent": casadi_gradient(arm, folder, tangent=True),
                "jax": jax_gradient(arm),
            }
            numerical = {
                "differences_over_our_rollout": lambda: forward_differences(ours.cost, p),
                "differences_over_pinocchio": pinocchio_gradient(arm),
            }
            errors = {name: _error(ours, p, peer, 1e-9) for name, peer in analytic.items()}
            errors |= {name: _error(ours, p, peer, 1e-3) for name, peer in numerical.items()}
            seconds = least_seconds(analytic, rounds) | least_seconds(numerical, -(-rounds // 15))
    finally:
        os.sched_setaffinity(0, cores)
    ratios = {name: time / seconds["ours"] for name, time in seconds.items() if name != "ours"}
    ratio = min(ratios["casadi"], ratios["casadi_with_our_tangent"])
    return {"ratio": ratio, "ratios": ratios, "seconds": seconds, "relative_errors": errors}


def _error(ours: Optimizer, p: np.ndarray, peer: Gradient, allowed: float) -> float:
    (cost, gradient), (peer_cost, peer_gradient) = ours.cost_and_gradient(p), peer()
    error = max(
        abs(peer_cost / cost - 1), abs(peer_gradient - gradient).max() / abs(gradient).max()
    )
    if not error <= allowed:
        raise RuntimeError(f"A peer's answer differs from ours by {error:.2g}.")
    return float(error)
