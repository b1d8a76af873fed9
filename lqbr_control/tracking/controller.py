"""The controller's state machine. docs/safety.md has it as a table."""

import math
import secrets
from collections import deque
from typing import NamedTuple

import numpy as np

from lqbr_control.config.config import Config, changes_loop
from lqbr_control.errors import ConfigError
from lqbr_control.messages.estimate import Estimate, Sensor
from lqbr_control.messages.plan import MAX_LEAD, Plan
from lqbr_control.messages.report import ARMED, COMMANDING, Mode, Report
from lqbr_control.models.limits import Limits
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot
from lqbr_control.policies.layout import affine_layout
from lqbr_control.policies.policy import Policy, Structure, structure_of
from lqbr_control.tracking import interlocks
from lqbr_control.tracking.control_path import Source
from lqbr_control.tracking.diagnosis import Diagnosis, sensor_faults
from lqbr_control.tracking.gravity_check import GravityCheck
from lqbr_control.tracking.law import TorqueLaw, build_law, fallback_of
from lqbr_control.tracking.plan_follower import PlanFollower
from lqbr_control.tracking.release import MAX_SLIPS, Release
from lqbr_control.tracking.reversal import ARMING_TIME
from lqbr_control.tracking.saved_policy import SavedPolicy
from lqbr_control.tracking.tick_clock import TickClock
from lqbr_control.tracking.trust import Trust

MOVED_DISTANCE = 0.003  # rad or m from where the robot was left, beyond which another has moved it
BALANCE_REGION = 0.3  # rad or m from the goal, within which the regulator can take over


class Fault(NamedTuple):
    """Something that went wrong, and the stamp of the state at which it was noticed."""

    time: float
    reason: str

    def __str__(self) -> str:
        return f"{self.time:.3f} s: {self.reason}"


