"""Runs a simulated system's processes cut off from every other ROS system. No rclpy here."""

import contextlib
import ctypes
import os
import queue
import secrets
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence

from lqbr_control.ros.common.dds import CYCLONE_DDS, FAST_DDS, MIDDLEWARE, PROFILE_VARIABLES
from lqbr_control.ros.launching.processes import Process

PR_SET_PDEATHSIG = 1  # from <linux/prctl.h>
GRACE = 5.0  # s between SIGTERM and SIGKILL
# Each of these can send discovery beyond this computer.
DISCOVERY_VARIABLES = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS_LOCALHOST_ONLY",
    "CYCLONEDDS_URI",
    *PROFILE_VARIABLES,
)


def private_environment() -> dict[str, str]:
    """Return an environment that keeps ROS on this computer, in a domain that is not the user's."""
    domains = [str(n) for n in range(60, 100) if str(n) != os.environ.get("ROS_DOMAIN_ID")]
    kept = {name: value for name, value in os.environ.items() if name not in DISCOVERY_VARIABLES}
    private = {
        "ROS_DOMAIN_ID": secrets.choice(domains),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        # These two keep to that range. rmw_zenoh ignores it, and joins the user's router.
        MIDDLEWARE: CYCLONE_DDS if kept.get(MIDDLEWARE) == CYCLONE_DDS else FAST_DDS,
    }
    return kept | private | {"GZ_IP": "127.0.0.1"}


def private_namespace() -> str:
    return f"lqbr_{secrets.token_hex(4)}"


def spawn(process: Process, environment: dict[str, str], **streams: object) -> subprocess.Popen:
    """Start a child that ends with this process, even if that is killed. Ctrl-C skips it."""
    prctl = ctypes.CDLL(None).prctl
    return subprocess.Popen(  # type: ignore[call-overload]
        process.command,
        env=environment,
        text=True,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGTERM),
        **streams,
    )


def end(children: Sequence[subprocess.Popen]) -> None:
    for child in children:
        child.terminate()
    for child in children:
        try:
            child.wait(GRACE)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


@contextlib.contextmanager
def running(processes: Sequence[Process]) -> Iterator["queue.Queue[tuple[str, str | int]]"]:
    """Yield a queue of (name, a line of its output) and, when one ends, (name, its exit code)."""
    events: queue.Queue[tuple[str, str | int]] = queue.Queue()
    environment = private_environment()
    children = []

    def relay(name: str, child: subprocess.Popen) -> None:
        for line in child.stdout or ():
            events.put((name, line.rstrip()))
        events.put((name, child.wait()))

    try:
        for process in processes:
            children.append(
                spawn(process, environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            )
        for process, child in zip(processes, children, strict=True):
            threading.Thread(target=relay, args=(process.name, child), daemon=True).start()
        yield events
    finally:
        end(children)
