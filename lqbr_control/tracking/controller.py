"""The controller's state machine. docs/safety.md has it as a table."""

import math
import secrets
from collections import deque
from typing import NamedTuple

import numpy as np

from lqbr_control.config.config import Config, changes_loop
from lqbr_control.errors import ConfigError
from lqbr_control.estimation.estimator import noise_levels
from lqbr_control.messages.estimate import Estimate, Sensor
from lqbr_control.messages.plan import Plan
from lqbr_control.messages.report import ARMED, COMMANDING, Mode, Report
from lqbr_control.models.limits import Limits
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Policy, Structure, structure_of
from lqbr_control.policies.time_varying import split_blocks
from lqbr_control.tracking import interlocks
from lqbr_control.tracking.diagnosis import Diagnosis, sensor_faults
from lqbr_control.tracking.law import ControlLaw, Source
from lqbr_control.tracking.model_error import allowances
from lqbr_control.tracking.plan_follower import MAX_LEAD, PlanFollower
from lqbr_control.tracking.release import MAX_SLIPS, Release
from lqbr_control.tracking.saved_policy import SavedPolicy
from lqbr_control.tracking.tick_clock import TickClock
from lqbr_control.tracking.trust import Trust

BALANCE_REGION = 0.3  # rad or m from the goal, within which the regulator can take over
SETTLING_TIME = 0.02  # s that the estimator takes to settle on other readings


class Fault(NamedTuple):
    time: float
    reason: str

    def __str__(self) -> str:
        return f"{self.time:.3f} s: {self.reason}"


def fallback_of(robot: Robot, settings: Config) -> str:
    """hold, damp or regulator."""
    stated = settings.safety.fallback
    return stated if stated != "auto" else "regulator" if robot.swings.any() else "hold"


