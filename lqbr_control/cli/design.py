"""Design optimal output feedback for a linear plant, or for a robot at its goal."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING

from lqbr_control.cli import common
from lqbr_control.cli.result import CommandResult
from lqbr_control.errors import ConfigError

if TYPE_CHECKING:
    from lqbr_control.linear import LinearDesign


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "plant",
        help="a .json, .mat or .npz file with A, B, Q, R and optionally C, or a robot's "
        "configuration",
    )
    parser.add_argument(
        "--dt",
        type=float,
        help="the period in seconds of an A and B that are already discrete, or a robot's mpc.dt",
    )
    parser.add_argument(
        "--order", type=int, help="the number of states of a dynamic compensator (default: 0)"
    )
    parser.add_argument(
        "--restarts", type=int, help="the number of random starts (default: up to 32, by size)"
    )
    parser.add_argument("--seed", type=int, default=0, help="the seed of the random starts")
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=common.output_path, help="save a robot's policy"
    )
    common.add_overrides(parser)
    common.add_report_option(parser)


def run(arguments: argparse.Namespace) -> CommandResult:
    if Path(arguments.plant).suffix.lower() in ("", ".yaml", ".yml"):
        return _for_robot(arguments)
    return _for_matrices(arguments)


def _for_matrices(arguments: argparse.Namespace) -> CommandResult:
    if arguments.output or arguments.set:
        raise ConfigError("--output and --set are for a robot's configuration, not for matrices.")
    from lqbr_control.linear import lqbr
    from lqbr_control.linear.files import read_problem
    from lqbr_control.linear.restarts import usual_restarts

    A, B, options, notes = read_problem(Path(arguments.plant))
    # A file's K0 is only one more start: it may well lie beside a poor local minimum.
    options["restarts"] = usual_restarts(math.isqrt(A.size))
    if arguments.order is not None and arguments.order != options.get("order", 0):
        options.pop("K0", None)
    for name in ("dt", "order", "restarts", "seed"):
        if getattr(arguments, name) is not None:
            options[name] = getattr(arguments, name)
    if "dt" not in options and "discrete" not in options:
        notes.append(
            "The file gives no time or dt, so the plant is taken to be in continuous time."
        )
    design = lqbr(A, B, **options)
    if arguments.report:
        from lqbr_control.cli.page.design import write_design_page

        write_design_page(arguments.report, design, Path(arguments.plant).stem, notes)
    return report(design, notes)


def _for_robot(arguments: argparse.Namespace) -> CommandResult:
    from lqbr_control.cli.page.design import write_design_page
    from lqbr_control.policies.storage import save_policy
    from lqbr_control.workflows.offline import Offline

    overrides = list(arguments.set)
    if arguments.dt is not None:
        overrides.append(f"mpc.dt={arguments.dt}")
    if arguments.order:
        overrides += ["policy.structure=dynamic", f"policy.memory={arguments.order}"]
    config, robot = common.load(arguments.plant, overrides)
    policy, design, sensors = Offline(robot, config).design()
    notes = [f"u is {', '.join(robot.actuated_names)}; y is the error of {', '.join(sensors)}."]
    if arguments.output:
        save_policy(arguments.output, policy, robot)
        notes.append(f"Saved to {arguments.output}: set policy.file to run it.")
    if arguments.report:
        write_design_page(
            arguments.report, design, notes=notes, inputs=robot.actuated_names, outputs=sensors
        )
    return report(design, notes)


def report(design: "LinearDesign", notes: list[str]) -> CommandResult:
    """Return a design's figures, with these notes before its own. An unlimited margin is null."""
    import numpy as np

    def finite(value: float) -> float | None:
        return value if math.isfinite(value) else None

    def table(array: np.ndarray) -> str:
        return np.array2string(array, precision=6, max_line_width=100, threshold=array.size)

    notes = [*notes, *design.notes]
    margins = design.margins
    min_gain, max_gain = margins.gain
    time = "discrete" if design.dt else "continuous"
    values = {
        "K": design.K,
        "cost": design.cost,
        "status": str(design.status),
        "stable": design.stable,
        "time": time,
        "iterations": design.iterations,
        "poles": np.column_stack([design.poles.real, design.poles.imag]),
        "loss": finite(design.loss),
        "margins": {
            "gain": [finite(factor) for factor in margins.gain],
            "phase": finite(margins.phase),
            "delay": finite(margins.delay),
        },
        "notes": notes,
    }
    lines = [
        f"status   {design.status!s} after {design.iterations} steps, in {time} time",
        f"cost     {design.cost:.8g}, {design.loss:.2%} above full-state LQR",
        f"margins  gain x{min_gain:.3g} to x{max_gain:.3g}, "
        f"phase {margins.phase:.3g} degrees, "
        f"delay {margins.delay:.3g} {'steps' if design.dt is True else 's'}",
        f"K, for u = -K y\n{table(design.K)}",
    ]
    if design.compensator.A.size:
        values["compensator"] = parts = design.compensator._asdict()
        lines.append(f"compensator {'z+' if design.dt else 'dz/dt'} = A z + B y, u = C z + D y")
        lines += [f"{name}\n{table(part)}" for name, part in parts.items()]
    lines += [f"closed-loop poles\n{table(design.poles)}", *(f"Note: {note}" for note in notes)]
    return CommandResult(values, "\n".join(lines), ok=design.stable)
