"""A task's settings as ROS parameters of the real nodes."""

import numpy as np
import pytest
from rcl_interfaces.srv import ListParameters
from support.scenarios import configured
from support.system import System

from lqbr_control.config.files import load_config

pytestmark = pytest.mark.long

HAND = {
    "goal.frame": "",
    "goal.frame_position": [],
    "goal.frame_orientation": [],
    "goal.speed": 1.0,
    "mpc.lifetime": 0.4,
    "tasks.hand.frame": "tool",
}


def test_a_task_is_listed_changed_live_and_saved_but_not_added(tmp_path):
    with System(*configured("arm", HAND), tmp_path) as system:
        system.arm()
        listed = system.call(
            ListParameters, "policy_server/list_parameters", ListParameters.Request()
        )
        assert {"tasks.hand.frame", "tasks.hand.position_weight"} < set(listed.result.names)
        for node, values, reason in [
            ("policy_server", {"tasks.foot.frame": "link3"}, "cannot be added"),
            ("policy_server", {"tasks.hand.frame": "link3"}, "only while inactive"),
            ("policy_server", {"tasks.hand.weight": 1.0}, "one of frame, position"),
            ("controller", {"tasks.hand.position_weight": 1.0}, "parameter of policy_server"),
        ]:
            result = system.set(node, values)
            assert not result.successful and reason in result.reason

        def tool():
            return system.robot.frame_pose("tool", system.position)[0]

        goal = (tool() + np.array([0.0, 0.05, 0.05])).tolist()
        change = {"tasks.hand.position": goal, "tasks.hand.position_weight": 500}
        assert system.set("policy_server", change).successful
        system.wait(lambda: np.linalg.norm(tool() - goal) < 0.003)
        (saved,) = load_config(system.trigger("policy_server/save_settings").message).tasks
        assert (saved.name, list(saved.position), saved.position_weight) == ("hand", goal, 500)
