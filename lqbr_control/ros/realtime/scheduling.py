"""Real-time scheduling for the control loop, as far as the system permits it."""

import contextlib
import ctypes
import os

from lqbr_control.config.sections.drive import RealtimeSettings

# These flags of mlockall lock the mapped pages as they are touched, and not whole libraries.
MCL_CURRENT = 1
MCL_ONFAULT = 4


def claim(settings: RealtimeSettings) -> str:
    """Apply the settings to every thread, those of DDS too. Return a line on what was refused."""
    threads, refused = _threads(), []
    if settings.priority:
        try:
            for thread in threads:
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setscheduler(thread, os.SCHED_FIFO, os.sched_param(settings.priority))
        except OSError:
            refused.append("SCHED_FIFO (raise rtprio in /etc/security/limits.conf)")
    if settings.cpus:
        try:
            for thread in threads:
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(thread, map(int, settings.cpus))
        except OSError:
            refused.append(
                f"realtime.cpus (this process may use {sorted(os.sched_getaffinity(0))})"
            )
    if settings.lock_memory and ctypes.CDLL(None).mlockall(MCL_CURRENT | MCL_ONFAULT):
        refused.append("locked memory (raise memlock in /etc/security/limits.conf)")
    return f"Running without {' or '.join(refused)}, so expect more jitter." if refused else ""


def set_priority(priority: int) -> None:
    """Change that of every thread which `claim` has made real-time, if the system permits it."""
    for thread in _threads():
        with contextlib.suppress(OSError):  # which is also the answer for any other thread
            os.sched_setparam(thread, os.sched_param(priority))


def _threads() -> list[int]:
    return [int(name) for name in os.listdir("/proc/self/task")]
