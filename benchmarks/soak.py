"""Half an hour of the real nodes at 1 kHz while goals and parameters change.

The ratio is the echo node's missed ticks over ours, each plus one.
"""

import os

import numpy as np
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter

from benchmarks.rig import armed_rig
from lqbr_control.config.locations import find_config

MINUTES = float(os.environ.get("LQBR_SOAK_MINUTES", 30))
CHANGE_TIME = 3.0  # s
CHANGES = {
    "policy_server": {
        "cost.position": (50.0, 500.0),
        "mpc.horizon": (30, 60),
        "goal.speed": (0.3, 1.0),
    },
    "controller": {"limits.velocity": (1.0, 2.0), "controller.hold_bandwidth": (15.0, 25.0)},
    "state_estimator": {"estimator.disturbance_bandwidth": (5.0, 15.0)},
}


def run() -> dict:
    random, answers, memory, handled = np.random.default_rng(0), [], [], 0
    with armed_rig(find_config("arm")) as rig:
        clients = {n: rig.node.create_client(SetParameters, f"{n}/set_parameters") for n in CHANGES}
        rig.run(2.0)
        rig.restart_figures()
        start = rig.plant.position
        for index in range(round(60 * MINUTES / CHANGE_TIME)):
            rig.go_to(start + random.uniform(-0.3, 0.3, len(start)))
            node = list(CHANGES)[index % len(CHANGES)]
            name, (least, most) = list(CHANGES[node].items())[random.integers(len(CHANGES[node]))]
            value = Parameter(name, value=type(least)(random.uniform(least, most)))
            answer = clients[node].call_async(
                SetParameters.Request(parameters=[value.to_parameter_msg()])
            )
            rig.run(CHANGE_TIME)
            answers.append(answer.done() and answer.result().results[0].successful)
            memory.append(rig.memory_mb())
            if len(rig.faults) > handled:
                handled = len(rig.faults)
                rig.arm()
        ours, echo = (line.figures() for line in rig.lines.values())
    warm = memory[len(memory) // 10]
    return {
        "ratio": (echo["missed_ticks"] + 1) / (ours["missed_ticks"] + 1),
        "minutes": MINUTES,
        "ours": ours,
        "echo": echo,
        "unsafe_commands": rig.unsafe,
        "faults": rig.faults,
        "parameter_changes": {"asked": len(answers), "made": sum(answers)},
        "memory_growth_mb": {name: memory[-1][name] - warm[name] for name in warm},
    }
