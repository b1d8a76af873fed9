"""Checks of the goal: whether the robot can hold it, and with what margin."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from lqbr_control.config.config import Config
from lqbr_control.models.limits import Limits
from lqbr_control.models.robot import Robot
from lqbr_control.models.statics import Statics
from lqbr_control.mpc.problem import MpcProblem
from lqbr_control.policies.catalog import sensed_states
from lqbr_control.workflows.checks.finding import Finding

HEAVY_SHARE = 0.8
SWING_SPEED = 1.0  # rad/s
USUAL_DELAY, LONGEST_DELAY = 0.005, 0.5  # s: of a loop over ROS topics, and the most tried


def goal_gain(robot: Robot, config: Config, goal: np.ndarray) -> np.ndarray:
    """K (nu, 2 nq) of u = -K (x - goal), to which plans tend there. Zero if none can hold it."""
    objective = MpcProblem(robot, config)
    weights = objective.weights(config)
    return -objective.regulator(goal, objective.plant.parameters.values(), weights, "lqr").gain


def check_goal(robot: Robot, config: Config, goal: np.ndarray) -> Iterator[Finding]:
    statics = Statics(robot)
    yield from _load(robot, Limits.of(robot, config.limits), statics, goal)
    A, B = _linearized(robot, statics, goal)
    weights = np.concatenate(
        [np.resize(w, robot.nq) for w in (config.cost.position, config.cost.velocity)]
    )
    K = goal_gain(robot, config, goal)
    if joint := _hidden_joint(robot, A.T, B.T):
        message = (
            f"No motor can steer joint {joint!r} at the goal: drive it, lock it or move the goal."
        )
        yield Finding("error", "modes", message)
    elif not config.goal.frame and (joint := _hidden_joint(robot, A, np.diag(np.sign(weights)))):
        message = f"The cost does not see joint {joint!r}, which will drift: weight its position."
        yield Finding("error", "modes", message)
    elif joint := _hidden_joint(robot, A, _sensor_rows(robot, config)):
        message = f"policy.sensors does not see joint {joint!r} drift or fall: add its position."
        yield Finding("error", "modes", message)
    else:
        yield Finding("ok", "modes", "Every mode at the goal can be steered, and is seen.")
        yield _delay(A, B, K, 1 / config.controller.rate)


def _load(robot: Robot, limits: Limits, statics: Statics, goal: np.ndarray) -> Iterator[Finding]:
    load = np.abs(statics.load(goal))
    shares = load[robot.actuated] / limits.effort
    for index in np.flatnonzero((shares > HEAVY_SHARE) | (np.arange(robot.nu) == shares.argmax())):
        share = shares[index]
        message = (
            f"Holding the goal takes {share:.0%} of the effort limit of joint "
            f"{robot.actuated_names[index]!r}, {limits.effort[index]:g}"
        )
        if share <= HEAVY_SHARE:
            yield Finding("ok", "goal", f"{message}, and no more of any other.")
        elif share < 1:
            yield Finding("warning", "goal", f"{message}, which leaves little for feedback.")
        else:
            yield Finding("error", "goal", f"{message}: it is too heavy. Move the goal.")
    away = np.abs(statics.balanced(goal) - goal) > 0.02
    for index in np.flatnonzero(away & (load > robot.friction + 1e-9)):
        yield Finding(
            "error",
            "goal",
            f"The passive joint {robot.joint_names[index]!r} cannot rest at {goal[index]:.3g}, "
            f"where gravity loads it with {load[index]:.3g}: set a goal at which it balances.",
        )


def _linearized(robot: Robot, statics: Statics, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """dx/dt = A x + B u. Friction damps a joint that swings much less than one at rest."""
    inverse, n = np.linalg.inv(robot.mass_matrix(q)), robot.nq
    forces = np.hstack([statics.slope(q), np.diag(robot.damping + robot.friction / SWING_SPEED)])
    A = np.vstack([np.eye(n, 2 * n, n), -inverse @ forces])
    return A, np.vstack([np.zeros((n, robot.nu)), inverse[:, robot.actuated]])


def _sensor_rows(robot: Robot, config: Config) -> np.ndarray:
    return np.eye(2 * robot.nq)[sensed_states(robot.plant(config.mpc.dt), config.policy.sensors)]


def _hidden_joint(robot: Robot, A: np.ndarray, rows: np.ndarray) -> str | None:
    """The main joint of a mode that does not die out and that `rows` x misses (the Hautus test).

    LQBR's own test is relative to A, beside whose stiff damping a real arm would look hidden.
    """
    rows = linalg.orth(rows.T).T
    poles = np.linalg.eigvals(A)
    for pole in poles[poles.real > -1e-6]:
        stacked = np.vstack([A - pole * np.eye(len(A)), rows])
        _, values, directions = np.linalg.svd(stacked)
        if values[-1] < 1e-7:
            return robot.joint_names[np.abs(directions[-1]).argmax() % robot.nq]
    return None


def delay_margin(A: np.ndarray, B: np.ndarray, K: np.ndarray) -> float:
    """The delay [s], of all inputs at once, that u = -K x survives, to within 3%."""
    eye, survived = np.eye(len(K)), 0.0
    # The third-order Pade approximation of one second's delay is -1 + c inv(sI - a) b.
    a = np.kron([[-12.0, -60.0, -120.0], [1, 0, 0], [0, 1, 0]], eye)
    b, c = np.kron([[1.0], [0], [0]], eye), np.kron([[24.0, 0, 240.0]], eye)
    for delay in np.geomspace(1e-4, LONGEST_DELAY, 290):
        loop = np.block([[A + B @ K, B @ c], [-b @ K / delay, a / delay]])
        if np.linalg.eigvals(loop).real.max() > 1e-6:
            break
        survived = float(delay)
    return survived


def _delay(A: np.ndarray, B: np.ndarray, K: np.ndarray, period: float) -> Finding:
    margin = delay_margin(A, B, K) - period / 2  # a command is held for a period
    remedy = "Raise cost.effort or controller.rate, or lower cost.velocity."
    if margin <= 0:
        return Finding("error", "delay", f"The gains are unstable at controller.rate. {remedy}")
    message = f"The delay margin at the goal is {1000 * margin:.3g} ms"
    if margin < USUAL_DELAY:
        return Finding("warning", "delay", f"{message}, which ROS may use up. {remedy}")
    return Finding("ok", "delay", f"{message}.")
