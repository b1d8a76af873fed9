"""Asks at every tick whether the commands and the motion agree with the model.

These are expressions in the control law's kernel. `diagnosis.py` puts their answers into words.
The effort that the model does not explain is

    r = M(q) a + c(q, v) + g(q) + drag(v) - S gain u,      a = (v - previous v) / dt,

where u is the effort applied since the last tick. Every signal passes the same low-pass filter.
"""

from typing import NamedTuple

import casadi as ca
import numpy as np

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import clip, limited, low_pass
from lqbr_control.models.plant import difference
from lqbr_control.models.robot import Robot
from lqbr_control.tracking.model_error import Bounds, Filtered, model_error_bounds

# Each of the filter's two poles [rad/s]. It is lower for coarse encoders: noise of s in the
# positions makes noise of about s BANDWIDTH^2 in the acceleration, which is kept to this [rad/s^2].
BANDWIDTH, ACCELERATION_NOISE = 80.0, 0.64
# An outside effort of this share of its limit is a fault too, if it lasts for about 1 / this [s].
LASTING_SHARE, LASTING_BANDWIDTH = 0.25, 3.0
# A joint runs away from its command if it has mirrored it for this share of the last 1 / this [s],
# and has gained this speed [rad/s].
REVERSAL_SHARE, REVERSAL_BANDWIDTH, REVERSAL_SPEED = 0.7, 150.0, 0.1
# One that has followed its reference this far, this closely [rad], is likelier to be driven back by
# a contact, and has to gain this speed [rad/s].
PROVING_TRAVEL, PROVING_LAG, PROVEN_REVERSAL_SPEED = 0.02, 0.01, 0.6
# No other joint's unexplained effort may have changed, in about 1 / this [s], by this share of its.
ISOLATION_BANDWIDTH, ISOLATION = 15.0, 0.4
# The command must be growing, by this share from one pole to the next, and be at least this share
# of the friction. What acts must grow at between these shares of that rate.
MIN_GROWTH, REVERSAL_EFFORT, REVERSAL_GROWTH = 0.05, 0.5, (0.7, 3.0)
# For this long after arming [s], a load that nobody declared may act beside a reversed motor. What
# acts is then compared with the command by its change alone.
ARMING_TIME = 0.3
# Model error cannot change by more than this many frictions on a joint that does not move at all.
STUCK_FRICTIONS = 2.0
BLOCKED_TRAVEL = 0.004  # rad or m that a stiff obstacle gives
# A joint shakes if its acceleration swings past this [rad/s^2] so many times in about 1 / this [s].
SHAKING_ACCELERATION, SHAKING_SWINGS, SHAKING_BANDWIDTH = 15.0, 6.0, 2.0
STILL = 0.001  # rad or m, beyond the readings' noise
SLIP_BANDWIDTHS, SLIP_SHARE = (6.0, 20.0), 0.22  # rad/s, and three times the share of noise left


class Observations(NamedTuple):
    """A row a joint."""

    unexplained: ca.SX  # r
    bounds: Bounds
    motion: Filtered
    outside: ca.SX  # the part of r beyond the bounds
    touched: ca.SX  # whether that is over its limit
    reversed: ca.SX
    shaking: ca.SX


class _Filter:
    """The states of the monitor's signals. A joint that is not `watched` forgets its past."""

    def __init__(self, kernel: Recurrence, dt: ca.SX, watched: ca.SX) -> None:
        self.kernel, self.dt, self.watched = kernel, dt, watched
        noise = ca.mmax(kernel.input("position_noise", watched.numel()))
        self.bandwidth = ca.fmin(BANDWIDTH, ca.sqrt(ACCELERATION_NOISE / noise))

    def once(self, name: str, value: ca.SX, bandwidth: float) -> ca.SX:
        filtered = low_pass(self.kernel.state(name, value.numel()), value, bandwidth, self.dt)
        return self.kernel.advance(name, ca.if_else(self.watched, filtered, 0))

    def twice(self, name: str, value: ca.SX) -> ca.SX:
        return self.once(name, self.once(f"rough_{name}", value, self.bandwidth), self.bandwidth)

    def risen(self, name: str) -> tuple[ca.SX, ca.SX]:
        """A signal after both poles and after the first, less the filter's own rise from zero."""
        values = self.kernel.next_states
        return tuple(
            values[stage + name] / ca.fmax(values[stage + "risen"], 1e-12)
            for stage in ("", "rough_")
        )


