"""The controller's arithmetic for one tick, as one kernel: policy or hold, guards, limiter."""

from enum import IntEnum

import casadi as ca
import numpy as np

from lqbr_control.kernels.function import CompiledFunction
from lqbr_control.kernels.inputs import Inputs
from lqbr_control.models.dynamics import Dynamics
from lqbr_control.models.plant import difference
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Structure


class Source(IntEnum):
    POLICY = 0
    FALLBACK = 1  # the regulator about the goal
    HOLD = 2
    GRAVITY = 3


class ControlLaw:
    """Write into `inputs`, call `run`, and read `efforts`, `checks` and `next_memory`.

    Whatever the inputs, the command is finite, and it moves toward a target within the effort
    limits by no more than the rate limits allow.
    """

    def __init__(self, robot: Robot, structure: Structure | None, adds_gravity: bool) -> None:
        d, nq, nu = robot.dynamics, robot.nq, robot.nu
        inputs = Inputs()

        def add(name: str, *shape: int) -> ca.SX:
            return inputs.add(name, np.zeros(shape))

        estimate, source = add("estimate", 3 * nq), add("source")
        parameters = inputs.add("parameters", d.parameters.values())
        most, limit, rate = add("bandwidth"), add("effort_limit", nu), add("effort_rate", nu)
        # The drive believes in the URDF's robot, whatever has been learned since.
        at_rest = d.inverse_dynamics(d.q, ca.SX.zeros(nq), ca.SX.zeros(nq))
        nominal = d.drive_gravity(d.q, False)
        by_drive = nominal if adds_gravity else ca.SX.zeros(nu)

        offset = difference(d.q, add("anchor", nq), robot.wraps)
        bandwidth = _affordable(d, most, rate, offset)
        # Critically damped, and stiffer where a light joint's own damping would make it crawl.
        hold = at_rest - _command_for(
            d, d.mass_matrix(d.q), bandwidth * (bandwidth * offset + 2 * d.v)
        )
        hold -= d.selection.T @ (d.parameters["damping"] * offset) * bandwidth / 2
        fallback = add("fallback_effort", nu) + add("fallback_gain", nu, 2 * nq) @ d.state_error(
            add("fallback_state", 2 * nq)
        )
        reference = add("reference", 2 * nq)
        advance = add("age") * reference[nq:]  # of the reference, since the plan's start
        policy, next_memory = (
            _policy(structure, d, inputs, advance) if structure else (hold, ca.SX(0, 1))
        )
        wanted = ca.if_else(source == Source.POLICY, policy, fallback)
        usable = _finite(wanted)
        wanted = _clip(ca.if_else((source < Source.HOLD) * usable, wanted, hold), limit)
        room = add("lower", nq), add("upper", nq), add("velocity_limit", nq)
        response = 1 / (2 * _affordable(d, most, rate, 0 * offset))  # s
        braking = _braking(d, wanted, response, *room)
        wanted += _command_for(d, d.implicit_mass(d.q, d.v, response), braking)
        unloaded = ca.substitute(at_rest, d.parameters["disturbance"], ca.SX.zeros(nq))
        wanted = ca.if_else(
            source == Source.GRAVITY, by_drive if adds_gravity else unloaded, wanted
        )

        previous = add("previous", nu)
        target = _clip(_clip(wanted, limit) - by_drive, limit)
        change = ca.if_else(_finite(wanted - by_drive), target - previous, 0)
        # All joints slow together: clipping one would throw the others, through their coupling.
        allowed = rate * add("step")
        share = ca.fmin(1, ca.mmin(allowed / ca.fmax(ca.fabs(change), 1e-300)))
        command = ca.fmin(
            ca.fmax(previous + share * change, ca.fmin(previous, -limit)), ca.fmax(previous, limit)
        )

        error = ca.mmax(ca.fabs(difference(d.q, reference[:nq] + advance, robot.wraps)))
        outputs = ca.substitute(
            [
                ca.vertcat(command, command + by_drive),
                ca.vertcat(usable, error, share),
                next_memory,
            ],
            [d.x, d.parameters.symbol],
            [estimate[: 2 * nq], d.with_disturbance(parameters, estimate[2 * nq :])],
        )
        function = CompiledFunction("control law", [inputs.symbol], ca.cse(outputs))
        function.inputs[0][:] = inputs.values()
        self.inputs, self.run = inputs.views(function.inputs[0]), function.run
        # efforts: the command, and the torque with the drive's gravity.
        # checks: whether the policy was finite, the tracking error, the share of the change made.
        self.efforts, self.checks, self.next_memory = function.outputs


def _policy(
    structure: Structure, dynamics: Dynamics, inputs: Inputs, advance: ca.SX
) -> list[ca.SX]:
    """Timed blocks are blended, and another's goal, with which it begins, moves on between plans:
    holding either would make steps in torque.
    """
    blocks = inputs.add("blocks", np.zeros((2, structure.block.numel())))
    block = blocks[0, :].T
    if structure.timed:
        block = block + inputs.add("blend", 0.0) * (blocks[1, :].T - block)
    else:
        block[: advance.numel()] += advance
    old, new = [structure.block], [block]
    if structure.memory.numel():  # such a policy samples the state at its own step
        old += [structure.memory, dynamics.x]
        new += [
            inputs.add(n, np.zeros(s.numel()))
            for n, s in zip(("memory", "sample"), old[1:], strict=True)
        ]
    return ca.substitute([structure.control, structure.next_memory], old, new)


def _command_for(dynamics: Dynamics, mass: ca.SX, acceleration: ca.SX) -> ca.SX:
    """The command that adds this acceleration to the driven joints, the others swinging freely."""
    selection = dynamics.selection
    if dynamics.robot.fully_actuated:
        inertia = selection.T @ mass @ selection
    else:
        inertia = ca.inv(selection.T @ ca.ldl_solve(ca.densify(ca.SX(selection)), *ca.ldl(mass)))
    return inertia @ (selection.T @ acceleration) / dynamics.parameters["actuator_gain"]


def _affordable(dynamics: Dynamics, most: ca.SX, rate: ca.SX, offset: ca.SX) -> ca.SX:
    """The bandwidth w, up to `most`, at which the effort rate limit can keep up with a stop.

    That takes rates of about w^2 M v and w^3 M offset. Asking for more makes the effort lag, and
    the robot then swings ever wider.
    """
    mass = dynamics.mass_matrix(dynamics.q)
    moving, away = (
        ca.mmax(ca.fabs(_command_for(dynamics, mass, error)) / rate)
        for error in (dynamics.v, offset)
    )
    return ca.fmin(most, ca.fmin((2 * moving) ** -0.5, (2 * away) ** (-1 / 3)))


def _braking(
    dynamics: Dynamics,
    u: ca.SX,
    response: ca.SX,
    lower: ca.SX,
    upper: ca.SX,
    speed: ca.SX,
) -> ca.SX:
    """The least change of acceleration that keeps each joint within its limits.

    The velocity after `response` must be within an allowance, which falls with the distance to a
    position limit at the rate that makes the stop critically damped.
    """
    q, v = dynamics.q, dynamics.v
    a = dynamics.acceleration(q, v, u, response)
    least, most = (
        (_clip((bound - q) / (4 * response), speed) - v) / response for bound in (lower, upper)
    )
    return ca.fmin(ca.fmax(a, least), most) - a


def _clip(value: ca.SX, limit: ca.SX) -> ca.SX:
    return ca.fmin(ca.fmax(value, -limit), limit)


def _finite(values: ca.SX) -> ca.SX:
    return ca.sum1(ca.fabs(values)) < np.inf
