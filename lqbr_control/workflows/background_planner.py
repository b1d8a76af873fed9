"""The process that plans for a ControlLoop in the background. background.py is the other side."""

import contextlib
import signal
import socket
import sys
from multiprocessing.connection import Connection, wait

import numpy as np

from lqbr_control.errors import LqbrError
from lqbr_control.job import JobQueue
from lqbr_control.messages.plan import PlanFormat
from lqbr_control.messages.report import Report
from lqbr_control.mpc.assembly import build_planner
from lqbr_control.mpc.pacing import PacedPlanner
from lqbr_control.mpc.planner import Planner
from lqbr_control.workflows.background import PACKET_SIZE
from lqbr_control.workflows.planning import Requests


def serve(stream: socket.socket, connection: Connection) -> None:
    """Answer reports with plans on `stream`, and requests on `connection`, until one is closed."""
    description, config, simulated = connection.recv()
    try:
        robot = config.build_robot(description)
        planner = build_planner(robot, config, simulated)
    except LqbrError as error:
        return connection.send(error)
    paced, requests, jobs = PacedPlanner(planner), Requests(planner), JobQueue()
    plan_format, report = PlanFormat(robot, planner.structure), Report(robot)
    connection.send(None)
    while True:
        ready = wait([stream, connection], 0 if jobs else None)
        # Reports come first, so that a goal finds the arming that came before it.
        is_due = _read_reports(stream, report, planner) and paced.is_due(report)
        if is_due and (plan := paced.replan(report)) is not None:
            _send_in_packets(stream, plan_format.pack(plan).tobytes())
        if connection in ready:
            request, arguments = connection.recv()
            jobs.add(requests.job(request, arguments), connection.send)
        jobs.work()


def _read_reports(stream: socket.socket, report: Report, planner: Planner) -> bool:
    """Show the planner all that are waiting. Return whether there were any."""
    any_new = False
    with contextlib.suppress(BlockingIOError):
        while report.load(np.frombuffer(stream.recv(report.numbers.nbytes, socket.MSG_DONTWAIT))):
            planner.observe(report)
            any_new = True
    return any_new


def _send_in_packets(stream: socket.socket, content: bytes) -> None:
    for start in range(0, len(content), PACKET_SIZE):
        is_last = start + PACKET_SIZE >= len(content)
        stream.send(bytes([is_last]) + content[start : start + PACKET_SIZE])


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the loop, which has to disarm
    stream_descriptor, connection_descriptor = map(int, sys.argv[1:])
    with contextlib.suppress(EOFError, ConnectionError):
        serve(socket.socket(fileno=stream_descriptor), Connection(connection_descriptor))
