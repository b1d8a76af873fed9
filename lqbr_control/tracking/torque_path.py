"""From an estimate to a command for an effort or impedance drive, step by step.

docs/safety.md has the same steps in words. Those that every drive shares are in `ControlPath`.
"""

import casadi as ca

from lqbr_control.drives import JointGains, TorqueDrive
from lqbr_control.kernels.signals import all_finite, clip, limited, low_pass
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Structure
from lqbr_control.tracking import dead_reckoning, guards, impedance, monitor
from lqbr_control.tracking.control_path import ControlPath, LawChecks, Source
from lqbr_control.tracking.hold import HoldEfforts, HoldRequest, hold
from lqbr_control.tracking.load import measure_load
from lqbr_control.tracking.stillness import watch_stillness

MEAN_COMMAND_BANDWIDTH = 60.0  # rad/s


class TorquePath(ControlPath):
    """Builds the control law's kernel for a drive whose effort can be chosen."""

    def __init__(
        self, robot: Robot, drive: TorqueDrive, structure: Structure | None, tool_frame: str
    ) -> None:
        super().__init__(robot)
        self._drive = drive
        self._motor_signs = 1 - 2 * self._trust.reversed
        self._last_sent = self._effort_of(self._last_command)

        self.state = self._state()
        self._split_unexplained_effort(tool_frame)
        held = self._hold()
        planned = self._policy(structure)
        recovered = self._rate_limit_recovery(planned, self._last_sent + self._drive_gravity)
        guarded = self._limit_guard(recovered)
        follows_plan = (self._source < Source.APPROACH) * all_finite(planned)
        gains = self._gains(planned, held, follows_plan)
        target = self._command(ca.if_else(follows_plan, guarded, held.feedback), gains)
        self._publish(self._limiter(target), held, gains, all_finite(planned))
        self.model = self._model()

    def _state(self) -> ca.SX:
        """(q, v) = the estimate, or dead reckoning for a joint whose readings are lost."""
        return dead_reckoning.reckoned_state(
            self.kernel, self._estimate.state, self._blind, self._dt
        )

    def _split_unexplained_effort(self, tool_frame: str) -> None:
        """r = model error + outside effort, and only the first is cancelled."""
        kernel, robot, estimate = self.kernel, self._robot, self._estimate
        inputs = monitor.MonitorInputs(
            watched=self._is_driven * (1 - self._blind),
            sent=self._last_sent,
            applied=self._last_sent + self._drive_gravity,
            measured_position=estimate.position + estimate.residual,
            tracking_error=self._tracking_error,
            velocity_error=self._must_track * self._velocity_error,
            reference_velocity=self._reference_velocity,
        )
        self._seen = seen = monitor.observe(kernel, robot, tool_frame, self._dt, inputs)
        self._model_error = clip(estimate.disturbance, seen.bounds.lower, seen.bounds.upper)
        follows_a_goal = self._source < Source.HOLD
        self._load = measure_load(kernel, robot, seen, follows_a_goal, inputs.watched, self._dt)

    def _hold(self) -> HoldEfforts:
        """u = g(q) + load - M (w^2 (q - anchor) + 2 w v)."""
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
        slip = watch_stillness(kernel, robot, self._dynamics.q, self._dt)
        return hold(kernel, robot, request, self._seen, self._load, slip, self._dt)

    def _gains(self, planned: ca.SX, held: HoldEfforts, follows_plan: ca.SX) -> JointGains:
        """What an impedance drive's own loop is to do of the feedback that is in force."""
        of_policy = impedance.joint_gains(self._robot, planned)
        pairs = zip(of_policy, held.gains, strict=True)
        wanted = JointGains(*(ca.if_else(follows_plan, *pair) for pair in pairs))
        # That loop would drive a reversed joint away, and pull one whose encoder has slipped.
        trusted = (1 - self._trust.reversed) * (1 - self._trust.jumped[self._driven])
        # Nothing says from which turn a continuous joint's drive counts, so it is only damped.
        wanted = wanted._replace(
            stiffness=wanted.stiffness * ca.DM(~self._robot.wraps[self._driven])
        )
        return impedance.bounded_gains(self.kernel, self._robot, wanted, trusted)

    def _command(self, effort: ca.SX, gains: JointGains) -> ca.SX:
        """The command for sign (u - the gravity that the drive adds)."""
        kernel = self.kernel
        command = self._drive.command(self._asked_of_drive(effort), *self._driven_state, gains)
        command = ca.if_else(all_finite(effort), command, self._last_command)
        # Feedback passes on the readings' noise. While a reading is late, one sample of that
        # would stand in the drive and kick the robot, so the mean of the last commands replaces it.
        mean = kernel.state("mean_command", command.numel())
        mean = low_pass(mean, self._last_command, MEAN_COMMAND_BANDWIDTH, self._dt)
        command = ca.if_else(kernel.input("waiting"), kernel.advance("mean_command", mean), command)
        return ca.if_else(self._source == Source.STANDING, self._standing, command)

    def _limiter(self, target: ca.SX) -> ca.SX:
        """|u| <= limit, and |u - previous u| <= rate * interval."""
        drive, state, interval = self._drive, self._driven_state, self._command_interval
        wanted = drive.effort(target, *state)
        # An impedance drive's own loop has moved the effort since the last command. Taking that
        # back must not use up the rate, or a fast joint would be left behind.
        as_sent, *_ = drive.split(self._last_command)
        by_now = drive.effort(self._last_command, *state)
        effort = guards.limited_effort(
            previous=clip(wanted, ca.fmin(as_sent, by_now), ca.fmax(as_sent, by_now)),
            target=wanted,
            max_effort=self._effort_limit,
            max_change=self._effort_rate * interval,
        )
        command = drive.with_effort(target, effort, *state)
        is_sent = all_finite(target) * (interval > 0)
        return self.kernel.advance("command", ca.if_else(is_sent, command, self._last_command))

    def _publish(
        self, command: ca.SX, held: HoldEfforts, gains: JointGains, policy_is_finite: ca.SX
    ) -> None:
        """The outputs, and the dead reckoning for the next tick."""
        kernel, robot, seen = self.kernel, self._robot, self._seen
        applied = self._effort_of(command) + self._drive_gravity
        acceleration = dead_reckoning.blind_acceleration(
            robot, self._blind, applied - held.standing, seen.motion.acceleration
        )
        dead_reckoning.reckon_ahead(kernel, self._dynamics.x, acceleration)
        self._output_report(
            command=command,
            applied=applied,
            residual=self._estimate.residual,
            outside=seen.outside,
            load=self._load,
        )
        checks = LawChecks(
            policy_is_finite=policy_is_finite,
            alarm=self._alarm(held),
            any_unexplained=ca.mmax(ca.fabs(seen.unexplained) > seen.bounds.friction),
        )
        kernel.output_record(checks)
        position, _ = self._driven_state
        standing = limited(self._asked_of_drive(held.standing), self._effort_limit)
        kernel.output("standing", self._drive.command(standing, position, 0 * position, gains))
        # A drive that adds no gravity needs the whole weight at once, as its brakes come off.
        first = ca.if_else(self._trust.adds_gravity, 0, limited(held.weight, self._effort_limit))
        kernel.output("first_command", self._drive.command(first, position, 0 * position, gains))
        kernel.output("weight", held.weight)
        kernel.output("unit_weight", seen.bounds.unit_weight)
        kernel.output("friction", seen.bounds.friction)

    def _alarm(self, held: HoldEfforts) -> ca.SX:
        kernel, dynamics, seen = self.kernel, self._dynamics, self._seen
        alarms = ca.vertcat(
            kernel.output("hold_is_not_finite", 1 - all_finite(held.feedback + self._load)),
            seen.touched * kernel.input("armed"),
            dynamics.selection.T @ seen.reversed,
            seen.shaking * ca.DM(~self._robot.unguarded),
            self._motion_alarm(),
        )
        return ca.mmax(alarms)

    def _effort_of(self, command: ca.SX) -> ca.SX:
        """What a command does to the joints, without the gravity that the drive adds."""
        effort = self._motor_signs * self._drive.effort(command, *self._driven_state)
        return ca.if_else(self._is_driven, effort, 0)

    def _asked_of_drive(self, effort: ca.SX) -> ca.SX:
        return self._motor_signs * (limited(effort, self._effort_limit) - self._drive_gravity)
