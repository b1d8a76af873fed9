"""From an estimate to a command for a position or velocity drive. docs/drives.md explains it.

Such a drive is stiff, and its gain is seldom known, so an effort cannot be asked of it. The policy
and the guards therefore drive the model, and the drive is sent the inverse of its servo for the
model's motion (q, v, u):

    setpoint = q + lag v + compliance (u - u0) + offset.

The driven joints' readings enter only through the slow offset, so no error in the servo's model
can make the loop unstable. Passive joints are fed back as measured.
"""

import casadi as ca

from lqbr_control.drives import ServoDrive
from lqbr_control.estimation.sensor_checks import COARSEST_RESOLUTION
from lqbr_control.kernels.signals import all_finite, clip, limited, low_pass
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Structure
from lqbr_control.tracking import dead_reckoning, guards, servo_drift, servo_hold, servo_monitor
from lqbr_control.tracking.control_path import ControlPath, LawChecks, Source
from lqbr_control.tracking.load import configured_weight
from lqbr_control.tracking.model_error import unit_weights
from lqbr_control.tracking.monitor_filters import MonitorFilters
from lqbr_control.tracking.servo_observer import ServoObserver, ServoSignals
from lqbr_control.tracking.stillness import watch_stillness

FILTER_SPEEDUP = 2.0  # over the monitor of efforts, which needs one more derivative of the readings
RESTING_SPEED = 0.001  # rad/s of the reference
MAX_FIRST_STEP = 0.03  # rad or m from the joint to its first setpoint, as the gain may be wrong
SLACK_COUNTS = 8  # A servo with a coarse encoder has a deadband and friction to match.
INTERVAL_GROWTH = 1.05  # from one command to the next, of the time over which its step may spread
LATENESS_BANDWIDTH = 10.0  # rad/s at which a gap in the joint states is forgotten


