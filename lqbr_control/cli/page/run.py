"""The page of a recorded run: a simulation, a demo or a fault dump."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lqbr_control.cli.page import document as doc
from lqbr_control.cli.page.animation import animation
from lqbr_control.cli.page.chart import Series, chart
from lqbr_control.cli.page.signals import RunSignals
from lqbr_control.config.files import dump_config
from lqbr_control.description.xml_tree import read_xml
from lqbr_control.messages.recording import Recording
from lqbr_control.messages.report import Mode
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot
from lqbr_control.simulation.judge import Verdict
from lqbr_control.status import Status
from lqbr_control.workflows.checks.goal import goal_gain

MAX_FAULTS = 20  # that are listed


def write_run_page(path: str | Path, recording: Recording, verdict: Verdict | None = None) -> None:
    run, faults = RunSignals(recording), recording.faults
    notes = faults[:MAX_FAULTS]
    if verdict and verdict.reason and not faults:
        notes.append(verdict.reason)
    if len(faults) > MAX_FAULTS:
        notes.append(f"and {len(faults) - MAX_FAULTS} more")
    overview = [animation(run.robot, run.time, run.q, run.goal), doc.grid(_overview(run), "stack")]
    parts = [
        doc.notes(notes),
        doc.figures(_figures(run)),
        doc.grid(overview, "pair"),
        doc.section("Tracking", "Each joint's position.", doc.grid(_tracking(run))),
        doc.section("Effort", "With any gravity that the drive adds.", doc.grid(_efforts(run))),
        doc.section(
            "Estimates",
            "Effort that the model does not explain, and each parameter that adaptation moved.",
            doc.grid([*_unexplained_efforts(run), *_adapted_parameters(run)]),
        ),
        doc.section(
            "Solver and timing",
            "Times are those of the computer that ran it.",
            doc.grid(_timing(run)),
        ),
        _gains(run),
        doc.listing("Configuration", dump_config(recording.config)),
    ]
    title = read_xml(recording.description).get("name") or "robot"
    good = verdict.settled if verdict else not faults
    doc.write_page(path, title, _outcome(verdict, faults), good, parts)


def _outcome(verdict: Verdict | None, faults: list[str]) -> str:
    if verdict is None:
        return {0: "No fault", 1: "1 fault"}.get(len(faults), f"{len(faults)} faults")
    return f"Settled after {verdict.settling_time:.2f} s" if verdict.settled else "Did not settle"


def _figures(run: RunSignals) -> dict[str, str]:
    values = {
        "Duration": f"{run.time[-1] - run.time[0]:.3g} s",
        "Driven joints": f"{run.robot.nu} of {run.robot.nq}",
        "Peak effort / limit": f"{np.abs(run.effort / run.limits.effort).max():.0%}",
    }
    if run.goal is not None:
        values["Worst final error"] = f"{_distances(run, run.goal)[-1].max():.4f}"
    if run.solves is not None:
        values["Plans"] = str(len(run.solves))
        values["Converged"] = f"{np.mean(run.solves['status'] == Status.CONVERGED):.0%}"
    values["Last mode"] = str(Mode(int(run.reports.scalar("mode")[-1])))
    return values


def _distances(run: RunSignals, goal: np.ndarray) -> np.ndarray:
    """Return each joint's distance from the goal, with shape (samples, nq)."""
    return np.abs(nearest_turn(run.q, goal, run.robot.wraps) - goal)


def _time_chart(
    title: str, series: Sequence[Series], limits: Sequence[float] = (), log: bool = False
) -> str:
    return chart(title, "time (s)", series, limits, timed=True, log=log)


def _overview(run: RunSignals) -> Iterator[str]:
    if run.goal is None:
        speed = np.abs(run.v).max(axis=1)
        yield _time_chart("Fastest joint (rad/s or m/s)", [Series("", run.time, speed)])
    else:
        distance = Series("", run.time, _distances(run, run.goal).max(axis=1))
        yield _time_chart("Largest distance to the goal (rad or m)", [distance])
    percent = 100 * np.abs(run.effort / run.limits.effort).max(axis=1)
    yield _time_chart("Largest effort (% of limit)", [Series("", run.time, percent)], [100])


