"""Fit the uncertain parameters to a ROS 2 bag or a recording, and print the new configuration."""

import argparse
import statistics
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from lqbr_control.cli import common
from lqbr_control.cli.result import CommandResult

if TYPE_CHECKING:
    from lqbr_control.models.robot import Robot


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_config_arguments(parser)
    parser.add_argument("recording", metavar="RECORDING", help="a bag's folder, or a .npz file")


def run(arguments: argparse.Namespace) -> CommandResult:
    config, robot = common.load(arguments.config, arguments.set)
    from lqbr_control.config import schema
    from lqbr_control.config.files import dump_config
    from lqbr_control.identification.fitting import fit
    from lqbr_control.workflows.bags import read_samples

    samples, source = read_samples(Path(arguments.recording), config, robot)
    found = fit(robot, config, samples)
    before, after = found.unexplained
    fitted = found.uncertainty.settings(found.theta)
    if robot.has_servo and not config.robot.servo_gain:
        _guess_undetermined_gains(fitted, found.undetermined, robot)
    settings = {f"robot.{key}": value for key, value in fitted.items()}
    values = {
        "settings": settings,
        "deviations": dict(zip(found.uncertainty.names, found.deviation, strict=True)),
        "undetermined": found.undetermined,
        "at_a_bound": found.at_a_bound,
        "windows": found.windows,
        "effort_error_before": before,
        "effort_error_after": after,
    }
    quantity, unit = ("following error", "rad") if robot.has_servo else ("effort", "N m")
    notes = [
        f"Fitted to {found.windows} windows of motion and {source}.",
        f"The unexplained {quantity} went from {before:.3g} to {after:.3g} {unit} RMS.",
    ]
    if found.undetermined:
        notes.append(f"The data cannot determine {', '.join(found.undetermined)}.")
        notes.append("Those keep their values: move every joint both ways, at several speeds.")
    if found.at_a_bound:
        names = ", ".join(found.at_a_bound)
        notes.append(f"These are at an end of their ranges, so they may lie beyond: {names}.")
    comments = "".join(f"# {note}\n" for note in notes)
    return CommandResult(values, comments + dump_config(schema.changed(config, settings)).rstrip())


def _guess_undetermined_gains(fitted: dict, undetermined: list[str], robot: "Robot") -> None:
    """Such a servo gives way as far as the others do. With no others, it is left to be learned."""
    known = [f"servo_gain {name}" not in undetermined for name in robot.actuated_names]
    deflections = (robot.capacity / fitted.pop("servo_gain")).tolist()
    if any(known):
        typical = statistics.mean(compress(deflections, known))
        chosen = [
            own if is_known else typical for own, is_known in zip(deflections, known, strict=True)
        ]
        fitted["servo_gain"] = (robot.capacity / chosen).tolist()
