"""The controller's state machine. docs/hardware.md has it as a table."""

import math
import secrets
from collections import deque
from typing import NamedTuple

import numpy as np

from lqbr_control.control.follower import MOST_LEAD, Follower
from lqbr_control.control.law import ControlLaw, Source
from lqbr_control.control.limits import Limits
from lqbr_control.control.plan import Plan
from lqbr_control.control.report import COMMANDING, Mode, Report
from lqbr_control.control.settings import ControlSettings
from lqbr_control.errors import ConfigError
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Policy, Structure, structure_of
from lqbr_control.policies.time_varying import split_blocks

BRAKING_TIME = 0.3  # s of hold before a release, so that the robot is let go at rest
BALANCE_REGION = 0.3  # rad or m from the goal, within which the regulator can take over


class Fault(NamedTuple):
    time: float
    reason: str


class Controller:
    """Turns estimates and plans into commands, and never waits for either.

    `time` is a state's stamp. `now` is any steady clock of this host, and serves only to notice
    that states have stopped. It follows plans of a given structure, or runs a saved policy, or
    with neither it can only hold.
    """

    def __init__(
        self,
        robot: Robot,
        settings: ControlSettings,
        policy: Structure | Policy | None,
        simulated: bool = False,
    ) -> None:
        self.robot, self._simulated = robot, simulated
        self._saved = policy if isinstance(policy, Policy) else None
        structure = None if policy is None else structure_of(policy)
        self._law = ControlLaw(robot, structure, bool(settings.robot.adds_gravity))
        self._follower = Follower(self._law, structure, robot.dynamics.x) if structure else None
        self.parameters = self._law.inputs.parameters  # of the model, from the latest plan
        self.report = Report(robot)
        self.faults: deque[Fault] = deque(maxlen=100)  # for the owner to take
        self.stopped = False  # the emergency stop's latch
        self.blocked: str | None = None  # the owner's own reason not to arm
        # The owner's real time, if `now` may be a simulator's clock topic, which resolves no tick.
        self.wall_time: float | None = None
        self._stepped = -math.inf
        self._arms_itself = simulated
        self._time = self._heard = self._commanded = -math.inf
        self._interval = 0.0  # the mean time between states
        self._due, self._release_at = -math.inf, math.inf
        self.retune(settings)
        self._lose_control(Mode.DISARMED, Source.HOLD)

    def retune(self, settings: ControlSettings) -> None:
        self.limits = limits = Limits.of(self.robot, settings.limits)
        self._settings, own, inputs = settings, settings.controller, self._law.inputs
        self.period, self._timeout = 1 / own.rate, own.state_timeout
        self.longest_silence = max(settings.watchdog.timeout, 3 * self.period)
        self._most_error = (
            math.inf if self._saved or self.robot.swings.any() else own.tracking_error
        )
        inputs.bandwidth[0] = min(own.hold_bandwidth, own.rate / 10)  # or sampling unsettles it
        inputs.effort_limit[:], inputs.effort_rate[:] = limits.effort, limits.effort_rate
        inputs.lower[:], inputs.upper[:] = limits.lower, limits.upper
        inputs.velocity_limit[:] = limits.velocity

    @property
    def plan(self) -> Plan | None:
        """The plan that is valid at the latest state."""
        return self._follower.advance(self._time) if self._follower else None

    def receive(self, plan: Plan) -> bool:
        """Keep a plan, unless it is over, far ahead, or from before control was last lost."""
        current = plan.start - MOST_LEAD <= self._time <= plan.expiry
        if self._follower is None or self._saved or plan.epoch != self.report.epoch or not current:
            return False
        self._follower.add(plan)
        return True

    def obstacle(self, now: float) -> str | None:
        """Why the controller cannot be armed now."""
        try:
            self.limits.check_efforts_known(self.robot)
        except ConfigError as error:
            return str(error)
        if self._settings.robot.adds_gravity is None and not self._simulated:
            return "State robot.adds_gravity: true if the drive compensates gravity, else false."
        if self.stopped:
            return "The emergency stop is latched: reset it first."
        if self._release_at < math.inf:
            return "The controller is disarming."
        if not 0 <= now - self._heard <= self._timeout:
            return "There is no fresh state of every joint: check the topic and the estimator."
        if self._interval > 2.5 * self.period:
            return (
                f"Joint states arrive at {1 / self._interval:.0f} Hz, but controller.rate is "
                f"{1 / self.period:.0f}: use the driver's fast topic, or lower the rate."
            )
        if not (self.plan or self._saved):
            return "There is no valid plan: check the policy server."
        return self.blocked

    def arm(self, now: float) -> str | None:
        """Start to follow plans, or return the reason why not."""
        if self.mode in (Mode.ACTIVE, Mode.HOLDING):
            return None
        if (obstacle := self.obstacle(now)) is None:
            self._arms_itself = False
            self.report.header[3] = _new_id()
            if self._saved is None:
                self._enter(Mode.ACTIVE, Source.POLICY)
            else:  # it would make for its own goal, and arming moves no real robot
                self._hold(Mode.HOLDING)
                return self.run_saved_policy() if self._simulated else None
        return obstacle

    def run_saved_policy(self) -> str | None:
        """Start it at the next state, or return the reason why not."""
        if self._saved is None or self._follower is None:
            return "There is no saved policy: set policy.file."
        if self.mode is not Mode.HOLDING:
            return f"The controller is {self.mode!s}, not armed and holding."
        self._follower.add(Plan.lasting(self.robot, self._saved, self.report.epoch, self._time))
        return None

    def disarm(self, now: float) -> None:
        """Stop the robot, ramp to gravity torque, and fall silent."""
        self._arms_itself = False
        if self.mode in COMMANDING and self._release_at == math.inf:
            self._release_at = now + BRAKING_TIME
            if self.mode is not Mode.RELEASING:
                self._hold(Mode.FAULT)

    def fault(self, reason: str) -> None:
        """Hold the robot until it is armed again."""
        if self.mode in (Mode.ACTIVE, Mode.HOLDING):
            self.faults.append(Fault(self._time, reason))
            self._hold(Mode.FAULT)

    def emergency_stop(self) -> None:
        self.stopped, self._arms_itself = True, False
        self.fault("emergency stop")

    def take_over(self, other: Report, reason: str) -> None:
        """Hold the robot, starting from the command that another left standing."""
        self.report.header[3], self.report.efforts[:] = other.arming, other.efforts
        self._law.inputs.previous[:] = other.command
        self.faults.append(Fault(self._time, reason))
        self._hold(Mode.FAULT)

    def give_way(self, watchdog: Report) -> None:
        """Fall silent while the watchdog holds the robot; arming will start from its command."""
        if self.mode in COMMANDING:
            if watchdog.arming != self.report.arming:  # sent before it heard of this arming
                return
            self.faults.append(Fault(self._time, "the watchdog took over"))
        mode = Mode.SUPERSEDED if watchdog.mode in COMMANDING else Mode.DISARMED
        self.fall_silent(mode, watchdog.efforts)

    def fall_silent(self, mode: Mode = Mode.DISARMED, efforts: np.ndarray | float = 0.0) -> None:
        """Stop at once, because another drives the robot now, with these efforts."""
        self._arms_itself, self._release_at = False, math.inf
        self.report.efforts[:] = efforts
        self._law.inputs.previous[:] = self.report.command
        if self.mode is not mode:
            self._lose_control(mode, Source.HOLD)

    def update(self, time: float, estimate: np.ndarray, now: float) -> bool:
        """Take a finite (q, v, disturbance). Return whether `report` is new and due to be sent."""
        inputs, interval = self._law.inputs, time - self._time
        inputs.estimate[:] = self.report.estimate[:] = estimate
        self.report.header[0] = self._time = time
        self._heard = now
        if self.mode is Mode.RELEASING and now < self._release_at:
            self._hold(Mode.FAULT)  # state is back
        if 0 <= interval <= self._timeout:
            self._interval += 0.1 * (interval - self._interval)
        elif interval < math.inf:
            self._jump(interval)
        # A tenth of a period early is on time: stamps jitter.
        if time < self._due - 0.1 * self.period - self._interval / 2:
            return False
        self._due = max(self._due, time - self.period / 2) + self.period
        plan = self.plan
        if plan is None and self.mode is Mode.ACTIVE:
            self._lose_plans("the plan expired")
        elif plan is not None and self.mode is Mode.HOLDING:
            self._enter(Mode.ACTIVE, Source.POLICY)
        elif self._arms_itself and (plan or self._saved):
            self.arm(now)
        if plan is not None and self._follower and self.mode is Mode.ACTIVE:
            self._follower.load(plan, time, self.report.state)
        if self.mode in COMMANDING:
            self._command(now)
        return True

    def supervise(self, now: float) -> bool:
        """Call every few periods. Return whether `report` is new, because states have stopped."""
        if now < self._heard:  # this clock was reset
            if self._simulated:  # its clock can come before its first state
                self._jump(now - self._heard)
            self._heard = self._commanded = -math.inf
        if self.mode not in COMMANDING or now - self._heard <= self._timeout:
            return False
        if self.mode is not Mode.RELEASING:
            self.faults.append(Fault(self._time, "joint states stopped or are invalid"))
            self._lose_control(Mode.RELEASING, Source.GRAVITY)
        if now - self._commanded < 0.9 * self.period:
            return False
        self._command(now)
        return True

    def _command(self, now: float) -> None:
        law = self._law
        if now >= self._release_at and self.mode is not Mode.RELEASING:
            self._enter(Mode.RELEASING, Source.GRAVITY)
        elif now >= self._release_at and law.checks[2] == 1.0:  # the last command was the target
            self._release_at = math.inf
            self._lose_control(Mode.DISARMED, Source.HOLD)
            return
        # States that arrive in a bunch share one period's change of effort.
        moment = now if self.wall_time is None else self.wall_time
        elapsed, self._stepped = moment - self._stepped, moment
        law.inputs.step[0] = elapsed if 0 <= elapsed < self.period else self.period
        law.run()
        if self._source is Source.POLICY:
            usable, error, _ = law.checks.tolist()
            if not usable:
                self._lose_plans("the policy is not finite")
                law.run()
            elif error > self._most_error:
                self.fault(f"the tracking error reached {error:.3g}")
                law.run()
        elif self._source is Source.FALLBACK and not self._near(law.inputs.fallback_state):
            self._hold(self.mode)
            law.run()
        self.report.efforts[:] = law.efforts
        law.inputs.previous[:] = self.report.command
        self._commanded = now

    def _jump(self, interval: float) -> None:
        self._due = -math.inf
        if self._simulated and interval < 0 and not self.stopped:  # the simulator was reset
            self.fall_silent()
            self._arms_itself = True
        self.fault(f"time jumped by {interval:.3g} s")
        if self.mode is Mode.FAULT:
            self._hold(Mode.FAULT)
        else:
            self._lose_control(self.mode, self._source)

    def _lose_plans(self, reason: str) -> None:
        """A balancing robot stays under its regulator; any other is held where it is."""
        self.faults.append(Fault(self._time, reason))
        last = self._follower.plan if self._follower else None
        self._hold(Mode.HOLDING)
        if last is None or not self.robot.swings.any():
            return
        state, effort, gain = split_blocks(last.fallback[None], 2 * self.robot.nq, self.robot.nu)
        if gain.any() and self._near(state[0]):
            inputs = self._law.inputs
            inputs.fallback_state[:], inputs.fallback_effort[:] = state[0], effort[0]
            inputs.fallback_gain[:] = gain.ravel()
            self._enter(Mode.HOLDING, Source.FALLBACK)

    def _near(self, state: np.ndarray) -> bool:
        q = self.report.state[: self.robot.nq]
        goal = nearest_turn(state[: self.robot.nq], q, self.robot.wraps)
        return bool(np.abs(q - goal).max() < BALANCE_REGION)

    def _hold(self, mode: Mode) -> None:
        """Anchor the hold where it will have stopped the robot, so that it does not pull back."""
        inputs, (q, v) = self._law.inputs, np.split(self.report.state, 2)
        inputs.anchor[:] = np.clip(q + v / inputs.bandwidth, inputs.lower, inputs.upper)
        self._lose_control(mode, Source.HOLD)

    def _lose_control(self, mode: Mode, source: Source) -> None:
        self.report.header[2] = _new_id()
        if self._follower:
            self._follower.clear()
        self._enter(mode, source)

    def _enter(self, mode: Mode, source: Source) -> None:
        self.report.header[1] = self.mode = mode
        self._law.inputs.source[0] = self._source = source


def _new_id() -> int:
    """Random, so that a restarted controller's differ too; exact as a float64."""
    return secrets.randbits(48)
