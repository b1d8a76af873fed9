"""The executables. Each brings its nodes up to active, spins, and stops the robot safely."""

import argparse
import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from lqbr_control.errors import LqbrError
from lqbr_control.ros.common.dds import check_confinement, our_profile
from lqbr_control.ros.common.requirements import require_rclpy

if TYPE_CHECKING:
    from lqbr_control.ros.common.node import LqbrNode

WIND_DOWN_TIME = 4.0  # s, because launch escalates to SIGTERM after 5
WIND_DOWN_STEP = 0.02  # s


def main(executable: str, argv: Sequence[str] | None = None) -> int:
    """Exit 0 after a clean stop, 1 on an unexpected failure, and 2 on bad input."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads would spin beside ours.
    # rclpy's own handlers shut the context down, and then no last command can be sent.
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    logging.basicConfig(format=f"[{executable}] %(message)s")
    logging.getLogger("lqbr_control").setLevel(logging.INFO)
    arguments, ros_arguments = _parser(executable).parse_known_args(argv)
    try:
        require_rclpy()
        return _run(executable, arguments, ros_arguments, lambda: bool(signals))
    except LqbrError as error:
        print(f"{executable}: {error}", file=sys.stderr)
        return 2


def _parser(executable: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=executable, add_help=False, allow_abbrev=False)
    parser.add_argument("--help", action="help")
    # We read the file ourselves, because rcl refuses [10, 0.5] and forgets where the file was.
    parser.add_argument(
        "--params-file", action="append", default=[], metavar="CONFIG", help="a configuration file"
    )
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="override a setting"
    )
    parser.add_argument("--simulated", action="store_true", help="use the plant node's topics only")
    parser.add_argument("--managed", action="store_true", help="wait for lifecycle requests")
    if executable == "plant":
        parser.add_argument("--simulator", choices=["mujoco", "gazebo"], default="mujoco")
        parser.add_argument("--view", action="store_true", help="open a 3D window")
        parser.add_argument(
            "--report",
            action="store_true",
            help="print the status as JSON, and end after simulation.duration",
        )
    return parser


def _run(
    executable: str,
    arguments: argparse.Namespace,
    ros_arguments: list[str],
    stopping: Callable[[], bool],
) -> int:
    import rclpy
    from rclpy.experimental import EventsExecutor
    from rclpy.signals import SignalHandlerOptions
    from rclpy.utilities import get_rmw_implementation_identifier

    from lqbr_control.config.files import parse_overrides, read_values

    values: dict[str, Any] = {}
    for path in arguments.params_file:
        values |= read_values(path)
    values |= parse_overrides(arguments.set)
    ours = _clock_arguments(executable, arguments) + _simulation_arguments(arguments)
    ros_arguments = [executable, "--ros-args", *ours, "--", *ros_arguments]
    check_confinement(get_rmw_implementation_identifier(), os.environ, arguments.simulated)
    with our_profile():
        rclpy.init(args=ros_arguments, signal_handler_options=SignalHandlerOptions.NO)
        nodes = _nodes(executable, arguments, values)
    first_node = nodes[0]
    executor = EventsExecutor()
    never: rclpy.Future = rclpy.Future()

    def spin_until(done: Callable[[], bool], step: float = 0.1) -> None:
        while not done():  # Without a timeout, this executor would not notice a signal.
            executor.spin_until_future_complete(never, timeout_sec=step)

    try:
        for node in nodes:
            executor.add_node(node)
        if not all(node.has_robot for node in nodes):
            first_node.get_logger().info("Waiting for the robot_description topic.")
        spin_until(lambda: stopping() or all(node.has_robot for node in nodes))
        if not (arguments.managed or stopping()) and not _bring_up(nodes):
            return 2 if any(node.failure for node in nodes) else 1
        spin_until(lambda: stopping() or all(node.active for node in nodes))
        gc.freeze()  # A full collection of all that was imported would take tens of ticks.
        if executable == "plant":
            first_node.run(executor, stopping)  # type: ignore[attr-defined]
            return 0
        if executable != "policy_server":
            _claim_real_time(first_node, is_watchdog=executable == "watchdog")
        spin_until(stopping)
        deadline = time.monotonic() + (0.0 if arguments.simulated else WIND_DOWN_TIME)
        # A separate estimator cannot tell when the controller has finished with it.
        waits_for_deadline = executable == "state_estimator"

        def wound_down() -> bool:
            busy = [node for node in nodes if node.active and not node.wind_down()]
            return time.monotonic() > deadline or not (busy or waits_for_deadline)

        spin_until(wound_down, WIND_DOWN_STEP)
        # One more step lets the last report out.
        executor.spin_until_future_complete(never, timeout_sec=WIND_DOWN_STEP)
        return 0
    finally:
        for node in nodes:
            node.stop()
        executor.shutdown()
        for node in nodes:
            node.destroy_node()
        rclpy.shutdown()


def _clock_arguments(executable: str, arguments: argparse.Namespace) -> list[str]:
    """Return the ROS arguments that choose the nodes' clock."""
    from lqbr_control.config.files import uses_sim_time
    from lqbr_control.ros.launching.processes import SIMULATED_CLOCK

    if arguments.simulated and executable != "plant":
        return ["-p", "use_sim_time:=true", "-r", f"/clock:={SIMULATED_CLOCK}"]
    if any(map(uses_sim_time, arguments.params_file)):
        return ["-p", "use_sim_time:=true"]
    return []


