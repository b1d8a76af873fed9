"""Long work that yields often, so that whoever runs it can make plans in between."""

import time
from collections import deque
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from lqbr_control.errors import ConfigError, LqbrError

Result = TypeVar("Result")
Job = Generator[None, None, Result]  # it yields at least once a millisecond or so
SLICE = 0.0005  # s of work between two looks at the controller's reports
MAX_WAITING = 8


def finish(job: Job[Result]) -> Result:
    """Run it to its end at once."""
    while True:
        try:
            next(job)
        except StopIteration as end:
            return end.value


class JobQueue:
    """Runs jobs in order, a slice at a time. Each ends by calling back with its result or its
    refusal. If too many wait, the oldest that has not begun is refused.
    """

    def __init__(self) -> None:
        self._jobs: deque[tuple[Job, Callable[[Any], None]]] = deque()

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def add(self, job: Job, done: Callable[[Any], None]) -> None:
        self._jobs.append((job, done))
        if len(self._jobs) > MAX_WAITING:
            _, dropped = self._jobs[1]
            del self._jobs[1]
            dropped(ConfigError("Requests come faster than they can be checked: send fewer."))

    def work(self) -> None:
        until = time.monotonic() + SLICE
        while self._jobs and time.monotonic() < until:
            try:
                next(self._jobs[0][0])
            except StopIteration as end:
                self._jobs.popleft()[1](end.value)
            except LqbrError as refusal:
                self._jobs.popleft()[1](refusal)

    def refuse_all(self, reason: str) -> None:
        while self._jobs:
            self._jobs.popleft()[1](ConfigError(reason))


def at_once(action: Callable[..., Result], *arguments: Any) -> Job[Result]:
    """Short work as a job, so that it keeps its place among the long."""
    yield
    return action(*arguments)
