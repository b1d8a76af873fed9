"""What one window of motion says about the uncertain parameters theta.

With the window's means of q, v, a and u, the residual of the equations of motion is

    residual = (S (actuator_gain u(t - delay)) - load(q, v, a; theta)) / noise,    shape (nq,).

At the true theta it is about standard normal, whatever the controller does. Its Jacobian in theta
is the regressor matrix. docs/identification.md explains the terms of `noise`.

A servo hides its effort, so a driven joint's row is then zero. If the samples hold the setpoints p
in place of the efforts, it is the servo's own equation, with u = load - the drive's gravity:

    residual = (p(t - delay) - q - lag v - compliance u) / noise.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import casadi as ca
import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.drives import ServoDrive
from lqbr_control.identification.windows import MIN_SAMPLES, OVERLAP, WindowMeans, mean_effort
from lqbr_control.kernels.calls import call
from lqbr_control.kernels.jit import compiled
from lqbr_control.kernels.kernel import Kernel
from lqbr_control.kernels.ports import rows
from lqbr_control.kernels.signals import clip
from lqbr_control.models.robot import CAPACITY_ACCELERATION, Robot, per_joint
from lqbr_control.models.uncertainty import Uncertainty

# Overlapping windows share their noise, so this many of them tell as much as one independent one.
REDUNDANCY = OVERLAP / 2
OUTLIER_GATE = 4.0  # standard deviations of the worst joint, beyond which a window is an outlier
NOISE_GATE = 4.0  # standard deviations under which a velocity or an acceleration may be noise alone
RESTING_SPEED = 0.02  # rad/s or m/s
# An encoder that gives fewer counts than this repeats each one, so its errors average out less.
SLOW_COUNT_RATE = 200  # 1/s
REVERSAL_TIME = 0.015  # s: a joint this close to a standstill may stick within the window
SERVO_ERROR = 2e-4  # rad or m: the least that a servo's equation is taken to be wrong by
MIN_LOAD = 0.1  # of the capacity: the model's error is never taken to be that of a smaller load


class Regressor(NamedTuple):
    """The compiled residual and regressor matrix of one robot, with its settings and buffers."""

    kernel: int  # the address of the machine code
    delay_index: int  # in theta, or -1 if the delay is known
    known_delay: float  # s
    max_delay: float  # s
    half_window: float  # s
    model_error: np.ndarray  # (1,): the fraction of a joint's load that no parameter explains
    position_noise: np.ndarray  # (nq,) rad or m
    means: WindowMeans
    # The results of `evaluate`:
    residual: np.ndarray  # (nq,), in standard deviations
    jacobian: np.ndarray  # (nq, len(theta)): d residual / d theta
    noise: np.ndarray  # (nq,): the standard deviation, in N m or N
    moving: np.ndarray  # (1,): whether any joint moves


def build_regressor(
    robot: Robot, uncertainty: Uncertainty, has_setpoints: bool = False, adds_gravity: bool = False
) -> Regressor:
    """Compile the kernel. The result must pass through `tuned` before it is used."""
    dynamics, nq = robot.dynamics, robot.nq
    theta = ca.SX.sym("theta", len(uncertainty))
    model_error = ca.SX.sym("model_error")
    position_noise = ca.SX.sym("position_noise", nq)
    buffers = WindowMeans.zeros(robot)
    means = WindowMeans(*(ca.SX.sym(name, array.size) for name, array in buffers._asdict().items()))
    q, v, a = means.position, means.velocity, means.acceleration

    count_rate = ca.fabs(v) / (np.sqrt(12) * position_noise)  # one count is sqrt(12) deviations
    persistence = ca.sqrt(1 + 8 / (1 + (count_rate / SLOW_COUNT_RATE) ** 2))
    v_noise = persistence * position_noise * means.velocity_noise_gain
    a_noise = persistence * position_noise * means.acceleration_noise_gain

    # Noise in the regressor matrix would bias every mass toward zero. So the matrix takes the
    # model's acceleration, as far as the noise of the measured one allows, and no tiny velocity.
    clean_v = v * (ca.fabs(v) > NOISE_GATE * v_noise)
    a_margin = NOISE_GATE * a_noise
    clean_a = clip(dynamics.acceleration(q, v, means.effort), a - a_margin, a + a_margin)
    clean_a = a if has_setpoints else clean_a
    excess = partial(_excess, robot, has_setpoints, adds_gravity, q)
    jacobian = _jacobian(robot, excess, means, clean_v, clean_a)[:, uncertainty.indices.tolist()]

    load = dynamics.load(q, v, a)
    mass = dynamics.mass_matrix(q)
    effort_limit = np.full(nq, np.inf)
    effort_limit[robot.actuated] = robot.effort_limit
    capacity = ca.fmin(effort_limit, CAPACITY_ACCELERATION * ca.diag(mass))
    squared_load = load**2 + (mass**2) @ a**2 + (MIN_LOAD * capacity) ** 2
    # Near a standstill, friction can be anything up to its maximum.
    min_speed = ca.fmax(ca.fabs(clean_v) - REVERSAL_TIME * ca.fabs(a), 0)
    highest = dynamics.parameters.views(uncertainty.highest)
    stiction = ca.DM(highest.friction) / (1 + (min_speed / robot.friction_velocity) ** 2)
    noise = ca.sqrt(model_error**2 * squared_load + (mass**2) @ a_noise**2 + stiction**2)

    if has_setpoints:
        driven = robot.actuated.tolist()
        noise[driven] = ca.hypot(position_noise[driven], SERVO_ERROR)

    residual = excess(v, a, means.effort) / noise
    moving = ca.mmax(ca.fabs(clean_v)) > RESTING_SPEED
    model = ca.SX(uncertainty.nominal)
    model[uncertainty.indices.tolist()] = theta
    outputs = [residual, ca.diag(1 / noise) @ jacobian, noise, moving]
    outputs = ca.cse(ca.substitute(outputs, [dynamics.parameters.symbol], [model]))
    inputs = [theta, model_error, position_noise, *means]
    kernel = Kernel("identification", list(map(rows, inputs)), list(map(rows, outputs)), width=1)
    return Regressor(
        kernel=kernel.address,
        delay_index=uncertainty.names.index("delay") if "delay" in uncertainty.names else -1,
        known_delay=float(robot.corrections.delay),
        max_delay=highest.loop_delay.item(),
        half_window=0.0,
        model_error=np.zeros(1),
        position_noise=np.zeros(nq),
        means=buffers,
        residual=np.zeros(nq),
        jacobian=np.zeros((nq, len(uncertainty))),
        noise=np.zeros(nq),
        moving=np.zeros(1),
    )


def tuned(regressor: Regressor, robot: Robot, settings: Config, period: float) -> Regressor:
    """The regressor with these settings. `period` [s] is the usual time between samples."""
    noise = settings.estimator.position_noise
    return regressor._replace(
        half_window=max(settings.adaptation.window, MIN_SAMPLES * period) / 2,
        model_error=np.array([settings.adaptation.model_error], float),
        position_noise=per_joint("estimator.position_noise", noise, robot.joint_names),
    )


def _excess(
    robot: Robot, has_setpoints: bool, adds_gravity: bool, q: ca.SX, v: ca.SX, a: ca.SX, sent: ca.SX
) -> ca.SX:
    """The residual (nq,) before it is divided by the noise, for the efforts or setpoints `sent`."""
    dynamics, drive, driven = robot.dynamics, robot.drive, robot.actuated.tolist()
    load = dynamics.load(q, v, a)
    excess = dynamics.applied_effort(sent) - load
    if isinstance(drive, ServoDrive):
        effort = load[driven] - adds_gravity * dynamics.drive_gravity(q, with_payload=False)
        lag, compliance = (dynamics.parameters[key] for key in ("servo_lag", "servo_compliance"))
        deflection = drive.deflection(v[driven], effort, lag, compliance)
        excess[driven] = has_setpoints * (sent - q[driven] - deflection)
    return excess


def _jacobian(
    robot: Robot, excess: Callable[..., ca.SX], means: WindowMeans, v: ca.SX, a: ca.SX
) -> ca.SX:
    """d excess / d parameters, with the acceleration `a` held constant."""
    parameters = robot.dynamics.parameters
    fixed_a = ca.SX.sym("a", robot.nq)
    # The mean effort is already delayed, so the delay enters only to give its derivative.
    delay = parameters["loop_delay"]
    sent = means.effort + delay * means.effort_by_delay
    jacobian = ca.jacobian(excess(v, fixed_a, sent), parameters.symbol)
    return ca.substitute(ca.substitute(jacobian, delay, ca.SX(0)), fixed_a, a)


@compiled
def evaluate(regressor: Regressor, samples: np.ndarray, last: int, theta: np.ndarray) -> None:
    """Evaluate theta on the window that ends at sample `last`, after `mean_motion` of it."""
    means = regressor.means
    delay = regressor.known_delay if regressor.delay_index < 0 else theta[regressor.delay_index]
    mean_effort(samples, last, regressor.half_window, delay, means)
    call(
        regressor.kernel,
        theta,
        regressor.model_error,
        regressor.position_noise,
        means.position,
        means.velocity,
        means.acceleration,
        means.velocity_noise_gain,
        means.acceleration_noise_gain,
        means.effort,
        means.effort_by_delay,
        regressor.residual,
        regressor.jacobian,
        regressor.noise,
        regressor.moving,
    )
