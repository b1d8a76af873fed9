"""From an estimate to a command, step by step. docs/safety.md has the same steps in words."""

from enum import IntEnum
from typing import NamedTuple

import casadi as ca

from lqbr_control.drives.drive import Drive
from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import all_finite, clip, limited, low_pass
from lqbr_control.messages.estimate import Sensor, estimate_layout
from lqbr_control.messages.report import report_layout, trust_layout
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Structure
from lqbr_control.tracking import dead_reckoning, guards, monitor
from lqbr_control.tracking.hold import HoldEfforts, HoldRequest, hold
from lqbr_control.tracking.load import measure_load
from lqbr_control.tracking.plan_follower import policy_effort, regulator_effort
from lqbr_control.tracking.stillness import watch_stillness

# A joint is too fast at this many times the fastest reference, and this speed besides.
OVERSPEED_FACTOR = 1.5
OVERSPEED_MARGIN = 1.0  # rad/s
MEAN_COMMAND_BANDWIDTH = 60.0  # rad/s
MAX_DELAY_PHASE = 0.35  # rad of phase that the loop's delay may cost at the hold's bandwidth


class Source(IntEnum):
    """What decides the effort. The kernel compares these by order."""

    POLICY = 0
    REGULATOR = 1  # about the goal, for a robot that balances
    APPROACH = 2  # the hold, led along a reference
    HOLD = 3
    STANDING = 4  # no feedback: the command in the input `standing`


class LawChecks(NamedTuple):
    """What the state machine looks at after every run. Each is 0 or 1."""

    policy_is_finite: float
    alarm: float  # of the monitor; `Diagnosis.alarm` finds out which
    any_unexplained: float  # whether any joint's unexplained effort is more than friction


