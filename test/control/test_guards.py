"""The state machine, against a drive that holds its last torque and trips on a step."""

import dataclasses

import numpy as np
import pytest
from support.robots import UR10
from support.scenarios import armed_arm, bundled, configured, moving_arm, trace

from lqbr_control.errors import ConfigError, PlanError
from lqbr_control.messages.plan import PlanFormat
from lqbr_control.messages.reading import JointReading
from lqbr_control.messages.report import Mode
from lqbr_control.tracking.watchdog import Watchdog
from lqbr_control.workflows.lockstep import Lockstep

either_drive = pytest.mark.parametrize("adds_gravity", [False, True])


def assert_stops_and_stays(loop, within=0.1):
    began = loop.plant.position
    path = trace(loop, 1.5, lambda loop: loop.plant.position)
    assert not loop.plant.tripped
    assert np.abs(path - began).max() < within
    assert np.abs(path[-500:] - path[-1]).max() < 0.005


def test_nothing_is_sent_until_armed_and_each_obstacle_is_named():
    loop = Lockstep(*configured("arm", {"robot.adds_gravity": None}), hardware=True)
    controller, loop.planning.enabled = loop.controller, False
    assert "robot.adds_gravity" in controller.arm(0.0)
    controller.retune(bundled("arm")[1])
    assert "no fresh state" in controller.arm(0.0)
    loop.run(0.1)
    assert "no valid plan" in controller.arm(loop.plant.time)
    loop.planning.enabled = True
    loop.run(0.1)
    assert "no fresh state" in controller.arm(loop.plant.time + 1)
    assert "no fresh state" in controller.arm(loop.plant.time - 1)  # a negative age
    with pytest.raises(ConfigError, match="not armed"):
        loop.planner.go_to(loop.plant.position)
    assert loop.plant.command is None
    assert controller.arm(loop.plant.time) is None


def test_a_slow_state_topic_is_refused():
    loop = Lockstep(*configured("arm", {"controller.rate": 30, "mpc.rate": 30}), hardware=True)
    loop.run(2.0)
    loop.controller.retune(bundled("arm")[1])
    assert "arrive at 30 Hz" in loop.controller.arm(loop.plant.time)


def test_a_driven_joint_without_an_effort_limit_asks_for_one():
    with pytest.raises(ConfigError, match=r"'pole' is driven but has no effort limit"):
        Lockstep(*configured("cartpole", {"robot.actuated": ["slider", "pole"]}))


@either_drive
def test_arming_holds_the_pose_and_goals_are_approached_slowly(adds_gravity):
    loop = armed_arm({"robot.adds_gravity": adds_gravity})
    start = np.array(loop.control.config.simulation.start)
    np.testing.assert_allclose(loop.plant.position, start, atol=0.003)
    loop.planner.go_to(start + 0.2)
    speeds = trace(loop, 0.7, lambda loop: loop.plant.velocity)
    loop.planner.go_to(start - 0.1)  # turning back while it moves
    speeds = np.vstack([speeds, trace(loop, 3.0, lambda loop: loop.plant.velocity)])
    assert 0.2 < np.abs(speeds).max() < 0.27
    np.testing.assert_allclose(loop.plant.position, start - 0.1, atol=0.005)
    assert not loop.judge.faults


@either_drive
def test_lost_plans_hold_the_arm_and_resume_unaided(adds_gravity):
    loop = moving_arm({"robot.adds_gravity": adds_gravity})
    loop.planning.enabled = False
    assert_stops_and_stays(loop)
    assert loop.controller.mode is Mode.HOLDING
    loop.planning.enabled = True
    assert np.abs(trace(loop, 2.0, lambda loop: loop.plant.velocity)).max() < 0.53
    np.testing.assert_allclose(loop.plant.position, loop.planner.goals.target, atol=0.005)
    assert [fault.split(": ")[1] for fault in loop.judge.faults] == ["the plan expired"]


