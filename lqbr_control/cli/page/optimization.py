"""The page of a policy that was optimized offline."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lqbr_control.cli.page import document as doc
from lqbr_control.cli.page.animation import animation
from lqbr_control.cli.page.chart import Series, chart
from lqbr_control.description.xml_tree import read_xml
from lqbr_control.models.robot import Robot
from lqbr_control.optimize.gradient.objective import Trajectories
from lqbr_control.optimize.gradient.optimizer import Solution
from lqbr_control.status import Status

MAX_ROLLOUTS = 16


def write_optimization_page(
    path: str | Path,
    robot: Robot,
    solution: Solution,
    costs: Sequence[float],
    rollouts: Trajectories | None = None,
    goal: np.ndarray | None = None,
) -> None:
    """`costs` has one entry per iteration. The first of the policy's `rollouts` is animated."""
    policy = solution.policy
    figures = {
        "Structure": policy.structure.name.replace("_", " "),
        "Cost": f"{solution.cost:.6g}",
        "Iterations": str(solution.iterations),
        "Parameters": str(len(policy.blocks) * int(policy.structure.tunable.sum())),
    }
    history = np.array(costs, float)
    iterations = np.arange(len(history))
    excess = history - history[-1:]
    descent = [
        chart("Cost", "iteration", [Series("", iterations, history)], log=True),
        chart("Cost above the last", "iteration", [Series("", iterations, excess)], log=True),
    ]
    parts = [doc.figures(figures)]
    if rollouts is None:
        parts.append(doc.grid(descent, "pair"))
    else:
        states, efforts = rollouts.states, rollouts.controls
        times = policy.dt * np.arange(states.shape[1])
        player = animation(robot, times, states[0, :, : robot.nq], goal)
        parts.append(doc.grid([player, doc.grid(descent, "stack")], "pair"))
        charts = _rollouts(robot.joint_names, policy.dt, states, robot.lower, robot.upper)
        parts.append(doc.section("Positions", "From each start, in rad or m.", charts))
        limit = robot.effort_limit
        charts = _rollouts(robot.actuated_names, policy.dt, efforts, -limit, limit)
        parts.append(doc.section("Efforts", "From each start, in N m or N.", charts))
    tuned = policy.blocks[:, policy.structure.tunable]
    rows, columns = ([str(i) for i in range(count)] for count in tuned.shape)
    about = "The tuned numbers of each sub-policy, in the order of the saved file."
    parts.append(doc.section("Parameters", about, doc.matrix(tuned, rows, columns)))
    title = f"{read_xml(robot.description).get('name')}: optimized policy"
    good = solution.status not in (Status.NOT_FINITE, Status.UNSTABLE)
    doc.write_page(path, title, str(solution.status).replace("_", " "), good, parts)


def _rollouts(
    names: Sequence[str], dt: float, values: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> str:
    """Chart `values`, of shape (starts, knots, signals). The first start is the animated one."""
    times = dt * np.arange(values.shape[1])
    charts = []
    for index, name in enumerate(names):
        first, *others = values[:MAX_ROLLOUTS, :, index]
        series = [Series("", times, first), *(Series("", times, run, "faint") for run in others)]
        charts.append(chart(name, "time (s)", series, [lower[index], upper[index]], timed=True))
    return doc.grid(charts)