class TorquePath:
    """Builds the control law's kernel, in the dynamics' own symbols for (q, v) and the model.

    An effort u is what the joints get, and a command is what the drive is sent. Both are (nu,).
    """

    def __init__(
        self, robot: Robot, drive: Drive, structure: Structure | None, tool_frame: str
    ) -> None:
        self._robot, self._dynamics, self._drive = robot, robot.dynamics, drive
        self.kernel = Recurrence()
        self._declare_inputs()
        self.state = self._state()
        self._split_unexplained_effort(tool_frame)
        held = self._hold()
        planned = self._policy(structure)
        guarded = self._limit_guard(self._rate_limit_recovery(planned))
        target = self._command(guarded, held, all_finite(planned))
        self._publish(self._limiter(target), held, all_finite(planned))
        self.model = self._model()

    def _declare_inputs(self) -> None:
        """What several steps share. Each step declares the inputs that are its alone."""
        kernel, robot, dynamics = self.kernel, self._robot, self._dynamics
        nq, nu, driven = robot.nq, robot.nu, robot.actuated.tolist()
        layout = estimate_layout(robot)
        self._estimate = layout.split(kernel.input("estimate", layout.size))
        layout = trust_layout(robot)
        self._trust = trust = layout.split(kernel.input("trust", layout.size))
        self._blind = self._estimate.sensors >= Sensor.MISSING
        self._source = kernel.input("source")
        self._dt = kernel.input("dt")
        self._is_driven = kernel.input("driven")
        self._effort_limit = kernel.input("effort_limit", nu)
        self._effort_rate = kernel.input("effort_rate", nu)
        self._last_command = kernel.state("command", nu)
        self._driven_state = dynamics.q[driven], dynamics.v[driven]

        # The reference (q, v) is for the plan's start, and has moved on since. Only the policy
        # server's plans have one, which `tracks` says.
        self._reference = kernel.input("reference", 2 * nq)
        self._tracks = kernel.input("tracks")
        self._reference_velocity = self._reference[nq:]
        self._reference_travel = kernel.input("plan_age") * self._reference_velocity
        reference = self._reference + ca.vertcat(self._reference_travel, ca.SX.zeros(nq))
        self._position_error, self._velocity_error = ca.vertsplit(
            dynamics.state_error(reference), nq
        )
        self._must_track = self._tracks * ca.DM(~robot.unguarded)

        links = kernel.output("link_gravity", dynamics.drive_gravity(dynamics.q, False))
        with_payload = dynamics.drive_gravity(dynamics.q, True)
        kernel.output("payload_gravity", with_payload - links)
        compensated = ca.if_else(trust.adds_payload, with_payload, links)
        self._drive_gravity = trust.adds_gravity * compensated
        self._motor_signs = 1 - 2 * trust.reversed

        mass = dynamics.mass_matrix(dynamics.q)
        self._inertia = guards.driven_inertia(dynamics, mass) @ dynamics.selection.T  # (nu, nq)
        self._lower, self._upper = guards.position_range(
            kernel, dynamics.q, reset=self._source == Source.STANDING
        )
        by_delay = MAX_DELAY_PHASE / dynamics.parameters["loop_delay"]
        softening = 1 - ca.mmax(trust.softened) / 2
        self._bandwidth = ca.fmin(kernel.input("bandwidth"), by_delay) * softening

    def _model(self) -> ca.SX:
        """The plan's parameters. A joint that shook gets a lighter rotor, and so softer gains."""
        dynamics, rotors = self._dynamics, self._dynamics.parameters.span("rotor_inertia")
        planned = self.kernel.inputs.add("parameters", dynamics.parameters.values())
        model = dynamics.with_disturbance(planned, ca.SX.zeros(self._robot.nq))
        model[rotors] *= 1 - dynamics.selection @ self._trust.softened
        return model

    def _state(self) -> ca.SX:
        """1. (q, v) = the estimate, or dead reckoning for a joint whose readings are lost."""
        return dead_reckoning.reckoned_state(
            self.kernel, self._estimate.state, self._blind, self._dt
        )

    def _split_unexplained_effort(self, tool_frame: str) -> None:
        """2. r = model error + outside effort, and only the first is cancelled."""
        kernel, robot, estimate = self.kernel, self._robot, self._estimate
        sent = self._effort_of(self._last_command)
        tracking_error = self._must_track * ca.fabs(self._position_error)
        inputs = monitor.MonitorInputs(
            watched=self._is_driven * (1 - self._blind),
            sent=sent,
            applied=sent + self._drive_gravity,
            measured_position=estimate.position + estimate.residual,
            tracking_error=kernel.output("tracking_error", tracking_error),
            velocity_error=self._must_track * self._velocity_error,
            reference_velocity=self._reference_velocity,
        )
        self._seen = seen = monitor.observe(kernel, robot, tool_frame, self._dt, inputs)
        self._model_error = clip(estimate.disturbance, seen.bounds.lower, seen.bounds.upper)
        follows_a_goal = self._source < Source.HOLD
        self._load = measure_load(kernel, robot, seen, follows_a_goal, inputs.watched, self._dt)

    def _hold(self) -> HoldEfforts:
        """3a. u = g(q) + load - M (w^2 (q - anchor) + 2 w v)."""
        kernel, robot, guided = self.kernel, self._robot, self._source == Source.APPROACH
        request = HoldRequest(
            engaged=guided + (self._source == Source.HOLD),
            guided=guided,
            reference=self._reference,
            spring=ca.fmax(kernel.input("spring"), guided),
            max_bandwidth=self._bandwidth,
            blind=self._blind,
            lower=self._lower,
            upper=self._upper,
        )
        slip = watch_stillness(kernel, robot, self._dt)
        return hold(kernel, robot, request, self._seen, self._load, slip, self._dt)

    def _policy(self, structure: Structure | None) -> ca.SX:
        """3b. u = pi(x, block), or for the regulator, u = effort + gain (x - state)."""
        regulator = regulator_effort(self.kernel, self._robot)
        if structure is None:
            return regulator
        policy = policy_effort(self.kernel, structure, self._dynamics.x, self._reference_travel)
        return ca.if_else(self._source == Source.POLICY, policy, regulator)

    def _rate_limit_recovery(self, effort: ca.SX) -> ca.SX:
        """4. While the policy outruns the effort rate limit, u turns to computed torque,

            inverse dynamics(q, v_ref, a_ref - w^2 e - 2 w e') - model error,

        for the error e, at the bandwidth w that the limit allows.
        """
        kernel, robot, dynamics = self.kernel, self._robot, self._dynamics
        effort = limited(effort, self._effort_limit)
        e, e_rate = self._position_error, self._velocity_error
        w = guards.rate_limited_bandwidth(
            self._bandwidth, self._effort_rate, self._inertia @ e_rate, self._inertia @ e
        )
        a = kernel.input("reference_acceleration", robot.nq) - w**2 * e - 2 * w * e_rate
        computed = dynamics.inverse_dynamics(dynamics.q, self._reference_velocity, a)
        computed = limited(self._with_model_error(computed), self._effort_limit)

        change = effort - self._drive_gravity - self._effort_of(self._last_command)
        lag = ca.mmax(ca.fabs(change) / self._effort_rate)
        # A swing, and a detour round an obstacle, leave the reference on purpose.
        allowed = self._tracks * (1 - kernel.input("avoids")) * (not robot.unguarded.any())
        blend = guards.recovery_blend(kernel, lag, 1 - w / self._bandwidth, allowed, self._dt)
        return effort + ca.if_else(blend > 0, blend * (computed - effort), 0)

    def _limit_guard(self, effort: ca.SX) -> ca.SX:
        """5. u += the least braking that keeps q and v within their limits."""
        momentum = self._inertia @ self._dynamics.v
        w = guards.rate_limited_bandwidth(
            self._bandwidth, self._effort_rate, momentum, 0 * momentum
        )
        velocity_limit = self.kernel.input("velocity_limit", self._robot.nq)
        braking = guards.braking_effort(
            self._dynamics, effort, w, (self._lower, self._upper), velocity_limit
        )
        return effort + self._with_model_error(braking)

    def _command(self, planned: ca.SX, held: HoldEfforts, policy_is_finite: ca.SX) -> ca.SX:
        """6. The command for sign (u - the gravity that the drive adds), with the source's u."""
        kernel, nu = self.kernel, self._robot.nu
        follows_plan = (self._source < Source.APPROACH) * policy_is_finite
        effort = ca.if_else(follows_plan, planned, held.feedback)
        command = self._drive.command(self._asked_of_drive(effort), *self._driven_state)
        command = ca.if_else(all_finite(effort), command, self._last_command)
        # Feedback passes on the readings' noise. While a reading is late, one sample of that
        # would stand in the drive and kick the robot, so the mean of the last commands replaces it.
        mean = kernel.state("mean_command", nu)
        mean = low_pass(mean, self._last_command, MEAN_COMMAND_BANDWIDTH, self._dt)
        command = ca.if_else(kernel.input("waiting"), kernel.advance("mean_command", mean), command)
        return ca.if_else(self._source == Source.STANDING, kernel.input("standing", nu), command)

    def _limiter(self, target: ca.SX) -> ca.SX:
        """7. |u| <= limit, and |u - previous u| <= rate * interval."""
        max_change = self._effort_rate * self.kernel.input("command_interval")
        command = self._drive.limit(
            self._last_command, target, self._driven_state, self._effort_limit, max_change
        )
        return self.kernel.advance("command", command)

    def _publish(self, command: ca.SX, held: HoldEfforts, policy_is_finite: ca.SX) -> None:
        """The outputs, and the dead reckoning for the next tick."""
        kernel, robot, dynamics, seen = self.kernel, self._robot, self._dynamics, self._seen
        applied = self._effort_of(command) + self._drive_gravity
        dead_reckoning.reckon_ahead(
            kernel, robot, self._blind, applied - held.standing, seen.motion.acceleration
        )
        report = report_layout(robot).in_order(
            position=dynamics.q,
            velocity=dynamics.v,
            disturbance=self._model_error,
            command=command,
            applied=applied,
            residual=self._estimate.residual,
            outside=seen.outside,
            load=self._load,
        )
        kernel.output("report", ca.vertcat(*report))
        checks = LawChecks(
            policy_is_finite=policy_is_finite,
            alarm=self._alarm(held),
            any_unexplained=ca.mmax(ca.fabs(seen.unexplained) > seen.bounds.friction),
        )
        kernel.output_record(checks)
        position, _ = self._driven_state
        standing = limited(self._asked_of_drive(held.standing), self._effort_limit)
        kernel.output("standing", self._drive.standing_command(standing, position))
        kernel.output("weight", held.weight)
        kernel.output("unit_weight", seen.bounds.unit_weight)
        kernel.output("friction", seen.bounds.friction)

    def _alarm(self, held: HoldEfforts) -> ca.SX:
        kernel, dynamics, seen = self.kernel, self._dynamics, self._seen
        max_speed = OVERSPEED_FACTOR * ca.mmax(ca.fabs(self._reference_velocity)) + OVERSPEED_MARGIN
        alarms = ca.vertcat(
            kernel.output("hold_is_not_finite", 1 - all_finite(held.feedback + self._load)),
            seen.touched * kernel.input("armed"),
            dynamics.selection.T @ seen.reversed,
            seen.shaking * ca.DM(~self._robot.unguarded),
            kernel.outputs["tracking_error"] > kernel.input("max_tracking_error"),
            kernel.output("too_fast", self._must_track * ca.fabs(dynamics.v) > max_speed),
        )
        return ca.mmax(alarms)

    def _effort_of(self, command: ca.SX) -> ca.SX:
        """What a command does to the joints, without the gravity that the drive adds."""
        effort = self._motor_signs * self._drive.effort(command, *self._driven_state)
        return ca.if_else(self._is_driven, effort, 0)

    def _asked_of_drive(self, effort: ca.SX) -> ca.SX:
        return self._motor_signs * (limited(effort, self._effort_limit) - self._drive_gravity)

    def _with_model_error(self, effort: ca.SX) -> ca.SX:
        return ca.substitute(effort, self._dynamics.parameters["disturbance"], self._model_error)
