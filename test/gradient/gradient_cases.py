"""Small robots, and MuJoCo running a policy on them."""

import casadi as ca
import mujoco
import numpy as np

from lqbr_control.models.robot import Robot


def _link(name, mass, height, inertia):
    return f"""<link name="{name}"><inertial><origin xyz="0 0 {height}"/><mass value="{mass}"/>
    <inertia ixx="{inertia}" iyy="{inertia}" izz="{inertia}" ixy="0" ixz="0" iyz="0"/>
    </inertial></link>"""


def _joint(name, kind, parent, child, axis, limit=""):
    return f"""<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>
    <axis xyz="{axis}"/>{limit}</joint>"""


def pendulum():
    """Upright at 0. Gravity's torque reaches 4.9 N m, and the motor's 2."""
    parts = _link("rod", 1, 0.5, 0.02) + _joint("pivot", "continuous", "base", "rod", "0 1 0")
    text = f'<robot name="pendulum"><link name="base"/>{parts}</robot>'
    return Robot.from_description(text, effort_limit=2.0)


def cartpole(**options):
    track = '<limit lower="-2" upper="2" effort="30" velocity="10"/>'
    text = f"""<robot name="cartpole"><link name="base"/><link name="tip"/>
    {_link("cart", 1, 0, 0.01)}{_link("rod", 0.2, 0.25, 0.004)}
    {_joint("slider", "prismatic", "base", "cart", "1 0 0", track)}
    {_joint("pole", "continuous", "cart", "rod", "0 1 0")}
    <joint name="end" type="fixed"><parent link="rod"/><child link="tip"/>
    <origin xyz="0 0 0.5"/></joint></robot>"""
    return Robot.from_description(text, ["slider", "pole"], ["slider"], **options)


def run_in_mujoco(robot, policy, starts, steps, sensor_noise=0.0):
    """States (starts, steps + 1, nx) and efforts (starts, steps, nu), without our rollout."""
    structure, count = policy.structure, len(starts)
    inputs = [robot.dynamics.x, structure.memory, structure.block]
    act = ca.Function("act", inputs, [structure.control, structure.next_memory]).map(count)
    model = mujoco.MjModel.from_xml_string(robot.description)
    model.opt.timestep = policy.dt
    worlds = [mujoco.MjData(model) for _ in starts]
    for world, start in zip(worlds, starts, strict=True):
        world.qpos, world.qvel = np.split(start, 2)
    random, memory = np.random.default_rng(7), np.zeros((structure.memory.numel(), count))
    states, efforts, nx = [np.array(starts)], [], 2 * robot.nq
    for k in range(steps):
        seen = states[-1] + sensor_noise * random.standard_normal((count, nx))
        active = np.full(count, k if structure.timed else 0)
        if structure.name == "local":
            offsets = seen[:, None] - policy.blocks[:, :nx]
            offsets -= robot.state_wraps * 2 * np.pi * np.round(offsets / (2 * np.pi))
            active = ((offsets * policy.blocks[:, -nx:]) ** 2).sum(axis=2).argmin(axis=1)
        control, memory = act(seen.T, memory, policy.blocks[active].T)
        efforts.append(np.clip(control.full().T, -robot.effort_limit, robot.effort_limit))
        for world, effort in zip(worlds, efforts[-1], strict=True):
            world.qfrc_applied[robot.actuated] = effort
            mujoco.mj_step(model, world)
        states.append(np.array([[*world.qpos, *world.qvel] for world in worlds]))
    return np.stack(states, axis=1), np.stack(efforts, axis=1)
