"""What the controller and the watchdog do alike: send commands, and report and outlast faults."""

import threading
import time
from collections.abc import Callable

from std_msgs.msg import String

from lqbr_control.config.locations import state_file
from lqbr_control.errors import LqbrError
from lqbr_control.messages.recording import Recording
from lqbr_control.messages.report import COMMANDING, Mode
from lqbr_control.messages.tracks import TrackBuffer
from lqbr_control.ros.common import topics
from lqbr_control.ros.common.node import LqbrNode
from lqbr_control.ros.realtime.drive_output import command_sender
from lqbr_control.ros.realtime.forward_controller import ControllerManager
from lqbr_control.tracking.controller import Controller
from lqbr_control.tracking.watchdog import StallGuard

SUPERVISION_PERIOD = 0.01  # s
DUMP_ROWS = 5000  # the reports before a fault that are saved
DUMPS_KEPT = 50
DUMP_DELAY = 0.1  # s, so that saving does not compete with stopping the robot


class Commander:
    """Connects a `Controller` to the driver, the controller manager and the fault log.

    `responsible` says whether it is this node's part, just now, to watch the forward controller.
    """

    def __init__(
        self,
        node: LqbrNode,
        controller: Controller,
        report_topic: str,
        responsible: Callable[[], bool],
    ) -> None:
        self._node, self._controller, self._report = node, controller, controller.report
        self._send = command_sender(node)
        self.reports = node.speak(report_topic, topics.LATEST)
        self._faults = node.speak(topics.FAULTS, topics.HISTORY, String)
        self.manager = ControllerManager(node, responsible, self._silenced)
        self.recent = TrackBuffer(self._report.layout, DUMP_ROWS)
        self.last_fault = ""
        self._released, self._stall = False, StallGuard()
        node.every(SUPERVISION_PERIOD, self._supervise)
        # Once states have stopped, this timer keeps the commands coming at the full rate.
        self._blind_timer = node.every(controller.clock.period, self._supervise)
        self._blind_timer.cancel()

    def stalled(self, wall_time: float) -> bool:
        """Whether this process has only just woken, and must not act on what it believes."""
        self._controller.clock.wall_time = wall_time  # every tick begins by asking this
        return self._stall.stalled(wall_time, self._controller.max_silence)

    def publish(self) -> None:
        """Send the controller's new report; the command goes first."""
        report, mode = self._report, self._controller.mode
        if mode in COMMANDING:
            self._send(report.time, report.command)
        self.reports.publish(topics.encode(report.numbers))
        self.recent.add(report.numbers)
        if (mode is Mode.RELEASING) != self._released:
            self._released = not self._released
            if self._released and self._node.config.drive.stop_controller and self._node.executor:
                self._node.executor.create_task(self.manager.hand_over)

    def wind_down(self) -> bool:
        """Begin to disarm, and return whether the robot has been let go."""
        self._controller.disarm(self._node.now())
        return self._controller.mode not in COMMANDING and not self.manager.switching

    def _silenced(self, reason: str) -> bool:
        """Fall silent, and return whether this node had been commanding."""
        was_commanding = self._controller.mode in COMMANDING
        if self._controller.driven:
            self._controller.fall_silent(reason)
            self.publish()  # This tells the other of the two nodes that no command stands.
        return was_commanding

    def _supervise(self) -> None:
        controller = self._controller
        if not self.stalled(time.monotonic()) and controller.supervise(self._node.now()):
            self.publish()
        has_states = controller.clock.is_fresh(self._node.now())
        needs_timer = controller.mode is Mode.RELEASING and not has_states
        if needs_timer and self._blind_timer.is_canceled():
            self._blind_timer.reset()
        elif not needs_timer and not self._blind_timer.is_canceled():
            self._blind_timer.cancel()
        if controller.faults:
            self._announce(list(map(str, controller.faults)))
            controller.faults.clear()

    def _announce(self, faults: list[str]) -> None:
        node, self.last_fault = self._node, faults[-1]
        for fault in faults:
            node.get_logger().error(f"Fault at {fault}. Now {self._controller.mode!s}.")
            self._faults.publish(String(data=fault))
        recording = Recording(
            node.config, node.robot.source, faults, {"reports": self.recent.track()}
        )
        threading.Timer(DUMP_DELAY, self._dump, [recording]).start()  # the disk may be slow

    def _dump(self, recording: Recording) -> None:
        log, path = self._node.get_logger(), state_file("fault", f"-{self._node.role}.npz")
        try:
            recording.save(path)
            for old in sorted(path.parent.glob("fault-*.npz"))[:-DUMPS_KEPT]:
                old.unlink(missing_ok=True)
            log.info(f"The seconds before the fault are in {path}.")
        except (LqbrError, OSError) as error:
            log.error(f"Cannot save the seconds before the fault: {error}")
