"""The page of a recorded run: a simulation, a demo or a fault dump."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lqbr_control.cli.page import document as doc
from lqbr_control.cli.page.animation import animation
from lqbr_control.cli.page.chart import Series, chart
from lqbr_control.cli.page.signals import Signals
from lqbr_control.config.files import dump_config
from lqbr_control.description.xml_tree import read_xml
from lqbr_control.messages.recording import Recording
from lqbr_control.messages.report import Mode
from lqbr_control.models.plant import nearest_turn
from lqbr_control.simulation.judge import Verdict
from lqbr_control.status import Status
from lqbr_control.workflows.checks.goal import goal_gain

TIME, MAX_FAULTS = "time (s)", 20


def write_run_page(path: str | Path, recording: Recording, verdict: Verdict | None = None) -> None:
    s, faults = Signals(recording), recording.faults
    name = read_xml(recording.description).get("name") or "robot"
    good = verdict.settled if verdict else not faults
    if verdict:
        outcome = f"Settled after {verdict.settling_time:.2f} s" if good else "Did not settle"
    else:
        outcome = "No fault" if good else f"{len(faults)} fault{'s' * (len(faults) > 1)}"
    more = [f"and {len(faults) - MAX_FAULTS} more"] if faults[MAX_FAULTS:] else []
    robot, place = s.robot, s.q[-1] if s.goal is None else s.goal
    gains = (
        goal_gain(robot, recording.config, place) if np.isfinite(s.limits.effort).all() else None
    )
    states = [
        f"{joint}\n{part}" for part in ("position", "velocity") for joint in robot.joint_names
    ]
    overview = [animation(robot, s.time, s.q, s.goal), doc.grid(_overview(s), "stack")]
    parts = [
        doc.notes([*faults[:MAX_FAULTS], *more]),
        doc.figures(_figures(s)),
        doc.grid(overview, "pair"),
        doc.section("Tracking", "Each joint's position.", doc.grid(_tracking(s))),
        doc.section("Effort", "With any gravity that the drive adds.", doc.grid(_efforts(s))),
        doc.section(
            "Estimates",
            "Effort that the model does not explain, and each parameter that adaptation moved.",
            doc.grid(_estimates(s)),
        ),
        doc.section(
            "Solver and timing",
            "Times are those of the computer that ran it.",
            doc.grid(_timing(s)),
        ),
        doc.section(
            "Gains",
            "K of u = -K (x - goal) for the regulator that ends each plan, on the initial model, "
            + ("at the last pose." if s.goal is None else "at the goal."),
            "" if gains is None else doc.matrix(gains, robot.actuated_names, states),
        ),
        doc.listing("Configuration", dump_config(recording.config)),
    ]
    doc.write_page(path, name, outcome, good, parts)


def _figures(s: Signals) -> dict[str, str]:
    values = {
        "Duration": f"{s.time[-1] - s.time[0]:.3g} s",
        "Driven joints": f"{s.robot.nu} of {s.robot.nq}",
        "Peak effort / limit": f"{np.abs(s.effort / s.limits.effort).max():.0%}",
    }
    if s.goal is not None:
        values["Worst final error"] = f"{_errors(s)[-1].max():.4f}"
    if len(s.solves):
        values["Plans"] = str(len(s.solves))
        values["Converged"] = f"{np.mean(s.solves[:, 1] == Status.CONVERGED):.0%}"
    return values | {"Last mode": str(Mode(int(s.mode[-1])))}


def _errors(s: Signals) -> np.ndarray:
    assert s.goal is not None
    return np.abs(nearest_turn(s.q, s.goal, s.robot.wraps) - s.goal)


def _overview(s: Signals) -> Iterator[str]:
    if s.goal is None:
        title, worst = "Fastest joint (rad/s or m/s)", np.abs(s.v).max(axis=1)
    else:
        title, worst = "Largest distance to the goal (rad or m)", _errors(s).max(axis=1)
    yield chart(title, TIME, [Series("", s.time, worst)], timed=True)
    share = 100 * np.abs(s.effort / s.limits.effort).max(axis=1)
    yield chart("Largest effort (% of limit)", TIME, [Series("", s.time, share)], [100], timed=True)


def _tracking(s: Signals) -> Iterator[str]:
    for i, name in enumerate(s.robot.joint_names):
        series = [Series("true" if s.simulated else "estimated", s.time, s.q[:, i])]
        if len(s.plans):
            series.append(Series("reference", s.plans[:, 0], s.plans[:, 1 + i], "dashed"))
        title = f"{name} ({'m' if s.robot.slides[i] else 'rad'})"
        yield chart(title, TIME, series, [s.limits.lower[i], s.limits.upper[i]], timed=True)


def _effort_unit(s: Signals, joint: int) -> str:
    return "N" if s.robot.slides[joint] else "N m"


def _efforts(s: Signals) -> Iterator[str]:
    for i, (name, limit) in enumerate(zip(s.robot.actuated_names, s.limits.effort, strict=True)):
        title = f"{name} ({_effort_unit(s, s.robot.actuated[i])}, limit {limit:g})"
        yield chart(title, TIME, [Series("", s.time, s.effort[:, i])], [-limit, limit], timed=True)


def _estimates(s: Signals) -> Iterator[str]:
    for i, name in enumerate(s.robot.joint_names):
        series = [Series("model error", s.report_time, s.disturbance[:, i])]
        if s.outside[:, i].any():
            series.append(Series("outside", s.report_time, s.outside[:, i]))
        yield chart(f"{name}: unknown effort ({_effort_unit(s, i)})", TIME, series, timed=True)
    parameters, rows = s.robot.dynamics.parameters, s.plans[:, 1 + 2 * s.robot.nq :]
    for name in parameters if len(rows) else ():
        values = rows[:, parameters.span(name)]
        if name != "disturbance" and np.ptp(values, axis=0).any():
            unit, labels = _parameter_labels(s, name, values.shape[1])
            series = [Series(k, s.plans[:, 0], v) for k, v in zip(labels, values.T, strict=True)]
            yield chart(name.replace("_", " ") + unit, TIME, series, timed=True)


def _parameter_labels(s: Signals, name: str, count: int) -> tuple[str, Sequence[str]]:
    known: dict[str, tuple[str, Sequence[str]]] = {
        "damping": (" (N m s/rad)", s.robot.joint_names),
        "friction": (" (N m)", s.robot.joint_names),
        "rotor_inertia": (" (kg m^2)", s.robot.joint_names),
        "actuator_gain": ("", s.robot.actuated_names),
        "link_mass": (" (over the URDF's)", s.robot.corrections.links),
        "payload_mass": (" (kg)", [""]),
        "payload_offset": (" (kg m)", "xyz"),
        "loop_delay": (" (s)", [""]),
    }
    return known.get(name, ("", [str(i) for i in range(count)]))


def _timing(s: Signals) -> Iterator[str]:
    if len(s.solves):
        time, _, iterations, cost, seconds = s.solves.T
        period = 1000 / s.config.mpc.rate
        yield chart("Cost of each plan", TIME, [Series("", time, cost)], timed=True, log=True)
        yield chart("Iterations", TIME, [Series("", time, iterations)], timed=True)
        solving = [Series("", time, 1000 * seconds)]
        yield chart(f"Solve time (ms, of {period:.3g})", TIME, solving, [period], timed=True)
    if not s.simulated:
        gaps = [Series("", s.report_time[1:], 1000 * np.diff(s.report_time))]
        limit = 1000 * s.config.controller.state_timeout
        yield chart("Time between commands (ms)", TIME, gaps, [limit], timed=True)
    if np.ptp(s.mode[s.mode > 0] if s.mode.any() else s.mode):
        title = "Mode: " + ", ".join(f"{m} {Mode(m)!s}" for m in np.unique(s.mode).astype(int))
        yield chart(title, TIME, [Series("", s.report_time, s.mode)], timed=True)
