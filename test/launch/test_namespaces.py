import numpy as np
from support.scenarios import configured
from support.system import System

from lqbr_control.messages.report import Mode
from lqbr_control.ros.launching import supervisor


def test_two_robots_in_one_domain_do_not_interfere(tmp_path, monkeypatch):
    environment = supervisor.private_environment()
    monkeypatch.setattr(supervisor, "private_environment", lambda: environment)
    robot, config = configured(
        "pendulum", {"controller.rate": 200, "mpc.rate": 50, "mpc.lifetime": 1.0}
    )
    (tmp_path / "other").mkdir()
    with System(robot, config, tmp_path) as one, System(robot, config, tmp_path / "other") as other:
        one.arm()
        assert other.wait(lambda: other.mode is Mode.DISARMED)
        other.arm()
        held, target = other.position, one.position - 0.2
        assert one.set("controller", {"limits.effort_rate": 500.0}).successful
        one.go_to(target)
        one.wait(lambda: np.abs(one.position - target).max() < 0.02)
        assert one.trigger("controller/emergency_stop").success
        one.wait(lambda: one.faults)
        other.run(0.5)
        assert other.mode is Mode.ACTIVE
        assert not other.faults
        np.testing.assert_allclose(other.position, held, atol=0.005)
