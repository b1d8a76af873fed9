"""Say what is wrong or risky in a configuration, before a robot moves."""

import argparse
import textwrap

from lqbr_control.cli import common
from lqbr_control.cli.result import CommandResult

LEVELS = ["error", "warning", "ok"]  # in the order in which they are printed
LINE_WIDTH = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_config_arguments(parser)


def run(arguments: argparse.Namespace) -> CommandResult:
    config, robot = common.load(arguments.config, arguments.set)
    from lqbr_control.workflows.checks.survey import survey

    findings = sorted(survey(robot, config), key=lambda finding: LEVELS.index(finding.level))
    errors = sum(finding.level == "error" for finding in findings)
    warnings = sum(finding.level == "warning" for finding in findings)
    lines = [
        textwrap.fill(
            finding.message,
            LINE_WIDTH,
            initial_indent=f"{finding.level:9}{finding.topic:10}",
            subsequent_indent=19 * " ",
        )
        for finding in findings
    ]
    lines.append(f"Errors: {errors}. Warnings: {warnings}.")
    values = {
        "errors": errors,
        "warnings": warnings,
        "findings": [finding._asdict() for finding in findings],
    }
    return CommandResult(values, "\n".join(lines), ok=not errors)
