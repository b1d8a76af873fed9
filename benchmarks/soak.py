"""Half an hour of the real nodes at 1 kHz while goals and parameters change.

The ratio is the echo node's missed ticks over ours, each plus one.
"""

import itertools
import os

import numpy as np
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter

from benchmarks import pages
from benchmarks.rig import PERIOD, armed_rig
from lqbr_control.config.locations import find_config

MINUTES = float(os.environ.get("LQBR_SOAK_MINUTES", 30))
CHANGE_TIME = 3.0  # s
# For each node, the parameters to change and the range to draw each from.
CHANGES = {
    "policy_server": {
        "cost.position": (50.0, 500.0),
        "mpc.horizon": (30, 60),
        "goal.speed": (0.3, 1.0),
    },
    "controller": {"limits.velocity": (1.0, 2.0), "controller.hold_bandwidth": (15.0, 25.0)},
    "state_estimator": {"estimator.disturbance_bandwidth": (5.0, 15.0)},
}


def random_change(node: str, random: np.random.Generator) -> SetParameters.Request:
    name = str(random.choice(list(CHANGES[node])))
    low, high = CHANGES[node][name]
    value = type(low)(random.uniform(low, high))  # a horizon stays an integer
    return SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])


def run() -> dict:
    random = np.random.default_rng(0)
    accepted = []
    memory = []
    with armed_rig(find_config("arm")) as rig:
        clients = {n: rig.node.create_client(SetParameters, f"{n}/set_parameters") for n in CHANGES}
        rig.run(2.0)
        rig.restart_figures()
        start = rig.plant.position
        changes = round(60 * MINUTES / CHANGE_TIME)
        handled_faults = 0
        for node in itertools.islice(itertools.cycle(CHANGES), changes):
            rig.go_to(start + random.uniform(-0.3, 0.3, len(start)))
            answer = clients[node].call_async(random_change(node, random))
            rig.run(CHANGE_TIME)
            accepted.append(answer.done() and all(r.successful for r in answer.result().results))
            memory.append(rig.memory_mb())
            if len(rig.faults) > handled_faults:
                handled_faults = len(rig.faults)
                rig.arm()
        ours = rig.responders["ours"].figures()
        echo = rig.responders["echo"].figures()
    warm = memory[len(memory) // 10]
    return {
        "ratio": (echo["missed_ticks"] + 1) / (ours["missed_ticks"] + 1),
        "minutes": MINUTES,
        "ours": ours,
        "echo": echo,
        "unsafe_commands": rig.unsafe_commands,
        "faults": rig.faults,
        "parameter_changes": {"asked": len(accepted), "made": sum(accepted)},
        "memory_growth_mb": {name: memory[-1][name] - warm[name] for name in warm},
    }


def render(results: dict) -> str:
    ours, echo = results["ours"], results["echo"]
    growth = dict(results["memory_growth_mb"])
    echo_growth = growth.pop("echo")
    changes = results["parameter_changes"]
    rows = [
        ["Unsafe commands", results["unsafe_commands"], ""],
        ["Faults", len(results["faults"]), ""],
        ["Parameter changes accepted", f"{changes['made']} of {changes['asked']}", ""],
        ["Missed ticks", ours["missed_ticks"], echo["missed_ticks"]],
        ["Median latency, us", ours["p50_us"], echo["p50_us"]],
        ["99th percentile, us", ours["p99_us"], echo["p99_us"]],
        [
            "Largest growth of a process after the first tenth, MB",
            f"{max(growth.values()):.1f}",
            f"{echo_growth:.1f}",
        ],
    ]
    ticks = round(60 * results["minutes"] / PERIOD)
    return pages.section(results, pages.table([f"Over {ticks:,} ticks", "Ours", "Echo"], rows))


RENDERERS = {"soak": render}
