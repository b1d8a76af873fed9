"""The planner of a ControlLoop, in a process of its own. A thread would share Python's lock."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import weakref
from multiprocessing.connection import Connection, wait
from typing import Any

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.errors import LqbrError, PlanError
from lqbr_control.job import JobQueue
from lqbr_control.messages.plan import Plan, PlanFormat
from lqbr_control.messages.report import Report
from lqbr_control.models.robot import Robot
from lqbr_control.mpc.assembly import build_planner
from lqbr_control.policies.policy import Structure

PACKET = 60_000  # bytes of a plan that are sent at once; every system allows that


class BackgroundPlanning:
    """Reports and plans go by a socket on which the loop never waits. Requests go by another,
    and wait for their answer. The planner ends when either is closed.
    """

    def __init__(self, robot: Robot, config: Config, simulated: bool, structure: Structure) -> None:
        self._format, self._asking = PlanFormat(robot, structure), threading.Lock()
        self._stream, far_stream = socket.socketpair(type=socket.SOCK_SEQPACKET)
        near, far = socket.socketpair()
        with far_stream, far:
            descriptors = far_stream.fileno(), far.fileno()
            self.process = subprocess.Popen(
                [sys.executable, "-m", __name__, *map(str, descriptors)],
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
        """The newest that has come whole. A packet begins with whether it is its plan's last."""
        newest = None
        with contextlib.suppress(OSError):  # there are no more, or the planner has gone
            while packet := self._stream.recv(1 + PACKET):
                self._packets += packet[1:]
                if packet[0]:
                    newest, self._packets = self._packets, bytearray()
        return None if newest is None else self._format.unpack(np.frombuffer(newest))

    def report(self, report: Report) -> None:
        with contextlib.suppress(OSError):  # its plans then expire, and the controller holds
            self._stream.send(report.numbers.data, socket.MSG_NOSIGNAL)

    tell = report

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


def serve(stream: socket.socket, requests: Connection) -> None:
    """The planner's side."""
    from lqbr_control.mpc.pacing import PacedPlanner
    from lqbr_control.workflows.planning import Requests

    description, config, simulated = requests.recv()
    try:
        robot = config.robot.build(description)
        planner = build_planner(robot, config, simulated)
    except LqbrError as error:
        return requests.send(error)
    paced, asked, jobs = PacedPlanner(planner), Requests(planner), JobQueue()
    wire, report = PlanFormat(robot, planner.structure), Report(robot)
    requests.send(None)

    def read_reports() -> bool:
        any_new = False
        with contextlib.suppress(BlockingIOError):
            while report.load(
                np.frombuffer(stream.recv(8 * len(report.numbers), socket.MSG_DONTWAIT))
            ):
                planner.observe(report)
                any_new = True
        return any_new

    while True:
        ready = wait([stream, requests], 0 if jobs else None)
        heard = read_reports()  # first, so that a goal finds the arming that came before it
        if heard and paced.is_due(report) and (plan := paced.replan(report)) is not None:
            content = wire.pack(plan).tobytes()
            for start in range(0, len(content), PACKET):
                last = start + PACKET >= len(content)
                stream.send(bytes([last]) + content[start : start + PACKET])
        if requests in ready:
            request, arguments = requests.recv()
            jobs.add(asked.job(request, arguments), requests.send)
        jobs.work()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the loop, which has to disarm
    with contextlib.suppress(EOFError, ConnectionError):
        serve(socket.socket(fileno=int(sys.argv[1])), Connection(int(sys.argv[2])))
