"""The controller in Python, as a user calls it."""

import os
import re
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from support.arms import ARMS, World, control_loop

from lqbr_control import ControlLoop, LqbrError
from lqbr_control.job import JobQueue
from lqbr_control.reference.trajectory import Waypoints

ARM, ROOT = ARMS["bundled"], Path(__file__).parents[2]


@pytest.fixture(scope="module")
def armed():
    world = World(ARM)
    world.start()
    return world


def test_the_manuals_examples_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    for code in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/control_loop.md").read_text(), re.S
    ):
        exec(code, names)
    np.testing.assert_allclose(names["data"].qpos, names["goal"], atol=0.02)
    assert (names["loop"].mode, names["loop"].faults) == ("disarmed", [])


def test_it_is_silent_until_armed_and_says_why_it_cannot_be():
    loop = control_loop(ARM)
    with pytest.raises(LqbrError, match="no fresh state"):
        loop.arm()
    assert [loop.step(tick / 1000, ARM.pose) for tick in range(20)] == [None] * 20
    with pytest.raises(LqbrError, match="not armed"):
        loop.go_to(ARM.pose)
    loop.arm()
    command = loop.step(0.02, ARM.pose)
    assert command.effort.shape == (7,)
    assert command.position is command.velocity is command.stiffness is command.damping is None


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda loop: loop.step(np.nan, ARM.pose), "finite number"),
        (lambda loop: loop.step(None, ARM.pose), "finite number"),
        (lambda loop: loop.set(None), "a dict of dotted keys"),
        (lambda loop: loop.step(9.0, [0, 1]), "one number for each of joint1"),
        (lambda loop: loop.step(9.0, ARM.pose, "fast"), "must be numbers"),
        (lambda loop: loop.go_to([np.nan] * 7), "at nan"),
        (lambda loop: loop.go_to_pose([3, 0, 0]), "cannot reach"),
        (lambda loop: loop.go_to_pose([0.3, 0, 0.3], frame="nose"), "No link is named 'nose'"),
        (lambda loop: loop.follow([1, 2], [ARM.pose]), "a row for each of its 2 times"),
        (lambda loop: loop.set({"goal.speed": 1, "cost.positon": 1}), "Did you mean"),
        (lambda loop: loop.set({"goal.speed": 1, "goal.frame": "link3"}), "cannot change live"),
        (lambda loop: loop.set({"goal.speed": 1, "estimator.position_noise": [1, 1]}), "for each"),
        (lambda loop: loop.run_policy(), "no saved policy"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(armed, call, cause):
    before = armed.loop.config
    with pytest.raises(LqbrError, match=cause):
        call(armed.loop)
    assert armed.run(0.05).speed < 0.01
    assert (armed.loop.mode, armed.loop.config, armed.faults) == ("active", before, "")


def test_a_goal_does_not_outlive_a_stop_however_brief():
    world = World(ARM)
    world.start()
    world.loop.go_to(world.q + 0.3)
    world.loop.emergency_stop()
    world.loop.reset_emergency_stop()
    world.run(0.012)
    world.loop.arm()
    assert world.run(0.5).travel < 0.002


def test_a_clock_that_sticks_is_a_fault_and_a_repeated_message_is_not():
    world = World(ARM, {"robot.adds_gravity": False, "goal.speed": 0.5})
    world.start()
    world.loop.go_to(world.q + 0.4)
    world.run(0.7)
    step, stamp = world.loop.step, world.plant.time
    commands = [step(stamp, world.q, world.plant.velocity).effort for _ in range(100)]
    assert not np.ptp(commands, axis=0).any()
    assert not world.faults
    world.loop.step = lambda _, *reading: step(stamp, *reading)
    assert world.run(1.0).travel < 0.1
    assert "the time stands still" in world.faults


def test_a_disarming_that_cannot_finish_is_told_of_and_can_be_cancelled():
    world = World(ARM, {"robot.friction": 0}, friction=0.0, damping=0.0, payload_mass=1.0)
    world.start(1.0)
    world.loop.disarm()
    assert world.run(12.0).travel < 0.05
    assert "still being held" in world.faults
    world.loop.arm()
    world.run(0.1)
    assert world.loop.mode == "active"


def test_plans_go_on_between_the_slices_of_a_large_or_unreachable_goal(armed):
    planner, jobs, ended = armed.loop.planning.planner, JobQueue(), []
    times = np.arange(1, 10_001) * 0.005
    points = np.tile(planner.goals.motion.at(planner.time)[0], (len(times), 1))
    for job in (
        planner.prepare(Waypoints(armed.loop.joint_names, times, points)),
        planner.go_to_pose([3, 0, 0], ()),
    ):
        slices = 0
        with pytest.raises((StopIteration, LqbrError)):
            while True:
                slices += next(job) is None
        assert slices > 100
    for _ in range(20):
        jobs.add(planner.go_to_pose([3, 0, 0], ()), ended.append)
    while jobs:
        jobs.work()
    assert sum("faster than" in str(refusal) for refusal in ended) == 12


def test_in_the_background_a_step_never_waits_for_the_planner():
    settings = {"robot.adds_gravity": True, "mpc.lifetime": 0.3, "goal.speed": 1.0}
    with ControlLoop.from_config("arm", settings, background=True) as loop:
        world, planner = World(ARM, loop=loop), loop.planning.process

        def run_until(done):
            while not done():
                world.run(0.005)
                time.sleep(0.005)

        run_until(lambda: loop.controller.plan)
        loop.arm()
        goal = world.q + 0.2
        loop.go_to(goal)
        with pytest.raises(LqbrError, match="cannot reach"):
            loop.go_to_pose([3, 0, 0])
        run_until(lambda: np.abs(world.q - goal).max() < 0.005)
        os.kill(planner.pid, signal.SIGSTOP)
        assert world.run(3.0).travel < 0.01  # these steps return, although nothing is read
        assert loop.mode == "holding"
        os.kill(planner.pid, signal.SIGCONT)
        run_until(lambda: loop.mode == "active")
        planner.kill()
        assert world.run(1.0).travel < 0.01
        with pytest.raises(LqbrError, match="has ended"):
            loop.go_to(goal)
    assert planner.poll() is not None
