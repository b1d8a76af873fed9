"""When joint states come, and when the next command is due."""

import math

LATE_TICKS = 4.5  # periods without a state, after which the next one counts as late
AVERAGING = 0.1  # the weight of each new interval in the mean time between states


class TickClock:
    """The timing of the controller's ticks. All times are in seconds, on one of two clocks.

    A `time` is a joint state's stamp. A `now` is from any steady clock of this host, and serves
    only to notice that states have stopped.
    """

    def __init__(self) -> None:
        self.period = math.nan  # 1 / controller.rate
        self.timeout = math.nan  # controller.state_timeout
        self.time = -math.inf  # of the latest state
        self.state_interval = 0.0  # the mean time between states
        self.received_at = -math.inf  # the `now` of the latest state
        self.commanded_at = -math.inf  # the `now` of the latest command
        # The owner sets this if its `now` comes from a simulator's clock topic, which is too coarse
        # to tell how close together two commands are.
        self.wall_time: float | None = None
        self._next_tick = self._last_tick = self._last_command = -math.inf

    def receive(self, time: float, now: float) -> float | None:
        """Note a state. If its stamp has jumped, return by how much."""
        interval = time - self.time
        self.time, self.received_at = time, now
        if 0 <= interval <= self.timeout:
            weight = AVERAGING if self.state_interval else 1.0
            self.state_interval += weight * (interval - self.state_interval)
        elif interval < math.inf:  # the very first state is no jump
            self._next_tick = -math.inf
            return interval
        return None

    def take_tick(self) -> float | None:
        """If the latest state is due a command, return the time since the last one that was."""
        # Stamps jitter, so a tenth of a period early is on time.
        if self.time < self._next_tick - 0.1 * self.period - self.state_interval / 2:
            return None
        self._next_tick = max(self._next_tick, self.time - self.period / 2) + self.period
        elapsed, self._last_tick = self.time - self._last_tick, self.time
        return elapsed if 0 < elapsed <= 2 * max(self.timeout, self.period) else self.period

    def take_command_interval(self, now: float) -> float:
        """The time over which the next command's change of effort may be spread.

        It is one period at most, so states that arrive in a bunch share one period's change.
        """
        moment = now if self.wall_time is None else self.wall_time
        elapsed = moment - self._last_command
        self._last_command, self.commanded_at = moment, now
        return elapsed if 0 <= elapsed < self.period else self.period

    def is_fresh(self, now: float) -> bool:
        return 0 <= now - self.received_at <= self.timeout

    def is_late(self, now: float) -> bool:
        return now - self.received_at > LATE_TICKS * max(self.period, self.state_interval)