def _tracking(run: RunSignals) -> Iterator[str]:
    for joint, name in enumerate(run.robot.joint_names):
        series = [Series("true" if run.simulated else "estimated", run.time, run.q[:, joint])]
        if run.plans is not None:
            reference = run.plans["position"][:, joint]
            series.append(Series("reference", run.plans.time, reference, "dashed"))
        title = f"{name} ({'m' if run.robot.slides[joint] else 'rad'})"
        yield _time_chart(title, series, [run.limits.lower[joint], run.limits.upper[joint]])


def _effort_unit(robot: Robot, joint: int) -> str:
    return "N" if robot.slides[joint] else "N m"


def _efforts(run: RunSignals) -> Iterator[str]:
    robot = run.robot
    for joint, effort, limit in zip(robot.actuated, run.effort.T, run.limits.effort, strict=True):
        title = f"{robot.joint_names[joint]} ({_effort_unit(robot, joint)}, limit {limit:g})"
        yield _time_chart(title, [Series("", run.time, effort)], [-limit, limit])


def _unexplained_efforts(run: RunSignals) -> Iterator[str]:
    reports = run.reports
    for joint, name in enumerate(run.robot.joint_names):
        series = [Series("model error", reports.time, reports["disturbance"][:, joint])]
        if (outside := reports["outside"][:, joint]).any():
            series.append(Series("outside", reports.time, outside))
        yield _time_chart(f"{name}: unknown effort ({_effort_unit(run.robot, joint)})", series)


def _adapted_parameters(run: RunSignals) -> Iterator[str]:
    if (plans := run.plans) is None:
        return
    for name in run.robot.dynamics.parameters:
        values = plans[name]
        if name != "disturbance" and np.ptp(values, axis=0).any():
            unit, labels = _unit_and_labels(run.robot, name, values.shape[1])
            columns = zip(labels, values.T, strict=True)
            series = [Series(label, plans.time, column) for label, column in columns]
            yield _time_chart(name.replace("_", " ") + unit, series)


def _unit_and_labels(robot: Robot, parameter: str, size: int) -> tuple[str, Sequence[str]]:
    known: dict[str, tuple[str, Sequence[str]]] = {
        "damping": (" (N m s/rad)", robot.joint_names),
        "friction": (" (N m)", robot.joint_names),
        "rotor_inertia": (" (kg m^2)", robot.joint_names),
        "actuator_gain": ("", robot.actuated_names),
        "link_mass": (" (over the URDF's)", robot.corrections.links),
        "payload_mass": (" (kg)", [""]),
        "payload_offset": (" (kg m)", "xyz"),
        "loop_delay": (" (s)", [""]),
    }
    return known.get(parameter, ("", [str(index) for index in range(size)]))


def _timing(run: RunSignals) -> Iterator[str]:
    if (solves := run.solves) is not None:
        cost = Series("", solves.time, solves.scalar("cost"))
        yield _time_chart("Cost of each plan", [cost], log=True)
        yield _time_chart("Iterations", [Series("", solves.time, solves.scalar("iterations"))])
        period_ms = 1000 / run.config.mpc.rate
        solve_ms = Series("", solves.time, 1000 * solves.scalar("seconds"))
        yield _time_chart(f"Solve time (ms, of {period_ms:.3g})", [solve_ms], [period_ms])
    times, modes = run.reports.time, run.reports.scalar("mode")
    if not run.simulated:
        gaps_ms = Series("", times[1:], 1000 * np.diff(times))
        timeout_ms = 1000 * run.config.controller.state_timeout
        yield _time_chart("Time between commands (ms)", [gaps_ms], [timeout_ms])
    seen = [Mode(int(mode)) for mode in np.unique(modes)]
    if len(set(seen) - {Mode.DISARMED}) > 1:  # Arming alone is not worth a chart.
        title = "Mode: " + ", ".join(f"{mode.value} {mode!s}" for mode in seen)
        yield _time_chart(title, [Series("", times, modes)])


def _gains(run: RunSignals) -> str:
    robot = run.robot
    if not np.isfinite(run.limits.effort).all():
        return ""
    gains = goal_gain(robot, run.config, run.q[-1] if run.goal is None else run.goal)
    place = "the last pose" if run.goal is None else "the goal"
    states = [f"{name}\n{part}" for part in ("position", "velocity") for name in robot.joint_names]
    return doc.section(
        "Gains",
        "K of u = -K (x - goal) for the regulator that ends each plan, on the initial model, "
        f"at {place}.",
        doc.matrix(gains, robot.actuated_names, states),
    )
