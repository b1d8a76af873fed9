"""Each real node is killed and frozen while the arm moves, on a drive that holds and trips."""

import signal
import time
from pathlib import Path

import numpy as np
import pytest
from support.scenarios import FRANKA_TRIP_RATE, configured
from support.system import System

from lqbr_control.messages.recording import Recording
from lqbr_control.messages.report import Mode
from lqbr_control.ros.common import dds

pytestmark = pytest.mark.long


def arm_system(folder, values, **options):
    values = {"simulation.trip_rate": FRANKA_TRIP_RATE, "goal.speed": 0.5, **values}
    return System(*configured("arm", values), folder, **options)


def get_moving(system):
    """Return when every joint is at the top speed of a move, 0.5 rad/s.

    It may take several tries, since a goal sent just after a restart can go to the dead node.
    """

    def attempt():
        system.arm()
        behind = system.position[0] < system.config.simulation.start[0] + 0.1
        system.go_to(system.position + (0.4 if behind else -0.4))
        end = system.time + 1.5
        system.wait(lambda: np.abs(system.velocity).min() > 0.48 or system.time > end)
        return system.time <= end

    system.wait(attempt)


def travel(system, began):
    """How far any joint goes in the second from then, and how far in the last third of it."""
    system.wait(lambda: system.time > began + 1.0)
    path = system.positions_since(began)
    return np.abs(path - path[0]).max(), np.ptp(path[-len(path) // 3 :], axis=0).max()


def freeze_between_ticks(child):
    """A process that is stopped in the very act of publishing sends that one command when woken."""
    folder = Path(f"/proc/{child.pid}")
    while True:
        child.send_signal(signal.SIGSTOP)
        while (folder / "stat").read_text().rpartition(") ")[2][0] != "T":
            time.sleep(1e-4)
        if not (folder / "syscall").read_text().startswith("-1"):  # it was waiting in the kernel
            return
        child.send_signal(signal.SIGCONT)
        time.sleep(0.0103)


def lose(system, name, how):
    """Return how far the arm went, and how far at the end. A frozen node is woken on the way."""
    get_moving(system)
    system.takeovers.clear()
    child = system.children[name]
    freeze_between_ticks(child) if how == signal.SIGSTOP else child.kill()
    if name == "policy_server":
        system.wait(lambda: system.mode is Mode.HOLDING)
        began = system.last_commanded - system.config.mpc.lifetime - 1 / system.config.mpc.rate
    else:
        taken = system.wait(lambda: system.takeovers)[0].time
        system.wait(lambda: system.time > taken + 0.02)  # the last reports are in by then
        began = system.last_commanded
        takeover = taken - began
        print(f"{name} {how.name}: takeover after {takeover:.3f} s")
        assert 0 < takeover <= 0.02
        system.run(0.05)
        child.send_signal(signal.SIGCONT)  # it must not fight the watchdog
    return travel(system, began)


@pytest.mark.parametrize("adds_gravity", [False, True])
def test_the_arm_stops_and_stays_whichever_node_is_lost(tmp_path, adds_gravity):
    with arm_system(tmp_path, {"robot.adds_gravity": adds_gravity}, composed=False) as system:
        system.arm()
        for name in ("controller", "state_estimator", "policy_server"):
            for how in (signal.SIGSTOP, signal.SIGKILL):
                distance, drift = lose(system, name, how)
                print(f"{name} {how.name}: stopped within {distance:.3f} rad")
                assert distance < 0.1
                assert drift < 0.005
                system.restart(name)
                system.run(0.1)
                if name == "policy_server":
                    system.wait(lambda: system.mode is Mode.ACTIVE)  # unaided
                else:
                    get_moving(system)
        system.children["watchdog"].kill()
        system.wait(lambda: system.mode is Mode.FAULT)
        assert "watchdog is not running" in system.trigger("controller/arm").message
        assert travel(system, system.time + 0.2)[1] < 0.005
        assert "the watchdog was lost" in system.faults[-1]
        system.start("watchdog")
        system.arm()
        assert system.diagnostics["plant"]["summary"] == "simulating"  # it never tripped
    dump = Recording.load(min(tmp_path.glob("lqbr_control/fault-*-watchdog.npz")))
    assert "the controller fell silent" in dump.faults[0]
    assert len(dump.tracks["reports"]) > 500


def test_without_the_watchdog_a_killed_controller_lets_the_arm_go(tmp_path):
    with arm_system(tmp_path, {"watchdog.enabled": False}) as system:
        get_moving(system)
        system.children["control_loop"].kill()
        assert travel(system, system.time)[0] > 0.1


def test_shutdown_stops_the_arm_and_leaves_no_torque_standing(tmp_path):
    with arm_system(tmp_path, {"robot.adds_gravity": True}) as system:
        commands = []
        system.listen("effort_controller/commands", commands.append)
        get_moving(system)
        system.faults.clear()
        for _ in range(2):  # as under launch
            for name in ("policy_server", "control_loop", "watchdog"):
                system.children[name].send_signal(signal.SIGINT)
        assert travel(system, system.time)[0] < 0.1
        assert [system.children[name].wait() for name in ("control_loop", "watchdog")] == [0, 0]
        assert not commands[-1].any()
        assert not system.faults
        assert system.diagnostics["plant"]["summary"] == "simulating"


def test_the_watchdog_takes_over_beside_a_driver_with_the_stock_transport(tmp_path):
    stock = tmp_path / "stock.xml"
    stock.write_text('<dds xmlns="http://www.eprosima.com"><profiles/></dds>')
    with arm_system(tmp_path, {}, without=["plant"]) as system:
        system.start("plant", environment={dds.PROFILE_VARIABLES[0]: str(stock)})
        distance, drift = lose(system, "control_loop", signal.SIGKILL)
        assert "/dev/shm/" in Path(f"/proc/{system.children['plant'].pid}/maps").read_text()
        assert distance < 0.1
        assert drift < 0.005
