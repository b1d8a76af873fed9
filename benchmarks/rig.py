"""The real nodes and an echo node, behind a 1 kHz drive that waits for neither.

The drive is the robot in MuJoCo. Half a period apart, it sends each state to our nodes and to the
echo node, so that both meet the same machine in the same seconds.
"""

import array
import contextlib
import gc
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.experimental import EventsExecutor
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, String
from std_srvs.srv import Trigger

from benchmarks.measure import resident_mb
from lqbr_control.config.files import load_config, load_robot
from lqbr_control.models.limits import Limits
from lqbr_control.ros.common import topics
from lqbr_control.ros.launching import supervisor
from lqbr_control.ros.launching.processes import Process, processes
from lqbr_control.ros.realtime import scheduling
from lqbr_control.simulation.mujoco_plant import MujocoPlant

PERIOD = 0.001
EVERY_COMMAND = 100  # the queue's depth: a step between two commands is then the sender's


@dataclass
class Line:
    """One node's answers: a tick is missed if the next state leaves before its command is in."""

    sent: float = 0.0
    missed: int = 0
    latencies: array.array = field(default_factory=lambda: array.array("f"))

    def figures(self) -> dict:
        p50, p99 = np.percentile(self.latencies, [50, 99])
        return {"p50_us": 1e6 * p50, "p99_us": 1e6 * p99, "missed_ticks": self.missed}


class Rig:
    keeps_arrivals = False

    def __init__(self, config: Path, namespace: str, overrides: list[str]) -> None:
        self.config = load_config(config, overrides)
        self.robot = load_robot(self.config)
        self.plant = MujocoPlant(self.robot, self.config)
        self.node = node = rclpy.create_node("drive", namespace=namespace)
        self.children: dict[str, subprocess.Popen] = {}
        self.faults: list[str] = []
        self.unsafe = 0  # commands that were not finite, or were over a limit on effort or its rate
        self._step_limit = Limits.of(self.robot, self.config.limits).effort_rate * PERIOD + 1e-9
        self.commands: dict[str, list[str]] = {}  # that start each child
        self.environment: dict[str, str] = {}
        self.restart_figures()
        drive = self.config.drive
        self._writers, self._order = {}, list(self.lines)
        for name, states, commands in [
            ("ours", drive.state_topic, drive.command_topic),
            ("echo", "echo/joint_states", "echo/commands"),
        ]:
            self._writers[name] = node.create_publisher(JointState, states, topics.COMMANDS)
            answer = lambda raw, name=name: self._on_command(name, raw)  # noqa: E731
            node.create_subscription(Float64MultiArray, commands, answer, EVERY_COMMAND, raw=True)
        node.create_subscription(String, topics.FAULTS, lambda m: self.faults.append(m.data), 10)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self._arm = node.create_client(Trigger, "controller/arm")
        self._goals = node.create_publisher(JointState, "policy_server/joint_goal", 1)
        self._executor = EventsExecutor()
        self._executor.add_node(node)
        self._state = JointState(name=self.robot.joint_names)

    def restart_figures(self) -> None:
        self.lines = {"ours": Line(), "echo": Line()}
        self.plan_rates: list[float] = []  # Hz, in each second
        self.arrivals = array.array("d")  # of our commands, if `keeps_arrivals`

    def start(self, name: str) -> None:
        """Without the drive's real-time priority, and without the fork that would stall it."""
        command = ["chrt", "--other", "0", "setpriv", "--pdeathsig", "TERM", *self.commands[name]]
        self.children[name] = subprocess.Popen(command, env=self.environment, stdout=sys.stderr)

    def arm(self) -> None:
        for _ in range(3000):
            answer = (
                self._arm.call_async(Trigger.Request()) if self._arm.service_is_ready() else None
            )
            self.run(0.2)
            if (
                answer
                and answer.done()
                and answer.result().success
                and self.lines["echo"].latencies
            ):
                return
            if any(child.poll() is not None for child in self.children.values()):
                break
        raise RuntimeError("The controller never armed, or the echo node never answered.")

    def go_to(self, position: np.ndarray) -> None:
        self._goals.publish(JointState(name=self.robot.joint_names, position=position))

    def run(self, seconds: float) -> None:
        # The line that follows the simulator's step misses more, so the two take turns at that.
        self._order.reverse()
        deadline = time.monotonic() + PERIOD / 2
        self._spin_until(deadline)  # the line that was last has its whole period
        for _ in range(round(seconds / PERIOD)):
            state = self._state
            state.header.stamp = topics.stamp_of(1.0 + self.plant.time)
            state.position = array.array("d", self.plant.position.tobytes())
            state.velocity = array.array("d", self.plant.velocity.tobytes())
            for name in self._order:
                line = self.lines[name]
                line.missed += line.sent > 0
                line.sent = time.monotonic()
                # After a stall of the drive itself, both lines resume alike.
                deadline = max(deadline, line.sent - PERIOD / 4) + PERIOD / 2
                self._writers[name].publish(state)
                self._spin_until(deadline)
            self.plant.step()

    def memory_mb(self) -> dict[str, float]:
        return {name: resident_mb(child.pid) for name, child in self.children.items()}

    def _spin_until(self, deadline: float) -> None:
        while (remaining := deadline - time.monotonic()) > 0:
            self._executor.spin_once(remaining)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in (status for status in message.status if "policy_server" in status.name):
            self.plan_rates += [float(v.value) for v in status.values if v.key == "rate [Hz]"]

    def _on_command(self, name: str, raw: bytes) -> None:
        arrival, line = time.monotonic(), self.lines[name]
        if line.sent:
            line.latencies.append(arrival - line.sent)
        line.sent = 0.0
        if name == "ours":
            command, before = topics.decode(raw), self.plant.command
            step = 0 * command if before is None else command - before
            if self.keeps_arrivals:
                self.arrivals.append(arrival)
            within = (np.abs(command) <= self.robot.effort_limit) & (
                np.abs(step) <= self._step_limit
            )
            self.plant.command, self.unsafe = command, self.unsafe + (not within.all())


@contextlib.contextmanager
def armed_rig(config: Path, *overrides: str, composed: bool = True) -> Iterator[Rig]:
    """On localhost, in a private domain and namespace."""
    settings = ["drive.forward_controller=''", "goal.speed=0.5", *overrides]
    environment, namespace = supervisor.private_environment(), supervisor.private_namespace()
    os.environ.clear()
    os.environ.update(environment)
    rclpy.init(args=[])  # with the stock transport, as a driver has it
    rig = Rig(config, namespace, settings)
    system = processes(
        rig.config, str(config), namespace=namespace, composed=composed, overrides=settings
    )
    system.append(Process("echo", [sys.executable, "-m", "benchmarks.echo", namespace]))
    with tempfile.TemporaryDirectory() as dumps:
        try:
            rig.commands, rig.environment = dict(system), environment | {"XDG_STATE_HOME": dumps}
            for name in rig.commands:
                rig.start(name)
            gc.freeze()
            scheduling.claim(rig.config.realtime)  # as a drive's own loop would be
            rig.arm()
            yield rig
        finally:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
            supervisor.end(list(rig.children.values()))
            rig.node.destroy_node()
            rclpy.shutdown()
