"""Run the controller on a robot simulated by MuJoCo, repeatably and without ROS."""

import argparse
import dataclasses
from typing import TYPE_CHECKING

from lqbr_control.cli import common
from lqbr_control.cli.result import CommandResult
from lqbr_control.errors import ConfigError

if TYPE_CHECKING:
    from lqbr_control.workflows.lockstep import Lockstep


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_config_arguments(parser)
    parser.add_argument(
        "--record",
        metavar="FILE.npz",
        type=common.output_path,
        help="save the run, for `lqbr report` or `lqbr identify`",
    )
    parser.add_argument(
        "--trials", type=int, metavar="N", help="run N robots drawn from the uncertain ranges"
    )
    common.add_report_option(parser)


def run(arguments: argparse.Namespace) -> CommandResult:
    config, robot = common.load(arguments.config, arguments.set)
    common.warn_of_unused_speed(arguments.set)
    if arguments.trials is not None:
        from lqbr_control.cli.trials import report_trials

        if path := arguments.record or arguments.report:
            raise ConfigError(
                f"Trials cannot be saved as {path}: repeat the worst without --trials."
            )
        return report_trials(config, robot, arguments.trials)
    from lqbr_control.messages.recording import Recording
    from lqbr_control.workflows.lockstep import Lockstep

    loop = Lockstep(robot, config)
    buffers = loop.record() if arguments.record or arguments.report else {}
    verdict = loop.run()
    if loop.plant.command is None:
        verdict.faults.append(f"never armed. {loop.controller.arming_blocker(loop.plant.time)}")
    tracks = {name: buffer.track() for name, buffer in buffers.items()}
    recording = Recording(config, robot.source, verdict.faults, tracks)
    if arguments.record:
        recording.save(arguments.record)
    if arguments.report:
        from lqbr_control.cli.page.run import write_run_page

        write_run_page(arguments.report, recording, verdict)
    values = dataclasses.asdict(verdict) | {
        "iteration_us": loop.iteration_us,
        "estimates": loop.control.estimates,
    }
    lines = [common.describe(verdict, robot), *_describe_planner(loop)]
    return CommandResult(values, "\n".join(lines))


def _describe_planner(loop: "Lockstep") -> list[str]:
    if not loop.control.planning:  # A saved policy runs without a planner.
        return []
    lines = []
    for key, value in loop.planner.estimated_settings().items():
        numbers = value if isinstance(value, list) else [value]
        lines.append(f"Estimated {key}: {', '.join(f'{number:.4g}' for number in numbers)}")
    if loop.iteration_us is not None:
        lines.append(f"The solver took {loop.iteration_us:.0f} us per iteration.")
    return lines
