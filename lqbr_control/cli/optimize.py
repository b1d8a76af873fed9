"""Optimize a feedback policy offline and save it, or compare the structures of policy."""

import argparse
import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from lqbr_control.cli import common
from lqbr_control.cli.result import CommandResult
from lqbr_control.errors import ConfigError

if TYPE_CHECKING:
    from lqbr_control.optimize.gradient import Comparison, Progress

PROGRESS_PERIOD = 2.0  # s between lines of progress, where there is no terminal to redraw


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_config_arguments(parser)
    aim = parser.add_mutually_exclusive_group(required=True)
    aim.add_argument(
        "-o", "--output", metavar="FILE", type=common.output_path, help="where to save the policy"
    )
    aim.add_argument(
        "--compare", action="store_true", help="optimize several structures, and print a table"
    )
    common.add_report_option(parser)


def run(arguments: argparse.Namespace) -> CommandResult:
    config, robot = common.load(arguments.config, arguments.set)
    if arguments.compare and arguments.report:
        raise ConfigError("--report shows one policy: give -o FILE in place of --compare.")
    if arguments.output and not os.path.isdir(arguments.output.parent):
        raise ConfigError(f"There is no folder {arguments.output.parent} to save the policy in.")
    from lqbr_control.optimize.gradient import Optimizer, save_policy, stabilized_share
    from lqbr_control.status import Status
    from lqbr_control.workflows.offline import Offline

    offline = Offline(robot, config)
    costs: list[float] = []
    with _progress(costs) as progress:
        if arguments.compare:
            return _table(offline.compare(progress))
        problem = offline.problem(config.policy.structure)
        solution = offline.optimize(problem, progress)
    values: dict[str, Any] = {
        "cost": solution.cost,
        "status": str(solution.status),
        "iterations": solution.iterations,
    }
    if solution.status is Status.NOT_FINITE:
        text = "The first policy diverges from some starts: narrow optimize.position_spread."
        return CommandResult(values, text, ok=False)
    save_policy(arguments.output, solution.policy, robot)
    stabilized = stabilized_share(problem, solution.policy, offline.goal)
    values |= {"stabilized": stabilized, "violation": None}
    lines = [
        f"Cost {solution.cost:.6g} after {solution.iterations} iterations: {solution.status!s}.",
        f"{stabilized:.0%} of the starts end at the goal.",
    ]
    if (worst := solution.violation) and worst.amount > 0:
        values["violation"] = worst._asdict()
        lines.append(f"The worst violation is of {worst.name}, by {worst.amount:.3g}.")
    lines.append(f"Saved to {arguments.output}: set policy.file to run it.")
    if arguments.report:
        from lqbr_control.cli.page.optimization import write_optimization_page

        rollouts = Optimizer(problem, solution.policy).trajectories()
        write_optimization_page(arguments.report, robot, solution, costs, rollouts, offline.goal)
    return CommandResult(values, "\n".join(lines))


@contextlib.contextmanager
def _progress(costs: list[float]) -> Iterator[Callable[["Progress"], None]]:
    """Yield a callback that shows the optimizer's progress, and appends each cost to `costs`."""
    from rich.console import Console

    console = Console(stderr=True, highlight=False)
    due = 0.0

    def show(progress: "Progress") -> None:
        nonlocal due
        costs.append(progress.cost)
        line = (
            f"iteration {progress.iteration}, cost {progress.cost:.6g}, "
            f"{progress.blocks} block(s). Ctrl-C keeps the best so far."
        )
        spinner.update(line)
        if not console.is_terminal and time.monotonic() > due:
            due = time.monotonic() + PROGRESS_PERIOD
            console.print(line)

    with console.status("Starting") as spinner:
        yield show


def _table(rows: "list[Comparison]") -> CommandResult:
    keys = ("name", "cost", "relative_cost", "parameters", "stabilized", "failure")
    width = max(len(row.name) for row in rows)
    lines = [f"{'structure':{width}}        cost  over full state  parameters  stabilized"]
    for row in rows:
        figures = f"{row.cost:10.5g}  {row.relative_cost:15.3f}  "
        figures += f"{row.parameters:10}  {row.stabilized:10.0%}"
        lines.append(f"{row.name:{width}}  {row.failure or figures}")
    structures = [{key: getattr(row, key) for key in keys} for row in rows]
    return CommandResult({"structures": structures}, "\n".join(lines))
