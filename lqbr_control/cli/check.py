"""Say what is wrong or risky in a configuration, before a robot moves."""

import argparse
import textwrap

from lqbr_control.cli import common
from lqbr_control.cli.result import CommandResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_config_arguments(parser)


def run(arguments: argparse.Namespace) -> CommandResult:
    config, robot = common.load(arguments.config, arguments.set)
    from lqbr_control.workflows.checks.survey import survey

    order = ["error", "warning", "ok"]
    findings = sorted(survey(robot, config), key=lambda finding: order.index(finding.level))
    errors, warnings = (sum(f.level == level for f in findings) for level in order[:2])
    lines = [
        textwrap.fill(
            f.message, 100, initial_indent=f"{f.level:9}{f.topic:10}", subsequent_indent=19 * " "
        )
        for f in findings
    ]
    lines.append(f"Errors: {errors}. Warnings: {warnings}.")
    values = {"errors": errors, "warnings": warnings, "findings": [f._asdict() for f in findings]}
    return CommandResult(values, "\n".join(lines), ok=not errors)
