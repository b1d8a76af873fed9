"""The stiffness and damping that an impedance drive's own loop takes over from the feedback law.

That loop runs between commands and without delay, so a command that is late still damps.
"""

import casadi as ca

from lqbr_control.drives import JointGains
from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import clip
from lqbr_control.models.robot import Robot

# A drive's loop is sampled too. These bound its gains over the least inertia that a joint can show,
# which is with all the others free.
MAX_DAMPING_RATE = 200.0  # 1/s
MAX_NATURAL_FREQUENCY = 100.0  # rad/s


def joint_gains(robot: Robot, effort: ca.SX) -> JointGains:
    """The diagonals of -du/dq and -du/dv, for a law u(q, v) of shape (nu,)."""
    dynamics = robot.dynamics

    def diagonal(states: ca.SX) -> ca.SX:
        pairs = enumerate(robot.actuated.tolist())
        return ca.vertcat(*(-ca.gradient(effort[motor], states[joint]) for motor, joint in pairs))

    return JointGains(stiffness=diagonal(dynamics.q), damping=diagonal(dynamics.v))


def bounded_gains(
    kernel: Recurrence, robot: Robot, wanted: JointGains, trusted: ca.SX
) -> JointGains:
    """The gains from zero to their limits. A joint that is not `trusted` (nu,) gets none."""
    dynamics, nu = robot.dynamics, robot.nu
    selection = ca.densify(ca.SX(dynamics.selection))
    mobility = selection.T @ ca.ldl_solve(selection, *ca.ldl(dynamics.mass_matrix(dynamics.q)))
    inertia = trusted / ca.diag(mobility)
    max_stiffness = ca.fmin(kernel.input("max_stiffness", nu), MAX_NATURAL_FREQUENCY**2 * inertia)
    max_damping = ca.fmin(kernel.input("max_damping", nu), MAX_DAMPING_RATE * inertia)
    return JointGains(
        stiffness=clip(wanted.stiffness, 0, max_stiffness),
        damping=clip(wanted.damping, 0, max_damping),
    )