@pytest.mark.parametrize(("fallback", "stays_up"), [("auto", True), ("hold", False)])
def test_a_balanced_pole_outlasts_an_emergency_stop_and_the_controller(fallback, stays_up):
    values = {"simulation.start": [0.05, 0.05], "safety.fallback": fallback}
    loop = Lockstep(*configured("cartpole", values))
    plant, watchdog = loop.plant, Watchdog(loop.plant.robot, loop.control.config)
    for tick in range(2000):
        watchdog.update(plant.time, plant.read(), plant.time)
        loop.step()
        watchdog.hear(loop.controller.report)
        if plan := loop.controller.plan:
            watchdog.hear_plan(plan)
        if tick == 300:
            loop.control.emergency_stop()
    assert (abs(plant.position[1]) < 0.05) == stays_up
    plant.data.qvel[1] += 0.1
    for _ in range(3000):  # the controller has died
        if watchdog.update(plant.time, plant.read(), plant.time):
            plant.command = watchdog.holder.report.command.copy()
        plant.step()
    assert (abs(plant.position[1]) < 0.05) == stays_up


def test_the_damping_fallback_carries_a_load_and_does_not_pull_back():
    push = {"simulation.push": [2.5, *[0] * 6], "simulation.push_times": [2.0, 2.5]}
    load = {"robot.payload_frame": "tool", "simulation.payload_mass": 1.5}
    moved = {}
    for fallback in ("hold", "damp"):
        loop = armed_arm(push | load | {"safety.fallback": fallback})
        loop.control.emergency_stop()
        before = loop.plant.position
        path = trace(loop, 4.0, lambda loop: loop.plant.position)
        moved[fallback] = np.abs(path[-1] - before)
        assert moved[fallback][1:].max() < 0.03
        assert np.ptp(path[-1000:], axis=0).max() < 0.002
    assert moved["damp"][0] > 2 * moved["hold"][0]


def test_a_balanced_pole_stays_up_without_plans():
    loop = Lockstep(*configured("cartpole", {"simulation.start": [0.1, 0.1]}))
    loop.run(0.5)
    loop.planning.enabled = False
    loop.run(5.0)
    assert loop.controller.mode is Mode.HOLDING
    np.testing.assert_allclose(loop.plant.position, 0, atol=0.01)


@either_drive
def test_an_emergency_stop_is_latched(adds_gravity):
    loop = moving_arm({"robot.adds_gravity": adds_gravity})
    loop.controller.emergency_stop()
    assert_stops_and_stays(loop, within=0.04)
    assert "latched" in loop.controller.arm(loop.plant.time)
    loop.controller.emergency_stopped = False
    assert loop.controller.arm(loop.plant.time) is None
    assert_stops_and_stays(loop, within=0.01)  # the old goal is forgotten
    assert loop.controller.mode is Mode.ACTIVE


@either_drive
def test_lost_state_brakes_by_dead_reckoning_and_needs_arming(adds_gravity):
    loop = moving_arm({"robot.adds_gravity": adds_gravity})
    read, robot = loop.plant.read, loop.plant.robot
    loop.plant.read = lambda: JointReading(robot.joint_names, np.full(7, np.nan), np.zeros(7))
    assert_stops_and_stays(loop)
    assert loop.controller.mode is Mode.RELEASING
    loop.plant.read = read
    assert_stops_and_stays(loop, within=0.01)
    assert loop.controller.mode is Mode.FAULT
    assert loop.controller.arm(loop.plant.time) is None


@pytest.mark.parametrize("jump", [-0.5, 30.0])
def test_a_time_jump_holds_the_arm_and_needs_arming(jump):
    loop = moving_arm()
    loop.plant.ticks += round(jump * 1000)
    assert_stops_and_stays(loop, within=0.04)
    assert loop.controller.mode is Mode.FAULT
    assert "time jumped" in loop.judge.faults[0]
    assert loop.controller.arm(loop.plant.time) is None


