"""The torque path of one tick, as one kernel. docs/safety.md has the same steps in words."""

from enum import IntEnum

import casadi as ca

from lqbr_control.control import guards, hold, monitor
from lqbr_control.control.estimate import Estimate, Sensor
from lqbr_control.control.signals import all_finite, clip, limited
from lqbr_control.kernels.recurrence import CompiledRecurrence, Recurrence
from lqbr_control.models.dynamics import Dynamics
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Structure

# A joint is too fast at this many times the fastest reference, and this speed [rad/s] besides.
OVERSPEED_FACTOR, OVERSPEED = 1.5, 1.0
DELAY_PHASE = 0.35  # rad: the most that the loop's delay may cost at the hold's bandwidth


class Source(IntEnum):
    """What decides the effort."""

    POLICY = 0
    REGULATOR = 1  # about the goal, for a robot that balances
    APPROACH = 2  # the hold, led along a reference
    HOLD = 3
    STANDING = 4  # no feedback: the command in `inputs.standing`


class ControlLaw(CompiledRecurrence):
    """From an estimate to a command, with what the monitor finds on the way.

    Whatever the inputs, the command is finite, and it moves toward a target within the effort
    limits by no more than the rate limits allow. `outputs.report` is the report from `state` to
    `load`. `outputs.checks` holds whether the policy is finite, whether the monitor has an alarm,
    and whether any effort is unexplained beyond friction.
    """

    def __init__(self, robot: Robot, structure: Structure | None, frame: str) -> None:
        d, nq, nu, kernel = robot.dynamics, robot.nq, robot.nu, Recurrence()
        layout = Estimate(robot)
        message = kernel.input("estimate", len(layout.numbers))
        estimate = {name: message[span.start : span.stop] for name, span in layout.columns.items()}
        source, dt, driven = kernel.input("source"), kernel.input("dt"), kernel.input("driven")
        limit, rate = kernel.input("effort_limit", nu), kernel.input("effort_rate", nu)
        reference = kernel.input("reference", 2 * nq)
        trust = kernel.input("trust", 2 + 2 * nu)
        adds_gravity, adds_payload, reversed_, softened = ca.vertsplit(
            trust, [0, 1, 2, 2 + nu, 2 + 2 * nu]
        )

        # 1. The state: x = the estimate, or dead reckoning for a joint whose readings are lost.
        blind = estimate["sensors"] >= Sensor.MISSING
        measured = ca.vertcat(estimate["position"], estimate["velocity"])
        state = hold.reckoned_state(kernel, measured, blind, dt)
        advance = kernel.input("age") * reference[nq:]  # of the reference, since the plan's start
        error = d.state_error(reference + ca.vertcat(advance, ca.SX.zeros(nq)))
        tracks = kernel.input("tracks")  # whether there is a reference
        guarded = ca.DM(~robot.unguarded) * tracks
        behind = kernel.output("tracking_error", guarded * ca.fabs(error[:nq]))

        # 2. The monitor: r = model error + outside effort, and only the first is cancelled.
        previous, watched = kernel.state("command", nu), driven * (1 - blind)
        links, with_payload = (d.drive_gravity(d.q, payload) for payload in (False, True))
        by_drive = adds_gravity * ca.if_else(adds_payload, with_payload, links)
        sign = 1 - 2 * reversed_  # of each motor
        last_efforts = ca.horzcat(sign * previous, sign * previous + by_drive)
        reading = estimate["position"] + estimate["residual"]
        seen = monitor.observe(kernel, robot, frame, dt, watched, last_efforts, reading, behind)
        direction = monitor.watch_stillness(kernel, robot, dt)
        model_error = clip(estimate["disturbance"], seen.bounds.lower, seen.bounds.upper)
        load = hold.measure_load(kernel, robot, seen, source < Source.HOLD, watched, dt)

        # 3. The hold: u = g(q) + load - M (w^2 (q - anchor) + 2 w v).
        room = guards.position_range(kernel, d.q, source == Source.STANDING)
        bandwidth = ca.fmin(kernel.input("bandwidth"), DELAY_PHASE / d.parameters["loop_delay"])
        bandwidth *= 1 - ca.mmax(softened) / 2
        engaged, guided = source >= Source.APPROACH, source == Source.APPROACH
        engaged -= source == Source.STANDING
        spring = ca.fmax(kernel.input("spring"), guided)
        asked = hold.Guidance(engaged, guided, reference, spring, bandwidth, blind, room)
        held = hold.hold(kernel, robot, asked, seen, load, direction, dt)

        # 4. The policy, or the regulator: u = effort + gain (x - state).
        wanted = _regulator(kernel, d)
        if structure is not None:
            policy = _policy(kernel, structure, d, advance)
            wanted = ca.if_else(source == Source.POLICY, policy, wanted)
        finite, wanted = all_finite(wanted), limited(wanted, limit)

        # 5. If the policy outruns the effort rate limit, computed torque takes over, at the w that
        # the limit can afford:
        # u = inverse dynamics(q, v_ref, a_ref - w^2 e - 2 w e') - model error.
        inertia = guards.driven_inertia(d, d.mass_matrix(d.q)) @ d.selection.T
        w = guards.affordable_bandwidth(bandwidth, rate, inertia @ error[nq:], inertia @ error[:nq])
        a = kernel.input("reference_acceleration", nq) - w**2 * error[:nq] - 2 * w * error[nq:]
        computed = d.inverse_dynamics(d.q, reference[nq:], a)
        computed = ca.substitute(computed, d.parameters["disturbance"], model_error)
        lag = ca.mmax(ca.fabs(wanted - by_drive - previous) / rate)
        # A swing and a detour leave the reference on purpose.
        allowed = tracks * (1 - kernel.input("avoids")) * (not robot.unguarded.any())
        recovery = guards.rate_limit_recovery(kernel, lag, 1 - w / bandwidth, allowed, dt)
        wanted += ca.if_else(recovery > 0, recovery * (limited(computed, limit) - wanted), 0)

        # 6. The limit guard adds the braking that keeps q and v within their limits.
        response = guards.affordable_bandwidth(bandwidth, rate, inertia @ d.v, ca.SX.zeros(nu))
        braking = guards.braking(d, wanted, response, room, kernel.input("velocity_limit", nq))
        wanted += ca.substitute(braking, d.parameters["disturbance"], model_error)
        wanted = ca.if_else((source < Source.APPROACH) * finite, wanted, held.feedback)

        # 7. The drive's share: command = sign (u - the gravity that the drive adds).
        def command_for(effort: ca.SX) -> ca.SX:
            return sign * (limited(effort, limit) - by_drive)

        standing = kernel.input("standing", nu)
        target = ca.if_else(source == Source.STANDING, standing, command_for(wanted))
        target = ca.if_else(all_finite(wanted) + (source == Source.STANDING), target, previous)

        # 8. The limiter: |command| <= limit, and |command - previous| <= rate step.
        command = guards.rate_limited(previous, target, rate * kernel.input("step"), limit)
        applied = sign * kernel.advance("command", command) + by_drive
        hold.reckon(kernel, robot, seen, applied - held.standing, blind)

        too_fast = OVERSPEED_FACTOR * ca.mmax(ca.fabs(reference[nq:])) + OVERSPEED
        alarms = [
            seen.touched * kernel.input("armed"),
            d.selection.T @ seen.reversed,
            seen.shaking * ca.DM(~robot.unguarded),
            behind > kernel.input("most_error"),
            kernel.output("too_fast", guarded * ca.fabs(d.v) > too_fast),
        ]
        noticeable = ca.mmax(ca.fabs(seen.unexplained) > seen.bounds.friction)
        kernel.output("checks", ca.vertcat(finite, ca.mmax(ca.vertcat(*alarms)), noticeable))
        report = d.x, model_error, command, applied, estimate["residual"], seen.outside, load
        kernel.output("report", ca.vertcat(*report))
        kernel.output("standing", limited(command_for(held.standing), limit))
        kernel.output("weight", held.weight)
        kernel.output("link_gravity", links)
        kernel.output("payload_gravity", with_payload - links)
        kernel.output("unit_weight", seen.bounds.unit_weight)
        kernel.output("friction", seen.bounds.friction)

        # A joint that shook is taken to have less rotor inertia, which softens every gain on it.
        model = kernel.inputs.add("parameters", d.parameters.values())
        model, rotors = (
            d.with_disturbance(model, ca.SX.zeros(nq)),
            d.parameters.span("rotor_inertia"),
        )
        model[rotors.start : rotors.stop] *= 1 - d.selection @ softened
        super().__init__("control law", kernel, [d.x, d.parameters.symbol], [state, model])

    def forget_efforts(self) -> None:
        """Start the monitor and the hold afresh, as when the meaning of a command has changed."""
        states = self.states
        kept = states.command.copy(), states.reckoned_state.copy()
        self.reset()
        states.command[:], states.reckoned_state[:] = kept


