"""The torque path of one tick, as one kernel. docs/safety.md has the same steps in words."""

from enum import IntEnum

import casadi as ca

from lqbr_control.kernels.recurrence import CompiledRecurrence, Recurrence
from lqbr_control.kernels.signals import all_finite, clip, limited, low_pass
from lqbr_control.messages.estimate import Estimate, Sensor
from lqbr_control.models.dynamics import Dynamics
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Structure
from lqbr_control.tracking import guards, hold, monitor
from lqbr_control.tracking.hold import HoldEfforts

# A joint is too fast at this many times the fastest reference, and this speed [rad/s] besides.
OVERSPEED_FACTOR, OVERSPEED = 1.5, 1.0
MEAN_BANDWIDTH = 60.0  # rad/s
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
        path = _TorquePath(robot)
        state = path.state()
        path.observe(frame)
        held = path.safe_state()
        planned = path.policy(structure)
        guarded = path.limit_guard(path.rate_limit_recovery(planned))
        command = path.limiter(path.choose(guarded, held, all_finite(planned)))
        path.publish(command, held, all_finite(planned))
        symbols = [robot.dynamics.x, robot.dynamics.parameters.symbol]
        super().__init__("control law", path.kernel, symbols, [state, path.model()])

    def forget_efforts(self) -> None:
        """Start the monitor and the hold afresh, as when the meaning of a command has changed."""
        states = self.states
        kept = states.command.copy(), states.reckoned_state.copy()
        self.reset()
        states.command[:], states.reckoned_state[:] = kept
        states.mean_command[:] = states.command


