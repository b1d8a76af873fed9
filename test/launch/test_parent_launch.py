"""A parent's namespace, remapping rules and parameters, in the form that launch_ros leaves them."""

import pytest

from lqbr_control.errors import ConfigError
from lqbr_control.ros.launching.arguments import resolve

TWO_ARMS = """
/**:
  ros__parameters: {publish_rate: 30, use_sim_time: true, mpc: {horizon: 21}}
/left/policy_server:
  ros__parameters: {cost: {effort: 0.25, position: [1, 0.5]}}
right:
  "*":
    ros__parameters: {cost.effort: 0.75}
/left/camera:
  ros__parameters: {mpc: {horizon: 99}, limits.exposure: 3}
"""


def on_hardware(**configurations):
    return resolve(None, {"config": "cartpole", **configurations})


@pytest.mark.parametrize(
    ("simulator", "given", "expected"),
    [
        (None, {"ros_namespace": "/left"}, "/left"),
        (None, {"ros_namespace": "/", "namespace": "left"}, "/left"),
        (None, {"ros_namespace": "/cell", "namespace": "left"}, "/cell/left"),
        (None, {"ros_namespace": "/cell", "namespace": "/left"}, "/left"),
        ("mujoco", {"ros_namespace": "/left"}, "/left/lqbr_sim"),
    ],
)
def test_a_relative_namespace_goes_inside_the_parents(simulator, given, expected):
    system = resolve(simulator, {"config": "cartpole", **given})
    assert all(f"__ns:={expected}" in process.command for process in system.processes)


def test_a_parents_settings_come_between_the_file_and_the_set_argument():
    parameters = [("watchdog.enabled", False), ("cost.effort", 1e-6), ("mpc.horizon", 30)]
    others = [("robot", "ur5"), ("publish_rate", 30.0)]
    system = on_hardware(global_params=parameters + others, set="mpc.horizon=40")
    assert (system.config.cost.effort, system.config.mpc.horizon) == ((1e-6,), 40)
    assert "watchdog" not in [process.name for process in system.processes]


def test_a_parents_misspelled_setting_starts_nothing():
    with pytest.raises(ConfigError, match=r"limits\.effort_rate"):
        on_hardware(global_params=[("limits.efort_rate", 100.0)])


def test_each_arm_takes_its_own_part_of_a_parents_file(tmp_path):
    (path := tmp_path / "cell.yaml").write_text(TWO_ARMS)
    left, right = (
        on_hardware(ros_namespace=name, global_params=[str(path)]) for name in ("/left", "/right")
    )
    assert (left.config.cost.effort, left.config.cost.position) == ((0.25,), (1.0, 0.5))
    assert right.config.cost.effort == (0.75,)
    assert right.config.cost.position == on_hardware().config.cost.position
    assert left.config.mpc.horizon == right.config.mpc.horizon == 21
    assert left.use_sim_time


@pytest.mark.parametrize(
    ("given", "follows"),
    [
        ({"use_sim_time": "True"}, True),
        ({"use_sim_time": "1"}, True),
        ({"use_sim_time": "False"}, False),
        ({"global_params": [("use_sim_time", True)]}, True),
        ({"global_params": [("use_sim_time", True), ("use_sim_time", False)]}, False),
    ],
)
def test_sim_time_is_asked_for_as_for_any_node(given, follows):
    *nodes, _ = on_hardware(**given).processes
    assert [("use_sim_time:=true" in node.command) for node in nodes] == [follows] * 3
