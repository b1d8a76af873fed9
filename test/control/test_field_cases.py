"""Faults that users of similar software have met."""

import numpy as np
import pytest
from support.arms import ARMS, Arm, World, control_loop
from support.scenarios import armed_arm, configured, trace

from lqbr_control import ControlLoop, LqbrError
from lqbr_control.models.limits import Limits
from lqbr_control.workflows.lockstep import Lockstep

pytestmark = pytest.mark.long


def test_an_arm_armed_past_a_limit_stays_and_comes_back_slowly(third_party_robots):
    pose, rotors = (0, -0.3, 0, -0.1518, 0, 1.8, 0.7), (0.6, 0.6, 0.45, 0.45, 0.2, 0.2, 0.2)
    fr3 = Arm(third_party_robots / "franka_fr3.urdf", "fr3_link8", pose, pose, rotors)
    upper = np.where(np.arange(7) == 3, pose[3] - 0.002, 9.0)  # as if the encoder were off
    world = World(fr3, {"limits.upper": upper.tolist(), "goal.position": []})
    assert world.start(1.0).travel < 0.001
    world.loop.go_to(world.q)
    assert world.run(1.5).speed < 0.05
    assert world.q[3] < upper[3] + 5e-4
    assert not world.faults


def test_an_arm_parked_on_its_stops_does_not_jump():
    parked = [2.9, 2.0, -2.9, 2.6, 2.9, -2.1, 3.0]
    loop = Lockstep(*configured("arm", {"simulation.start": parked}), hardware=True)
    loop.run(0.05)
    loop.control.arm()
    assert np.abs(trace(loop, 1.0, lambda loop: loop.plant.velocity)).max() < 0.02
    loop.control.go_to(0.9 * np.array(parked))
    assert np.abs(trace(loop, 3.0, lambda loop: loop.plant.velocity)).max() < 0.27
    np.testing.assert_allclose(loop.plant.position, 0.9 * np.array(parked), atol=0.005)
    assert not loop.judge.faults


def test_a_weakened_arm_keeps_its_guards_unless_a_joint_is_named():
    arm, weak = ARMS["ur10"], {"robot.effort_limit": [100, 100, 100, 54, 54, 54]}
    world = World(arm, weak)
    robot = world.loop.robot
    assert not robot.unguarded.any()
    assert (world.loop.controller.limits.effort_rate <= 500).all()
    world.start()
    with pytest.raises(LqbrError, match=r"'shoulder_lift_joint'.*robot.swinging"):
        world.loop.go_to(arm.stretched)
    world.loop.go_to(world.q + [0.3, 0, 0, 0, 0, 0])  # noqa: RUF005
    assert world.run(2.5).speed < 0.27

    named = control_loop(arm, weak | {"robot.swinging": ["shoulder_lift_joint"]})
    assert named.robot.unguarded.tolist() == [False, True, False, False, False, False]
    rates = Limits.of(named.robot, named.config.limits).effort_rate
    assert rates.tolist() == [500, 10_000, 500, 450, 450, 450]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"cost.position": 5e5}, {"controller.rate": 50}),
        ({"controller.rate": 60}, {"cost.position": 5e5}),
        ({}, {"controller.rate": 50}),  # this chatters only in a loop without delay
    ],
)
def test_a_change_that_would_shake_the_arm_is_refused_in_either_order(first, second):
    loop = armed_arm({"simulation.trip_rate": 0})  # slow commands come in large steps
    loop.control.set(first)
    before = loop.control.config
    with pytest.raises(LqbrError, match="fails in simulation"):
        loop.control.set(second | {"limits.velocity": 1.0})
    assert loop.control.config is loop.planner.settings is before
    assert loop.controller.limits.velocity.min() > 2
    loop.control.go_to(loop.plant.position + 0.1)
    assert np.abs(trace(loop, 1.5, lambda loop: loop.plant.velocity)).max() < 0.3
    assert not loop.judge.faults


def test_an_estimator_setting_that_would_shake_the_arm_is_refused():
    with pytest.raises(LqbrError, match="fails in simulation"):
        armed_arm({"robot.delay": 0.008}).control.set({"estimator.disturbance_bandwidth": 500})


@pytest.mark.parametrize("rate", [5, 10])
def test_a_starved_planner_sends_no_bad_plan(rate):
    starved = {"mpc.horizon": 100, "mpc.lifetime": 0.5, "mpc.iterations": 1, "mpc.rate": rate}
    loop = Lockstep(*configured("arm", starved), hardware=True)
    loop.run(0.5)
    loop.control.arm()
    loop.run(0.5)
    goal = loop.plant.position + 0.5
    loop.control.go_to(goal)
    assert np.abs(trace(loop, 4.5, lambda loop: loop.plant.velocity)).max() < 0.27
    np.testing.assert_allclose(loop.plant.position, goal, atol=0.005)


