"""How the benchmarks take time and memory."""

import contextlib
import math
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar
from unittest import mock

Key = TypeVar("Key")


def best_seconds(
    runs: Mapping[Key, Callable[[], object]],
    rounds: int,
    repeats: int = 1,
    prepare: Callable[[Key], object] = lambda _: None,
    time_limit: float = math.inf,
) -> dict[Key, float]:
    """Return each run's shortest time. The runs take turns, so that all meet the same machine.

    A turn is `repeats` calls in a row, so that a run also finds its code and data in the caches.
    `prepare` comes before each call and is not timed. No round begins after `time_limit` [s]: all
    runs get the same number of calls, and long ones, which vary least, get the fewest.
    """
    best = dict.fromkeys(runs, math.inf)
    deadline = time.perf_counter() + time_limit
    for _ in range(rounds):
        for name, run in runs.items():
            for _ in range(repeats):
                prepare(name)
                began = time.perf_counter()
                run()
                best[name] = min(best[name], time.perf_counter() - began)
        if time.perf_counter() > deadline:
            break
    return best


@contextlib.contextmanager
def timed(owner: object, name: str) -> Iterator[list[float]]:
    """Collect the microseconds of each call of owner.name, wherever it is made from."""
    function = getattr(owner, name)
    times = []

    def watched(*arguments: object) -> object:
        began = time.perf_counter()
        result = function(*arguments)
        times.append(1e6 * (time.perf_counter() - began))
        return result

    with mock.patch.object(owner, name, watched):
        yield times


def resident_mb(process: int) -> float:
    _, resident_pages, *_ = Path(f"/proc/{process}/statm").read_text().split()
    return int(resident_pages) * os.sysconf("SC_PAGE_SIZE") / 1e6


def peak_mb() -> float:
    """The peak memory of this process. getrusage would count from its parent's size."""
    peak = re.search(r"VmHWM:\s*(?P<kb>\d+)", Path("/proc/self/status").read_text())
    return int(peak["kb"]) / 1000
