"""Why an optimizer stopped."""

from enum import IntEnum


class Status(IntEnum):
    """Why a solve ended. It is an integer, so that compiled loops can return it."""

    CONVERGED = 0
    MAX_ITERATIONS = 1
    OUT_OF_TIME = 2
    NO_PROGRESS = 3  # no step lowered the cost, however strongly damped
    NOT_FINITE = 4  # the first policy diverges, or the problem holds NaN
    INTERRUPTED = 5
    UNSTABLE = 6  # the discounted cost is finite, but the loop is not stable

    def __str__(self) -> str:
        return self.name.lower()
