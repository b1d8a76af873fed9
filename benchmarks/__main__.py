"""python -m benchmarks [NAME ...] [--json]"""

import argparse
import contextlib
import importlib
import json
import sys

import yaml

USUAL = ["mpc", "breadth", "scaling", "lqbr", "gradient", "timing", "robustness", "latency"]
LONG = ["interfaces", "soak", "day", "kills"]  # only if named
NAMES = USUAL + LONG


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    choice = f"of {', '.join(USUAL)}, which run by default, and {', '.join(LONG)}"
    parser.add_argument("names", nargs="*", metavar="NAME", help=choice)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments = parser.parse_args()
    for unknown in set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark is named {unknown!r}: choose from {', '.join(NAMES)}")
    with contextlib.redirect_stdout(sys.stderr):
        results = {
            name: importlib.import_module(f"benchmarks.{name}").run()
            for name in arguments.names or USUAL
        }
    if arguments.json and len(results) == 1:  # so that `.ratio` and `.NAME.ratio` both work
        results |= next(iter(results.values()))
    text = json.dumps(results, default=lambda array: array.tolist())
    rounded = json.loads(text, parse_float=lambda number: float(f"{float(number):.4g}"))
    print(text if arguments.json else yaml.safe_dump(rounded, sort_keys=False))


if __name__ == "__main__":
    main()
