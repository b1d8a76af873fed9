"""The benchmarks of docs/benchmarks.md.

Each is a module with two names. `run()` returns its results, among them a `ratio`. `RENDERERS` maps
each of its blocks in the manual to a function from those results to Markdown. A module imports its
peers only when it runs, so that it can be loaded without them.
"""

import importlib
from types import ModuleType

USUAL = ["mpc", "breadth", "scaling", "lqbr", "gradient", "timing", "robustness", "latency"]
LONG = ["interfaces", "soak", "day", "kills", "mishaps"]  # these run only if they are named
NAMES = USUAL + LONG


def load(name: str) -> ModuleType:
    return importlib.import_module(f"benchmarks.{name}")
