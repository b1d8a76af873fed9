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

PERIOD = 0.001  # s
# Deep enough that no command is dropped, so any jump between two commands is the sender's.
QUEUE_DEPTH = 100
ARMING_ATTEMPTS = 3000  # of 0.2 s, which leaves time for the nodes to compile


@dataclass
class Responder:
    """How promptly a node answers. It misses a tick if the next state leaves before its command."""

    sent: float | None = None  # when the state left that it has not answered yet
    missed: int = 0
    latencies: array.array = field(default_factory=lambda: array.array("f"))

    def figures(self) -> dict:
        p50, p99 = np.percentile(self.latencies, [50, 99])
        return {"p50_us": 1e6 * p50, "p99_us": 1e6 * p99, "missed_ticks": self.missed}


class Rig:
    """The drive's node, the processes that it talks to, and what it has seen of their commands."""

    def __init__(self, config: Path, namespace: str, overrides: list[str]) -> None:
        self.config = load_config(config, overrides)
        self.robot = load_robot(self.config)
        self.plant = MujocoPlant(self.robot, self.config)
        self.node = node = rclpy.create_node("drive", namespace=namespace)
        self.command_lines: dict[str, list[str]] = {}  # that start each child
        self.environment: dict[str, str] = {}
        self.children: dict[str, subprocess.Popen] = {}
        self.faults: list[str] = []
        self.unsafe_commands = 0  # not finite, or over a limit on effort or its rate
        self.keeps_arrivals = False
        self.restart_figures()
        self._step_limit = Limits.of(self.robot, self.config.limits).effort_rate * PERIOD + 1e-9
        self._order = list(self.responders)
        self._publishers = {}
        self._connect("ours", self.config.drive.state_topic, "effort_controller/commands")
        self._connect("echo", "echo/joint_states", "echo/commands")
        node.create_subscription(String, topics.FAULTS, self._on_fault, 10)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self._arm = node.create_client(Trigger, "controller/arm")
        self._goals = node.create_publisher(JointState, "policy_server/joint_goal", 1)
        self._executor = EventsExecutor()
        self._executor.add_node(node)
        self._state = JointState(name=self.robot.joint_names)

    def _connect(self, name: str, states: str, commands: str) -> None:
        self._publishers[name] = self.node.create_publisher(JointState, states, topics.COMMANDS)
        self.node.create_subscription(
            Float64MultiArray,
            commands,
            lambda raw: self._on_command(name, raw),
            QUEUE_DEPTH,
            raw=True,
        )

    def restart_figures(self) -> None:
        self.responders = {"ours": Responder(), "echo": Responder()}
        self.plan_rates: list[float] = []  # Hz, in each second
        self.arrivals = array.array("d")  # the times of our commands, if `keeps_arrivals`

    def start(self, name: str) -> None:
        """Start a child without the drive's real-time priority, or a fork that would stall it."""
        wrapper = ["chrt", "--other", "0", "setpriv", "--pdeathsig", "TERM"]
        self.children[name] = subprocess.Popen(
            [*wrapper, *self.command_lines[name]], env=self.environment, stdout=sys.stderr
        )

    def arm(self) -> None:
        for _ in range(ARMING_ATTEMPTS):
            if self._try_to_arm() and self.responders["echo"].latencies:
                return
            if any(child.poll() is not None for child in self.children.values()):
                break
        raise RuntimeError("The controller never armed, or the echo node never answered.")

    def _try_to_arm(self) -> bool:
        if not self._arm.service_is_ready():
            self.run(0.2)
            return False
        answer = self._arm.call_async(Trigger.Request())
        self.run(0.2)
        return answer.done() and answer.result().success

    def go_to(self, position: np.ndarray) -> None:
        self._goals.publish(JointState(name=self.robot.joint_names, position=position))

    def run(self, seconds: float) -> None:
        # The node that follows the simulator's step misses more, so the two take turns at that.
        self._order.reverse()
        deadline = time.monotonic() + PERIOD / 2
        self._spin_until(deadline)  # the node that was last has its whole period
        for _ in range(round(seconds / PERIOD)):
            state = self._state
            state.header.stamp = topics.stamp_of(1.0 + self.plant.time)
            state.position = array.array("d", self.plant.position.tobytes())
            state.velocity = array.array("d", self.plant.velocity.tobytes())
            for name in self._order:
                responder = self.responders[name]
                if responder.sent is not None:
                    responder.missed += 1
                responder.sent = time.monotonic()
                # After a stall of the drive itself, both nodes resume alike.
                deadline = max(deadline, responder.sent - PERIOD / 4) + PERIOD / 2
                self._publishers[name].publish(state)
                self._spin_until(deadline)
            self.plant.step()

    def memory_mb(self) -> dict[str, float]:
        return {name: resident_mb(child.pid) for name, child in self.children.items()}

    def _spin_until(self, deadline: float) -> None:
        while (remaining := deadline - time.monotonic()) > 0:
            self._executor.spin_once(remaining)

    def _on_fault(self, message: String) -> None:
        self.faults.append(message.data)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            if "policy_server" in status.name:
                self.plan_rates += [float(v.value) for v in status.values if v.key == "rate [Hz]"]

    def _on_command(self, name: str, raw: bytes) -> None:
        arrival = time.monotonic()
        responder = self.responders[name]
        if responder.sent is not None:
            responder.latencies.append(arrival - responder.sent)
        responder.sent = None
        if name != "ours":
            return
        if self.keeps_arrivals:
            self.arrivals.append(arrival)
        command = topics.decode(raw)
        if not self._is_safe(command):
            self.unsafe_commands += 1
        self.plant.command = command

    def _is_safe(self, command: np.ndarray) -> bool:
        previous = command if self.plant.command is None else self.plant.command
        within_effort = np.abs(command) <= self.robot.effort_limit
        within_rate = np.abs(command - previous) <= self._step_limit
        return bool(within_effort.all() and within_rate.all())


@contextlib.contextmanager
def armed_rig(config: Path, *overrides: str, composed: bool = True) -> Iterator[Rig]:
    """Start the nodes on localhost, in a private domain and namespace, and arm the controller."""
    settings = ["drive.forward_controller=''", "goal.speed=0.5", *overrides]
    environment = supervisor.private_environment()
    namespace = supervisor.private_namespace()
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
            rig.command_lines = dict(system)
            rig.environment = environment | {"XDG_STATE_HOME": dumps}
            for name in rig.command_lines:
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