class Controller:
    """Turns estimates and plans into commands, and never waits for either.

    It follows plans of a given structure, or runs a saved policy, or with neither it can only hold.
    In a simulation, which `simulated_speed` [rad/s] marks, it arms itself and goes at that speed.

    Its state is `mode`, which users see; `source`, which decides the effort within a mode; the
    emergency stop's latch `stopped`; `release`, while it is disarming; and `trust`.
    """

    def __init__(
        self,
        robot: Robot,
        settings: Config,
        policy: Structure | Policy | None,
        simulated_speed: float | None = None,
    ) -> None:
        self.robot, self._simulated_speed = robot, simulated_speed
        self.structure = structure = None if policy is None else structure_of(policy)
        self._law = law = ControlLaw(robot, structure, settings.goal.frame)
        self._follower = PlanFollower(law, structure, robot.dynamics.x) if structure else None
        self._saved = SavedPolicy(robot, policy) if isinstance(policy, Policy) else None
        self.parameters = law.inputs.parameters  # of the model, from the latest plan
        self.report, self.clock = Report(robot), TickClock()
        self._computed = self.report.field("state", "load")
        self._estimate = Estimate(robot)  # the latest; the law's input
        self._sensors = self._estimate.sensors.copy()
        self.trust = Trust(law.inputs.trust, robot, settings.robot)
        self._diagnosis = Diagnosis(robot, law, self.report, self.trust)
        self.faults: deque[Fault] = deque(maxlen=100)  # for the owner to take
        self.stopped = False
        self.release: Release | None = None
        self.driven = False  # whether the drive applies the report's command, new or left standing
        self.blocked: str | None = None  # the owner's own reason not to arm
        self.regulator: np.ndarray | None = None  # the block that balances about the goal
        self._arms_itself = simulated_speed is not None
        self._lose_control(Mode.DISARMED, Source.STANDING)
        self.limits = Limits.of(robot, settings.limits)
        self.retune(settings)

    def check(self, settings: Config) -> None:
        """Refuse live settings that are malformed, or that would drop the robot."""
        robot, limits = self.robot, Limits.of(self.robot, settings.limits)
        allowances(robot, settings, limits.effort)
        noise_levels(robot, settings.estimator)
        if self.mode in COMMANDING:
            holding = self._law.outputs.weight + self.report.load_effort
            interlocks.check_effort_limits(robot, self.limits, limits, holding)
            interlocks.check_state_timeout(self.clock, settings.controller.state_timeout)
        if self._saved and self.mode is Mode.ACTIVE and changes_loop(self._settings, settings):
            raise ConfigError(
                "No policy server can rehearse this change for a saved policy: disarm first."
            )

    def retune(self, settings: Config) -> None:
        """Apply live settings that `check` has passed."""
        robot, law, own = self.robot, self._law, settings.controller
        old, self.limits = self.limits, Limits.of(robot, settings.limits)
        self._settings, self._fallback, limits = settings, fallback_of(robot, settings), self.limits
        self.clock.period, self.clock.timeout = 1 / own.rate, own.state_timeout
        self.longest_silence = max(settings.watchdog.timeout, 3 / own.rate)
        values = allowances(robot, settings, limits.effort) | {
            "bandwidth": min(own.hold_bandwidth, own.rate / 10),  # or sampling unsettles it
            "spring": self._fallback != "damp",
            "avoids": bool(settings.constraints.spheres or settings.constraints.half_spaces),
            "most_error": own.tracking_error,
            "position_noise": noise_levels(robot, settings.estimator)["position_noise"],
            "effort_limit": limits.effort,
            "effort_rate": limits.effort_rate,
            "lower": limits.lower,
            "upper": limits.upper,
            "velocity_limit": limits.velocity,
        }
        for name, value in values.items():
            getattr(law.inputs, name)[:] = value
        law.states.widened_lower[limits.lower > old.lower] = -np.inf
        law.states.widened_upper[limits.upper < old.upper] = np.inf

    @property
    def plan(self) -> Plan | None:
        """The plan that is valid at the latest state."""
        return self._follower.advance(self.clock.time) if self._follower else None

    def receive(self, plan: Plan) -> bool:
        """Keep a plan, unless it is over, far ahead, or from before control was last lost."""
        current = plan.start - MAX_LEAD <= self.clock.time <= plan.expiry
        if self._follower is None or self._saved or plan.epoch != self.report.epoch or not current:
            return False
        self._follower.add(plan)
        if self.mode is Mode.ACTIVE:
            self.regulator = plan.fallback
        return True

    # What users and the other nodes ask for.

    def arming_blocker(self, now: float) -> str | None:
        """Why the controller cannot be armed now."""
        robot = self.robot
        stated = self._settings.robot.adds_gravity is not None or self._simulated_speed is not None
        planless = not (self.plan or self._saved)
        return (
            interlocks.drive_blocker(robot, self.limits, self.trust, stated)
            or ("The emergency stop is latched: reset it first." if self.stopped else None)
            or interlocks.state_blocker(self.clock, self._sensors, now)
            or interlocks.pose_blocker(robot, self.limits, self._law.outputs.weight)
            or self.blocked
            or ("There is no valid plan yet: check the policy server." if planless else None)
        )

    def arm(self, now: float) -> str | None:
        """Start to follow plans, or return the reason why not."""
        if self.mode in ARMED:
            return None
        if (blocker := self.arming_blocker(now)) is not None:
            return blocker
        self._arms_itself, self.regulator, self.report.arming = False, None, _new_id()
        if not self.driven:
            # A drive that adds no gravity needs the whole weight as its brakes come off.
            first = 0.0 if self.trust.adds_gravity.item() else self._law.outputs.weight
            self.adopt_command(np.clip(first, -self.limits.effort, self.limits.effort))
        self._diagnosis.begin(self.clock.time)
        self.release = None
        if self._saved is None:
            self._enter(Mode.ACTIVE, Source.POLICY)
            return None
        self._lose_control(Mode.HOLDING, Source.HOLD)  # arming moves no real robot
        return None if self._simulated_speed is None else self.run_saved_policy()

    def run_saved_policy(self) -> str | None:
        """Start it at the next state, or return the reason why not."""
        if self._saved is None:
            return "There is no saved policy: set policy.file."
        if self.mode is not Mode.HOLDING:
            return f"The controller is {self.mode!s}, not armed and holding."
        speed = self._simulated_speed or self._settings.goal.speed
        try:
            self._saved.start(self.clock.time, self._estimate.position, self.limits, speed)
        except ConfigError as error:
            return str(error)
        self._enter(Mode.ACTIVE, Source.APPROACH)
        return None

    def disarm(self, now: float) -> None:
        """Stop the robot, find a command that keeps it still, and fall silent."""
        self._arms_itself = False
        if self.mode in COMMANDING and not self.release:
            self.release = Release(self.robot, self._law, now)
            if self.mode is not Mode.RELEASING:
                self._lose_control(Mode.STOPPING, Source.HOLD)

    def emergency_stop(self) -> None:
        self.stopped, self._arms_itself = True, False
        self.fault("emergency stop")

    def fault(self, reason: str) -> None:
        """Go to the fallback until armed again."""
        if self.mode in ARMED:
            self._note(reason)
            self._fall_back(Mode.FAULT)

    def watch(self, other: Report) -> None:
        """While another controller drives the robot, follow its command and its findings."""
        self.trust.numbers[:] = self.report.trust[:] = other.trust
        self.adopt_command(other.command if other.driven else None)
        self._law.states.measured_load[:] = other.load_effort

    def take_over(self, other: Report, reason: str) -> None:
        """Keep the robot, starting from the command that another left standing."""
        self.watch(other)
        self.report.arming = other.arming
        self._note(reason)
        self._fall_back(Mode.FAULT)

    def give_way(self, watchdog: Report) -> None:
        """Fall silent while the watchdog holds the robot; arming will start from its command."""
        if self.mode in COMMANDING:
            if watchdog.arming != self.report.arming:  # sent before it heard of this arming
                return
            self._note("the watchdog took over")
        self.watch(watchdog)
        self._go_silent(Mode.SUPERSEDED if watchdog.mode in COMMANDING else Mode.DISARMED)

    def fall_silent(self, reason: str = "") -> None:
        """Stop at once, and forget what was learned, because our commands no longer act."""
        if reason and self.mode in COMMANDING:
            self._note(reason)
        self.adopt_command(None)
        self._go_silent(Mode.DISARMED)

    # What happens at each tick.

    def update(self, estimate: Estimate, now: float) -> bool:
        """Take a finite estimate. Return whether `report` is new and due to be sent."""
        clock = self.clock
        self._estimate.numbers[:] = estimate.numbers
        self.report.time = time = estimate.time
        jump = clock.hear(time, now)
        if estimate.sensors.tobytes() != self._sensors.tobytes():
            self._sensors_changed(estimate.sensors)
        if jump is not None:
            self._time_jumped(jump)
        if (dt := clock.take_tick()) is None:
            return False
        if self.source is Source.APPROACH:
            self._approach(time)
        plan = self.plan
        if self.source is Source.POLICY and plan is None:
            self._lose_plans("the plan expired")
        elif self.mode is Mode.HOLDING and plan is not None:
            self._enter(Mode.ACTIVE, Source.POLICY)
        if self.source is Source.POLICY and plan is not None and self._follower:
            self._follower.load(plan, time, estimate.state)
        self._tick(dt, now)
        if self._arms_itself and (plan or self._saved):
            self.arm(now)
        return True

    def supervise(self, now: float) -> bool:
        """Call every few periods. Return whether `report` is new, because states have stopped."""
        clock = self.clock
        if now < clock.heard:  # this clock was reset
            if self._simulated_speed is not None:  # its clock can come before its first state
                self._time_jumped(now - clock.heard)
            clock.heard = clock.commanded = -math.inf
        if self.mode not in COMMANDING:
            return False
        if now - clock.heard <= clock.timeout:
            return clock.is_late(now) and not self.robot.swings.any() and self._wait(now)
        if self._sensors.min() < Sensor.MISSING:
            self._note("joint states stopped or are invalid")
            self._sensors[:] = self._estimate.sensors[:] = Sensor.MISSING
            self._hold_by_other_readings(True, now)
        if (dt := now - clock.commanded) < 0.9 * clock.period:
            return False
        self._tick(min(dt, 2 * clock.timeout), now)
        return True

    def _wait(self, now: float) -> bool:
        """Go to the mean of the last commands, with no time passing for the rest of the law."""
        law, commanded = self._law, self.clock.commanded
        law.inputs.waiting[0], law.inputs.dt[0] = 1.0, 1e-9
        law.inputs.step[0] = self.clock.take_step(now)
        law.run()
        law.inputs.waiting[0], self.clock.commanded = 0.0, commanded
        law.commit()
        self._computed[:] = law.outputs.report
        return True

    def _tick(self, dt: float, now: float) -> None:
        """Run the law, and run it again if what it found has changed the state."""
        law, commanding = self._law, self.mode in COMMANDING
        law.inputs.estimate[:], law.inputs.dt[0] = self._estimate.numbers, dt
        law.inputs.step[0] = self.clock.take_step(now) if commanding else 0.0
        law.run()
        if commanding and self._react(dt, now):
            law.run()
            self.report.trust[:] = self.trust.numbers
        law.commit()
        self._computed[:] = law.outputs.report

    def _react(self, dt: float, now: float) -> bool:
        finite, alarm, unexplained = self._law.outputs.checks.tolist()
        if unexplained and self._diagnosis.gravity_time_left > 0:
            before = self.trust.numbers.copy()
            if (cause := self._diagnosis.check_gravity(dt)) is not None:
                self._hold_after(cause)
            if (before != self.trust.numbers).any():
                return True
        if alarm:
            self._hold_after(self._diagnosis.alarm())
        elif self.source is Source.POLICY and not finite:
            self._lose_plans("the policy is not finite")
        elif self.source is Source.REGULATOR and not self._can_balance():
            self._enter(self.mode, Source.HOLD)
        elif self.release:
            self._advance_release(self.release, now)
        else:
            return False
        return True

    def _advance_release(self, release: Release, now: float) -> None:
        if self._sensors.min() >= Sensor.MISSING:
            if release.has_waited_blind(now):
                self._go_silent(Mode.DISARMED)
        elif self.mode is Mode.STOPPING:
            if release.may_let_go(now):
                self._enter(Mode.RELEASING, Source.STANDING)
        elif release.has_slipped(now):
            if release.slips == MAX_SLIPS:
                self._note("the robot will not stand without feedback, so it is still being held")
            self._enter(Mode.STOPPING, Source.HOLD)
        elif release.has_stood(now):
            self._go_silent(Mode.DISARMED)

    def _approach(self, time: float) -> None:
        assert self._saved is not None and self._follower is not None
        if (reference := self._saved.reference(time)) is not None:
            self._law.inputs.reference[:], self._law.inputs.age[0] = reference, 0.0
            return
        self._follower.add(Plan.lasting(self.robot, self._saved.policy, self.report.epoch, time))
        self._enter(Mode.ACTIVE, Source.POLICY)

    # Transitions.

    def _sensors_changed(self, sensors: np.ndarray) -> None:
        was_blind, blind = self._sensors >= Sensor.MISSING, sensors >= Sensor.MISSING
        for reason in sensor_faults(self.robot, self._sensors, sensors):
            if self.mode in COMMANDING or not blind.any():
                self._note(reason)
        self._law.states.watched_for[:] = -SETTLING_TIME
        self._sensors[:] = sensors
        if self.mode in COMMANDING and (blind != was_blind).any():
            self._hold_by_other_readings(bool(blind.all()), self.clock.heard)

    def _hold_by_other_readings(self, all_lost: bool, now: float) -> None:
        # A position that has jumped may lie outside a limit, which must not pull the robot in.
        self._law.states.widened_lower[:], self._law.states.widened_upper[:] = -np.inf, np.inf
        if self.release:
            self.release.start_again(now)
        stopped = Mode.STOPPING if self.release else Mode.FAULT
        self._lose_control(Mode.RELEASING if all_lost else stopped, Source.HOLD)

    def _time_jumped(self, interval: float) -> None:
        if self._simulated_speed is not None and interval < 0 and not self.stopped:
            self.fall_silent()  # the simulator was reset
            self._arms_itself = True
        self._law.states.holding[:], self._law.states.watched_for[:] = 0.0, -SETTLING_TIME
        self.fault(f"time jumped by {interval:.3g} s")
        self._lose_control(self.mode, self.source)

    def _lose_plans(self, reason: str) -> None:
        self._note(reason)
        self._fall_back(Mode.HOLDING)

    def _hold_after(self, cause: str) -> None:
        """The world disagrees with the model, so a regulator made on it is of no use either."""
        self._note(cause)
        self._lose_control(Mode.STOPPING if self.release else Mode.FAULT, Source.HOLD)

    def _fall_back(self, mode: Mode) -> None:
        """A robot near its goal stays under its regulator, if that is its fallback."""
        balances = self._fallback == "regulator" and self.trust.whole and self._can_balance()
        if balances:
            self._law.inputs.regulator[:] = self.regulator
        self._lose_control(mode, Source.REGULATOR if balances else Source.HOLD)

    def _can_balance(self) -> bool:
        robot, q = self.robot, self._estimate.position
        if self.regulator is None:
            return False
        (state,), _, gain = split_blocks(self.regulator[None], 2 * robot.nq, robot.nu)
        goal = nearest_turn(state[: robot.nq], q, robot.wraps)
        return bool(gain.any() and np.abs(q - goal).max() < BALANCE_REGION)

    def _go_silent(self, mode: Mode) -> None:
        self._arms_itself, self.release = False, None
        if self.mode is not mode:
            self._lose_control(mode, Source.STANDING)

    def adopt_command(self, command: np.ndarray | None) -> None:
        """Take this as the command that stands in the drive. None: the drive applies none."""
        law, report = self._law, self.report
        if command is None and self.driven:
            law.forget_efforts()
        law.inputs.driven[0] = report.driven = self.driven = command is not None
        law.states.command[:] = law.states.mean_command[:] = 0.0 if command is None else command
        report.applied += (1 - 2 * self.trust.reversed) * (law.states.command - report.command)
        report.command[:] = law.states.command

    def _lose_control(self, mode: Mode, source: Source) -> None:
        self.report.epoch, self._law.inputs.load_is_known[0] = _new_id(), 0.0
        if self._follower:
            self._follower.clear()
        self._enter(mode, source)

    def _enter(self, mode: Mode, source: Source) -> None:
        inputs = self._law.inputs
        self.report.mode = self.mode = mode
        inputs.source[0] = self.source = source
        inputs.armed[0] = mode in ARMED or source is Source.REGULATOR
        inputs.tracks[0] = source is Source.POLICY and self._saved is None
        self.report.trust[:] = self.trust.numbers

    def _note(self, reason: str) -> None:
        self.faults.append(Fault(self.clock.time, reason))


def _new_id() -> int:
    """Random, so that a restarted controller's differ too; exact as a float64."""
    return secrets.randbits(48)
