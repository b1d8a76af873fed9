"""Named tasks, on a robot with two arms."""

import numpy as np
import pytest

from lqbr_control.config.files import load_config, load_robot
from lqbr_control.errors import LqbrError
from lqbr_control.job import finish
from lqbr_control.messages.recording import Recording
from lqbr_control.models.limits import Limits
from lqbr_control.mpc.problem import build_problem
from lqbr_control.reference.configured_goal import configured_goal
from lqbr_control.reference.inverse_kinematics import InverseKinematics, PoseGoal
from lqbr_control.workflows.lockstep import Lockstep

LINK = 0.3  # m
INERTIAL = """<inertial><origin xyz="0.15 0 0"/><mass value="1"/>
  <inertia ixx="0.002" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>"""


def joint(name, parent, origin):
    return f"""<link name="{name}_link">{INERTIAL}</link>
    <joint name="{name}" type="revolute"><parent link="{parent}"/><child link="{name}_link"/>
      <origin xyz="{origin}"/><axis xyz="0 0 1"/>
      <limit lower="-2.5" upper="2.5" effort="40" velocity="4"/></joint>"""


def arm(side, y):
    return f"""{joint(f"{side}_shoulder", "waist_link", f"0 {y} 0")}
    {joint(f"{side}_elbow", f"{side}_shoulder_link", f"{LINK} 0 0")}
    <link name="{side}_hand"/><joint name="{side}_wrist" type="fixed">
      <parent link="{side}_elbow_link"/><child link="{side}_hand"/>
      <origin xyz="{LINK} 0 0"/></joint>"""


# Both arms hang on one waist, so neither hand's goal can be solved for alone.
URDF = f"""<robot name="two_arms"><link name="base"/>{joint("waist", "base", "0 0 0.5")}
{arm("left", 0.2)}{arm("right", -0.2)}</robot>"""
LEFT, RIGHT = [0.3, 0.45, 0.5], [0.45, -0.1, 0.5]
FILE = f"""
/**:
  ros__parameters:
    robot:
      urdf: two_arms.urdf
      joints: [waist, left_shoulder, left_elbow, right_shoulder, right_elbow]
      rotor_inertia: 0.1
      adds_gravity: false
    goal: {{speed: 2.0}}
    tasks:
      left: {{frame: left_hand, position: {LEFT}}}
      right: {{frame: right_hand, position: {RIGHT}, position_weight: 500}}
    mpc: {{horizon: 20, rate: 100}}
    simulation: {{start: [0, 0.5, -1, -0.5, 1], duration: 2.5}}
"""


@pytest.fixture
def configure(tmp_path):
    (tmp_path / "two_arms.urdf").write_text(URDF)
    (tmp_path / "two_arms.yaml").write_text(FILE)

    def load(*overrides):
        config = load_config(tmp_path / "two_arms.yaml", overrides)
        return load_robot(config), config

    return load


def assert_hands_at(robot, q, left, right, tolerance=2e-3):
    np.testing.assert_allclose(robot.frame_pose("left_hand", q)[0], left, atol=tolerance)
    np.testing.assert_allclose(robot.frame_pose("right_hand", q)[0], right, atol=tolerance)


def test_both_hands_arrive_and_each_takes_a_new_goal_live(configure):
    robot, config = configure()
    loop = Lockstep(robot, config)
    assert loop.run().settled
    assert_hands_at(robot, loop.plant.position, LEFT, RIGHT)

    further, along_x = [0.5, 0.35, 0.5], [0, 0, 0, 1]
    loop.control.set({"tasks.left.position": further, "tasks.left.orientation": along_x})
    loop.run(2.0)
    assert_hands_at(robot, loop.plant.position, further, RIGHT)
    _, rotation = robot.frame_pose("left_hand", loop.plant.position)
    np.testing.assert_allclose(rotation, np.eye(3), atol=0.01)
    assert not loop.judge.faults


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tasks.third.frame": "waist_link"}, "tasks.third.frame cannot change live"),
        ({"tasks.left.frame": "right_hand"}, "tasks.left.frame cannot change live"),
        ({"tasks.lft.position": LEFT}, "tasks.lft.frame is missing.*left, right"),
        ({"tasks.left.position": [2, 0, 0.5]}, "'left_hand' cannot reach"),
        ({"tasks.right.position": [0.4, 0]}, "'right_hand' is x, y, z"),
        ({"tasks.right.orientation": [0, 0, 0, 3]}, "'right_hand' is a unit quaternion"),
        ({"tasks.left.position_weight": 1e9}, "fails in simulation"),
    ],
)
def test_a_bad_live_change_of_a_task_is_refused_whole(configure, change, cause):
    robot, config = configure("robot.delay=0.008")
    loop = Lockstep(robot, config)
    loop.run(0.03)
    with pytest.raises(LqbrError, match=cause):
        loop.control.set({"tasks.right.position_weight": 400} | change)
    assert loop.control.config is loop.planner.settings is config


def test_the_goal_frame_is_one_more_task(configure):
    as_goal = f"goal={{frame: left_hand, frame_position: {LEFT}}}"
    robot, config = configure(as_goal, "tasks.left.position=[]")
    goal = configured_goal(robot, config, np.array(config.simulation.start))
    assert_hands_at(robot, goal, LEFT, RIGHT, tolerance=1e-4)


def test_every_tasks_link_avoids_an_obstacle(configure):
    robot, config = configure("constraints.spheres=[1, 0, 0.5, 0.1]")
    constraints = build_problem(robot, config, robot.plant(0.01)).exact_constraints()
    names = {name for constraint in constraints for name in constraint.names}
    assert {"left_hand outside sphere1", "right_hand outside sphere1"} < names


def test_a_hard_goal_for_one_hand_leaves_the_other_arm_alone(configure):
    robot, config = configure()
    kinematics, limits = InverseKinematics(robot), Limits.of(robot, config.limits)
    near = np.array([2, 0, 0, -0.5, 1])  # The descent from here ends at a limit, and must restart.
    goal = PoseGoal("left_hand", [0.6, -0.3, 0.5])
    q = finish(kinematics.solve([goal], near, limits))
    np.testing.assert_allclose(robot.frame_pose("left_hand", q)[0], goal.position, atol=1e-4)
    np.testing.assert_array_equal(q[3:], near[3:])


def test_a_recording_keeps_the_tasks(configure, tmp_path):
    robot, config = configure()
    loop = Lockstep(robot, config)
    buffers = loop.record()
    loop.run(0.02)
    tracks = {name: buffer.track() for name, buffer in buffers.items()}
    Recording(config, robot.source, [], tracks).save(tmp_path / "run.npz")
    assert Recording.load(tmp_path / "run.npz").config.tasks == config.tasks