def test_a_simulation_starts_again_after_its_clock_is_reset():
    loop = Lockstep(*bundled("cartpole"))
    loop.run(3.0)
    loop.plant.ticks, loop.plant.command = 0, None
    loop.plant.data.qpos[:], loop.plant.data.qvel[:] = [0, np.pi], 0
    assert loop.run().settled


def test_a_joint_that_falls_behind_is_a_tracking_fault():
    loop = armed_arm({"controller.tracking_error": 0.05, "safety.outside_force": 1e4})
    loop.plant.model.dof_frictionloss[0] = 1e4
    loop.planner.go_to(loop.plant.position + 0.5)
    loop.run(2.0)
    assert loop.controller.mode is Mode.FAULT
    assert "tracking error of joint 'joint1'" in loop.judge.faults[0]


@either_drive
def test_disarming_stops_the_arm_before_it_lets_go(adds_gravity):
    loop = moving_arm({"robot.adds_gravity": adds_gravity})
    loop.controller.disarm(loop.plant.time)
    modes = trace(loop, 1.2, lambda loop: loop.controller.mode)
    assert list(dict.fromkeys(modes)) == [Mode.STOPPING, Mode.RELEASING, Mode.DISARMED]
    assert np.abs(loop.plant.velocity).max() < 0.001
    assert not loop.judge.faults
    assert not adds_gravity or not loop.plant.command.any()


def test_limits_are_guarded_whatever_the_plan_says():
    loop = armed_arm()
    upper = loop.plant.position + 0.3
    strict = {
        "limits.upper": upper.tolist(),
        "limits.velocity": 0.4,
        "controller.tracking_error": 9,
    }
    loop.controller.retune(configured("arm", strict)[1])  # the planner is not told
    loop.planner.go_to(upper + 0.4, 2.0)
    states = trace(loop, 2.5, lambda loop: [loop.plant.position, loop.plant.velocity])
    assert 0.39 < states[:, 1].max() < 0.44
    assert -0.01 < (states[:, 0] - upper).max() < 0.005


def test_retuning_while_moving_makes_no_step_in_torque():
    loop = moving_arm()
    changes = [{"cost.position": 3000}, {"mpc.horizon": 20}, {"mpc.dt": 0.02}, {"mpc.rate": 50}]
    for change in [*changes, {"limits.effort": 60}, {"estimator.disturbance_bandwidth": 30}]:
        loop.control.set(change)
        commands = trace(loop, 0.1, lambda loop: loop.plant.command)
        assert np.abs(np.diff(commands, axis=0)).max() <= 0.45 + 1e-9
    assert not loop.judge.faults


def test_states_that_arrive_in_a_bunch_share_one_step_of_effort():
    loop = armed_arm()
    controller, now = loop.controller, loop.plant.time
    before, pushed = controller.report.command.copy(), loop.estimator.estimate
    pushed.position += 0.1
    for k in range(4):
        pushed.time = now + k / 1000
        assert controller.update(pushed, now + k / 1e6)
    assert 0.44 < np.abs(controller.report.command - before).max() < 0.46


def test_messy_messages_give_the_same_torques_as_clean_ones():
    clean, messy = (
        armed_arm({"estimator.use_velocity": False}),
        armed_arm({"estimator.use_velocity": False}),
    )
    messy.control.set({"estimator.use_velocity": True})
    clean.control.set({"estimator.use_velocity": False})
    update = messy.estimator.update

    def reversed_with_a_gripper(time, names, positions, _):
        assert not update(time, ["finger"], [0.01], [0.0])
        return update(time, ["finger", *names[::-1]], [0.01, *positions[::-1]], [np.nan] * 8)

    messy.estimator.update = reversed_with_a_gripper
    for loop in (clean, messy):
        loop.planner.go_to(loop.plant.position + 0.2)
    commands = [trace(loop, 0.3, lambda loop: loop.plant.command) for loop in (clean, messy)]
    np.testing.assert_array_equal(*commands)


