"""Where the joints are meant to be over time, as a polynomial spline that ends at rest.

A point of a motion is an array of shape (3, nq), whose rows are (q, v, a).
"""

from dataclasses import dataclass

import numpy as np

DEGREE = 5
# The peaks of a minimum-jerk move over a unit distance in unit time.
PEAK_SPEED = 1.875
PEAK_ACCELERATION = 5.78
PEAK_JERK = 60.0
SPEED_UP_TIME = 0.25  # s: a move may accelerate at its maximum speed divided by this
MIN_DURATION = 1e-3  # s

# This matrix differentiates a polynomial, whose coefficients have the lowest power first.
_DERIVATIVE = np.diag(np.arange(1.0, DEGREE + 1), 1)
_DERIVATIVES = np.stack([np.linalg.matrix_power(_DERIVATIVE, order) for order in range(3)])


def at_rest(position: np.ndarray) -> np.ndarray:
    """Return the point (q, 0, 0)."""
    point = np.zeros((3, len(position)))
    point[0] = position
    return point


@dataclass(frozen=True, eq=False)
class Motion:
    """A piecewise polynomial reference for the joints' positions, velocities and accelerations."""

    times: np.ndarray  # (pieces,): when each starts; the last is constant and lasts for ever
    coefficients: np.ndarray  # (pieces, 6, 3 nq): of q, v and a, in powers of the time since then

    @classmethod
    def through(cls, times: np.ndarray, points: np.ndarray, orders: int = 3) -> "Motion":
        """Return the Hermite spline that matches the first `orders` rows of each point.

        With 1, 2 or 3 orders, its pieces are linear, cubic or quintic.
        """
        count, _, nq = points.shape
        durations = np.diff(times)[:, None, None]
        size = 2 * orders  # coefficients per piece
        # In unit time every piece has the same equations: conditions @ coefficients = end_values.
        at_start = _DERIVATIVES[:orders, 0, :size]
        at_end = _DERIVATIVES[:orders, :, :size].sum(axis=1)
        conditions = np.vstack([at_start, at_end])
        scale = durations ** np.arange(orders)[:, None]
        end_values = np.hstack([points[:-1, :orders] * scale, points[1:, :orders] * scale])
        in_unit_time = np.linalg.inv(conditions) @ end_values
        position = np.zeros((count, DEGREE + 1, nq))
        position[:-1, :size] = in_unit_time / durations ** np.arange(size)[:, None]
        position[-1, 0] = points[-1, 0]
        return cls(times, np.concatenate([matrix @ position for matrix in _DERIVATIVES], axis=2))

    @classmethod
    def approach(
        cls,
        time: float,
        start: np.ndarray,
        goal: np.ndarray,
        speed: np.ndarray,
        min_duration: float = MIN_DURATION,
    ) -> "Motion":
        """Return a minimum-jerk move from the resting point `start` to rest at `goal`.

        No joint exceeds its `speed` [rad/s], nor an acceleration of that over SPEED_UP_TIME.
        """
        position, _, _ = start
        cruise_time = np.max(np.abs(goal - position) / speed)
        for_speed = PEAK_SPEED * cruise_time
        for_acceleration = np.sqrt(PEAK_ACCELERATION * SPEED_UP_TIME * cruise_time)
        return cls._to_rest(time, start, goal, max(for_speed, for_acceleration, min_duration))

    @classmethod
    def stopping(
        cls, time: float, start: np.ndarray, speed: np.ndarray, min_duration: float
    ) -> "Motion":
        """Return a stop from the point `start`. From full `speed`, it takes 2 SPEED_UP_TIME."""
        position, velocity, _ = start
        fraction = np.clip(np.max(np.abs(velocity) / speed), 0.2, 1.0)
        duration = max(2 * SPEED_UP_TIME * fraction, min_duration)
        return cls._to_rest(time, start, position + velocity * duration / 2, duration)

    @classmethod
    def _to_rest(
        cls, time: float, start: np.ndarray, goal: np.ndarray, duration: float
    ) -> "Motion":
        return cls.through(time + np.array([0, duration]), np.stack([start, at_rest(goal)]))

    def then(self, later: "Motion") -> "Motion":
        """Return this motion until `later` starts, and that one from then on."""
        count = np.searchsorted(self.times, later.times[0])
        coefficients = np.concatenate([self.coefficients[:count], later.coefficients])
        return Motion(np.append(self.times[:count], later.times), coefficients)

    @property
    def end_time(self) -> float:
        return self.times.item(-1)

    def sample(self, times: np.ndarray) -> np.ndarray:
        """Return (q, v, a) at each time, shape (times, 3 nq)."""
        piece = np.maximum(self.times.searchsorted(times, "right") - 1, 0)
        elapsed = np.maximum(times - self.times[piece], 0.0)
        powers = np.vander(elapsed, DEGREE + 1, increasing=True)
        return (powers[:, None] @ self.coefficients[piece])[:, 0]

    def at(self, time: float) -> np.ndarray:
        """Return the point at that time, shape (3, nq)."""
        return self.sample(np.array([time])).reshape(3, -1)

    def position_at(self, time: float) -> np.ndarray:
        position, _, _ = self.at(time)
        return position
