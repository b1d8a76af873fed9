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
    """`costs` has an entry an iteration. The first of the policy's `rollouts` is animated."""
    policy, history = solution.policy, np.array(costs, float)
    figures = {
        "Structure": policy.structure.name.replace("_", " "),
        "Cost": f"{solution.cost:.6g}",
        "Iterations": str(solution.iterations),
        "Parameters": str(len(policy.blocks) * int(policy.structure.tunable.sum())),
    }
    descent = [Series("", np.arange(len(history)), history)]
    top = [chart("Cost", "iteration", descent, log=True)]
    excess = [Series("", descent[0].x, history - history[-1:])]
    top.append(chart("Cost above the last", "iteration", excess, log=True))
    parts = [doc.figures(figures), doc.grid(top, "pair")]
    if rollouts is not None:
        states, efforts = rollouts.states, rollouts.controls
        times = policy.dt * np.arange(states.shape[1])
        player = animation(robot, times, states[0, :, : robot.nq], goal)
        parts[1] = doc.grid([player, doc.grid(top, "stack")], "pair")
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
    times, runs = dt * np.arange(values.shape[1]), values[:MAX_ROLLOUTS]
    return doc.grid(
        chart(
            name,
            "time (s)",
            [Series("", times, run[:, i], "faint" if k else "line") for k, run in enumerate(runs)],
            [lower[i], upper[i]],
            timed=True,
        )
        for i, name in enumerate(names)
    )
