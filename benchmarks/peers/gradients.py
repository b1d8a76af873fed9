"""The regulation problem's cost and gradient in the gain, by CasADi, JAX and Pinocchio."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import casadi as ca
import numpy as np
import pinocchio as pin

from benchmarks.regulation import GOAL, NQ, NX, WEIGHTS, PandaRegulation, forward_differences
from benchmarks.robots import PANDA, pinocchio_model

STATE_WEIGHTS = np.repeat([WEIGHTS["position"], WEIGHTS["velocity"]], NQ)
COMPILER = (
    "cc -O3 -march=native -ffp-contract=fast -fno-math-errno -fno-trapping-math -fno-signed-zeros "
    "-freciprocal-math"
).split()

CostAndGradient = Callable[[], tuple[float, np.ndarray]]


def closed_loop_step(arm: PandaRegulation) -> tuple[ca.Function, ca.Function]:
    """(x, gain) -> (x+, cost), and its reverse mode through the plant's `adjoint_step`."""
    plant = arm.plant
    gain = ca.SX.sym("gain", NQ * NX)
    error = plant.x - GOAL
    feedback = ca.reshape(gain, NX, NQ).T @ error
    squares = ca.dot(STATE_WEIGHTS * error, error) + WEIGHTS["effort"] * ca.sumsqr(feedback)
    loss = arm.dt / 2 * squares

    def close_loop(expressions: list[ca.SX]) -> list[ca.SX]:
        values = [arm.effort + feedback, ca.SX(plant.parameters.values())]
        return ca.cse(ca.substitute(expressions, [plant.u, plant.parameters.symbol], values))

    step = ca.Function("step", [plant.x, gain], close_loop([plant.next_state, loss]))
    costate = ca.SX.sym("costate", NX)
    weight = ca.SX.sym("weight")
    point = ca.vertcat(plant.x, plant.u)
    plant_adjoint = plant.stop_gradient.restore(
        ca.jtimes(plant.adjoint_step, point, plant.state_map.T @ costate, True)
    )
    adjoints = ca.jtimes(
        ca.vertcat(plant.x, feedback, loss),
        ca.vertcat(plant.x, gain),
        ca.vertcat(plant_adjoint, weight),
        True,
    )
    # CasADi passes a reverse mode the step's outputs too.
    unused = [ca.SX.sym("next", ca.Sparsity(NX, 1)), ca.SX.sym("loss", ca.Sparsity(1, 1))]
    inputs = [plant.x, gain, *unused, costate, weight]
    return step, ca.Function("adj1_step", inputs, close_loop([adjoints[:NX], adjoints[NX:]]))


