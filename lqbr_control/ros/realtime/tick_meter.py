"""The control loop's timing, for its diagnostics."""

import time
from typing import Any


class TickMeter:
    """Measures the rate and the latency since the last `take`, and counts all missed ticks."""

    def __init__(self) -> None:
        self._since, self._stamp, self._missed = time.monotonic(), 0.0, 0
        self._latencies: list[float] = []

    def add(self, stamp: float, latency: float, period: float) -> None:
        if self._stamp and stamp - self._stamp > 1.5 * period:
            self._missed += round((stamp - self._stamp) / period) - 1
        self._stamp = stamp
        self._latencies.append(latency)

    def take(self) -> dict[str, Any]:
        now, latencies = time.monotonic(), sorted(self._latencies)
        values = {"rate [Hz]": len(latencies) / (now - self._since), "missed ticks": self._missed}
        if latencies:
            values["latency p50 [us]"] = 1e6 * latencies[len(latencies) // 2]
            values["latency max [us]"] = 1e6 * latencies[-1]
        self._since, self._latencies = now, []
        return values