class Controller:
    """Turns estimates and plans into commands, and never waits for either.

    `policy` is the structure of the plans that it will follow, or a saved policy to run. With None,
    it can only hold, as in the watchdog. In a simulation, which `simulated_speed` [rad/s] marks, it
    arms itself and goes at that speed.

    Its state is:
        mode               what users see
        source             what decides the effort within that mode
        emergency_stopped  the emergency stop's latch
        release            the disarming that is under way, if any
        trust              what the monitor has found out about the drive

    Its owner calls `update` with each estimate, `supervise` now and then, and sends `report`.
    """

    def __init__(
        self,
        robot: Robot,
        config: Config,
        policy: Structure | Policy | None,
        simulated_speed: float | None = None,
    ) -> None:
        self.robot, self._simulated_speed = robot, simulated_speed
        self.structure = structure = None if policy is None else structure_of(policy)
        self._law = law = build_law(robot, structure, config.goal.frame)
        self._follower = PlanFollower(law, structure, robot.dynamics.x) if structure else None
        self._saved_policy = SavedPolicy(robot, policy) if isinstance(policy, Policy) else None
        self.parameters = law.inputs.parameters  # of the model, from the latest plan
        self.report, self.clock = Report(robot), TickClock()
        self._computed_fields = self.report.fields.computed
        self._estimate = Estimate(robot)  # the latest
        self._sensors = self._estimate.sensors.copy()  # as they were at the last tick
        self.trust = Trust(law.inputs.trust, robot, config.robot)
        self._diagnosis = Diagnosis(robot, law, self.report, self.trust)
        self._gravity_check = GravityCheck(robot, law, self.trust)
        self.faults: deque[Fault] = deque(maxlen=100)  # for the owner to take
        self.emergency_stopped = False
        self.release: Release | None = None
        self.driven = False  # whether the drive applies the report's command, new or left standing
        self.outside_blocker: str | None = None  # a reason not to arm that only the owner knows
        self.regulator: np.ndarray | None = None  # the block that balances about the goal
        self._affine = affine_layout(2 * robot.nq, robot.nu)  # of that block
        self._arms_itself = simulated_speed is not None
        self._first_command_time = -math.inf
        self._left_at = np.zeros(robot.nq)  # the readings when the last command was sent
        self._lose_control(Mode.DISARMED, Source.STANDING)
        self.retune(config)

    def check(self, config: Config) -> None:
        """Refuse live settings that are malformed, or that would drop the robot."""
        robot, limits = self.robot, Limits.of(self.robot, config.limits)
        self._law.settings(config, limits)
        if self.mode in COMMANDING:
            holding = self._law.outputs.weight + self.report.load_effort
            interlocks.check_effort_limits(robot, self.limits, limits, holding)
            interlocks.check_state_timeout(self.clock, config.controller.state_timeout)
        if self._saved_policy and self.mode is Mode.ACTIVE and changes_loop(self._config, config):
            raise ConfigError(
                "No policy server can rehearse this change for a saved policy: disarm first."
            )

    def retune(self, config: Config) -> None:
        """Apply live settings that `check` has passed."""
        self._config, self._fallback = config, fallback_of(self.robot, config)
        self.limits = Limits.of(self.robot, config.limits)
        self.clock.period = 1 / config.controller.rate
        self.clock.timeout = config.controller.state_timeout
        # s without a command, after which the watchdog takes over
        self.max_silence = max(config.watchdog.timeout, 3 / config.controller.rate)
        self._law.configure(config, self.limits)

    @property
    def plan(self) -> Plan | None:
        """The plan that is valid at the latest state."""
        return self._follower.advance(self.clock.time) if self._follower else None

    def receive(self, plan: Plan) -> bool:
        """Keep a plan, unless it is over, far ahead, or from before control was last lost."""
        current = plan.start - MAX_LEAD <= self.clock.time <= plan.expiry
        if (
            self._follower is None
            or self._saved_policy
            or plan.epoch != self.report.epoch
            or not current
        ):
            return False
        self._follower.add(plan)
        if self.mode is Mode.ACTIVE:
            self.regulator = plan.fallback
        return True

    # What users and the other nodes ask for.

    def arming_blocker(self, now: float) -> str | None:
        """Why the controller cannot be armed now."""
        robot, limits = self.robot, self.limits
        # A servo holds the robot up whatever is stated, and a simulated drive does as stated.
        gravity_is_moot = robot.has_servo or self._simulated_speed is not None
        gravity_is_stated = gravity_is_moot or self._config.robot.adds_gravity is not None
        return (
            interlocks.drive_blocker(robot, limits, self.trust, gravity_is_stated)
            or interlocks.emergency_stop_blocker(self.emergency_stopped)
            or interlocks.state_blocker(self.clock, self._sensors, now)
            or interlocks.pose_blocker(robot, limits, self._law.outputs.weight)
            or self.outside_blocker
            or interlocks.plan_blocker(bool(self.plan or self._saved_policy))
        )

    def arm(self, now: float) -> str | None:
        """Start to follow plans, or return the reason why not."""
        if self.mode in ARMED:
            return None
        if (blocker := self.arming_blocker(now)) is not None:
            return blocker
        self._arms_itself, self.regulator, self.release = False, None, None
        self._law.forget_sticking()
        self.report.arming = _new_id()
        if not self.driven:
            self.adopt_command(self._law.outputs.first_command)
            self._first_command_time = self.clock.time
        # Arming is the user's word that whatever made a joint shake has been mended.
        self.trust.softened[:] = 0.0
        self._gravity_check.begin(self.clock.time)
        if self._saved_policy is None:
            self._enter(Mode.ACTIVE, Source.POLICY)
            return None
        self._lose_control(Mode.HOLDING, Source.HOLD)  # arming moves no real robot
        return None if self._simulated_speed is None else self.run_saved_policy()

    def _withdraw_first_command(self, reversed_motors: np.ndarray) -> None:
        """The whole weight, sent in one step, throws a reversed joint down with twice that weight.

        So it is taken off in one step too, unless the user has stated a limit on the effort rate.
        """
        just_sent = self.clock.time - self._first_command_time < ARMING_TIME
        was_a_step = not (self.trust.adds_gravity.item() or self._config.limits.effort_rate)
        if reversed_motors.any() and just_sent and was_a_step:
            # A command of zeros, gains and all, asks no effort of any drive that takes one.
            withdrawn = np.tile(reversed_motors, len(self.robot.drive.interfaces))
            self.adopt_command(np.where(withdrawn, 0.0, self.report.command))

    def run_saved_policy(self) -> str | None:
        """Start it at the next state, or return the reason why not."""
        if self._saved_policy is None:
            return "There is no saved policy: set policy.file."
        if self.mode is not Mode.HOLDING:
            return f"The controller is {self.mode!s}, not armed and holding."
        speed = self._simulated_speed or self._config.goal.speed
        try:
            self._saved_policy.start(self.clock.time, self._estimate.position, self.limits, speed)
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
        self.emergency_stopped, self._arms_itself = True, False
        self.fault("emergency stop")

    def fault(self, reason: str) -> None:
        """Go to the fallback until armed again."""
        if self.mode in ARMED:
            self._record_fault(reason)
            self._fall_back(Mode.FAULT)

    def watch(self, other: Report) -> None:
        """While another controller drives the robot, follow its command and its findings."""
        self.trust.numbers[:] = self.report.trust[:] = other.trust
        self.inherit_command(other)
        self._law.carry_on_from(other)

    def inherit_command(self, other: Report) -> None:
        """Take that report's command for the one that stands in the drive, if any does."""
        self.adopt_command(other.command if other.driven else None)
        np.add(other.position, other.residual, out=self._left_at)

    def take_over(self, other: Report, reason: str) -> None:
        """Keep the robot, starting from the command that another left standing."""
        self.watch(other)
        self.report.arming = other.arming
        self._record_fault(reason)
        self._fall_back(Mode.FAULT)

    def give_way(self, watchdog: Report) -> None:
        """Fall silent while the watchdog holds the robot; arming will start from its command."""
        if self.mode in COMMANDING:
            if watchdog.arming != self.report.arming:  # sent before it heard of this arming
                return
            self._record_fault("the watchdog took over")
        self.watch(watchdog)
        self._go_silent(Mode.SUPERSEDED if watchdog.mode in COMMANDING else Mode.DISARMED)

    def fall_silent(self, reason: str = "") -> None:
        """Stop at once, and forget what was learned, because our commands no longer act."""
        if reason and self.mode in COMMANDING:
            self._record_fault(reason)
        self.adopt_command(None)
        self._go_silent(Mode.DISARMED)

    # What happens at each tick.

    def update(self, estimate: Estimate, now: float) -> bool:
        """Take a finite estimate. Return whether `report` is new and due to be sent."""
        clock = self.clock
        self._estimate.numbers[:] = estimate.numbers
        self.report.time = time = estimate.time
        jump = clock.receive(time, now)
        if estimate.sensors.tobytes() != self._sensors.tobytes():
            self._sensors_changed(estimate.sensors)
        if jump is not None:
            self._time_jumped(jump)
        if (dt := clock.take_tick()) is None:
            return False
        if self.source is Source.APPROACH:
            self._approach(time)
        elif self.mode is Mode.DISARMED and self.driven and self._was_moved():
            self.adopt_command(None)
        plan = self.plan
        if self.source is Source.POLICY and plan is None:
            self._lose_plans("the plan expired")
        elif self.mode is Mode.HOLDING and plan is not None:
            self._enter(Mode.ACTIVE, Source.POLICY)
        if self.source is Source.POLICY and plan is not None and self._follower:
            self._follower.load(plan, time, estimate.state)
        self._tick(dt, now)
        if self._arms_itself and (plan or self._saved_policy):
            self.arm(now)
        return True

    def supervise(self, now: float) -> bool:
        """Call every few periods. Return whether `report` is new, because states have stopped."""
        clock = self.clock
        if now < clock.received_at:  # this clock was reset
            if self._simulated_speed is not None:  # its clock can come before its first state
                self._time_jumped(now - clock.received_at)
            clock.received_at = clock.commanded_at = -math.inf
        if self.mode not in COMMANDING:
            return False
        if now - clock.received_at <= clock.timeout:
            # A robot that swings needs its last command, and not a mean, even while it waits. A
            # drive with feedback of its own is not kicked by one.
            keeps_command = self.robot.swings.any() or self.robot.drive.has_feedback
            waits = clock.is_late(now) and not keeps_command
            if waits:
                self._wait(now)
            return waits
        if self._sensors.min() < Sensor.MISSING:
            self._record_fault("joint states stopped or are invalid")
            self._sensors[:] = self._estimate.sensors[:] = Sensor.MISSING
            self._hold_by_other_readings(True, now)
        if (dt := now - clock.commanded_at) < 0.9 * clock.period:
            return False
        self._tick(min(dt, 2 * clock.timeout), now)
        return True

    def _was_moved(self) -> bool:
        """Whether the robot has left the pose to which the standing command would pull it back."""
        if self._follower is None or not self.robot.drive.has_feedback:
            return False  # A watchdog is told, and an effort pulls nowhere.
        distance = self._estimate.position + self._estimate.residual - self._left_at
        return bool(np.abs(distance[self.robot.actuated]).max() > MOVED_DISTANCE)

    def _wait(self, now: float) -> None:
        """A state is late, but not yet lost. This command does not count as a tick."""
        assert isinstance(self._law, TorqueLaw)
        commanded_at = self.clock.commanded_at
        self._law.run_while_waiting(self.clock.take_command_interval(now))
        self.clock.commanded_at = commanded_at
        self._law.commit()
        self._computed_fields[:] = self._law.outputs.report

    def _tick(self, dt: float, now: float) -> None:
        """Run the law, and run it again if what it found has changed the state."""
        law, commanding = self._law, self.mode in COMMANDING
        law.inputs.estimate[:], law.inputs.dt[0] = self._estimate.numbers, dt
        law.inputs.command_interval[0] = (
            self.clock.take_command_interval(now) if commanding else 0.0
        )
        law.run()
        if commanding and self._react(dt, now):
            law.run()
            self.report.trust[:] = self.trust.numbers
        law.commit()
        self._computed_fields[:] = law.outputs.report

    def _react(self, dt: float, now: float) -> bool:
        """Act on what the law has found. Return whether that may have changed its inputs."""
        checks = self._law.read_checks()
        if checks.any_unexplained and self._gravity_check.time_left > 0:
            before = self.trust.numbers.copy()
            if (cause := self._gravity_check.update(self.clock.time, dt)) is not None:
                self._hold_after(cause)
            if (before != self.trust.numbers).any():
                return True
        if checks.alarm:
            was_reversed = self.trust.reversed.copy()
            self._hold_after(self._diagnosis.alarm())
            self._withdraw_first_command(self.trust.reversed > was_reversed)
        elif self.source is Source.POLICY and not checks.policy_is_finite:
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
            if release.begin_trial_if_still(now):
                self._enter(Mode.RELEASING, Source.STANDING)
        elif release.has_slipped(now):
            if release.slips == MAX_SLIPS:
                self._record_fault(
                    "the robot will not stand without feedback, so it is still being held"
                )
            self._enter(Mode.STOPPING, Source.HOLD)
        elif release.has_stood(now):
            self._go_silent(Mode.DISARMED)

    def _approach(self, time: float) -> None:
        """Lead the robot to where the saved policy starts, and start it there."""
        assert self._saved_policy is not None and self._follower is not None
        if (reference := self._saved_policy.reference(time)) is not None:
            self._law.inputs.reference[:], self._law.inputs.plan_age[0] = reference, 0.0
            return
        self._follower.add(
            Plan.lasting(self.robot, self._saved_policy.policy, self.report.epoch, time)
        )
        self._enter(Mode.ACTIVE, Source.POLICY)

    # Transitions.

    def _sensors_changed(self, sensors: np.ndarray) -> None:
        """The estimator has come to doubt a reading, or trusts one again."""
        was_blind, blind = self._sensors >= Sensor.MISSING, sensors >= Sensor.MISSING
        for reason in sensor_faults(self.robot, self._sensors, sensors):
            if self.mode in COMMANDING or not blind.any():
                self._record_fault(reason)
        self._law.expect_other_readings()
        self._sensors[:] = sensors
        self.trust.jumped[sensors == Sensor.JUMPED] = 1.0
        if self.mode in COMMANDING and (blind != was_blind).any():
            self._hold_by_other_readings(bool(blind.all()), self.clock.received_at)

    def _hold_by_other_readings(self, all_lost: bool, now: float) -> None:
        # A position that has jumped may lie outside a limit, which must not pull the robot in.
        self._law.widen_limits()
        if self.release:
            self.release.start_again(now)
        stopped = Mode.STOPPING if self.release else Mode.FAULT
        self._lose_control(Mode.RELEASING if all_lost else stopped, Source.HOLD)

    def _time_jumped(self, interval: float) -> None:
        if self._simulated_speed is not None and interval < 0 and not self.emergency_stopped:
            self.fall_silent()  # the simulator was reset
            self._arms_itself = True
        self._law.hold_afresh()
        self._law.expect_other_readings()
        self.fault(f"time jumped by {interval:.3g} s")
        self._lose_control(self.mode, self.source)

    def _lose_plans(self, reason: str) -> None:
        self._record_fault(reason)
        self._fall_back(Mode.HOLDING)

    def _hold_after(self, cause: str) -> None:
        """The world disagrees with the model, so a regulator made on it is of no use either."""
        self._record_fault(cause)
        self._lose_control(Mode.STOPPING if self.release else Mode.FAULT, Source.HOLD)

    def _fall_back(self, mode: Mode) -> None:
        """A robot near its goal stays under its regulator, if that is its fallback."""
        balances = self._fallback == "regulator" and self.trust.is_intact and self._can_balance()
        if balances:
            self._law.inputs.regulator[:] = self.regulator
        self._lose_control(mode, Source.REGULATOR if balances else Source.HOLD)

    def _can_balance(self) -> bool:
        """Whether there is a regulator, and the robot is near enough to its goal."""
        robot, q = self.robot, self._estimate.position
        if self.regulator is None:
            return False
        state, gain = (self._affine.view(self.regulator, name) for name in ("state", "gain"))
        goal = nearest_turn(state[: robot.nq], q, robot.wraps)
        return bool(gain.any() and np.abs(q - goal).max() < BALANCE_REGION)

    def _go_silent(self, mode: Mode) -> None:
        self._arms_itself, self.release = False, None
        if self.mode in COMMANDING:
            np.add(self.report.position, self.report.residual, out=self._left_at)
        if self.mode is not mode:
            self._lose_control(mode, Source.STANDING)

    def adopt_command(self, command: np.ndarray | None) -> None:
        """Take this as the command that stands in the drive. None: the drive applies none."""
        self._law.adopt(command, self.report)
        self.driven = command is not None

    def _lose_control(self, mode: Mode, source: Source) -> None:
        """Enter this state, and void every plan so far: none of them knows what has happened."""
        self.report.epoch, self._law.inputs.load_is_known[0] = _new_id(), 0.0
        if self._follower:
            self._follower.clear()
        self._enter(mode, source)

    def _enter(self, mode: Mode, source: Source) -> None:
        inputs = self._law.inputs
        self.report.mode = self.mode = mode
        inputs.source[0] = self.source = source
        inputs.armed[0] = mode in ARMED or source is Source.REGULATOR
        inputs.tracks[0] = source is Source.POLICY and self._saved_policy is None
        self.report.trust[:] = self.trust.numbers

    def _record_fault(self, reason: str) -> None:
        self.faults.append(Fault(self.clock.time, reason))


def _new_id() -> int:
    """Random, so that a restarted controller's differ too, and small enough for a float64."""
    return secrets.randbits(48)
