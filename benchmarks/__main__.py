"""python -m benchmarks [NAME ...] [--json] [--write]"""

import argparse
import contextlib
import json
import sys

import yaml

from benchmarks import LONG, NAMES, USUAL, load, machine, pages


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    choice = f"of {', '.join(USUAL)}, which run by default, and {', '.join(LONG)}"
    parser.add_argument("names", nargs="*", metavar="NAME", help=choice)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--write", action="store_true", help="put the figures in docs/benchmarks.md and README.md"
    )
    arguments = parser.parse_args()
    for unknown in set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark is named {unknown!r}: choose from {', '.join(NAMES)}")
    return arguments


def print_results(results: dict[str, dict], as_json: bool) -> None:
    if as_json and len(results) == 1:  # so that `.ratio` and `.NAME.ratio` both work
        results = results | next(iter(results.values()))
    text = json.dumps(results, default=lambda array: array.tolist())
    if not as_json:
        rounded = json.loads(text, parse_float=lambda number: float(f"{float(number):.4g}"))
        text = yaml.safe_dump(rounded, sort_keys=False)
    print(text)


def main() -> None:
    arguments = parse_arguments()
    results = {}
    try:
        for name in arguments.names or USUAL:
            benchmark = load(name)
            with contextlib.redirect_stdout(sys.stderr):
                results[name] = benchmark.run() | {"machine": machine.describe()}
            if arguments.write:
                renderers = benchmark.RENDERERS.items()
                pages.write({block: render(results[name]) for block, render in renderers})
    finally:
        if results:  # a failure must not lose the benchmarks that came before it
            print_results(results, arguments.json)


if __name__ == "__main__":
    main()
