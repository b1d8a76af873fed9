"""The planner of a ControlLoop, in a process of its own. A thread would share Python's lock."""

import contextlib
import os
import socket
import subprocess
import sys
import threading
import weakref
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.errors import LqbrError, PlanError
from lqbr_control.messages.plan import Plan, PlanFormat
from lqbr_control.messages.report import Report
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Structure

PLANNER_MODULE = "lqbr_control.workflows.background_planner"
# A plan is sent in packets of at most this many bytes, which every system allows. Each packet has
# one byte more in front, which says whether it is its plan's last.
PACKET_SIZE = 60_000


class BackgroundPlanning:
    """Starts the planner's process, and talks to it.

    Reports and plans go by a socket on which the loop never waits. Requests go by another, and wait
    for their answer. The planner ends when either socket is closed.
    """

    def __init__(self, robot: Robot, config: Config, simulated: bool, structure: Structure) -> None:
        self._format, self._asking = PlanFormat(robot, structure), threading.Lock()
        self._stream, far_stream = socket.socketpair(type=socket.SOCK_SEQPACKET)
        near, far = socket.socketpair()
        with far_stream, far:
            descriptors = far_stream.fileno(), far.fileno()
            self.process = subprocess.Popen(
                [sys.executable, "-m", PLANNER_MODULE, *map(str, descriptors)],
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
                # The idle threads of BLAS would spin beside the control loop.
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
            )
        self._stream.setblocking(False)
        self._requests, self._packets = Connection(near.detach()), bytearray()
        self.close = weakref.finalize(self, _end, self.process, self._stream, self._requests)
        try:
            self._exchange((robot.source, config, simulated))
        except BaseException:
            self.close()
            raise

    def ask(self, request: str, *arguments: Any) -> Any:
        return self._exchange((request, arguments))

    def take_plan(self, time: float) -> Plan | None:
        """The newest plan that has come whole since the last call."""
        newest = None
        with contextlib.suppress(OSError):  # there are no more, or the planner has gone
            while packet := self._stream.recv(1 + PACKET_SIZE):
                is_last, content = packet[0], packet[1:]
                self._packets += content
                if is_last:
                    newest, self._packets = self._packets, bytearray()
        return None if newest is None else self._format.unpack(np.frombuffer(newest))

    def report(self, report: Report) -> None:
        with contextlib.suppress(OSError):  # its plans then expire, and the controller holds
            self._stream.send(report.numbers.data, socket.MSG_NOSIGNAL)

    report_mode = report

    def _exchange(self, message: Any) -> Any:
        try:
            with self._asking:
                self._requests.send(message)
                answer = self._requests.recv()
        except (OSError, EOFError):
            raise PlanError("The background planner has ended: make a new ControlLoop.") from None
        if isinstance(answer, LqbrError):
            raise answer
        return answer


def _end(process: subprocess.Popen, stream: socket.socket, requests: Connection) -> None:
    stream.close()
    requests.close()
    process.kill()
    process.wait()
