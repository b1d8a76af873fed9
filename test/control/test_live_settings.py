"""Every live setting changes what the control objects do, and compiles nothing."""

import contextlib
import functools
import logging

import numpy as np
import pytest
from support.scenarios import armed_arm, configured

from lqbr_control.config.schema import DECLARED, changed
from lqbr_control.errors import LqbrError
from lqbr_control.tracking.watchdog import Watchdog
from lqbr_control.workflows.lockstep import Lockstep

pytestmark = pytest.mark.long

# One joint keeps each run short. It has a frame, an obstacle, noise and a wrong, uncertain model.
BASE = {
    "robot": {"effort_limit": 8, "swinging": []},
    "goal": {"position": 0.3, "frame": "tip"},
    "mpc": {"horizon": 20, "dt": 0.02, "rate": 200, "models": 2},
    "constraints.spheres": [0.15, 0, 1.18, 0.05],
    "uncertain.damping": [0, 0.3],
    "simulation": {"start": 0.1, "damping": 0.2, "position_noise": 1e-4, "velocity_noise": 1e-3},
}
STATIONARY = {"policy.structure": "linear", "constraints.spheres": []}
TASK = {"tasks.hand.frame": "tip"}
LEANING = [0.5 * np.sin(-0.2), 0, 0.7 + 0.5 * np.cos(-0.2)]
PUSHED = {"simulation.push": 3.0, "simulation.push_times": [0.1]}
# Each is a new value, and the further settings under which it matters.
CHANGES = {
    "goal.position": -0.2,
    "goal.frame_position": LEANING,
    "goal.speed": 1.0,
    "tasks.hand.position": (LEANING, TASK),
    "tasks.hand.position_weight": (10, TASK),
    "tasks.hand.orientation_weight": (100, TASK),
    "cost.position": 300,
    "cost.velocity": 0.5,
    "cost.effort": 1,
    "cost.frame_position": 10,
    "cost.frame_orientation": 100,
    "cost.limit": (1, {"limits.upper": 0.301, "constraints.spheres": []}),
    "cost.end": "stage",
    "cost.end_scale": 0.1,
    "policy.position_spread": (0.5, STATIONARY),
    "policy.velocity_spread": (3.0, STATIONARY),
    "mpc.horizon": 10,
    "mpc.dt": 0.01,
    "mpc.rate": 100,
    "mpc.iterations": 1,
    "mpc.time_budget": 0.0,
    "mpc.lifetime": 0.03,
    "constraints.weight": 1e3,
    "constraints.multiplier_step": 0.0,
    "adaptation.method": "bank",
    "adaptation.frozen": True,
    "adaptation.window": 0.1,
    "adaptation.memory": 0.1,
    "adaptation.model_error": 0.5,
    "adaptation.spread": 0.0,
    "limits.effort": 0.3,
    "limits.effort_rate": 1,
    "limits.velocity": 0.05,
    "limits.lower": 0.25,
    "limits.upper": 0.15,
    "limits.damping": (0.01, {"drive.mode": "impedance"}),
    "controller.rate": 500,
    "controller.state_timeout": 0.005,
    "controller.tracking_error": 0.001,
    "controller.hold_bandwidth": (40, {"mpc.lifetime": 0.03}),
    "safety.outside_force": (1e3, PUSHED),
    "safety.unknown_payload": (0.0, PUSHED),
    "safety.unknown_friction": (3.0, PUSHED),
    "safety.mass_error": (5.0, PUSHED),
    "safety.following_error": (1e-6, PUSHED | {"drive.mode": "position"}),
    "estimator.use_velocity": False,
    "estimator.filter_positions": False,
    "estimator.position_noise": 0.01,
    "estimator.velocity_noise": 1.0,
    "estimator.acceleration_noise": 50,
    "estimator.disturbance_bandwidth": 0,
}
# These have tests of their own, below, in test_drives.py and in test/mpc/test_tasks.py.
BELOW = {"goal.frame_orientation", "tasks.hand.orientation", "watchdog.timeout", "limits.stiffness"}


def flat(values):
    sections = {key: value for key, value in values.items() if isinstance(value, dict)}
    dotted = {
        f"{name}.{key}": value for name, keys in sections.items() for key, value in keys.items()
    }
    return dotted | {key: value for key, value in values.items() if key not in sections}


def behaviour(further, change):
    """Retune, send a goal, and lose first some states and then some plans."""
    loop, commands = Lockstep(*configured("pendulum", flat(BASE) | further)), []
    plan, read = loop.planner.plan, loop.plant.read
    if "mpc.time_budget" in change:  # the lockstep loop itself sets no budget, to be repeatable
        loop.planner.plan = lambda report: plan(report, loop.control.config.mpc.time_budget)
    loop.run(0.05)
    loop.control.set(change)
    for tick in range(600):
        if tick == 350:
            with contextlib.suppress(LqbrError):
                loop.planner.go_to(loop.plant.position - 0.02)
        loop.plant.read = (lambda: None) if 450 <= tick < 460 else read
        loop.planning.enabled = tick < 520
        loop.step()
        commands.append(loop.plant.command.copy())
    return np.array(commands)


@functools.cache
def usual():
    return behaviour({}, {})


def test_no_live_setting_is_left_out():
    keys = [key for section in DECLARED.values() for key in section if key.about.live]
    assert set(CHANGES) | BELOW == {key.name.replace(".NAME.", ".hand.") for key in keys}


@pytest.mark.parametrize("key", CHANGES)
def test_a_live_setting_has_an_effect(key, caplog):
    value, further = CHANGES[key] if isinstance(CHANGES[key], tuple) else (CHANGES[key], {})
    before = behaviour(further, {}) if further else usual()
    caplog.clear()
    with caplog.at_level(logging.INFO, "lqbr_control.compile"):
        after = behaviour(further, {key: value})
    assert np.abs(after - before).max() > 1e-7
    assert not caplog.records


def test_a_new_goal_orientation_turns_the_tool():
    loop = armed_arm({"goal.speed": 2.0})
    loop.control.set({"goal.frame_orientation": [0, 0.5**0.5, 0, 0.5**0.5]})  # pointing along x
    loop.run(2.5)
    rotation = loop.plant.robot.frame_pose("tool", loop.plant.position)[1]
    np.testing.assert_allclose(rotation[:, 2], [1, 0, 0], atol=0.01)


@pytest.mark.parametrize("timeout", [0.015, 0.04])
def test_the_watchdog_takes_over_after_its_timeout_with_the_last_command(timeout):
    loop = armed_arm()
    plant, report = loop.plant, loop.controller.report
    watchdog = Watchdog(plant.robot, loop.control.config)
    watchdog.retune(changed(loop.control.config, {"watchdog.timeout": timeout}))
    for _ in range(100):
        assert not watchdog.update(plant.time, plant.read(), plant.time)
        loop.step()
        watchdog.hear(report)
    while not watchdog.update(plant.time, plant.read(), plant.time):
        plant.step()
    assert plant.time - report.time == pytest.approx(timeout)
    np.testing.assert_array_equal(watchdog.holder.report.command, report.command)
