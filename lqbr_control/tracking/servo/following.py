"""Compares the readings with the servo's equation, and corrects that equation by them.

    following error = innovation + windup

The innovation is the deflection that the filter did not expect. The windup is what the filter has
lately taken into its offset, and so what the integral action is pressing with. Every vector is
(nu,), for the driven joints.
"""

from typing import NamedTuple

import casadi as ca

from lqbr_control.drives import ServoDrive
from lqbr_control.estimation.sensor_checks import COARSEST_RESOLUTION
from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import clip, limited, low_pass
from lqbr_control.models.robot import Robot
from lqbr_control.tracking.load import configured_weight
from lqbr_control.tracking.model_error import unit_weights
from lqbr_control.tracking.monitor_filters import MonitorFilters
from lqbr_control.tracking.servo import drift, hold, monitor
from lqbr_control.tracking.servo.observer import ServoEstimate, ServoObserver, ServoSignals

FILTER_SPEEDUP = 2.0  # over the monitor of efforts, which needs one more derivative of the readings
MAX_FIRST_STEP = 0.03  # rad or m from the joint to its first setpoint, as the gain may be wrong
SLACK_COUNTS = 8  # A servo with a coarse encoder has a deadband and friction to match.
LATENESS_BANDWIDTH = 10.0  # rad/s at which a gap in the joint states is forgotten


class FollowingInputs(NamedTuple):
    """One tick's readings, the model's motion, and what the controller is doing."""

    reading: ca.SX
    resolution: ca.SX  # of the encoders
    last_command: ca.SX
    # Of the model:
    position: ca.SX
    velocity: ca.SX
    acceleration: ca.SX
    inertial_effort: ca.SX
    effort: ca.SX
    drive_gravity: ca.SX  # the part of that effort which the drive adds by itself
    # Flags:
    restarts: ca.SX  # The model starts afresh from the estimate.
    watched: ca.SX  # The reading is good, and our commands act on the joint.
    is_led: ca.SX  # A goal is moving the model.
    is_held: ca.SX