def test_a_plan_that_is_worse_than_holding_gives_way_to_holding():
    loop = armed_arm()
    solver = loop.planner.solver
    guess, shift = solver._solve_guess, solver.optimizer.shift

    def ruin(_=None):
        solver.optimizer.gains[:], solver.optimizer.efforts[:] = 0.0, 30.0

    def ruined_guess(start, *_):
        ruin()
        return solver.optimizer.solve(start, 0)

    loop.control.set({"mpc.iterations": 1})
    solver.optimizer.shift, solver._solve_guess = ruin, ruined_guess
    assert np.abs(trace(loop, 0.5, lambda loop: loop.plant.velocity)).max() < 0.02
    solver.optimizer.shift, solver._solve_guess = shift, guess
    assert not loop.judge.faults


def test_a_spline_that_passes_a_limit_between_its_points_is_refused():
    loop = armed_arm()
    near, rest = loop.plant.position, np.zeros(7)
    near[0] = loop.plant.robot.upper[0] - 0.01
    with pytest.raises(LqbrError, match=r"spline puts joint 'joint1' at 3\.33"):
        loop.control.follow([5.0, 8.0], [near, near], [np.eye(7)[0], rest])


def test_the_same_goal_again_and_again_is_as_if_sent_once():
    loop = armed_arm()
    goal = loop.plant.position + 0.2
    for _ in range(100):
        loop.control.go_to(goal)
        loop.run(0.02)
    np.testing.assert_allclose(loop.plant.position, goal, atol=0.005)


@pytest.mark.parametrize("compensated", [False, True])
def test_a_declared_payload_is_carried_once_whoever_compensates_it(compensated):
    values = {"robot.adds_gravity": True, "robot.payload_frame": "tool", "robot.payload_mass": 5.0}
    values |= {"simulation.adds_payload": compensated, "simulation.trip_rate": 1000}
    loop = Lockstep(*configured("arm", values), hardware=True)
    loop.run(0.05)
    loop.control.arm()
    tool = trace(
        loop, 1.5, lambda loop: loop.plant.robot.frame_pose("tool", loop.plant.position)[0]
    )
    assert (tool[:, 2] - tool[0, 2]).max() < 0.003  # it is not lifted
    assert np.abs(tool - tool[0]).max() < (0.001 if compensated else 0.03)
    assert np.abs(loop.control.estimates["disturbance"]).max() < 0.5
    assert not loop.judge.faults


def test_a_guess_of_rotors_that_are_not_there_is_named_and_calmed():
    arm = ARMS["bundled"]
    world = World(arm, {"robot.rotor_inertia": None}, rotor_inertia=0.0)
    world.start()
    if world.loop.mode == "active":
        world.loop.go_to(world.q + 0.2)
    assert world.run(2.0).travel < 0.1
    assert "robot.rotor_inertia is too high" in world.faults
    assert world.run(0.5).speed < 0.05


def test_wrong_rotors_are_identified():
    truth = [0.8, 0.8, 0.6, 0.6, 0.3, 0.3, 0.2]
    values = {"simulation.rotor_inertia": truth, "uncertain.rotor_inertia": [0, 2]}
    loop = Lockstep(*configured("arm", values))
    assert loop.run(2.5).settled
    np.testing.assert_allclose(loop.control.estimates["rotor_inertia"], truth, rtol=0.05)


@pytest.mark.parametrize("sends_velocity", [False, True])
def test_coarse_encoders_raise_no_alarm(sends_velocity):
    coarse = {"resolution": 1.5e-3, "position_noise": 0.0, "sends_velocity": sends_velocity}
    world = World(ARMS["bundled"], {"estimator.position_noise": 4.4e-4}, payload_mass=2.0, **coarse)
    world.start()
    goal = world.q + 0.2
    world.loop.go_to(goal)
    world.run(2.5)
    assert np.abs(world.q - goal).max() < 0.005
    assert not world.faults


def test_quiet_encoders_that_freeze_at_rest_are_not_pushed_far():
    quiet = {"resolution": 1e-5, "position_noise": 0.0, "velocity_noise": 0.0}
    world = World(ARMS["bundled"], sensor_fault="frozen", sends_velocity=False, **quiet)
    world.start()
    world.loop.go_to(world.q + 0.3)
    assert world.run(3.0).tool_speed < 0.5
    assert "does not move" in world.faults


def test_a_saved_policy_is_not_retuned_while_it_runs(released):
    settings = {"policy.file": released / "cartpole_linear.json"}
    loop = ControlLoop.from_config(released / "cartpole.yaml", settings)
    loop.step(0.0, [0, 0], [0, 0])
    loop.arm()
    loop.run_policy()
    with pytest.raises(LqbrError, match="disarm first"):
        loop.set({"controller.rate": 20})
