"""The monitor's test for a feedback loop that has become unstable.

Gains that are too high for a joint's real inertia or delay make it buzz. Under the effort rate
limit they make it sway instead, a few times a second, and neither ever stops by itself.
"""

import casadi as ca

from lqbr_control.kernels.signals import low_pass
from lqbr_control.tracking.monitor_filters import MonitorFilters

# A swing is a change from beyond +threshold to beyond -threshold, or back. This many, less those
# that have been forgotten, mean that the joint is shaking.
MAX_SWINGS = 6.0
BUZZ_ACCELERATION = 15.0  # rad/s^2
BUZZ_FORGETTING = 2.0  # 1/s
# Swaying is seen in the velocity's error. A wrong model makes errors too, in proportion to the
# reference's speed, so the threshold rises by a fraction of that.
SWAY_VELOCITY = 0.1  # rad/s
SWAY_REFERENCE_FRACTION = 0.5
SWAY_FORGETTING = 0.4  # 1/s
REFERENCE_BANDWIDTH = 4.0  # rad/s


def is_shaking(
    filters: MonitorFilters, acceleration: ca.SX, velocity_error: ca.SX, reference_velocity: ca.SX
) -> ca.SX:
    """Every vector is (nq,). `acceleration` is already filtered."""
    speed = filters.first_order("reference_speed", ca.fabs(reference_velocity), REFERENCE_BANDWIDTH)
    sway_threshold = SWAY_VELOCITY + SWAY_REFERENCE_FRACTION * ca.mmax(speed)
    velocity_error = filters.second_order("velocity_error", velocity_error)
    buzzes = _keeps_swinging(filters, "buzz", acceleration, BUZZ_ACCELERATION, BUZZ_FORGETTING)
    sways = _keeps_swinging(filters, "sway", velocity_error, sway_threshold, SWAY_FORGETTING)
    return ca.fmax(buzzes, sways)


def _keeps_swinging(
    filters: MonitorFilters, name: str, signal: ca.SX, threshold: ca.SX | float, forgetting: float
) -> ca.SX:
    kernel, nq = filters.kernel, signal.numel()
    last_side = kernel.state(f"{name}_side", nq)
    side = ca.if_else(ca.fabs(signal) > threshold, ca.sign(signal), last_side)
    kernel.advance(f"{name}_side", side)
    swings = low_pass(kernel.state(f"{name}_swings", nq), 0, forgetting, filters.dt)
    swings += side != last_side
    too_many = swings > MAX_SWINGS
    kernel.advance(f"{name}_swings", ca.if_else(too_many, 0, swings))
    return too_many
