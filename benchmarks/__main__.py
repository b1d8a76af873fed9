"""python -m benchmarks [NAME ...] [--json]"""

import argparse
import contextlib
import importlib
import json
import sys

import yaml

NAMES = ["mpc", "lqbr", "gradient", "timing", "robustness", "latency", "breadth", "soak"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)} (the last only if named)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments = parser.parse_args()
    for unknown in set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark is named {unknown!r}: choose from {', '.join(NAMES)}")
    with contextlib.redirect_stdout(sys.stderr):
        results = {
            name: importlib.import_module(f"benchmarks.{name}").run()
            for name in arguments.names or NAMES[:-1]
        }
    if len(results) == 1:  # its figures stand at the top as well as under its name
        results |= next(iter(results.values())) if arguments.json else {}
    text = json.dumps(results, default=lambda array: array.tolist())
    rounded = json.loads(text, parse_float=lambda number: float(f"{float(number):.4g}"))
    print(text if arguments.json else yaml.safe_dump(rounded, sort_keys=False))


if __name__ == "__main__":
    main()