def observe(
    kernel: Recurrence,
    robot: Robot,
    frame: str,
    dt: ca.SX,
    watched: ca.SX,
    efforts: ca.SX,
    reading: ca.SX,
    lag: ca.SX,
) -> Observations:
    """`efforts` has two columns: the last command, without and with the drive's gravity.
    `reading` is the position as it was measured, and `lag` its distance from the reference.
    """
    d, nq, filters = robot.dynamics, robot.nq, _Filter(kernel, dt, watched)
    command, applied = ca.horzsplit(d.selection @ ca.diag(d.parameters["actuator_gain"]) @ efforts)
    # After a gap, or while the estimator settles, a change of velocity is no acceleration.
    watched_for = kernel.state("watched_for", nq)
    a = ca.if_else(watched * (watched_for > 0), (d.v - kernel.state("last_velocity", nq)) / dt, 0)
    kernel.advance("watched_for", watched * (watched_for + dt))
    kernel.advance("last_velocity", d.v)
    step = difference(reading, kernel.state("last_reading", nq), robot.wraps) * (watched_for > 0)
    kernel.advance("last_reading", reading)

    zero = ca.SX.zeros(nq)
    inertial = d.tree.inverse_dynamics(d.q, d.v, a, robot.gravity)
    inertial -= d.tree.inverse_dynamics(d.q, zero, zero, robot.gravity)
    r = kernel.output("unexplained", filters.twice("unexplained", d.load(d.q, d.v, a) - applied))
    motion = Filtered(
        filters.twice("acceleration", a),
        filters.twice("inertial", inertial),
        kernel.output("filtered_applied", filters.twice("filtered_applied", ca.densify(applied))),
    )
    # How far the filters have risen since they were started, from 0 to 1.
    kernel.output("risen", filters.twice("risen", ca.SX.ones(nq)))

    bounds = model_error_bounds(kernel, robot, frame, motion)
    outside = r - clip(r, bounds.lower, bounds.upper)
    lasting = filters.once("lasting_outside", outside, LASTING_BANDWIDTH) / LASTING_SHARE
    # A swing's brief errors are large, and its joints are only checked for being stuck.
    worst = ca.fmax(ca.fabs(lasting), ca.fabs(outside) * ca.DM(~robot.unguarded))
    # If a reading that does not change at all is frozen, the joint does move, unseen.
    unmoved = _pressing(filters, "unmoved", step, 1e-12, watched) / bounds.friction
    # On a weak joint, the bounds on a load would allow far more than a blocked one should get.
    blocked = _pressing(filters, "blocked", step, BLOCKED_TRAVEL, watched * (lag > STILL))
    share = ca.fmax(
        worst / ca.fmax(bounds.outside, 1e-12),
        ca.fmax(unmoved / STUCK_FRICTIONS, blocked / kernel.input("most_pressing", nq)),
    )
    filters.twice("filtered_command", ca.densify(command))
    return Observations(
        r,
        bounds,
        motion,
        outside,
        touched=kernel.output("outside_share", share) > 1,
        reversed=kernel.output("runs_away", _runs_away(filters, step, lag, bounds.friction)),
        shaking=kernel.output("shaking", _shakes(filters, motion.acceleration)),
    )


def _pressing(filters: _Filter, name: str, step: ca.SX, reach: float, watching: ca.SX) -> ca.SX:
    """How much harder a joint has come to press since it last moved further than `reach`.

    Both the command and the unexplained effort must have changed, since a new load changes the
    second at once, and a motion of the other joints only the first.
    """
    kernel, nq = filters.kernel, step.numel()
    moved = kernel.state(f"{name}_travel", nq) + step
    # A load that was there all along takes the filters a moment to show.
    stuck = (
        watching * (ca.fabs(moved) < reach) * (kernel.states["watched_for"] > 4 / filters.bandwidth)
    )
    kernel.advance(f"{name}_travel", stuck * moved)
    changes = []
    for signal in ("unexplained", "filtered_applied"):
        now, before = kernel.next_states[signal], kernel.state(f"{name}_{signal}", nq)
        changes.append(
            ca.fabs(now - kernel.advance(f"{name}_{signal}", ca.if_else(stuck, before, now)))
        )
    return ca.fmin(*changes)


