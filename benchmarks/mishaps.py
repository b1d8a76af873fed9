"""Many of the safety tests' random mishaps, tabulated by kind. The load does not affect them."""

import collections
import importlib
import os
import sys
from types import ModuleType

import numpy as np

from benchmarks import pages

RUNS = int(os.environ.get("LQBR_MISHAPS", 2000))
FIRST_SEED = 1000  # beyond the seeds of the tests


def load_cases() -> ModuleType:
    """Import test/safety/mishaps.py, which is in no package."""
    sys.path.insert(0, str(pages.ROOT / "test/safety"))
    return importlib.import_module("mishaps")


def run() -> dict:
    """`ratio` is the fraction of the runs that broke no bound."""
    cases = load_cases()
    seeds = range(FIRST_SEED, FIRST_SEED + RUNS)
    kinds = collections.defaultdict(lambda: {"runs": 0, "failures": 0, "worst": {}})
    failed = []
    for mishap, figures, story in cases.run_cases(
        seeds, list(cases.ARMS), len(os.sched_getaffinity(0))
    ):
        kind = kinds[mishap]
        kind["runs"] += 1
        for name, (value, _) in figures.items():
            # Unlike max, this keeps a NaN.
            kind["worst"][name] = float(np.maximum(value, kind["worst"].get(name, 0.0)))
        if broken := cases.broken(figures):
            kind["failures"] += 1
            failed.append(f"{story}: {broken}")
            print("FAILED", failed[-1], file=sys.stderr, flush=True)
    return {"ratio": 1 - len(failed) / RUNS, "kinds": dict(sorted(kinds.items())), "failed": failed}


def render(results: dict) -> str:
    kinds = results["kinds"]
    # A figure that is zero in every run, such as a count of wrong diagnoses, needs no column.
    nonzero = (name for kind in kinds.values() for name, value in kind["worst"].items() if value)
    columns = list(dict.fromkeys(nonzero))
    rows = []
    for mishap, kind in kinds.items():
        worst = kind["worst"]
        cells = [pages.number(round(worst[name], 4)) if name in worst else "" for name in columns]
        rows.append([f"`{mishap}`", kind["runs"], kind["failures"], *cells])
    runs = sum(kind["runs"] for kind in kinds.values())
    return pages.section(
        results,
        f"Of {runs:,} runs, {len(results['failed']):,} failed.",
        pages.table(["Mishap", "Runs", "Failures", *(f"Worst {name}" for name in columns)], rows),
    )


RENDERERS = {"mishaps": render}
