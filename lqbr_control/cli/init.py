"""Print a working, commented configuration for a URDF."""

import argparse
import logging

from lqbr_control.cli.result import CommandResult

HEADING = (
    "Made by `lqbr init`. Try it with `lqbr check FILE` and `lqbr simulate FILE`, and confirm "
    "each guess before you use hardware."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("urdf", metavar="URDF", help="a URDF or xacro file, or package://...")
    parser.add_argument("xacro", metavar="NAME:=VALUE", nargs="*", help="arguments for xacro")
    for option, verb in (("--joints", "model"), ("--actuated", "drive")):
        parser.add_argument(
            option,
            type=lambda text: [name.strip() for name in text.split(",")],
            default=[],
            metavar="A,B,C",
            help=f"the joints to {verb} (default: worked out from the URDF)",
        )
    parser.add_argument(
        "--drive",
        default="",
        metavar="MODE",
        help="effort, impedance, position or velocity (default: what the URDF offers, or effort)",
    )


def run(arguments: argparse.Namespace) -> CommandResult:
    from lqbr_control.workflows.checks.description import check_description
    from lqbr_control.workflows.starter.compose import first_draft

    draft, robot = first_draft(
        arguments.urdf, arguments.xacro, arguments.joints, arguments.actuated, arguments.drive
    )
    log = logging.getLogger("lqbr_control")
    for guess in draft.guesses:
        log.warning("Guessed %s", guess)
    if not any(guess.startswith("drive.mode") for guess in draft.guesses):
        (reason,) = draft.comments["drive.mode"]
        log.warning("drive.mode is %s. %s", draft.values["drive.mode"], reason)
    for finding in check_description(robot):
        if finding.level != "ok":
            log.warning("Warning: %s", finding.message)
    text = draft.text(HEADING)
    return CommandResult({"settings": draft.values, "guesses": draft.guesses, "text": text}, text)