def casadi_gradient(arm: PandaRegulation, folder: str, our_adjoint: bool) -> CostAndGradient:
    """Reverse mode, of the plain step or of our cheaper form, compiled to C for this CPU."""
    count = len(arm.starts)
    step, reverse = closed_loop_step(arm)
    options: dict[str, Any] = {"der_options": {"cse": True}}
    if our_adjoint:
        options = {"cache": {"adj1_step": reverse}}
    symbols = step.sx_in()
    step = ca.Function("step", symbols, step(*symbols), options)
    start = ca.MX.sym("start", NX)
    gain = ca.MX.sym("gain", NQ * NX)
    x, cost = start, 0
    for _ in range(arm.problem.horizon):
        x, loss = step(x, gain)
        cost += loss / count
    one = ca.Function("one", [start, gain], [cost, ca.gradient(cost, gain)])
    generator = ca.CodeGenerator(f"peer{int(our_adjoint)}.c")
    # The gain is the same for every start, and both outputs are summed over the starts.
    generator.add(one.map("every", "serial", count, [1], [0, 1]))
    source = generator.generate(f"{folder}/")
    library = str(Path(source).with_suffix(".so"))
    subprocess.run([*COMPILER, "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
    function = ca.external("every", library)
    inputs = ca.DM(arm.starts.T), ca.DM(arm.gain.ravel())

    def evaluate() -> tuple[float, np.ndarray]:
        cost, gradient = function(*inputs)
        return float(cost), gradient.full().ravel()

    return evaluate


def jax_gradient(arm: PandaRegulation) -> CostAndGradient:
    """Reverse mode, with jit, vmap and scan, over rigid-body dynamics in spatial vectors."""
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    model = pinocchio_model(PANDA.read_text(), NQ)
    joints = range(1, NQ + 1)
    rotations = np.array([model.jointPlacements[j].rotation for j in joints])
    translations = np.array([model.jointPlacements[j].translation for j in joints])
    inertias = np.array([model.inertias[j].matrix() for j in joints])
    axis = np.eye(6)[5]

    def acceleration(q: Any, v: Any, u: Any) -> Any:
        """Every Panda joint rotations about its z. Spatial vectors are (linear, angular)."""
        velocity = jnp.zeros(6)
        bias = jnp.array([0, 0, 9.81, 0, 0, 0])  # the link's acceleration if no joint accelerates
        jacobian = jnp.zeros((6, NQ))
        mass = load = 0.0
        for j in range(NQ):
            c, s = jnp.cos(q[j]), jnp.sin(q[j])
            inverse = jnp.array([[c, s, 0], [-s, c, 0], [0, 0, 1]]) @ rotations[j].T
            lever = -inverse @ pin.skew(translations[j])
            transform = jnp.block([[inverse, lever], [jnp.zeros((3, 3)), inverse]])
            velocity = transform @ velocity + axis * v[j]
            linear_part, angular_part = velocity[:3], velocity[3:]
            coriolis = jnp.cross(velocity.reshape(2, 3), axis[3:] * v[j]).ravel()
            bias = transform @ bias + coriolis
            jacobian = (transform @ jacobian).at[5, j].set(1.0)
            momentum = inertias[j] @ velocity
            torque = jnp.cross(angular_part, momentum[3:]) + jnp.cross(linear_part, momentum[:3])
            force = inertias[j] @ bias + jnp.concatenate(
                [jnp.cross(angular_part, momentum[:3]), torque]
            )
            mass = mass + jacobian.T @ inertias[j] @ jacobian
            load = load + jacobian.T @ force
        return jax.scipy.linalg.solve(mass, u - load, assume_a="pos")

    def rollout(gain: Any, start: Any) -> Any:
        def advance(x: Any, _: None) -> tuple[Any, Any]:
            error = x - GOAL
            feedback = gain @ error
            v = x[NQ:] + arm.dt * acceleration(x[:NQ], x[NQ:], arm.effort + feedback)
            loss = STATE_WEIGHTS @ error**2 + WEIGHTS["effort"] * feedback @ feedback
            return jnp.concatenate([x[:NQ] + arm.dt * v, v]), arm.dt / 2 * loss

        return jax.lax.scan(advance, start, length=arm.problem.horizon)[1].sum()

    mean = jax.value_and_grad(lambda gain: jax.vmap(rollout, (None, 0))(gain, arm.starts).mean())
    function = jax.jit(mean)
    gain = jnp.array(arm.gain)

    def evaluate() -> tuple[float, np.ndarray]:
        cost, gradient = function(gain)
        return float(cost), np.ravel(gradient)

    return evaluate


def pinocchio_gradient(arm: PandaRegulation) -> CostAndGradient:
    """Finite differences over a Python loop. NumPy does all but the dynamics for every start."""
    model = pinocchio_model(PANDA.read_text(), NQ)
    data = model.createData()

    def cost(p: np.ndarray) -> float:
        q, v = arm.starts[:, :NQ].copy(), arm.starts[:, NQ:].copy()
        total = 0.0
        a = np.zeros_like(q)
        for _ in range(arm.problem.horizon):
            error = np.hstack([q, v]) - GOAL
            feedback = error @ p.reshape(NQ, NX).T
            total += (error**2 @ STATE_WEIGHTS).sum() + WEIGHTS["effort"] * (feedback**2).sum()
            for i, u in enumerate(arm.effort + feedback):
                a[i] = pin.aba(model, data, q[i], v[i], u)
            v += arm.dt * a
            q += arm.dt * v
        return arm.dt / 2 * total / len(arm.starts)

    return lambda: forward_differences(cost, arm.gain.ravel())
