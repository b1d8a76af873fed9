"""When joint states come, and when the next command is due."""

import math

LATE_TICKS = 4.5


class TickClock:
    """`time` is the latest state's stamp. `now` is any steady clock of this host, and serves only
    to notice that states have stopped.
    """

    def __init__(self) -> None:
        self.period = self.timeout = math.nan  # s, from the settings
        self.time = self.heard = self.commanded = -math.inf  # the last two by `now`
        self.state_interval = 0.0  # the mean time between states
        # The owner's real time, if `now` may be a simulator's clock topic, which resolves no tick.
        self.wall_time: float | None = None
        self._due = self._stepped = self._ticked = -math.inf

    def hear(self, time: float, now: float) -> float | None:
        """Note a state. If its stamp has jumped, return by how much."""
        interval, self.time, self.heard = time - self.time, time, now
        if 0 <= interval <= self.timeout:
            self.state_interval += (0.1 if self.state_interval else 1) * (
                interval - self.state_interval
            )
        elif interval < math.inf:
            self._due = -math.inf
            return interval
        return None

    def take_tick(self) -> float | None:
        """If the latest state is due a command, the time since the last that was."""
        # A tenth of a period early is on time: stamps jitter.
        if self.time < self._due - 0.1 * self.period - self.state_interval / 2:
            return None
        self._due = max(self._due, self.time - self.period / 2) + self.period
        elapsed, self._ticked = self.time - self._ticked, self.time
        return elapsed if 0 < elapsed <= 2 * max(self.timeout, self.period) else self.period

    def take_step(self, now: float) -> float:
        """The time that a command's change of effort may count on.

        States that arrive in a bunch share one period's change.
        """
        moment = now if self.wall_time is None else self.wall_time
        elapsed, self._stepped, self.commanded = moment - self._stepped, moment, now
        return elapsed if 0 <= elapsed < self.period else self.period

    def is_fresh(self, now: float) -> bool:
        return 0 <= now - self.heard <= self.timeout

    def is_late(self, now: float) -> bool:
        return now - self.heard > LATE_TICKS * max(self.period, self.state_interval)
