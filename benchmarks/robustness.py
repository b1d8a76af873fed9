"""Control with a wrong model, in MuJoCo: what each defence adds, and Crocoddyl beside them.

Everything here runs in simulated time, so no figure depends on the machine's load.
"""

import contextlib
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple
from unittest import mock

from benchmarks import encoders, pages, payload, swing_up
from benchmarks.payload import DROP, END, MASS, PICK
from lqbr_control.mpc.trajectory_solver import TrajectorySolver
from lqbr_control.workflows.lockstep import Lockstep

CARTPOLES = int(os.environ.get("LQBR_CARTPOLES", 30))
SEED = 2027  # the example's settings and the ranges were chosen on seed 1
REST = 30.0  # s; the `day` benchmark stands for much longer
NO_OBSERVER = {"estimator.disturbance_bandwidth": 0}


class Variant(NamedTuple):
    """One controller of the cart-poles."""

    changes: swing_up.Changes
    multi_start: bool = True
    told_the_model: bool = False
    is_peer: bool = False


UNDEFENDED = Variant(swing_up.CERTAIN | NO_OBSERVER, multi_start=False)
VARIANTS = {
    "Ours": Variant({}),
    "Ours without adaptation": Variant({"adaptation.frozen": True}),
    "Ours with one model in place of 8": Variant({"mpc.models": 1}),
    "Ours without the disturbance observer": Variant(NO_OBSERVER),
    "Ours without multi-start": Variant({}, multi_start=False),
    "Ours with all four off": UNDEFENDED,
    "Crocoddyl": UNDEFENDED._replace(is_peer=True),
    "Ours with all four off, on the true model": UNDEFENDED._replace(told_the_model=True),
    "Crocoddyl on the true model": UNDEFENDED._replace(is_peer=True, told_the_model=True),
}


def succeeds(variant: Variant, plant: swing_up.Plant) -> bool:
    from benchmarks.peers.closed_loop import crocoddyl_loop

    changes = swing_up.WIDE_RANGES | variant.changes
    if variant.told_the_model:
        changes |= swing_up.told(plant)
    with contextlib.ExitStack() as patches:
        if not variant.multi_start:  # for which the product has no setting
            patches.enter_context(
                mock.patch.object(TrajectorySolver, "_is_swinging", lambda *_: False)
            )
        return swing_up.swings_up(plant, changes, crocoddyl_loop if variant.is_peer else Lockstep)


def swing_up_cartpoles() -> dict:
    plants = swing_up.plants(CARTPOLES, SEED, swing_up.WIDE_RANGES)
    successes = {}
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for name, variant in VARIANTS.items():
            successes[name] = sum(pool.map(partial(succeeds, variant), plants))
            print(f"{name}: {successes[name]} of {len(plants)}", file=sys.stderr, flush=True)
    return {"count": len(plants), "successes": successes}


def carry_payload() -> dict:
    from benchmarks.peers.closed_loop import crocoddyl_loop

    def error(loop: Lockstep) -> float:
        return payload.follow_path(loop, DROP).error(PICK + 1, DROP)

    adapting = payload.follow_path(payload.arm({}), END)
    mass_is_wrong = abs(adapting.masses / MASS - 1) > 0.05
    last_wrong = adapting.times[mass_is_wrong & (adapting.times < DROP)].max()
    return {
        "error_m": {
            "crocoddyl": error(payload.arm({}, crocoddyl_loop)),
            "no_observer": error(payload.arm(payload.CERTAIN | NO_OBSERVER)),
            "observer": error(payload.arm(payload.CERTAIN)),
            "adapting": adapting.error(PICK + 1, DROP),
            "told": error(payload.arm(payload.CERTAIN | payload.TOLD)),
        },
        "mass_known_after_s": last_wrong + payload.SAMPLE - PICK,
        "relative_mass_error": adapting.max_mass_error(PICK + 1, DROP, MASS) / MASS,
        "worst_error_after_drop_m": adapting.errors[adapting.times > DROP].max(),
        "final_error_m": adapting.error(DROP + 1, END),
        "max_limit_usage": adapting.usage.max(),
        "faults": adapting.faults,
        "price_of_adapting": payload.price_of_adapting(END),
        "drift_at_rest": payload.drift_at_rest(REST),
    }


def run() -> dict:
    """`ratio` is the tool's error with the disturbance observer alone over that with adaptation."""
    carried = carry_payload()
    return {
        "ratio": carried["error_m"]["observer"] / carried["error_m"]["adapting"],
        "payload": carried,
        "velocity_error": {"Cart-pole": encoders.cartpole(), "Arm": encoders.arm()},
        "cartpoles": swing_up_cartpoles(),
    }


def _millimetres(metres: float) -> str:
    return f"{pages.number(1e3 * metres, 2)} mm"


def render_payload(results: dict) -> str:
    carried = results["payload"]
    labels = {
        "crocoddyl": "Crocoddyl, which has no disturbance observer",
        "no_observer": "Ours without the disturbance observer",
        "observer": "Ours with it",
        "adapting": "Ours with it and with adaptation",
        "told": "Ours, told the payload and the delay",
    }
    errors = [(labels[name], _millimetres(error)) for name, error in carried["error_m"].items()]
    details = [
        ("Time until the mass is within 5%", f"{carried['mass_known_after_s']:.2f} s"),
        ("Largest error after the drop", _millimetres(carried["worst_error_after_drop_m"])),
        ("Largest use of any limit", pages.percent(carried["max_limit_usage"])),
        ("Faults", len(carried["faults"])),
        ("Rise in cost from doubting a correct model", pages.percent(carried["price_of_adapting"])),
        (f"Drift of the mass over {REST:.0f} s at rest", f"{carried['drift_at_rest']:.2%}"),
    ]
    return pages.section(
        results,
        pages.table(["Controller", "The tool's RMS error, from 1 s after the pickup"], errors),
        pages.table(["With adaptation", ""], details),
    )


def render_cartpoles(results: dict) -> str:
    cartpoles = results["cartpoles"]
    header = ["Controller", f"Swing-ups, of {cartpoles['count']}"]
    return pages.section(results, pages.table(header, cartpoles["successes"].items()))


def render_encoders(results: dict) -> str:
    rows = [
        (robot, pages.number(errors["worst_ratio"], 2))
        for robot, errors in results["velocity_error"].items()
    ]
    header = ["Robot", "Our velocity error over the low-pass's, at the worst joint"]
    return pages.section(results, pages.table(header, rows))


def render_payload_headline(results: dict) -> str:
    errors = results["payload"]["error_m"]
    return pages.headline(
        results,
        f"{_millimetres(errors['adapting'])} with adaptation, and "
        f"{_millimetres(errors['observer'])} with the disturbance observer alone",
    )


RENDERERS = {
    "robustness.payload": render_payload,
    "robustness.cartpoles": render_cartpoles,
    "robustness.encoders": render_encoders,
    "robustness.error": render_payload_headline,
}
