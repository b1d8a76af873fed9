"""The terms of the cost. To add one, write its function and list it in COST_TERMS.

Each term vanishes on the reference motion, so that the weights decide how firmly the robot
follows that motion, but not where it ends up.
"""

from collections.abc import Callable

import casadi as ca
import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.costs.cost import Squares
from lqbr_control.costs.tracking import rotation_error
from lqbr_control.models.robot import per_joint
from lqbr_control.mpc.definition import ProblemDefinition
from lqbr_control.reference.tasks import Task, tasks_of


def state_error(problem: ProblemDefinition) -> None:
    """The error e = (q - q_ref, v - v_ref), which also costs e' end_state e / 2 at the end.

    The weight `end_state`, shape (2 nq, 2 nq), is zero until a regulator's value is put there.
    """
    robot, point = problem.robot, problem.point
    reference = ca.vertcat(
        problem.reference("position", point.position), problem.reference("velocity", point.velocity)
    )
    error = robot.dynamics.state_error(reference)
    joints = robot.joint_names
    position_weight = problem.weight(
        "position", lambda config: per_joint("cost.position", config.cost.position, joints)
    )
    velocity_weight = problem.weight(
        "velocity", lambda config: per_joint("cost.velocity", config.cost.velocity, joints)
    )
    problem.add_cost(error, ca.vertcat(position_weight, velocity_weight))
    end_weight = problem.cost.weights.add("end_state", np.zeros((2 * robot.nq, 2 * robot.nq)))
    problem.cost.end.append(Squares(error, end_weight))


def effort_error(problem: ProblemDefinition) -> None:
    """The effort u - u_ref beyond the inverse dynamics of the reference motion."""
    dynamics, driven = problem.robot.dynamics, problem.robot.actuated_names
    reference = problem.reference("effort", dynamics.inverse_dynamics(*problem.point))
    weight = problem.weight(
        "effort", lambda config: per_joint("cost.effort", config.cost.effort, driven)
    )
    problem.add_cost(dynamics.u - reference, weight)


def task_errors(problem: ProblemDefinition) -> None:
    """The error of each task's link from its pose on the reference motion."""
    for task in tasks_of(problem.config):
        _pose_error(problem, task)


def _pose_error(problem: ProblemDefinition, task: Task) -> None:
    robot = problem.robot
    pose = robot.tree.pose(robot.checked_frame(task.frame), robot.dynamics.q)
    wanted = robot.tree.pose(task.frame, problem.point.position)

    def live(config: Config) -> Task:
        return next(other for other in tasks_of(config) if other.name == task.name)

    problem.add_cost(
        pose.position - problem.reference(f"{task.name}.position", wanted.position),
        problem.weight(f"{task.name}.position", lambda config: live(config).position_weight),
    )
    problem.add_cost(
        rotation_error(pose.rotation, problem.reference(f"{task.name}.rotation", wanted.rotation)),
        problem.weight(f"{task.name}.orientation", lambda config: live(config).orientation_weight),
    )


# The first two stay first, because the solvers take a reference to begin with (q, v, u).
COST_TERMS: list[Callable[[ProblemDefinition], None]] = [
    state_error,
    effort_error,
    task_errors,
]