class _TorquePath:
    """The steps of the law, as expressions in the dynamics' own symbols for (q, v) and the model.

    An effort u is what the joints get, and a command is what the drive is sent. Both are (nu,).
    """

    def __init__(self, robot: Robot) -> None:
        self.robot, self.d, self.kernel = robot, robot.dynamics, Recurrence()
        d, kernel, nq, nu, layout = self.d, self.kernel, robot.nq, robot.nu, Estimate(robot)
        message = kernel.input("estimate", len(layout.numbers))
        self.estimate = {name: message[at.start : at.stop] for name, at in layout.columns.items()}
        self.blind = self.estimate["sensors"] >= Sensor.MISSING
        self.source, self.dt = kernel.input("source"), kernel.input("dt")
        self.limit, self.rate = kernel.input("effort_limit", nu), kernel.input("effort_rate", nu)
        self.previous = kernel.state("command", nu)

        # The reference has moved on since the plan's start. Only a plan of the server's has one.
        self.reference, self.tracks = kernel.input("reference", 2 * nq), kernel.input("tracks")
        self.advance = kernel.input("age") * self.reference[nq:]
        self.error = d.state_error(self.reference + ca.vertcat(self.advance, ca.SX.zeros(nq)))
        self.guarded = self.tracks * ca.DM(~robot.unguarded)

        trust = ca.vertsplit(kernel.input("trust", 2 + 2 * nu), [0, 1, 2, 2 + nu, 2 + 2 * nu])
        adds_gravity, adds_payload, reversed_motors, self.softened = trust
        links, with_payload = (d.drive_gravity(d.q, payload) for payload in (False, True))
        kernel.output("link_gravity", links)
        kernel.output("payload_gravity", with_payload - links)
        self.by_drive = adds_gravity * ca.if_else(adds_payload, with_payload, links)
        self.sign = 1 - 2 * reversed_motors

        self.inertia = guards.driven_inertia(d, d.mass_matrix(d.q)) @ d.selection.T  # (nu, nq)
        self.room = guards.position_range(kernel, d.q, self.source == Source.STANDING)
        most = ca.fmin(kernel.input("bandwidth"), DELAY_PHASE / d.parameters["loop_delay"])
        self.bandwidth = most * (1 - ca.mmax(self.softened) / 2)

    def model(self) -> ca.SX:
        """The plan's parameters. A joint that shook gets a lighter rotor, and so softer gains."""
        d, rotors = self.d, self.d.parameters.span("rotor_inertia")
        planned = self.kernel.inputs.add("parameters", d.parameters.values())
        model = d.with_disturbance(planned, ca.SX.zeros(self.robot.nq))
        model[rotors.start : rotors.stop] *= 1 - d.selection @ self.softened
        return model

    def state(self) -> ca.SX:
        """1. (q, v) = the estimate, or dead reckoning for a joint whose readings are lost."""
        measured = ca.vertcat(self.estimate["position"], self.estimate["velocity"])
        return hold.reckoned_state(self.kernel, measured, self.blind, self.dt)

    def observe(self, frame: str) -> None:
        """2. r = model error + outside effort, and only the first is cancelled."""
        kernel, robot, estimate = self.kernel, self.robot, self.estimate
        watched, sent = kernel.input("driven") * (1 - self.blind), self.sign * self.previous
        behind = kernel.output("tracking_error", self.guarded * ca.fabs(self.error[: robot.nq]))
        efforts = ca.horzcat(sent, sent + self.by_drive)
        reading = estimate["position"] + estimate["residual"]
        self.seen = monitor.observe(
            kernel, robot, frame, self.dt, watched, efforts, reading, behind
        )
        bounds, following = self.seen.bounds, self.source < Source.HOLD
        self.model_error = clip(estimate["disturbance"], bounds.lower, bounds.upper)
        self.load = hold.measure_load(kernel, robot, self.seen, following, watched, self.dt)

    def safe_state(self) -> HoldEfforts:
        """3a. u = g(q) + load - M (w^2 (q - anchor) + 2 w v)."""
        kernel, guided = self.kernel, self.source == Source.APPROACH
        asked = hold.Guidance(
            engaged=guided + (self.source == Source.HOLD),
            guided=guided,
            reference=self.reference,
            spring=ca.fmax(kernel.input("spring"), guided),
            bandwidth=self.bandwidth,
            blind=self.blind,
            room=self.room,
        )
        slip = monitor.watch_stillness(kernel, self.robot, self.dt)
        return hold.hold(kernel, self.robot, asked, self.seen, self.load, slip, self.dt)

    def policy(self, structure: Structure | None) -> ca.SX:
        """3b. u = pi(x, block), or for the regulator, u = effort + gain (x - state)."""
        nx, nu = 2 * self.robot.nq, self.robot.nu
        block = self.kernel.input("regulator", nx + nu + nu * nx)
        state, effort, gain = ca.vertsplit(block, [0, nx, nx + nu, block.numel()])
        regulator = effort + ca.reshape(gain, nx, nu).T @ self.d.state_error(state)
        if structure is None:
            return regulator
        policy = _policy(self.kernel, structure, self.d, self.advance)
        return ca.if_else(self.source == Source.POLICY, policy, regulator)

    def rate_limit_recovery(self, effort: ca.SX) -> ca.SX:
        """4. While the policy outruns the effort rate limit, u turns to computed torque,

            inverse dynamics(q, v_ref, a_ref - w^2 e - 2 w e') - model error,

        at the bandwidth w that the limit can afford.
        """
        kernel, d, nq, effort = self.kernel, self.d, self.robot.nq, limited(effort, self.limit)
        e, rate_of_e = ca.vertsplit(self.error, nq)
        loads = self.inertia @ rate_of_e, self.inertia @ e
        w = guards.affordable_bandwidth(self.bandwidth, self.rate, *loads)
        a = kernel.input("reference_acceleration", nq) - w**2 * e - 2 * w * rate_of_e
        computed = self._with_model_error(d.inverse_dynamics(d.q, self.reference[nq:], a))
        lag = ca.mmax(ca.fabs(effort - self.by_drive - self.previous) / self.rate)
        # A swing and a detour leave the reference on purpose.
        allowed = self.tracks * (1 - kernel.input("avoids")) * (not self.robot.unguarded.any())
        share = guards.recovery_share(kernel, lag, 1 - w / self.bandwidth, allowed, self.dt)
        return effort + ca.if_else(share > 0, share * (limited(computed, self.limit) - effort), 0)

    def limit_guard(self, effort: ca.SX) -> ca.SX:
        """5. u += the least braking that keeps q and v within their limits."""
        momentum, speed = (
            self.inertia @ self.d.v,
            self.kernel.input("velocity_limit", self.robot.nq),
        )
        w = guards.affordable_bandwidth(self.bandwidth, self.rate, momentum, 0 * momentum)
        return effort + self._with_model_error(guards.braking(self.d, effort, w, self.room, speed))

    def choose(self, planned: ca.SX, held: HoldEfforts, finite: ca.SX) -> ca.SX:
        """6. command = sign (u - the gravity that the drive adds), for the source's u."""
        effort = ca.if_else((self.source < Source.APPROACH) * finite, planned, held.feedback)
        command = ca.if_else(all_finite(effort), self._command_for(effort), self.previous)
        # Feedback passes on the readings' noise. While a reading is late, one sample of that
        # would stand in the drive and kick the robot, so the mean of the last commands replaces it.
        mean = self.kernel.state("mean_command", self.robot.nu)
        mean = self.kernel.advance(
            "mean_command", low_pass(mean, self.previous, MEAN_BANDWIDTH, self.dt)
        )
        command = ca.if_else(self.kernel.input("waiting"), mean, command)
        standing = self.kernel.input("standing", self.robot.nu)
        return ca.if_else(self.source == Source.STANDING, standing, command)

    def limiter(self, target: ca.SX) -> ca.SX:
        """7. |command| <= limit, and |command - previous| <= rate step."""
        step = self.rate * self.kernel.input("step")
        command = guards.rate_limited(self.previous, target, step, self.limit)
        return self.kernel.advance("command", command)

    def publish(self, command: ca.SX, held: HoldEfforts, finite: ca.SX) -> None:
        """The outputs, and the dead reckoning for the next tick."""
        kernel, robot, d, seen = self.kernel, self.robot, self.d, self.seen
        applied = self.sign * command + self.by_drive
        hold.reckon(kernel, robot, seen, applied - held.standing, self.blind)
        most_speed = OVERSPEED_FACTOR * ca.mmax(ca.fabs(self.reference[robot.nq :])) + OVERSPEED
        alarms = [
            kernel.output("broken", 1 - all_finite(held.feedback + self.load)),
            seen.touched * kernel.input("armed"),
            d.selection.T @ seen.reversed,
            seen.shaking * ca.DM(~robot.unguarded),
            kernel.outputs["tracking_error"] > kernel.input("most_error"),
            kernel.output("too_fast", self.guarded * ca.fabs(d.v) > most_speed),
        ]
        noticeable = ca.mmax(ca.fabs(seen.unexplained) > seen.bounds.friction)
        kernel.output("checks", ca.vertcat(finite, ca.mmax(ca.vertcat(*alarms)), noticeable))
        report = d.x, self.model_error, command, applied, self.estimate["residual"], seen.outside
        kernel.output("report", ca.vertcat(*report, self.load))
        kernel.output("standing", limited(self._command_for(held.standing), self.limit))
        kernel.output("weight", held.weight)
        kernel.output("unit_weight", seen.bounds.unit_weight)
        kernel.output("friction", seen.bounds.friction)

    def _command_for(self, effort: ca.SX) -> ca.SX:
        return self.sign * (limited(effort, self.limit) - self.by_drive)

    def _with_model_error(self, effort: ca.SX) -> ca.SX:
        return ca.substitute(effort, self.d.parameters["disturbance"], self.model_error)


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
