"""Turn a recording or a fault dump into an HTML page."""

import argparse
from pathlib import Path

from lqbr_control.cli import common
from lqbr_control.cli.result import CommandResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recording", metavar="FILE.npz", type=Path, help="a recording or fault dump"
    )
    parser.add_argument(
        "-o",
        "--output",
        "--report",
        metavar="FILE.html",
        type=common.page_path,
        help="where to write the page (default: beside the recording)",
    )


def run(arguments: argparse.Namespace) -> CommandResult:
    from lqbr_control.cli.page.run import write_run_page
    from lqbr_control.messages.recording import Recording

    recording = Recording.load(arguments.recording)
    page = arguments.output or arguments.recording.with_suffix(".html")
    write_run_page(page, recording)
    lines = [*(f"Fault: {fault}" for fault in recording.faults), f"Wrote {page}."]
    return CommandResult({"page": str(page), "faults": recording.faults}, "\n".join(lines))