@pytest.mark.parametrize("absurd", [np.nan, np.inf, 1e300, 40.0])
def test_one_absurd_state_changes_next_to_nothing(absurd):
    loop = moving_arm()
    read, before = loop.plant.read, loop.plant.command.copy()
    loop.plant.read = lambda: JointReading(read().names, np.full(7, absurd), np.full(7, absurd))
    loop.step()
    loop.plant.read = read
    assert np.abs(trace(loop, 0.01, lambda loop: loop.plant.command) - before).max() < 0.5
    loop.run(1.5)
    assert not loop.judge.faults
    np.testing.assert_allclose(loop.plant.position, loop.planner.goals.target, atol=0.005)


def test_plans_that_are_over_or_from_before_a_fault_are_refused_and_late_ones_are_not():
    loop = moving_arm()
    controller, plan, now = loop.controller, loop.controller.plan, loop.controller.report.time
    assert not controller.receive(dataclasses.replace(plan, start=now - 2, expiry=now - 1))
    assert not controller.receive(dataclasses.replace(plan, start=now + 5, expiry=now + 6))
    assert not controller.receive(dataclasses.replace(plan, epoch=plan.epoch + 1))
    loop.planning.enabled = False
    on_time = trace(loop, 0.05, lambda loop: loop.plant.command)
    assert controller.receive(plan)  # 50 ms late, and read at its own stamp
    assert np.abs(trace(loop, 0.01, lambda loop: loop.plant.command) - on_time[-1]).max() < 0.5


def test_a_malformed_or_foreign_plan_is_named():
    loop, other = armed_arm(), Lockstep(*bundled("cartpole"))
    wire = PlanFormat(loop.plant.robot, loop.planner.structure)
    numbers = wire.pack(loop.controller.plan)
    np.testing.assert_array_equal(wire.unpack(numbers).blocks, loop.controller.plan.blocks)
    for broken in (numbers[:0], numbers[:-1], numbers[:40], np.append(numbers[:-1], np.nan)):
        with pytest.raises(PlanError, match=r"malformed|version"):
            wire.unpack(broken)
    with pytest.raises(PlanError, match="another robot"):
        PlanFormat(other.plant.robot, other.planner.structure).unpack(numbers)


def heavy_arm(values):
    """A UR10 stretched out level, where its inertia is greatest beside the effort rate limit."""
    robot = {"robot.urdf": str(UR10), "robot.rotor_inertia": 0, "goal.frame": ""}
    goal = {"goal.frame_position": [], "goal.frame_orientation": [], "simulation.start": 0.0}
    return configured("arm", robot | goal | values)


def test_a_heavy_arm_is_sent_no_faster_than_its_effort_rate_allows():
    assert Lockstep(*heavy_arm({"goal.position": -0.3})).run(3.0).settled


@pytest.mark.parametrize("speed", [0.5, 2.0, -6.0])
def test_the_hold_stops_a_heavy_arm_that_outruns_the_effort_rate_limit(speed):
    loop = Lockstep(*heavy_arm({}))
    loop.run(1.0)
    loop.plant.data.qvel[:] = speed
    loop.step()
    loop.controller.emergency_stop()
    speeds = np.abs(trace(loop, 4.0, lambda loop: loop.plant.velocity))
    assert speeds[-1000:].max() < 0.01


@pytest.mark.parametrize("speed", [0.3, 0.6])
def test_a_push_dies_out_although_the_effort_rate_limit_holds_the_policy_back(speed):
    loop = Lockstep(*heavy_arm({"safety.outside_force": 1e5}))  # or the push itself is a fault
    loop.run(1.0)
    loop.plant.data.qvel[:] = speed
    speeds = np.abs(trace(loop, 3.0, lambda loop: loop.plant.velocity))
    assert speeds.max() < 1.5 * speed
    assert speeds[-300:].max() < 0.01
    assert not loop.judge.faults
