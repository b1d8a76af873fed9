"""No sequence of states, plans, goals and settings yields a non-finite or over-limit command."""

import contextlib
import dataclasses

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support.scenarios import configured

from lqbr_control.config import schema
from lqbr_control.errors import LqbrError
from lqbr_control.estimation.estimator import Estimator
from lqbr_control.job import finish
from lqbr_control.messages.report import COMMANDING
from lqbr_control.mpc.planner import Planner
from lqbr_control.tracking.controller import Controller
from lqbr_control.tracking.tick import tick

NUMBERS = st.one_of(st.floats(-3, 3), st.floats(), st.sampled_from([1e14, -1e300, 1e-300]))
SETTINGS = [
    *("limits.effort", "limits.effort_rate", "limits.velocity", "limits.lower", "limits.upper"),
    *("cost.position", "cost.effort", "mpc.dt", "goal.speed", "controller.hold_bandwidth"),
    *(
        "estimator.position_noise",
        "estimator.acceleration_noise",
        "estimator.disturbance_bandwidth",
    ),
]
EVENTS = st.one_of(
    st.tuples(
        st.sampled_from(["position", "velocity", "stamp", "gains", "model", "goal"]), NUMBERS
    ),
    st.tuples(st.sampled_from(SETTINGS), NUMBERS.map(abs)),
    st.tuples(st.sampled_from(["arm", "disarm", "stop", "silence"]), st.none()),
)
CASES = {
    (name, adds): configured(name, {"robot.adds_gravity": adds})
    for name, adds in [("cartpole", False), ("arm", False), ("arm", True)]
}
PLANNERS = {}


@settings(phases=[Phase.generate], max_examples=30)  # shrinking would take minutes
@given(st.sampled_from(list(CASES)), st.lists(EVENTS, min_size=5, max_size=30))
def test_every_command_is_finite_and_within_its_limits(case, events):
    robot, config = CASES[case]
    if case not in PLANNERS:  # what one example leaves in it is one more history to survive
        PLANNERS[case] = Planner(robot, config)
    planner = PLANNERS[case]
    estimator, controller = Estimator(robot, config), Controller(robot, config, planner.structure)
    position, velocity = np.array(config.simulation.start), np.zeros(robot.nq)
    stamp = now = 0.0
    previous, commands = np.zeros(robot.nu) if case[1] else None, 0
    for kind, value in [("arm", None), ("arm", None), *events]:
        with contextlib.suppress(LqbrError), np.errstate(all="ignore"):
            if kind in SETTINGS:
                tuned = schema.changed(config, {kind: value})
                controller.check(tuned)
                finish(planner.check(tuned))
                planner.adopt(tuned)
                controller.retune(tuned)
                estimator.retune(tuned)
                config = tuned
            elif kind == "goal":
                planner.go_to(np.full(robot.nq, value))
            elif kind in ("gains", "model") and (plan := controller.plan):
                field = "blocks" if kind == "gains" else "parameters"
                controller.receive(
                    dataclasses.replace(plan, **{field: getattr(plan, field) * value + value})
                )
        position[-1] = value if kind == "position" else position[-1]
        velocity[0] = value if kind == "velocity" else velocity[0]
        stamp += value if kind == "stamp" and abs(value) < 2**31 else 0  # ROS stamps are 32 bits
        if kind == "arm":
            controller.emergency_stopped = False
            controller.arm(now)
        elif kind in ("disarm", "stop"):
            controller.disarm(now) if kind == "disarm" else controller.emergency_stop()
        for count in range(70 if kind == "silence" else 8):
            stamp, now = stamp + 0.001, now + 0.001
            reading = robot.joint_names, position, velocity
            reported = kind != "silence" and tick(estimator, controller, stamp, reading, now)
            if reported and count == 4:
                planner.observe(controller.report)
                if plan := planner.plan(controller.report):
                    controller.receive(plan)
            if (reported or controller.supervise(now)) and controller.mode in COMMANDING:
                command, limits = controller.report.command.copy(), controller.limits
                # A drive that adds no gravity gets the whole weight in the first command.
                previous = command if previous is None else previous
                assert (
                    np.abs(command - previous) <= limits.effort_rate * 0.001 * (1 + 1e-9) + 1e-13
                ).all()
                # A limit that has just been lowered is approached at the allowed rate.
                assert (np.abs(command) <= np.maximum(limits.effort, np.abs(previous))).all()
                assert (np.abs(command) <= robot.effort_limit).all()
                previous, commands = command, commands + 1
    assert commands
