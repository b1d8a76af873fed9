"""From an estimate to a command for a position or velocity drive.

Such a drive is stiff, and its gain is seldom known, so an effort cannot be asked of it. The policy
and the guards therefore drive the model, and the drive is sent the inverse of its servo for the
model's motion (q, v, u):

    setpoint = q + lag v + compliance (u - u0) + offset.

The driven joints' readings enter only through the slow offset, so the loop is stable with a
servo that is far from its model. Passive joints are fed back as measured.
"""

import casadi as ca

from lqbr_control.drives import ServoDrive
from lqbr_control.kernels.signals import all_finite
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Structure
from lqbr_control.tracking import dead_reckoning, guards
from lqbr_control.tracking.control_path import ControlPath, LawChecks, Source
from lqbr_control.tracking.load import configured_weight
from lqbr_control.tracking.servo.following import Following, FollowingInputs
from lqbr_control.tracking.stillness import watch_stillness

RESTING_SPEED = 0.001  # rad/s of the reference
INTERVAL_GROWTH = 1.05  # from one command to the next, of the time over which its step may spread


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

        self.state = self._state()
        planned = self._policy(structure)
        effort, acceleration = self._move_model(planned)
        inputs = self._following_inputs(effort, acceleration)
        self._following = following = Following(self.kernel, robot, drive, inputs, tool_frame)
        command, cut = self._command(effort, acceleration)
        shifted = self._dynamics.q + self._dynamics.selection @ (following.shift + cut)
        dead_reckoning.reckon_ahead(
            self.kernel, ca.vertcat(shifted, self._dynamics.v), acceleration
        )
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

    def _following_inputs(self, effort: ca.SX, acceleration: ca.SX) -> FollowingInputs:
        driven = self._driven
        position, velocity = self._driven_state
        # Without a moving reference, the model moves only in answer to the errors being judged.
        reference_moves = ca.mmax(ca.fabs(self._reference_velocity)) > RESTING_SPEED
        may_move = ca.fmax(reference_moves, 1 - self._must_track[driven])
        return FollowingInputs(
            reading=self._reading[driven],
            resolution=self._estimate.resolution[driven],
            last_command=self._last_command,
            position=position,
            velocity=velocity,
            acceleration=acceleration[driven],
            inertial_effort=self._inertia @ acceleration,
            effort=effort,
            drive_gravity=self._drive_gravity,
            restarts=self._restarts,
            watched=self._sighted * (1 - self._restarts),
            is_led=(self._source < Source.HOLD) * may_move,
            is_held=self._source == Source.HOLD,
        )

    def _command(self, effort: ca.SX, acceleration: ca.SX) -> tuple[ca.SX, ca.SX]:
        """The command that takes the setpoint along, and how far the limits have held that back."""
        kernel, drive, driven, following = self.kernel, self._drive, self._driven, self._following
        servo, setpoint, period = following.servo, following.setpoint, self._period
        q, v = self._driven_state
        deflection = drive.deflection(v, following.added_effort, servo.lag, servo.compliance)
        target_rate = v + servo.lag * acceleration[driven] + following.drift
        target = q + following.shift + deflection + servo.offset
        wanted = drive.command(setpoint, target, target_rate, period)

        # The limits are on the joint, whose setpoint lies beyond it by as much as the servo sags.
        sag = servo.offset + servo.compliance * following.added_effort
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
        kernel, dynamics, following = self.kernel, self._dynamics, self._following
        servo = following.servo
        outside = -following.outside / ca.fmax(following.bounds.compliance, 1e-12)
        self._output_report(
            command=command,
            applied=effort,
            residual=self._reading - dynamics.q,
            outside=ca.densify(dynamics.selection @ outside),
            setpoint=following.setpoint,
            following_error=following.error,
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