class Following:
    """How the joints follow the model, as expressions in the control law's kernel.

    Its results are:
        setpoint      where the servo aims now
        added_effort  u - u0
        error         the following error, and `outside`, its part beyond the `bounds`
        servo, drift  the corrected estimates
        shift         how far the model must move, for those corrections to leave the setpoint alone
    """

    def __init__(
        self,
        kernel: Recurrence,
        robot: Robot,
        drive: ServoDrive,
        inputs: FollowingInputs,
        tool_frame: str,
    ) -> None:
        self._kernel, self._robot, self._drive, self._inputs = kernel, robot, drive, inputs
        self._dt = kernel.inputs["dt"]
        self.drift = self._creeps = ca.SX(0)
        if drive.integrates:
            self.drift, self._creeps = kernel.state("drift", robot.nu), kernel.state("creeps")
        self._observer = ServoObserver(kernel, robot, self.drift, self._dt)
        # The offset at the last restart, and what has been added to it for good since.
        self._first_offset = kernel.state("first_offset", robot.nu)
        self._carried_offset = kernel.state("carried_offset", robot.nu)
        self._unit_weight, self._max_unit_weight = (
            weights[robot.actuated.tolist()] for weights in unit_weights(robot, tool_frame)
        )

        self._follow_setpoint()
        self._measure()
        self._judge()
        learned = self._learn()
        self.servo = self._give_way(learned)
        self._observer.advance(self.servo, inputs.restarts)
        if drive.integrates:
            self.drift = self._learn_drift(learned)

    def _follow_setpoint(self) -> None:
        """Until a command says otherwise, the drive is taken to hold the robot where it is."""
        kernel, inputs, nu = self._kernel, self._inputs, self._robot.nu
        effort = inputs.effort - inputs.drive_gravity
        sag = kernel.input("sags_on_arming") * self._observer.prior.compliance * effort
        at_rest = inputs.reading + limited(sag, MAX_FIRST_STEP)
        is_known = kernel.inputs["driven"] * (1 - inputs.restarts * self._drive.integrates)
        stepped = self._drive.setpoint(kernel.state("setpoint", nu), inputs.last_command, self._dt)
        self.setpoint = kernel.advance("setpoint", ca.if_else(is_known, stepped, at_rest))
        first_effort = ca.if_else(inputs.restarts, effort, kernel.state("first_effort", nu))
        self.added_effort = effort - kernel.advance("first_effort", first_effort)

    def _measure(self) -> None:
        """Low-pass the deflection and what explains it, and take their difference."""
        kernel, inputs, nu, dt = self._kernel, self._inputs, self._robot.nu, self._dt
        filters = MonitorFilters(kernel, dt, inputs.watched, FILTER_SPEEDUP)
        velocity = (inputs.reading - kernel.state("last_reading", nu)) / dt
        kernel.advance("last_reading", inputs.reading)
        count = inputs.resolution * (inputs.resolution < COARSEST_RESOLUTION)  # once it is known
        lateness = low_pass(kernel.state("lateness"), 0, LATENESS_BANDWIDTH, dt)
        self._motion = monitor.ServoMotion(
            velocity=kernel.output("measured_velocity", filters.second_order("velocity", velocity)),
            model_velocity=filters.second_order("model_velocity", inputs.velocity),
            model_acceleration=filters.second_order("acceleration", inputs.acceleration),
            inertial_effort=filters.second_order("inertial", inputs.inertial_effort),
            is_led=inputs.is_led,
            slack=self._creeps * drift.CREEPING_TOLERANCE + SLACK_COUNTS * count,
            lateness=kernel.advance("lateness", ca.fmax(lateness, dt - kernel.inputs["period"])),
        )
        self._filtered_effort = filters.second_order("added_effort", self.added_effort)

        delay = self._robot.dynamics.parameters["loop_delay"]
        on_its_way = delay * (self.setpoint - kernel.states["setpoint"]) / dt
        # The filters start from zero, so they are given the deflection's change since the restart.
        change = self.setpoint - on_its_way - inputs.reading - self._first_offset
        deflection = filters.second_order("deflection", change) + self._first_offset
        prior = self._observer.prior
        expected = prior.offset + self._drive.deflection(
            self._motion.velocity, self._filtered_effort, prior.lag, prior.compliance
        )
        self._innovation = inputs.watched * (deflection - expected)
        # What is left of the windup when the hold ends has shown itself to be a load.
        resumes = kernel.state("holding", nu) * (1 - inputs.is_held)
        self._windup = inputs.watched * (1 - resumes) * kernel.state("windup", nu)
        self.error = kernel.output("following_error", self._innovation + self._windup)

    def _judge(self) -> None:
        """Set the bounds, and declare the output `contact_ratio`."""
        kernel, inputs, observer = self._kernel, self._inputs, self._observer
        self._sagging = monitor.sagging_allowance(kernel, inputs.watched, self._dt)
        load = monitor.ServoLoad(
            weight=configured_weight(self._robot) - inputs.drive_gravity,
            unit_weight=-self._unit_weight,
            carried_offset=self._carried_offset,
            sagging=self._sagging,
        )
        self.bounds = bounds = monitor.servo_bounds(
            kernel, self._robot, observer, self._motion, load
        )
        self.outside = self.error - clip(self.error, bounds.lower, bounds.upper)
        self._pace = monitor.watch_pace(kernel, self._motion)
        ratio = monitor.contact_ratio(
            kernel, self.error, inputs.reading, bounds, self._pace, inputs.watched
        )
        kernel.output("contact_ratio", ratio)

    def _learn(self) -> ServoEstimate:
        """Update the filter.

        Its corrections move the model, and not the setpoint. The policy then sees where the joint
        really is, and brings it back within the limits.
        """
        inputs, prior = self._inputs, self._observer.prior
        signals = ServoSignals(
            velocity=self._motion.velocity,
            effort=self._filtered_effort,
            deviation=self.bounds.noise,
            learns_offset=inputs.watched,
            learns_servo=inputs.watched * inputs.is_led * self._pace.is_free,
        )
        learned = self._observer.update(self._innovation, signals)
        change = ServoEstimate(*(new - old for new, old in zip(learned, prior, strict=True)))
        self._windup += change.offset + change.compliance * self._filtered_effort
        self.shift = -change.offset - self._drive.deflection(
            inputs.velocity, self.added_effort, change.lag, change.compliance
        )
        return learned

    def _give_way(self, learned: ServoEstimate) -> ServoEstimate:
        """Take off the offset and the windup whatever the hold gives way by."""
        kernel, inputs, dt = self._kernel, self._inputs, self._dt
        holding = inputs.watched * inputs.is_held
        signals = hold.ServoHoldSignals(holding, inputs.reading, self.error, self._max_unit_weight)
        given = dt * hold.giving_way(kernel, self._robot, signals, self.bounds, dt)

        # In the hold, only giving way may lessen the error, or a load would pass for a contact.
        faded = monitor.fade(self._windup, self._motion, self.bounds, self._sagging, dt)
        windup = ca.if_else(holding, self._windup - given, faded)
        # A drive that creeps does not wind up.
        windup = low_pass(windup, 0, self._creeps * self._observer.bandwidth, dt)
        kernel.advance("windup", windup)

        # On a restart, the offset is whatever leaves the setpoint as it stands.
        restarted = self.setpoint - inputs.position - learned.lag * inputs.velocity
        offset = ca.if_else(inputs.restarts, restarted, learned.offset - given)
        first_offset = ca.if_else(inputs.restarts, offset, self._first_offset)
        kernel.advance("first_offset", first_offset)
        kernel.advance("carried_offset", offset - windup - first_offset)
        return learned._replace(offset=offset)

    def _learn_drift(self, learned: ServoEstimate) -> ca.SX:
        signals = drift.DriftSignals(
            offset_change=learned.offset - self._observer.prior.offset,
            bandwidth=self._observer.bandwidth,
            watched=self._inputs.watched,
            watched_for=self._kernel.next_states["watched_for"],
            is_led=self._inputs.is_led,
            following_error=self.error,
        )
        return drift.learn_drift(self._kernel, signals)
