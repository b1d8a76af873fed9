"""What one window of motion says about the uncertain parameters theta.

    error = (S gain u(t - delay) - load(q, v, a)) / noise,   a row a joint

is about standard normal at the true theta, whatever the controller does.
"""

from typing import NamedTuple

import casadi as ca
import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.identification.windows import MIN_SAMPLES, mean_effort
from lqbr_control.kernels.calls import call
from lqbr_control.kernels.jit import compiled
from lqbr_control.kernels.kernel import Kernel
from lqbr_control.kernels.ports import rows
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.models.uncertainty import Uncertainty

RESTING_SPEED = 0.02  # rad/s or m/s
NOISE_GATE = 4.0  # deviations under which a velocity or an acceleration may be noise alone
MIN_LOAD = 0.1  # of a joint's capacity: the load of which `model_error` is always allowed


class Regressor(NamedTuple):
    """The kernel's address and buffers."""

    kernel: int
    delay_place: int  # in theta, or -1
    known: np.ndarray  # the delay if it is certain, the longest that it can be, the half window
    tuning: np.ndarray  # model error, then each position's noise
    motion: np.ndarray  # from mean_motion
    effort: np.ndarray  # from mean_effort
    error: np.ndarray  # (nq,)
    slopes: np.ndarray  # (nq, len(theta)): d error / d theta
    noise: np.ndarray  # (nq,), in N m
    moving: np.ndarray  # (1,)


def build_evidence(robot: Robot, uncertainty: Uncertainty) -> Regressor:
    d, nq, nu, count = robot.dynamics, robot.nq, robot.nu, len(uncertainty)
    theta, tuning = ca.SX.sym("theta", count), ca.SX.sym("tuning", 1 + nq)
    motion, effort = ca.SX.sym("motion", 3 * nq + 2), ca.SX.sym("effort", 2 * nu)
    q, v, a = ca.vertsplit(motion[: 3 * nq], nq)
    # A slow encoder keeps one count for many samples, so its errors average out less.
    counts_a_second = ca.fabs(v) / (np.sqrt(12) * tuning[1:])
    persistence = ca.sqrt(1 + 8 / (1 + (counts_a_second / 200) ** 2))
    v_noise, a_noise = (persistence * tuning[1:] * motion[3 * nq + i] for i in (0, 1))
    model = ca.SX(uncertainty.nominal)
    model[uncertainty.places.tolist()] = theta
    gain, load = d.parameters["actuator_gain"], d.load(q, v, a)

    # Noise in a regressor would shrink every mass. So the slopes take the model's own
    # acceleration, as far as the measured one's noise allows.
    sure_v, doubt = v * (ca.fabs(v) > NOISE_GATE * v_noise), NOISE_GATE * a_noise
    sure_a = ca.fmin(ca.fmax(d.acceleration(q, v, effort[:nu]), a - doubt), a + doubt)
    fixed_a = ca.SX.sym("a", nq)
    delay = d.parameters["loop_delay"]
    sent = effort[:nu] + delay * effort[nu:]  # for its slope in the delay only
    excess = d.selection @ (gain * sent) - d.load(q, sure_v, fixed_a)
    slopes = ca.jacobian(excess, d.parameters.symbol)[:, uncertainty.places.tolist()]
    slopes = ca.substitute(ca.substitute(slopes, delay, ca.SX(0)), fixed_a, sure_a)

    # Near a standstill, friction is anything up to its most.
    speed = ca.fmax(ca.fabs(sure_v) - 0.015 * ca.fabs(a), 0)
    most_friction = ca.DM(uncertainty.highest[d.parameters.span("friction")])
    stiction = most_friction / (1 + (speed / robot.friction_velocity) ** 2)
    mass = d.mass_matrix(q)
    # A joint's capacity is its effort limit or, if less, what gives it 100 rad/s^2.
    limit = np.full(nq, np.inf)
    limit[robot.actuated] = robot.effort_limit
    capacity = ca.fmin(limit, 100 * ca.diag(mass))
    parts = load**2 + (mass**2) @ a**2 + (MIN_LOAD * capacity) ** 2
    noise = ca.sqrt(tuning[0] ** 2 * parts + (mass**2) @ a_noise**2 + stiction**2)
    outputs = [
        (d.selection @ (gain * effort[:nu]) - load) / noise,
        ca.diag(1 / noise) @ slopes,
        noise,
        ca.mmax(ca.fabs(sure_v)) > RESTING_SPEED,
    ]
    outputs = ca.cse(ca.substitute(outputs, [d.parameters.symbol], [model]))
    ports = [rows(symbol) for symbol in (theta, tuning, motion, effort)]
    kernel = Kernel("identification", ports, list(map(rows, outputs)), width=1)
    place = d.parameters.span("loop_delay").start
    known = np.array([uncertainty.nominal[place], uncertainty.highest[place], 0.0])
    shapes = [1 + nq], [3 * nq + 2], [2 * nu], [nq], [nq, count], [nq], [1]
    delay_place = count - 1 if place in uncertainty.places else -1
    return Regressor(kernel.address, delay_place, known, *(np.zeros(s) for s in shapes))


def tune_evidence(e: Regressor, robot: Robot, settings: Config, period: float) -> None:
    """`period` [s] is the usual time between samples."""
    noise = settings.estimator.position_noise
    e.tuning[1:] = per_joint("estimator.position_noise", noise, robot.joint_names)
    e.tuning[0] = settings.adaptation.model_error
    e.known[2] = max(settings.adaptation.window, MIN_SAMPLES * period) / 2


@compiled
def weigh(e: Regressor, samples: np.ndarray, last: int, theta: np.ndarray) -> None:
    """Evaluate theta on the window that ends at sample `last`, whose means `e.motion` holds."""
    delay = e.known[0] if e.delay_place < 0 else theta[e.delay_place]
    mean_effort(samples, last, e.known[2], delay, e.effort)
    call(e.kernel, theta, e.tuning, e.motion, e.effort, e.error, e.slopes, e.noise, e.moving)
