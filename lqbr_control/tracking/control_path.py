"""The steps from a plan to an effort, which are the same for every drive."""

from enum import IntEnum
from typing import NamedTuple

import casadi as ca

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import limited
from lqbr_control.messages.estimate import Sensor, estimate_layout
from lqbr_control.messages.report import report_layout, trust_layout
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Structure
from lqbr_control.tracking import guards
from lqbr_control.tracking.plan_follower import policy_effort, regulator_effort

# A joint is too fast at this many times the fastest reference, and this speed besides.
OVERSPEED_FACTOR = 1.5
OVERSPEED_MARGIN = 1.0  # rad/s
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


class ControlPath:
    """The base of a control law's kernel, in the dynamics' own symbols for (q, v) and the model.

    An effort u (nu,) is what the joints get, and a command is what the drive is sent. A subclass
    sets `state` and `model`, which replace those symbols, and turns the effort into a command.
    """

    state: ca.SX
    model: ca.SX
    _model_error: ca.SX  # (nq,): the unexplained effort that is cancelled

    def __init__(self, robot: Robot) -> None:
        """Declare what several steps share. Each step declares the inputs that are its alone."""
        self._robot = robot
        self._dynamics = dynamics = robot.dynamics
        self.kernel = kernel = Recurrence()
        nq, nu = robot.nq, robot.nu
        layout = estimate_layout(robot)
        self._estimate = layout.split(kernel.input("estimate", layout.size))
        layout = trust_layout(robot)
        self._trust = trust = layout.split(kernel.input("trust", layout.size))
        self._blind = self._estimate.sensors >= Sensor.MISSING
        self._source = kernel.input("source")
        self._dt = kernel.input("dt")
        self._command_interval = kernel.input("command_interval")
        self._is_driven = kernel.input("driven")
        self._effort_limit = kernel.input("effort_limit", nu)
        self._effort_rate = kernel.input("effort_rate", nu)
        self._velocity_limit = kernel.input("velocity_limit", nq)
        kernel.input("position_noise", nq)
        self._last_command = kernel.state("command", robot.command_size)
        self._standing = kernel.input("standing", robot.command_size)
        self._driven = robot.actuated.tolist()
        self._driven_state = dynamics.q[self._driven], dynamics.v[self._driven]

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
        self._tracking_error = self._must_track * ca.fabs(self._position_error)
        kernel.output("tracking_error", self._tracking_error)

        links = kernel.output("link_gravity", dynamics.drive_gravity(dynamics.q, False))
        with_payload = dynamics.drive_gravity(dynamics.q, True)
        kernel.output("payload_gravity", with_payload - links)
        compensated = ca.if_else(trust.adds_payload, with_payload, links)
        self._drive_gravity = trust.adds_gravity * compensated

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

    def _policy(self, structure: Structure | None) -> ca.SX:
        """u = pi(x, block), or for the regulator, u = effort + gain (x - state)."""
        regulator = regulator_effort(self.kernel, self._robot)
        if structure is None:
            return regulator
        policy = policy_effort(self.kernel, structure, self._dynamics.x, self._reference_travel)
        return ca.if_else(self._source == Source.POLICY, policy, regulator)

    def _rate_limit_recovery(self, effort: ca.SX, last_effort: ca.SX) -> ca.SX:
        """While the policy outruns the effort rate limit, u turns to computed torque,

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

        lag = ca.mmax(ca.fabs(effort - last_effort) / self._effort_rate)
        # A swing, and a detour round an obstacle, leave the reference on purpose.
        allowed = self._tracks * (1 - kernel.input("avoids")) * (not robot.unguarded.any())
        blend = guards.recovery_blend(kernel, lag, 1 - w / self._bandwidth, allowed, self._dt)
        return effort + ca.if_else(blend > 0, blend * (computed - effort), 0)

    def _limit_guard(self, effort: ca.SX) -> ca.SX:
        """u += the least braking that keeps q and v within their limits."""
        momentum = self._inertia @ self._dynamics.v
        w = guards.rate_limited_bandwidth(
            self._bandwidth, self._effort_rate, momentum, 0 * momentum
        )
        braking = guards.braking_effort(
            self._dynamics, effort, w, (self._lower, self._upper), self._velocity_limit
        )
        return effort + self._with_model_error(braking)

    def _motion_alarm(self) -> ca.SX:
        """Whether a joint is too far from its reference, or far faster than any of them."""
        kernel = self.kernel
        max_speed = OVERSPEED_FACTOR * ca.mmax(ca.fabs(self._reference_velocity)) + OVERSPEED_MARGIN
        too_far = self._tracking_error > kernel.input("max_tracking_error")
        too_fast = self._must_track * ca.fabs(self._dynamics.v) > max_speed
        return ca.mmax(ca.vertcat(too_far, kernel.output("too_fast", too_fast)))

    def _output_report(self, **fields: ca.SX) -> None:
        """Declare the report's group `computed`, from the state and these other fields."""
        dynamics, layout = self._dynamics, report_layout(self._robot)
        known = {"position": dynamics.q, "velocity": dynamics.v, "disturbance": self._model_error}
        self.kernel.output("report", ca.vertcat(*layout.in_order(**known, **fields)))

    def _with_model_error(self, effort: ca.SX) -> ca.SX:
        return ca.substitute(effort, self._dynamics.parameters["disturbance"], self._model_error)
