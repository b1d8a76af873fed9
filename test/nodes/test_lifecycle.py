from lifecycle_msgs.msg import State, Transition
from lifecycle_msgs.srv import ChangeState, GetState
from support.scenarios import configured
from support.system import System

from lqbr_control.messages.report import Mode

INVALID_WHILE_ACTIVE = [
    Transition(id=Transition.TRANSITION_ACTIVATE),
    Transition(id=Transition.TRANSITION_CONFIGURE),
    Transition(id=Transition.TRANSITION_CLEANUP),
    Transition(id=Transition.TRANSITION_ON_ACTIVATE_SUCCESS),
    Transition(id=200),
    Transition(label="activate"),
]


def test_an_invalid_transition_is_refused_and_the_robot_stays_controlled(tmp_path):
    relaxed = {"controller.rate": 200, "mpc.rate": 50, "mpc.lifetime": 1.0}
    with System(*configured("pendulum", relaxed), tmp_path) as system:
        system.arm()
        for node in ("controller", "state_estimator", "watchdog", "policy_server"):
            for transition in INVALID_WHILE_ACTIVE:
                request = ChangeState.Request(transition=transition)
                assert not system.call(ChangeState, f"{node}/change_state", request).success
            state = system.call(GetState, f"{node}/get_state", GetState.Request()).current_state
            assert state.id == State.PRIMARY_STATE_ACTIVE
        system.run(0.2)
        assert system.mode is Mode.ACTIVE
        assert not system.faults
