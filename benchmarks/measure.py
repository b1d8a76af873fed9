"""How the benchmarks take time and memory."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar
from unittest import mock

Key = TypeVar("Key")


def least_seconds(
    runs: Mapping[Key, Callable[[], object]],
    rounds: int,
    repeats: int = 1,
    prepare: Callable[[Key], object] = lambda _: None,
) -> dict[Key, float]:
    """Each run's best time. They take turns, so that all meet the same machine; with `repeats`,
    each also runs with its own code and data in the caches. `prepare` is not timed.
    """
    best = dict.fromkeys(runs, math.inf)
    for _ in range(rounds):
        for name, run in runs.items():
            for _ in range(repeats):
                prepare(name)
                began = time.perf_counter()
                run()
                best[name] = min(best[name], time.perf_counter() - began)
    return best


@contextlib.contextmanager
def timed(owner: object, name: str) -> Iterator[list[float]]:
    """The microseconds of each call of owner.name, wherever it is made from."""
    function, times = getattr(owner, name), []

    def watched(*arguments: object) -> object:
        began = time.perf_counter()
        result = function(*arguments)
        times.append(1e6 * (time.perf_counter() - began))
        return result

    with mock.patch.object(owner, name, watched):
        yield times


def resident_mb(process: int) -> float:
    pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def peak_mb() -> float:
    """Of this process. getrusage would count from its parent's size."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000
