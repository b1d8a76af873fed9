"""Control with a wrong model, in MuJoCo, against Crocoddyl MPC on the nominal one.

`ratio` is the peer's tracking error over ours, from 1 s after the arm picks up 3 kg.
"""

import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

from benchmarks import encoders, payload, swing_up
from benchmarks.measure import least_seconds
from benchmarks.payload import CERTAIN, DROP, END, MASS, PICK, TOLD
from benchmarks.peer_mpc import peer_loop

PLANTS, SEED = 200, 2027  # the example's settings were chosen on seed 1
REST = 600.0  # s


def run() -> dict[str, Any]:
    carried = carry_payload()
    return {
        "ratio": carried["peer_error_m"] / carried["error_m"],
        "payload": carried | {"drift_at_rest": payload.drift_at_rest(REST)},
        "cartpole_success": cartpole_rates(),
        "price_of_adapting": payload.price_of_adapting(END),
        "velocity_error": {"cartpole": encoders.cartpole(), "arm": encoders.arm()},
        "eight_models": time_models(),
    }


def carry_payload() -> dict[str, Any]:
    ours = payload.follow_path(payload.arm({}), END)
    told = payload.follow_path(payload.arm(TOLD | CERTAIN), DROP)
    peer = payload.follow_path(payload.arm({}, peer_loop), DROP)
    wrong = ours.times[(ours.times < DROP) & (abs(ours.masses / MASS - 1) > 0.05)]
    return {
        "mass_known_after_s": wrong.max() + payload.SAMPLE - PICK,
        "mass_error_share": ours.mass_miss(PICK + 1, DROP, MASS) / MASS,
        "error_m": ours.error(PICK + 1, DROP),
        "told_error_m": told.error(PICK + 1, DROP),
        "peer_error_m": peer.error(PICK + 1, DROP),
        "worst_error_after_drop_m": ours.errors[ours.times > DROP].max(),
        "final_error_m": ours.error(DROP + 1, END),
        "most_of_any_limit": ours.usage.max(),
        "faults": ours.faults,
    }


def cartpole_rates() -> dict[str, float]:
    plants, rates = swing_up.plants(PLANTS, SEED), {}
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for variant in ("ours", "told_the_true_model", "not_robust", "not_adaptive", "peer"):
            rates[variant] = statistics.fmean(pool.map(partial(_succeeds, variant), plants))
            print(f"Cart-poles, {variant}: {rates[variant]:.1%}", file=sys.stderr, flush=True)
    return rates


def _succeeds(variant: str, plant: Any) -> bool:
    if variant == "peer":
        return swing_up.swings_up(plant, {}, peer_loop)
    changes = {
        "told_the_true_model": swing_up.told(plant),
        "not_robust": {"mpc.models": 1},
        "not_adaptive": {"adaptation.frozen": True},
    }
    return swing_up.swings_up(plant, changes.get(variant, {}))


def time_models(rounds: int = 60) -> dict[str, float]:
    """One whole iteration on the arm, from the same kicked start: the least of many."""
    optimizers = {}
    for count in (1, 8):
        loop = payload.arm(
            {"mpc.models": count, "adaptation.frozen": True, "adaptation.spread": 0.2}
        )
        loop.run(0.2)
        optimizers[count] = loop.planner.solver.optimizer
    saved = {n: (o.states.copy(), o.efforts.copy(), o.gains.copy()) for n, o in optimizers.items()}

    def restore(count: int) -> None:
        optimizer = optimizers[count]
        optimizer.states[:], optimizer.efforts[:], optimizer.gains[:] = saved[count]

    runs = {n: partial(o.solve, o.states[0] + 0.1, 1, 0.0) for n, o in optimizers.items()}
    seconds = least_seconds(runs, rounds, 5, restore)
    return {
        "one_us": 1e6 * seconds[1],
        "eight_us": 1e6 * seconds[8],
        "times": seconds[8] / seconds[1],
    }
