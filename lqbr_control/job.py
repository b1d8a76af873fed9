"""Cooperative jobs: long work that yields often, so that plans can be made in between."""

import time
from collections import deque
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeVar

from lqbr_control.errors import ConfigError, LqbrError

Result = TypeVar("Result")
Job = Generator[None, None, Result]  # it must yield about once a millisecond, or more often
SLICE = 0.0005  # s of work, after which the caller reads the controller's reports again
MAX_WAITING = 8  # jobs


def finish(job: Job[Result]) -> Result:
    """Run a job to its end, and return its result."""
    while True:
        try:
            next(job)
        except StopIteration as end:
            return end.value


def at_once(action: Callable[..., Result], *arguments: Any) -> Job[Result]:
    """Wrap a short call as a job, so that it keeps its place in a queue of long ones."""
    yield
    return action(*arguments)


class _QueuedJob(NamedTuple):
    job: Job
    done: Callable[[Any], None]


class JobQueue:
    """A queue that runs jobs in order, one time slice at a time.

    Each job ends with a call of its `done` callback, which gets the result or the LqbrError that
    refused it. If too many jobs wait, the oldest one that has not begun is refused.
    """

    def __init__(self) -> None:
        self._jobs: deque[_QueuedJob] = deque()

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def add(self, job: Job, done: Callable[[Any], None]) -> None:
        self._jobs.append(_QueuedJob(job, done))
        if len(self._jobs) > MAX_WAITING:
            dropped = self._jobs[1]  # the first one is running
            del self._jobs[1]
            dropped.done(ConfigError("Requests come faster than they can be checked: send fewer."))

    def work(self) -> None:
        """Run jobs for one time slice."""
        until = time.monotonic() + SLICE
        while self._jobs and time.monotonic() < until:
            try:
                next(self._jobs[0].job)
            except StopIteration as end:
                self._jobs.popleft().done(end.value)
            except LqbrError as refusal:
                self._jobs.popleft().done(refusal)

    def refuse_all(self, reason: str) -> None:
        while self._jobs:
            self._jobs.popleft().done(ConfigError(reason))