class ServoPath(ControlPath):
    """Builds the control law's kernel for a drive that follows a setpoint."""

    def __init__(
        self, robot: Robot, drive: ServoDrive, structure: Structure | None, tool_frame: str
    ) -> None:
        super().__init__(robot)
        self._drive = drive
        self._model_error = ca.SX.zeros(robot.nq)  # The model has none against itself.
        self._reading = self._estimate.position + self._estimate.residual
        self._period = self.kernel.input("period")

        # Unless a goal leads it, the model moves only in answer to the errors being judged.
        follows_a_motion = ca.mmax(ca.fabs(self._reference_velocity)) > RESTING_SPEED
        self._is_led = (self._source < Source.HOLD) * ca.fmax(
            follows_a_motion, 1 - self._must_track[self._driven]
        )

        self.state = self._state()
        planned = self._policy(structure)
        effort, acceleration = self._move_model(planned)
        self._observe(effort, acceleration, tool_frame)
        shift = self._learn()
        self._give_way()
        command, cut = self._command(effort, acceleration, shift)
        q, v = self._dynamics.q, self._dynamics.v
        next_state = ca.vertcat(q + self._dynamics.selection @ (shift + cut), v)
        dead_reckoning.reckon_ahead(self.kernel, next_state, acceleration)
        self._publish(command, effort, all_finite(planned))
        self.model = self._model()

    def _state(self) -> ca.SX:
        """(q, v) = the model's for the driven joints, and the estimate for the passive ones.

        The model starts afresh from the estimate when it gets the robot, or gets a reading back.
        """
        kernel, robot = self.kernel, self._robot
        is_in_charge = self._is_driven * (self._source < Source.STANDING)
        self._sighted = is_in_charge * (1 - self._blind[self._driven])
        was_sighted = kernel.state("sighted", robot.nu)
        kernel.advance("sighted", self._sighted)
        self._restarts = 1 - ca.if_else(self._blind[self._driven], is_in_charge, was_sighted)
        self._restarts = ca.fmax(self._restarts, 1 - is_in_charge)
        reckoned = ca.SX(self._blind)
        reckoned[self._driven] = 1 - self._restarts
        return dead_reckoning.reckoned_state(kernel, self._estimate.state, reckoned, self._dt)

    def _move_model(self, planned: ca.SX) -> tuple[ca.SX, ca.SX]:
        """The effort (nu,) on the model, within all limits, and its acceleration (nq,)."""
        kernel, dynamics = self.kernel, self._dynamics
        q, v = dynamics.q, dynamics.v
        steady = dynamics.inverse_dynamics(q, v, ca.SX.zeros(self._robot.nq))
        last_effort = ca.if_else(self._restarts, steady, kernel.state("effort", self._robot.nu))
        follows_plan = (self._source < Source.APPROACH) * all_finite(planned)
        recovered = self._rate_limit_recovery(planned, last_effort)
        target = self._limit_guard(ca.if_else(follows_plan, recovered, self._hold(last_effort)))
        max_change = self._effort_rate * self._dt
        effort = guards.limited_effort(last_effort, target, self._effort_limit, max_change)
        effort = kernel.advance("effort", ca.if_else(all_finite(target), effort, last_effort))
        return effort, dynamics.acceleration(q, v, effort, self._dt)

    def _hold(self, last_effort: ca.SX) -> ca.SX:
        """The effort for a = -w v, or on the way to a saved policy, for a = -w^2 e - 2 w e'."""
        dynamics, nq = self._dynamics, self._robot.nq
        guided = self._source == Source.APPROACH
        error, error_rate = ca.vertsplit(dynamics.state_error(guided * self._reference), nq)
        w = guards.rate_limited_bandwidth(
            self._bandwidth,
            self._effort_rate,
            self._inertia @ error_rate,
            guided * self._inertia @ error,
        )
        wanted = -w * error_rate - guided * (w * error_rate + w**2 * error)
        unchanged = dynamics.acceleration(dynamics.q, dynamics.v, last_effort, self._dt)
        return last_effort + self._inertia @ (wanted - unchanged)

    def _observe(self, effort: ca.SX, acceleration: ca.SX, tool_frame: str) -> None:
        """The following error, and the bounds within which it is the model's own."""
        kernel, robot, dt, nu = self.kernel, self._robot, self._dt, self._robot.nu
        restarts, position = self._restarts, self._reading[self._driven]
        self._drift = self._creeps = ca.SX(0)
        if self._drive.integrates:
            self._drift, self._creeps = kernel.state("drift", nu), kernel.state("creeps")
        self._observer = observer = ServoObserver(kernel, robot, self._drift, dt)
        prior = observer.prior

        # Without a command, the drive is taken to hold the robot just where it is.
        self._servo_effort = effort - self._drive_gravity
        sag = kernel.input("sags_on_arming") * prior.compliance * self._servo_effort
        self._at_rest = position + limited(sag, MAX_FIRST_STEP)
        previous = kernel.state("setpoint", nu)
        known = self._is_driven * (1 - restarts * self._drive.integrates)
        stepped = self._drive.setpoint(previous, self._last_command, dt)
        self._setpoint = kernel.advance("setpoint", ca.if_else(known, stepped, self._at_rest))
        first_effort = ca.if_else(restarts, self._servo_effort, kernel.state("first_effort", nu))
        self._added_effort = self._servo_effort - kernel.advance("first_effort", first_effort)

        watched = self._sighted * (1 - restarts)
        filters = MonitorFilters(kernel, dt, watched, FILTER_SPEEDUP)
        self._watched = watched
        velocity = (position - kernel.state("last_reading", nu)) / dt
        resolution = self._estimate.resolution[self._driven]
        count = resolution * (resolution < COARSEST_RESOLUTION)  # once it is known
        kernel.advance("last_reading", position)
        # The filters start from zero, so they see the deflection's change since the restart.
        first_offset = kernel.state("first_offset", nu)
        delayed = self._dynamics.parameters["loop_delay"] * (self._setpoint - previous) / dt
        deflection = self._setpoint - delayed - position - first_offset
        lateness = low_pass(kernel.state("lateness"), 0, LATENESS_BANDWIDTH, dt)
        self._motion = motion = servo_monitor.ServoMotion(
            velocity=filters.second_order("velocity", velocity),
            model_velocity=filters.second_order("model_velocity", self._driven_state[1]),
            model_acceleration=filters.second_order("acceleration", acceleration[self._driven]),
            inertial_effort=filters.second_order("inertial", self._inertia @ acceleration),
            is_led=self._is_led,
            slack=self._creeps * servo_drift.CREEPING_TOLERANCE + SLACK_COUNTS * count,
            lateness=kernel.advance("lateness", ca.fmax(lateness, dt - self._period)),
        )
        self._deflection = filters.second_order("deflection", deflection) + first_offset
        self._filtered_effort = filters.second_order("added_effort", self._added_effort)
        expected = prior.offset + self._drive.deflection(
            motion.velocity, self._filtered_effort, prior.lag, prior.compliance
        )
        self._innovation = watched * (self._deflection - expected)
        resumes = kernel.state("holding", nu) * (self._source < Source.HOLD)
        # What is left of it when the hold ends has shown itself to be a load.
        self._windup = watched * (1 - resumes) * kernel.state("windup", nu)
        self._following_error = self._innovation + self._windup

        self._sagging = servo_monitor.sagging_allowance(kernel, watched, dt)
        kernel.state("carried_offset", nu)
        unit_weight, self._max_unit_weight = (
            weights[self._driven] for weights in unit_weights(robot, tool_frame)
        )
        weights = configured_weight(robot) - self._drive_gravity, -unit_weight
        self._bounds = bounds = servo_monitor.servo_bounds(
            kernel, robot, (prior, observer.deviation), motion, weights, self._sagging, dt
        )
        error = self._following_error
        self._outside = error - clip(error, bounds.lower, bounds.upper)
        self._pace = servo_monitor.watch_pace(kernel, motion)
        ratio = servo_monitor.contact_ratio(kernel, error, position, bounds, self._pace, watched)
        kernel.output("contact_ratio", ratio)

    def _learn(self) -> ca.SX:
        """Update the servo's model, and return how far that moves the robot's model: shape (nu,).

        The setpoint stays as it is. The policy then sees where the joint really is, and brings it
        back within the limits.
        """
        observer, prior = self._observer, self._observer.prior
        signals = ServoSignals(
            velocity=self._motion.velocity,
            effort=self._filtered_effort,
            deviation=self._bounds.noise,
            learns_offset=self._watched,
            learns_servo=self._watched * self._is_led * self._pace.is_free,
        )
        self._servo = servo = observer.update(self._innovation, signals)
        offset_change = servo.offset - prior.offset
        lag_change, compliance_change = servo.lag - prior.lag, servo.compliance - prior.compliance
        self._windup += offset_change + compliance_change * self._filtered_effort
        _, v = self._driven_state
        change = self._drive.deflection(v, self._added_effort, lag_change, compliance_change)
        return -offset_change - change

    def _give_way(self) -> None:
        """In a trial, draw the setpoint toward the joint, so that a contact's force fades."""
        kernel, robot, dt, driven = self.kernel, self._robot, self._dt, self._driven
        bounds, servo = self._bounds, self._servo
        holding = self._watched * (self._source == Source.HOLD)
        signals = servo_hold.ServoHoldSignals(
            holding=holding,
            position=self._reading[driven],
            following_error=self._following_error,
            max_unit_weight=self._max_unit_weight,
        )
        given = dt * servo_hold.giving_way(kernel, robot, signals, bounds, dt)

        # In the hold, only giving way may lessen the error, or a load would pass for a contact.
        faded = servo_monitor.fade(self._windup, self._motion, bounds, self._sagging, dt)
        windup = ca.if_else(holding, self._windup - given, faded)
        # A drive that creeps does not wind up.
        windup = low_pass(windup, 0, self._creeps * self._observer.bandwidth, dt)
        kernel.advance("windup", windup)
        # On a restart, the offset is whatever leaves the setpoint as it stands.
        q, v = self._driven_state
        restarts = self._restarts
        offset = ca.if_else(restarts, self._setpoint - q - servo.lag * v, servo.offset - given)
        first_offset = ca.if_else(restarts, offset, kernel.states["first_offset"])
        kernel.advance("first_offset", first_offset)
        kernel.advance("carried_offset", offset - windup - first_offset)
        self._servo = servo._replace(offset=offset)
        self._observer.advance(self._servo, restarts)
        if self._drive.integrates:
            evidence = servo_drift.DriftSignals(
                offset_change=servo.offset - self._observer.prior.offset,
                bandwidth=self._observer.bandwidth,
                watched=self._watched,
                watched_for=kernel.next_states["watched_for"],
                is_led=self._is_led,
                following_error=self._following_error,
            )
            self._drift = servo_drift.learn_drift(kernel, evidence)

    def _command(self, effort: ca.SX, acceleration: ca.SX, shift: ca.SX) -> tuple[ca.SX, ca.SX]:
        """The command that takes the setpoint along, and how far the limits have held that back."""
        kernel, drive, driven, servo = self.kernel, self._drive, self._driven, self._servo
        setpoint, period = self._setpoint, self._period
        q, v = self._driven_state
        deflection = drive.deflection(v, self._added_effort, servo.lag, servo.compliance)
        target_rate = v + servo.lag * acceleration[driven] + self._drift
        wanted = drive.command(setpoint, q + shift + deflection + servo.offset, target_rate, period)

        # The limits are on the joint, whose setpoint lies beyond it by as much as the servo sags.
        sag = servo.offset + servo.compliance * self._added_effort
        lower, upper = self._lower[driven] + sag, self._upper[driven] + sag
        # A gap in the joint states must not be made up for in one step.
        usual = ca.fmin(self._dt, INTERVAL_GROWTH * ca.fmax(kernel.state("interval"), period))
        speed = self._velocity_limit[driven]
        command = drive.limited_command(
            wanted, setpoint, lower, upper, speed, kernel.advance("interval", usual)
        )
        cut = drive.setpoint(setpoint, command, period) - drive.setpoint(setpoint, wanted, period)

        self._still = drive.command(setpoint, setpoint, 0 * v, period)
        command = ca.if_else(all_finite(wanted + effort), command, self._still)
        command = ca.if_else(self._source == Source.STANDING, self._standing, command)
        is_sent = self._command_interval > 0
        return kernel.advance("command", ca.if_else(is_sent, command, self._last_command)), cut

    def _publish(self, command: ca.SX, effort: ca.SX, policy_is_finite: ca.SX) -> None:
        kernel, dynamics, servo = self.kernel, self._dynamics, self._servo
        outside = -self._outside / ca.fmax(self._bounds.compliance, 1e-12)
        self._output_report(
            command=command,
            applied=effort,
            residual=self._reading - dynamics.q,
            outside=ca.densify(dynamics.selection @ outside),
            setpoint=self._setpoint,
            following_error=kernel.output("following_error", self._following_error),
            servo_lag=servo.lag,
            servo_compliance=servo.compliance,
            load=ca.SX.zeros(self._robot.nu),
        )
        is_broken = 1 - all_finite(effort + servo.offset + servo.lag + servo.compliance)
        alarms = ca.vertcat(
            kernel.output("hold_is_not_finite", is_broken),
            (kernel.outputs["contact_ratio"] > 1) * kernel.input("armed"),
            self._motion_alarm(),
        )
        kernel.output_record(LawChecks(policy_is_finite, ca.mmax(alarms), any_unexplained=0))
        watch_stillness(kernel, self._robot, self._reading, self._dt)
        kernel.output("standing", self._still)
        kernel.output("first_command", self._still)
        kernel.output("weight", configured_weight(self._robot))
        kernel.output("measured_velocity", self._motion.velocity)
