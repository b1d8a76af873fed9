"""The `lqbr` command. Each subcommand is a module with `add_arguments` and `run`.

Those modules import the numerical libraries inside `run`, so that `--help` answers at once.
"""

import argparse
import contextlib
import json
import logging
import math
import os
import sys
from collections.abc import Sequence
from typing import Any

from lqbr_control.cli import check, demo, design, identify, init, optimize, report, simulate
from lqbr_control.errors import LqbrError

COMMANDS = {
    "init": init,
    "check": check,
    "demo": demo,
    "simulate": simulate,
    "optimize": optimize,
    "design": design,
    "identify": identify,
    "report": report,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Exit 0 on success, 1 if the command ran but its result is a failure, and 2 on bad input."""
    arguments = _parser().parse_args(argv)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads only slow small matrices.
    logging.basicConfig(format="%(message)s")
    logging.getLogger("lqbr_control").setLevel(logging.INFO)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Only the result goes to standard output.
            result = COMMANDS[arguments.command].run(arguments)
    except LqbrError as error:
        print(f"lqbr {arguments.command}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    with contextlib.suppress(BrokenPipeError):  # as under `| head`
        print(json.dumps(_plain(result.values)) if arguments.json else result.text, flush=True)
    return 0 if result.ok else 1


class _PrintVersion(argparse.Action):
    """Looks the version up only when it is asked for, which argparse's own action cannot."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib import metadata

        try:
            print(f"lqbr {metadata.version('lqbr_control')}")
        except metadata.PackageNotFoundError:
            parser.exit(2, "lqbr: lqbr_control is not installed, so it has no version.\n")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lqbr",
        description="Feedback-policy optimization and model predictive control for robots.",
        epilog="`lqbr COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        summary = str(module.__doc__).splitlines()[0]
        command = commands.add_parser(name, help=summary, description=summary)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def _plain(value: Any) -> Any:
    """Convert to strict JSON's types: arrays become lists, and infinity and NaN become null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


if __name__ == "__main__":
    sys.exit(main())
