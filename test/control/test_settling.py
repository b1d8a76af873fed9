import json

import numpy as np
import pytest
from support.robots import XARM7
from support.scenarios import bundled, configured, trace

from lqbr_control.cli.main import main
from lqbr_control.simulation.mujoco_plant import MujocoPlant, build_spec
from lqbr_control.simulation.viewer import add_shapes
from lqbr_control.workflows.lockstep import Lockstep

pytestmark = pytest.mark.long


def simulate(capsys, *arguments):
    assert main(["simulate", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("name", ["pendulum", "cartpole", "acrobot", "furuta", "arm"])
def test_every_bundled_robot_settles_within_its_limits(name, capsys):
    result = simulate(capsys, name)
    assert result["settled"]
    assert (np.array(result["max_effort"]) <= bundled(name)[0].effort_limit).all()
    assert {"final_position", "rms_error", "faults", "iteration_us", "estimates"} <= set(result)


@pytest.mark.parametrize("arm", ["iiwa", "xarm7"])
def test_real_arms_settle_with_their_stiff_damping(arm, request, tmp_path, capsys):
    urdf = (
        XARM7
        if arm == "xarm7"
        else request.getfixturevalue("third_party_robots") / "kuka_iiwa14.urdf"
    )
    goal = [0.5, 0.5, -0.4, 1.0, 0.3, 0.8, 0.4]
    settings = {"robot.urdf": str(urdf), "goal.position": goal, "simulation.duration": 3}
    (tmp_path / "arm.yaml").write_text(json.dumps({"/**": {"ros__parameters": settings}}))
    result = simulate(capsys, str(tmp_path / "arm.yaml"))
    assert result["settled"]
    np.testing.assert_allclose(result["final_position"], goal, atol=0.005)


def test_a_run_repeats_exactly():
    first, second = (Lockstep(*bundled("cartpole")).run(1.5) for _ in range(2))
    assert first.final_position.tolist() == second.final_position.tolist()
    assert not first.settled


def test_swings_up_from_exactly_hanging_with_positions_only():
    values = {"simulation.start": [0, np.pi], "estimator.use_velocity": False}
    assert Lockstep(*configured("cartpole", values)).run().settled


def test_a_continuous_joint_takes_the_short_way_across_half_a_turn():
    values = {"simulation.start": 3.0, "goal.position": -3.0, "robot.effort_limit": 5}
    loop = Lockstep(*configured("pendulum", values))
    angles = trace(loop, 3.0, lambda loop: loop.plant.position)
    assert loop.judge.verdict().settled
    assert 2.98 < angles.min() < angles.max() < 2 * np.pi - 2.98


def test_a_drive_that_adds_gravity_is_sent_nothing_at_rest():
    loop = Lockstep(*configured("arm", {"robot.adds_gravity": True, "simulation.trip_rate": 1000}))
    assert loop.run().settled
    assert np.abs(loop.plant.command).max() < 0.35  # at most what static friction hides
    assert np.abs(loop.plant.effort).max() > 20


def test_slow_plans_still_balance_the_pole():
    assert (
        Lockstep(*configured("cartpole", {"mpc.rate": 25, "controller.rate": 250})).run(12).settled
    )


def test_the_first_solve_survives_a_goal_whose_regulator_is_unstable_at_the_start():
    values = {"robot.rotor_inertia": 0, "robot.damping": 0, "robot.friction": 0, "goal.frame": ""}
    values |= {"goal.frame_position": [], "goal.frame_orientation": [], "goal.position": 0.9}
    values |= {"simulation.start": 0.0, "robot.effort_limit": 1000, "mpc.horizon": 100}
    assert Lockstep(*configured("arm", values)).run(2.5).settled


def test_a_run_that_never_arms_says_why(capsys):
    result = simulate(capsys, "pendulum", "--set=simulation.drop_rate=1")
    assert "no fresh state" in result["faults"][0]


def test_the_windows_shapes_are_kept_and_leave_the_physics_alone():
    robot, config = bundled("arm")
    spec = build_spec(robot)
    add_shapes(spec)
    drawn, bare = MujocoPlant(robot, config, spec).model, MujocoPlant(robot, config).model
    assert drawn.ngeom > 2 * robot.nq
    np.testing.assert_array_equal(drawn.body_inertia, bare.body_inertia)
