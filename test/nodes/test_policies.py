"""Adaptation and the stationary policies, through the real nodes."""

import numpy as np
import pytest
from support.scenarios import configured
from support.system import System

from lqbr_control.cli.main import main

pytestmark = pytest.mark.long

LINEAR = {"policy.structure": "linear", "mpc.rate": 50, "mpc.horizon": 25, "mpc.iterations": 1}


@pytest.mark.parametrize(("policy", "composed"), [({}, False), (LINEAR, True)])
def test_the_arm_weighs_a_payload_and_reaches_its_goal(tmp_path, policy, composed):
    values = {"mpc.models": 1, "mpc.lifetime": 0.24, "goal.speed": 1.0, **policy}
    values |= {"simulation.payload_times": [], "simulation.delay": [], "uncertain.delay": []}
    with System(*configured("arm_payload", values), tmp_path, composed=composed) as system:
        system.arm()
        system.run(0.5)
        goal = np.array(system.config.simulation.start) + 0.3
        system.go_to(goal)
        system.run(2.5)
        np.testing.assert_allclose(system.position, goal, atol=0.005)
        mass = float(system.diagnostics["policy_server"]["payload_mass"])
        assert mass == pytest.approx(3.0, rel=0.05)
        assert system.trigger("policy_server/reset_estimates").success


def test_a_saved_policy_runs_with_no_server(tmp_path):
    assert main(["design", "cartpole", "-o", str(tmp_path / "policy.json")]) == 0
    values = {"policy.file": str(tmp_path / "policy.json"), "simulation.start": [0.3, 0.0]}
    with System(*configured("cartpole", values), tmp_path) as system:
        assert "policy_server" not in system.children
        system.arm()
        assert system.trigger("controller/run_policy").success
        system.run(4.0)
        np.testing.assert_allclose(system.position, 0, atol=0.005)
