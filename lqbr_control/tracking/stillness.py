"""Whether the robot stands still, judged from positions, whose noise is less than a velocity's."""

import casadi as ca

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import limited, low_pass
from lqbr_control.models.plant import difference
from lqbr_control.models.robot import Robot

STILL_DISTANCE = 0.001  # rad or m that a joint may move, beyond its noise, and still count as still
# A slip is seen through a band-pass filter of the positions, between these two bandwidths.
SLOW_BANDWIDTH = 6.0  # rad/s
FAST_BANDWIDTH = 20.0  # rad/s
# Three standard deviations of that filter's output, per unit of noise in the positions.
NOISE_THRESHOLD = 0.22
FULL_SLIP = 2.0  # thresholds, from which a slip is certain
MAX_SLIP = 3.0  # thresholds


def watch_stillness(kernel: Recurrence, robot: Robot, q: ca.SX, dt: ca.SX) -> ca.SX:
    """Return the way that each joint is slipping, however slowly, from -1 to 1: shape (nq,).

    The outputs are `still_for`, the seconds for which the driven joints have stood, and `slipping`,
    whether one of them creeps all the same.
    """
    nq, noise = robot.nq, kernel.inputs["position_noise"]
    driven = robot.actuated.tolist()
    rest_position = kernel.state("rest_position", nq)
    away = ca.fabs(difference(q, rest_position, robot.wraps)) > STILL_DISTANCE + 6 * noise
    moved = ca.mmax(away[driven])
    kernel.advance("rest_position", ca.if_else(moved, q, rest_position))
    still_for = ca.if_else(moved, 0, kernel.state("still_for") + dt)
    kernel.output("still_for", kernel.advance("still_for", still_for))

    travel = limited(difference(q, kernel.state("last_position", nq), robot.wraps), STILL_DISTANCE)
    kernel.advance("last_position", q)
    lead = low_pass(kernel.state("lead", nq) + travel, 0, FAST_BANDWIDTH, dt)  # a high-pass of q
    scale = (FAST_BANDWIDTH / SLOW_BANDWIDTH - 1) / (NOISE_THRESHOLD * noise)
    in_thresholds = scale * kernel.advance("lead", lead)
    slip = low_pass(kernel.state("slip", nq), in_thresholds, SLOW_BANDWIDTH, dt)
    # Without this bound, a move that is long over would still look like a slip for over a second.
    slip = kernel.advance("slip", limited(slip, MAX_SLIP))
    kernel.output("slipping", ca.mmax(ca.fabs(slip[driven])) > FULL_SLIP)
    return limited(slip - limited(slip, 1), 1)
