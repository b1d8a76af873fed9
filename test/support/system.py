"""The real nodes in their own processes, and a node of the test's to talk to them."""

import os
import signal
import threading
import time
from typing import NamedTuple
from unittest import mock

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.experimental import EventsExecutor
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, String
from std_srvs.srv import Trigger

from lqbr_control.config.files import dump_config
from lqbr_control.messages.report import Mode, Report
from lqbr_control.ros.common import dds, topics
from lqbr_control.ros.launching import supervisor
from lqbr_control.ros.launching.processes import SIMULATED_CLOCK, Process, processes

EVERYTHING = QoSProfile(depth=2000, reliability=ReliabilityPolicy.BEST_EFFORT)
GIVE_UP = 90.0  # s; only so that a hang ends


class State(NamedTuple):
    time: float
    position: list
    velocity: list


class System:
    """Runs a configuration as hardware: the nodes are not told that the plant is simulated.

    The test's node plays the forward controller's part in answering for its joint order.
    """

    def __init__(self, robot, config, folder, composed=True, joint_order=None, without=()):
        self.robot, self.config = robot, config
        self._environment = supervisor.private_environment() | {"XDG_STATE_HOME": str(folder)}
        namespace, path = supervisor.private_namespace(), folder / "robot.yaml"
        path.write_text(dump_config(config))
        options = {"simulator": "mujoco", "namespace": namespace, "use_sim_time": True}
        self.commands = {
            name: [word for word in command if word != "--simulated"]
            + ["-r", f"/clock:={SIMULATED_CLOCK}"]
            for name, command in processes(config, str(path), composed=composed, **options)
        }
        self.children, self._clients = {}, {}
        for name in set(self.commands) - set(without):
            self.start(name)
        self._context = rclpy.Context()
        with mock.patch.dict(os.environ, self._environment, clear=True), dds.our_profile():
            rclpy.init(
                args=[], context=self._context, signal_handler_options=SignalHandlerOptions.NO
            )
            self.node = node = rclpy.create_node(
                "effort_controller", namespace=namespace, context=self._context
            )
        node.declare_parameter("joints", joint_order or robot.actuated_names)
        self.states, self.faults, self.diagnostics, self.takeovers = [], [], {}, []
        self.mode, self.last_commanded = None, 0.0
        self._report = Report(robot)
        node.create_subscription(JointState, "joint_states", self._on_state, EVERYTHING)
        node.create_subscription(
            String, topics.FAULTS, lambda m: self.faults.append(m.data), topics.HISTORY
        )
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self.listen(topics.REPORT, self._on_report)
        self.listen(topics.TAKEOVER + topics.identity(robot, config), self._on_takeover)
        self._executor, self._done = EventsExecutor(context=self._context), threading.Event()
        self._executor.add_node(node)
        self._thread = threading.Thread(target=self._spin)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for child in self.children.values():
            child.send_signal(signal.SIGCONT)
            child.kill()
            child.wait()
        self._done.set()
        self._thread.join()
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()

    def _spin(self):
        never = rclpy.Future()
        while not self._done.is_set():
            self._executor.spin_until_future_complete(never, timeout_sec=0.1)

    def _on_state(self, message):
        stamp = topics.seconds(message.header.stamp)
        self.states.append(State(stamp, message.position, message.velocity))

    def _on_report(self, numbers):
        if self._report.load(numbers):
            self.mode = self._report.mode
            if self.mode is Mode.ACTIVE:
                self.last_commanded = self._report.time

    def _on_takeover(self, numbers):
        report = Report(self.robot)
        if report.load(numbers):
            self.takeovers.append(report)

    def _on_diagnostics(self, message):
        for status in message.status:
            name = status.name.split(":")[0].rsplit("/", 1)[-1]
            self.diagnostics[name] = {"summary": status.message} | {
                v.key: v.value for v in status.values
            }

    def listen(self, topic, callback):
        decoded = lambda raw: callback(topics.decode(raw))  # noqa: E731
        self.node.create_subscription(Float64MultiArray, topic, decoded, EVERYTHING, raw=True)

    def start(self, name, *options, environment=None):
        command = self.commands[name]
        self.children[name] = supervisor.spawn(
            Process(name, [*command[:4], *options, *command[4:]]),
            self._environment | (environment or {}),
        )

    @property
    def time(self):
        return self.wait(lambda: self.states)[-1].time

    @property
    def position(self):
        return np.array(self.wait(lambda: self.states)[-1].position)

    @property
    def velocity(self):
        return np.array(self.wait(lambda: self.states)[-1].velocity)

    def positions_since(self, time):
        return np.array([position for stamp, position, _ in self.states if stamp >= time])

    def wait(self, condition):
        deadline = time.monotonic() + GIVE_UP
        while not (result := condition()):
            assert "tripped" not in self.diagnostics.get("plant", {}).get("summary", "")
            assert time.monotonic() < deadline, (self.faults, self.diagnostics)
            time.sleep(0.002)
        return result

    def run(self, seconds):
        """Of simulated time."""
        end = self.time + seconds
        self.wait(lambda: self.time >= end)

    def call(self, kind, name, request):
        """Asks again if a node that has just started loses its answer to discovery."""
        if name not in self._clients:  # one for each call would flood a newcomer's discovery
            self._clients[name] = self.node.create_client(kind, name)
        client = self._clients[name]

        def attempt():
            answered = threading.Event()
            future = client.call_async(request)
            future.add_done_callback(lambda _: answered.set())
            return answered.wait(5.0) and future.result()

        self.wait(client.service_is_ready)
        return self.wait(attempt)

    def trigger(self, name):
        return self.call(Trigger, name, Trigger.Request())

    def arm(self):
        self.wait(lambda: self.trigger("controller/arm").success or time.sleep(0.1))
        self.wait(lambda: self.mode in (Mode.ACTIVE, Mode.HOLDING))
        self.run(0.1)

    def set(self, node, values):
        parameters = [
            Parameter(name, value=value).to_parameter_msg() for name, value in values.items()
        ]
        request = SetParametersAtomically.Request(parameters=parameters)
        return self.call(
            SetParametersAtomically, f"{node}/set_parameters_atomically", request
        ).result

    def send(self, topic, message, kind=None):
        publisher = self.node.create_publisher(kind or type(message), topic, 1)
        self.wait(publisher.get_subscription_count)
        self.run(0.1)  # the reader may not know this writer yet
        publisher.publish(message)

    def go_to(self, target):
        goal = JointState(name=self.robot.joint_names, position=list(target))
        self.send("policy_server/joint_goal", goal)

    def restart(self, name):
        self.children[name].kill()
        self.children[name].wait()
        self.start(name)
