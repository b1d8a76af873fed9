"""A new kind of drive is one class: the controller and the simulator need no change for it."""

import numpy as np
import pytest
from support.scenarios import armed_arm, configured, trace

from lqbr_control import ConfigError, ControlLoop
from lqbr_control.drives.catalog import DRIVES
from lqbr_control.drives.drive import Drive


class SoftPositionDrive(Drive):
    """Pulls each joint toward its command, so a command of zero would throw the arm."""

    interface = "position"
    STIFFNESS, DAMPING = 40.0, 1.0

    def effort(self, command, position, velocity):
        return self.STIFFNESS * (command - position) - self.DAMPING * velocity

    def command(self, effort, position, velocity):
        return position + (effort + self.DAMPING * velocity) / self.STIFFNESS


def test_an_arm_is_armed_moved_and_let_go_through_a_drive_that_is_added_in_one_place(monkeypatch):
    monkeypatch.setitem(DRIVES, "soft", SoftPositionDrive)
    loop = armed_arm({"drive.mode": "soft", "robot.adds_gravity": True, "goal.speed": 0.5})
    start = np.array(loop.control.config.simulation.start)
    np.testing.assert_allclose(loop.plant.position, start, atol=1e-3)

    loop.control.go_to(start + 0.3)
    assert np.abs(trace(loop, 1.5, lambda loop: loop.plant.velocity)).max() < 0.55
    command = loop.control.step(loop.plant.time, loop.plant.position, loop.plant.velocity)
    assert command.effort is None
    np.testing.assert_allclose(command.position, start + 0.3, atol=0.02)

    loop.control.disarm()
    loop.run(2.0)
    assert (loop.control.mode, loop.judge.faults) == ("disarmed", [])
    np.testing.assert_allclose(loop.plant.position, start + 0.3, atol=0.01)


def test_an_unknown_drive_is_refused_by_name():
    with pytest.raises(ConfigError, match=r"drive\.mode takes one of effort, not 'torque'"):
        ControlLoop(*configured("pendulum", {"drive.mode": "torque"}))
