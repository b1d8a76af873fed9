"""Checks of the goal: whether the robot can hold it, and with what margin."""

from collections.abc import Iterator

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.linear.margins import delay_margin
from lqbr_control.linear.modes import hidden_mode
from lqbr_control.models.limits import Limits
from lqbr_control.models.robot import Robot
from lqbr_control.models.statics import Statics, holding_effort
from lqbr_control.mpc.problem import MpcProblem
from lqbr_control.optimize.linearization import Linearization, Linearizer
from lqbr_control.policies.catalog import sensed_states
from lqbr_control.reference.tasks import tasks_of
from lqbr_control.workflows.checks.finding import Finding

HEAVY_LOAD = 0.8  # of an effort limit
BALANCE_TOLERANCE = 0.02  # rad or m between a passive joint's goal and where it can rest
SWING_SPEED = 1.0  # rad/s at which Coulomb friction is taken as viscous damping
TYPICAL_DELAY = 0.005  # s, of a loop over ROS topics
MAX_REPORTED_DELAY = 0.5  # s


def goal_gain(robot: Robot, config: Config, goal: np.ndarray) -> np.ndarray:
    """Return K, shape (nu, 2 nq), of the law u = -K (x - goal) to which plans tend at the goal.

    It is zero if no gain can hold the goal.
    """
    problem = MpcProblem(robot, config)
    parameters = problem.plant.parameters.values()
    return -problem.regulator(goal, parameters, problem.weights(config), "lqr").gain


def check_goal(robot: Robot, config: Config, goal: np.ndarray) -> Iterator[Finding]:
    yield from _driven_loads(robot, Limits.of(robot, config.limits), goal)
    yield from _soft_limits(robot, config)
    yield from _passive_balance(robot, goal)
    K = goal_gain(robot, config, goal)
    A, B, *_ = _linearized(robot, config, goal)
    if fault := _hidden_mode_fault(robot, config, A, B):
        yield Finding("error", "modes", fault)
        return
    yield Finding("ok", "modes", "The robot is stabilizable and detectable at the goal.")
    yield _delay(A, B, K, 1 / config.controller.rate)


def _driven_loads(robot: Robot, limits: Limits, goal: np.ndarray) -> Iterator[Finding]:
    """Report every heavily loaded joint, or else the most loaded one."""
    loads = np.abs(Statics(robot).gravity_torque(goal))[robot.actuated] / limits.effort

    def describe(joint: int) -> str:
        unit = "N" if robot.slides[robot.actuated[joint]] else "N m"
        return (
            f"Holding the goal takes {loads[joint]:.0%} of the effort limit of joint "
            f"{robot.actuated_names[joint]!r} ({limits.effort[joint]:g} {unit})"
        )

    heavy = np.flatnonzero(loads > HEAVY_LOAD).tolist()
    for joint in heavy:
        if loads[joint] < 1:
            yield Finding("warning", "goal", f"{describe(joint)}, leaving little for feedback.")
        else:
            yield Finding("error", "goal", f"{describe(joint)}: it is too heavy. Move the goal.")
    if not heavy:
        yield Finding("ok", "goal", f"{describe(int(loads.argmax()))}, the most loaded joint.")


def _soft_limits(robot: Robot, config: Config) -> Iterator[Finding]:
    if not config.goal.position:
        return
    stated = np.array(config.goal.position)
    for joint in np.flatnonzero((stated < robot.soft_lower) | (stated > robot.soft_upper)):
        yield Finding(
            "warning",
            "goal",
            f"goal.position is past the <safety_controller> limit of {robot.joint_names[joint]!r}, "
            "so the joint stops there: move the goal, or set robot.lower and robot.upper.",
        )


def _passive_balance(robot: Robot, goal: np.ndarray) -> Iterator[Finding]:
    statics = Statics(robot)
    load = np.abs(statics.gravity_torque(goal))
    unbalanced = np.abs(statics.balanced(goal) - goal) > BALANCE_TOLERANCE
    for joint in np.flatnonzero(unbalanced & (load > robot.friction + 1e-9)):
        unit = "N" if robot.slides[joint] else "N m"
        yield Finding(
            "error",
            "goal",
            f"The passive joint {robot.joint_names[joint]!r} cannot rest at {goal[joint]:.3g}, "
            f"where gravity loads it with {load[joint]:.3g} {unit}: set a goal where it balances.",
        )


def _linearized(robot: Robot, config: Config, goal: np.ndarray) -> Linearization:
    """Return dx/dt = A x + B u about rest at the goal.

    Friction damps a moving joint far less than its slope at rest would say, so it enters as the
    viscous damping that it equals at SWING_SPEED.
    """
    plant = robot.plant(config.mpc.dt)
    damping = robot.damping + robot.friction / SWING_SPEED
    parameters = plant.parameters.values(friction=0.0, damping=damping)
    state = np.append(goal, np.zeros(robot.nq))
    return Linearizer(plant, continuous=True)(state, holding_effort(robot, goal), parameters)


def _hidden_mode_fault(robot: Robot, config: Config, A: np.ndarray, B: np.ndarray) -> str:
    """Describe a mode that does not decay and that the motors, the cost or the sensors miss."""

    def hidden_joint(A: np.ndarray, C: np.ndarray) -> str | None:
        mode = hidden_mode(A, C)
        return None if mode is None else robot.joint_names[mode.main_state % robot.nq]

    if joint := hidden_joint(A.T, B.T):
        return (
            f"No motor can steer joint {joint!r} at the goal: drive it, lock it or move the goal."
        )
    states = np.eye(2 * robot.nq)
    cost = config.cost
    weights = np.append(np.resize(cost.position, robot.nq), np.resize(cost.velocity, robot.nq))
    # A task's terms may see what the joints' weights do not.
    if not tasks_of(config) and (joint := hidden_joint(A, states[weights > 0])):
        return f"The cost does not see joint {joint!r}, which will drift: weight its position."
    sensed = sensed_states(robot.plant(config.mpc.dt), config.policy.sensors)
    if joint := hidden_joint(A, states[sensed]):
        return f"policy.sensors does not see joint {joint!r} drift or fall: add its position."
    return ""


def _delay(A: np.ndarray, B: np.ndarray, K: np.ndarray, period: float) -> Finding:
    # Holding each command for a period delays it by half of one on average.
    margin = delay_margin(A, B, K) - period / 2
    remedy = "Raise cost.effort or controller.rate, or lower cost.velocity."
    if margin <= 0:
        return Finding("error", "delay", f"The gains are unstable at controller.rate. {remedy}")
    if margin > MAX_REPORTED_DELAY:
        message = f"The delay margin at the goal is over {1000 * MAX_REPORTED_DELAY:g} ms."
        return Finding("ok", "delay", message)
    message = f"The delay margin at the goal is {1000 * margin:.3g} ms"
    if margin < TYPICAL_DELAY:
        return Finding("warning", "delay", f"{message}, which ROS may use up. {remedy}")
    return Finding("ok", "delay", f"{message}.")
