"""The monitor's test for a motor or an encoder that turns the wrong way.

The effort that really acts on a joint is `delivered = sent + r`. If the joint is reversed, that
mirrors what was sent: in sign, in size, and in how fast it grows. A push acts against the command
too, but it comes first, and it falls off as the command grows.
"""

import casadi as ca
import numpy as np

from lqbr_control.tracking.monitor_filters import MonitorFilters

# The command must be growing, by this fraction between the filter's two poles, and be at least
# this fraction of the friction.
MIN_GROWTH = 0.05
MIN_EFFORT = 0.5
# The delivered effort must be between these multiples of the sent one. Friction makes it smaller,
# but under a steady pull that the command just balances, it is near zero and of either sign.
MIN_SIZE_RATIO = 0.25
MAX_SIZE_RATIO = 1.5
# It must grow at between these multiples of the command's rate.
MIN_GROWTH_RATIO = 0.7
MAX_GROWTH_RATIO = 3.0
# For this long after arming, a load that nobody declared may act beside a reversed motor. The
# delivered effort is then compared with the command by its change alone, which looks small if
# the joint is heavier than modelled.
ARMING_TIME = 0.3  # s
# No other joint's unexplained effort may lately have changed by this fraction of this joint's.
ISOLATION_FRACTION = 0.4
ISOLATION_BANDWIDTH = 15.0  # rad/s
# On arming, an undeclared load changes them all. So that is then waived for a joint that moves
# faster than such a load would make it sag.
MAX_SAGGING_SPEED = 0.4  # rad/s
# The joint must have mirrored its command for this fraction of the last 1 / bandwidth seconds.
MIRRORED_FRACTION = 0.7
MIRRORED_BANDWIDTH = 150.0  # rad/s
# It must also have gained speed. One that has already followed its reference closely for some way
# is more likely to be driven back by a contact, and must gain more.
MIN_SPEED = 0.1  # rad/s
MIN_SPEED_ONCE_PROVEN = 0.6  # rad/s
PROVING_TRAVEL = 0.02  # rad
PROVING_ERROR = 0.01  # rad


def is_reversed(
    filters: MonitorFilters, travel: ca.SX, tracking_error: ca.SX, friction: ca.SX
) -> ca.SX:
    """Whether each joint runs away from its command. `travel` is the reading's last change."""
    sent, sent_early = filters.late_and_early("filtered_sent")
    r, r_early = filters.late_and_early("unexplained")
    delivered, delivered_early = sent + r, sent_early + r_early
    opposed = sent * delivered < 0

    growth, delivered_growth = sent_early / sent - 1, delivered_early / delivered - 1
    size_ratio = ca.fabs(delivered / sent)
    alike_in_size = (size_ratio > MIN_SIZE_RATIO) * (size_ratio < MAX_SIZE_RATIO)
    alike_in_growth = delivered_growth > MIN_GROWTH_RATIO * growth
    alike_in_growth *= delivered_growth < MAX_GROWTH_RATIO * growth
    change_ratio = (delivered - delivered_early) / (sent_early - sent)
    alike_in_change = (change_ratio > MIN_SIZE_RATIO) * (change_ratio < MAX_GROWTH_RATIO)
    just_armed = filters.kernel.states["watched_for"] < ARMING_TIME
    mirrored = opposed * ca.fmax(alike_in_size * alike_in_growth, just_armed * alike_in_change)
    mirrored *= (growth > MIN_GROWTH) * (ca.fabs(sent) > MIN_EFFORT * friction)

    # The speed is taken from the positions, since reversed velocities mirror the command too.
    speed = filters.first_order("speed_by_positions", travel / filters.dt, MIRRORED_BANDWIDTH)
    faster_than_a_sag = just_armed * (ca.fabs(speed) > MAX_SAGGING_SPEED)
    mirrored *= ca.fmax(_is_isolated(filters, r, friction), faster_than_a_sag)
    lately = filters.first_order("mirrored", mirrored, MIRRORED_BANDWIDTH) > MIRRORED_FRACTION
    proven = _has_followed(filters, travel, tracking_error)
    min_speed = ca.if_else(proven, MIN_SPEED_ONCE_PROVEN, MIN_SPEED)
    # A fast joint that is being braked moves against its command too, with the speed that it had.
    earlier = ca.if_else(opposed, filters.kernel.state("unopposed_speed", r.numel()), speed)
    filters.kernel.advance("unopposed_speed", earlier)
    gained = ca.sign(delivered) * speed - ca.fmax(ca.sign(delivered) * earlier, 0)
    return mirrored * lately * (gained > min_speed)


def _is_isolated(filters: MonitorFilters, r: ca.SX, friction: ca.SX) -> ca.SX:
    """A force on the arm shows at several joints at once, but a motor's fault at its own alone."""
    change = ca.fabs(r - filters.first_order("mean_unexplained", r, ISOLATION_BANDWIDTH))
    noticeable, joints = change * (change > friction), np.arange(r.numel())
    elsewhere = ca.vertcat(*(ca.mmax(noticeable * (joints != joint)) for joint in joints))
    return elsewhere < ISOLATION_FRACTION * ca.fabs(r)


def _has_followed(filters: MonitorFilters, travel: ca.SX, tracking_error: ca.SX) -> ca.SX:
    """Whether a joint has ever moved PROVING_TRAVEL while close to its reference."""
    followed = filters.kernel.state("followed", travel.numel())
    proven = ca.fabs(followed) > PROVING_TRAVEL
    following = (tracking_error > 0) * (tracking_error < PROVING_ERROR)
    filters.kernel.advance("followed", followed + (1 - proven) * following * travel)
    return proven
