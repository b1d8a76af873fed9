"""Where the joints are meant to be over time: a polynomial spline that ends at rest."""

from dataclasses import dataclass

import numpy as np

DEGREE = 5
PEAK_SPEED, PEAK_ACCELERATION, PEAK_JERK = 1.875, 5.78, 60.0  # of a unit move in unit time
SPEED_UP_TIME = 0.25  # s: the acceleration allowed is the speed cap over this

_POWERS = np.arange(DEGREE + 1)
_DERIVATIVE = np.diag(_POWERS[1:], 1).astype(float)  # acts on coefficients, lowest power first
_DERIVATIVES = np.stack([np.linalg.matrix_power(_DERIVATIVE, n) for n in range(3)])


@dataclass(frozen=True, eq=False)
class Motion:
    times: np.ndarray  # (pieces,): when each starts; the last is constant and lasts for ever
    coefficients: np.ndarray  # (pieces, 6, 3 nq): of q, v and a, in powers of the time since then

    @classmethod
    def through(cls, times: np.ndarray, points: np.ndarray, orders: int = 3) -> "Motion":
        """Match the first `orders` of each point's (q, v, a): linear, cubic or quintic pieces."""
        count, _, nq = points.shape
        spans, size = np.diff(times)[:, None, None], 2 * orders
        # In unit time, where every piece has the same equations.
        ends = np.vstack([_DERIVATIVES[:orders, 0, :size], _DERIVATIVES[:orders, :, :size].sum(1)])
        scale = spans ** np.arange(orders)[:, None]
        values = np.hstack([points[:-1, :orders] * scale, points[1:, :orders] * scale])
        position = np.zeros((count, DEGREE + 1, nq))
        position[:-1, :size] = np.linalg.inv(ends) @ values / spans ** np.arange(size)[:, None]
        position[-1, 0] = points[-1, 0]
        return cls(times, np.concatenate([d @ position for d in _DERIVATIVES], axis=2))

    @classmethod
    def approach(
        cls,
        time: float,
        start: np.ndarray,
        goal: np.ndarray,
        speed: np.ndarray,
        least: float = 1e-3,
    ) -> "Motion":
        """A minimum-jerk move from rest at (q, 0, 0) to rest at `goal`, under each joint's `speed`,
        that takes `least` seconds or more.
        """
        reach = np.max(np.abs(goal - start[0]) / speed)
        duration = max(PEAK_SPEED * reach, np.sqrt(PEAK_ACCELERATION * SPEED_UP_TIME * reach))
        return cls._to_rest(time, start, goal, max(duration, least))

    @classmethod
    def stopping(cls, time: float, start: np.ndarray, speed: np.ndarray, least: float) -> "Motion":
        """From (q, v, a) to rest. From `speed`, that takes twice SPEED_UP_TIME, or `least`."""
        duration = 2 * SPEED_UP_TIME * np.clip(np.max(np.abs(start[1]) / speed), 0.2, 1.0)
        duration = max(duration, least)
        return cls._to_rest(time, start, start[0] + start[1] * duration / 2, duration)

    @classmethod
    def _to_rest(
        cls, time: float, start: np.ndarray, goal: np.ndarray, duration: float
    ) -> "Motion":
        end = np.stack([goal, 0 * goal, 0 * goal])
        return cls.through(time + np.array([0, duration]), np.stack([start, end]))

    def then(self, later: "Motion") -> "Motion":
        """This motion until `later` starts."""
        count = np.searchsorted(self.times, later.times[0])
        coefficients = np.concatenate([self.coefficients[:count], later.coefficients])
        return Motion(np.append(self.times[:count], later.times), coefficients)

    @property
    def end_time(self) -> float:
        return self.times.item(-1)

    def sample(self, times: np.ndarray) -> np.ndarray:
        """(q, v, a) at each time, shape (times, 3 nq)."""
        piece = np.maximum(self.times.searchsorted(times, "right") - 1, 0)
        since = np.maximum(times - self.times[piece], 0.0)
        powers = np.vander(since, DEGREE + 1, increasing=True)
        return (powers[:, None] @ self.coefficients[piece])[:, 0]

    def at(self, time: float) -> np.ndarray:
        """Shape (3, nq)."""
        return self.sample(np.array([time])).reshape(3, -1)