def _regulator(kernel: Recurrence, dynamics: Dynamics) -> ca.SX:
    """Its input is one affine block: the state, the effort, and the gain by rows."""
    nx, nu = dynamics.x.numel(), dynamics.u.numel()
    block = kernel.input("regulator", nx + nu + nu * nx)
    state, effort, gain = ca.vertsplit(block, [0, nx, nx + nu, block.numel()])
    return effort + ca.reshape(gain, nx, nu).T @ dynamics.state_error(state)


def _policy(kernel: Recurrence, structure: Structure, dynamics: Dynamics, advance: ca.SX) -> ca.SX:
    """The structure's control for the block that is due.

    Holding a block until the next would make steps in torque. So a timed policy blends two knots,
    and any other has the goal that begins its block moved on by `advance`.
    """
    blocks = kernel.input("blocks", 2, structure.block.numel())
    block = blocks[0, :].T
    if structure.timed:
        block = block + kernel.input("blend") * (blocks[1, :].T - block)
    else:
        block[: advance.numel()] += advance
    old, new = [structure.block], [block]
    if structure.memory.numel():  # such a policy samples the state at its own step
        old += [structure.memory, dynamics.x]
        new += [
            kernel.input("memory", structure.memory.numel()),
            kernel.input("sample", dynamics.x.numel()),
        ]
    control, next_memory = ca.substitute([structure.control, structure.next_memory], old, new)
    kernel.output("next_memory", next_memory)
    return control