def _simulation_arguments(arguments: argparse.Namespace) -> list[str]:
    """Return rules that no later one can lead onto a real driver's topics: the first match wins."""
    from lqbr_control.ros.launching.processes import SIMULATED_CLOCK, SIMULATED_DRIVE

    if not arguments.simulated:
        return []
    drive = [SIMULATED_DRIVE[f"drive.{name}_topic"] for name in ("state", "command")]
    return [word for topic in (*drive, SIMULATED_CLOCK) for word in ("-r", f"{topic}:={topic}")]


def _claim_real_time(node: "LqbrNode", is_watchdog: bool) -> None:
    from lqbr_control.ros.realtime import scheduling

    settings = node.config.realtime
    if is_watchdog:
        # It gives way to the control loop, and is not pinned to the cores that the loop may block.
        priority = settings.priority - 1 if settings.priority > 1 else settings.priority
        settings = replace(settings, priority=priority, cpus=())
    if refusal := scheduling.claim(settings):
        node.get_logger().warning(refusal)


def _bring_up(nodes: "list[LqbrNode]") -> bool:
    """Configure all the nodes and then activate them, stopping at the first that fails."""
    from rclpy.lifecycle import TransitionCallbackReturn

    steps = [node.trigger_configure for node in nodes] + [node.trigger_activate for node in nodes]
    return all(step() == TransitionCallbackReturn.SUCCESS for step in steps)


def _nodes(executable: str, arguments: argparse.Namespace, values: dict) -> "list[LqbrNode]":
    """Make an executable's nodes. The imports are lazy, so the control loop loads no solver."""
    common = values, arguments.simulated
    if executable == "policy_server":
        from lqbr_control.ros.planning.policy_server import PolicyServerNode

        return [PolicyServerNode(*common)]
    if executable == "plant":
        from lqbr_control.ros.plant import PlantNode

        options = {name: getattr(arguments, name) for name in ("simulator", "view", "report")}
        return [PlantNode(*common, **options)]
    if executable == "watchdog":
        from lqbr_control.ros.realtime.watchdog import WatchdogNode

        return [WatchdogNode(*common)]
    from lqbr_control.ros.realtime.controller import ControllerNode
    from lqbr_control.ros.realtime.state_estimator import StateEstimatorNode

    if executable == "state_estimator":
        return [StateEstimatorNode(*common)]
    controller = ControllerNode(*common)
    if executable == "controller":
        return [controller]
    return [controller, StateEstimatorNode(*common, controller=controller)]


policy_server = partial(main, "policy_server")
control_loop = partial(main, "control_loop")
controller = partial(main, "controller")
state_estimator = partial(main, "state_estimator")
watchdog = partial(main, "watchdog")
plant = partial(main, "plant")

if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