def _runs_away(filters: _Filter, step: ca.SX, lag: ca.SX, friction: ca.SX) -> ca.SX:
    """Whether the effort that acts mirrors the command, in sign, in size and in its growth.

    A push acts against the command too, but comes first, and falls off as the command grows. The
    speed is from the positions' `step`, since reversed velocities would mirror the command too.
    """
    sent, sent_ahead = filters.risen("filtered_command")
    r, r_ahead = filters.risen("unexplained")
    delivered, delivered_ahead = sent + r, sent_ahead + r_ahead
    opposed = (sent * delivered < 0) * (ca.fabs(delivered) < 1.5 * ca.fabs(sent))
    growth, answer = sent_ahead / sent - 1, delivered_ahead / delivered - 1
    least, most = (share * growth for share in REVERSAL_GROWTH)
    slope = (delivered - delivered_ahead) / (sent_ahead - sent)
    beside_a_load = (
        (sent * delivered < 0) * (REVERSAL_GROWTH[0] < slope) * (slope < REVERSAL_GROWTH[1])
    )
    beside_a_load *= filters.kernel.states["watched_for"] < ARMING_TIME
    mirrored = ca.fmax(opposed * (least < answer) * (answer < most), beside_a_load)
    mirrored *= (growth > MIN_GROWTH) * (ca.fabs(sent) > REVERSAL_EFFORT * friction)
    # A force on the arm shows at several joints at once, and a motor's fault at its own alone.
    change = ca.fabs(r - filters.once("mean_unexplained", r, ISOLATION_BANDWIDTH))
    felt = change * (change > friction)
    elsewhere = ca.vertcat(
        *(ca.mmax(felt * (np.arange(felt.numel()) != j)) for j in range(felt.numel()))
    )
    mirrored *= elsewhere < ISOLATION * ca.fabs(r)
    speed = filters.once("speed_by_positions", step / filters.dt, REVERSAL_BANDWIDTH)
    lately = filters.once("mirrored", mirrored, REVERSAL_BANDWIDTH)
    followed = filters.kernel.state("followed", step.numel())
    proven = ca.fabs(followed) > PROVING_TRAVEL
    filters.kernel.advance(
        "followed", followed + (1 - proven) * (lag > 0) * (lag < PROVING_LAG) * step
    )
    least_speed = ca.if_else(proven, PROVEN_REVERSAL_SPEED, REVERSAL_SPEED)
    return mirrored * (lately > REVERSAL_SHARE) * (ca.sign(delivered) * speed > least_speed)


def _shakes(filters: _Filter, acceleration: ca.SX) -> ca.SX:
    kernel, nq = filters.kernel, acceleration.numel()
    side = kernel.state("swing_side", nq)
    large = ca.fabs(acceleration) > SHAKING_ACCELERATION
    swung = kernel.advance("swing_side", ca.if_else(large, ca.sign(acceleration), side)) != side
    swings = low_pass(kernel.state("swings", nq), 0, SHAKING_BANDWIDTH, filters.dt) + swung
    shaking = swings > SHAKING_SWINGS
    kernel.advance("swings", ca.if_else(shaking, 0, swings))
    return shaking


def watch_stillness(kernel: Recurrence, robot: Robot, dt: ca.SX) -> ca.SX:
    """Give out for how long the driven joints have stood. Return the way that each is slipping,
    however slowly, from -1 to 1.
    """
    q, nq, noise = robot.dynamics.q, robot.nq, kernel.inputs["position_noise"]
    rest = kernel.state("rest_position", nq)
    away = ca.fabs(difference(q, rest, robot.wraps)) > STILL + 6 * noise
    moved = ca.mmax(away[robot.actuated.tolist()])
    kernel.advance("rest_position", ca.if_else(moved, q, rest))
    still_for = ca.if_else(moved, 0, kernel.state("still_for") + dt)
    kernel.output("still_for", kernel.advance("still_for", still_for))

    # The gap between two low-passed positions is the speed times a time, with little noise.
    step = limited(difference(q, kernel.state("last_position", nq), robot.wraps), STILL)
    kernel.advance("last_position", q)
    slow, fast = (
        kernel.advance(name, low_pass(kernel.state(name, nq) + step, 0, bandwidth, dt))
        for name, bandwidth in zip(("slow_lead", "fast_lead"), SLIP_BANDWIDTHS, strict=True)
    )
    slip = (slow - fast) / (SLIP_SHARE * noise)
    kernel.output("slipping", ca.mmax(ca.fabs(slip[robot.actuated.tolist()])) > 2)
    return limited(slip - limited(slip, 1), 1)
