"""Run the controller against MuJoCo in lockstep, without ROS."""

import argparse
import dataclasses

from lqbr_control.cli import common
from lqbr_control.cli.result import CommandResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_config_arguments(parser)
    parser.add_argument("--record", metavar="FILE.npz", help="save the run")
    parser.add_argument(
        "--trials", type=int, metavar="N", help="run N robots drawn from the uncertain ranges"
    )
    common.add_report_option(parser)


def run(arguments: argparse.Namespace) -> CommandResult:
    config, robot = common.load(arguments.config, arguments.set)
    if arguments.trials is not None:
        from lqbr_control.cli.trials import report_trials

        return report_trials(config, robot, arguments.trials, arguments.record or arguments.report)
    from lqbr_control.messages.recording import Recording
    from lqbr_control.workflows.lockstep import Lockstep

    loop = Lockstep(robot, config)
    tracks = loop.record() if arguments.record or arguments.report else {}
    verdict = loop.run()
    if loop.plant.command is None:
        verdict.faults.append(f"never armed. {loop.controller.arming_blocker(loop.plant.time)}")
    rows = {name: track.rows() for name, track in tracks.items()}
    recording = Recording(config, robot.source, verdict.faults, rows)
    if arguments.record:
        recording.save(arguments.record)
    if arguments.report:
        from lqbr_control.cli.page.run import write_run_page

        write_run_page(arguments.report, recording, verdict)
    values = dataclasses.asdict(verdict) | {
        "iteration_us": loop.iteration_us,
        "estimates": loop.control.estimates,
    }
    text = common.describe(verdict, robot)
    for key, value in loop.planner.estimated_settings().items() if loop.control.planning else ():
        numbers = value if isinstance(value, list) else [value]
        text += f"\nEstimated {key}: {', '.join(f'{number:.4g}' for number in numbers)}"
    if loop.iteration_us is not None:
        text += f"\nThe solver took {loop.iteration_us:.0f} us an iteration."
    return CommandResult(values, text)
