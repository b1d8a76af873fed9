"""The MPC solve on robots and horizons that nothing was tuned to, against Crocoddyl's best."""

import sys
from dataclasses import replace

import numpy as np

from benchmarks import mpc
from benchmarks.reaching import Reach, panda
from lqbr_control.models.robot import Robot

ROUNDS = 5


def chain(joints: int) -> Reach:
    """About a metre and 10 kg of links, their axes taking turns, each mounted a little askew."""
    random, length, mass = np.random.default_rng(joints), 1 / joints, 10 / joints
    inertia = mass * (length**2 / 12 + 0.002)
    parts = ['<robot name="chain"><link name="link0"/>']
    for i in range(1, joints + 1):
        tilt = " ".join(map(str, random.uniform(-0.2, 0.2, 3)))
        parts.append(f"""<link name="link{i}"><inertial>
            <origin xyz="0.01 0.02 {length / 2}"/><mass value="{mass}"/>
            <inertia ixx="{inertia}" iyy="{1.1 * inertia}" izz="{0.003 * mass}"
                ixy="1e-5" ixz="2e-5" iyz="-1e-5"/></inertial></link>
            <joint name="joint{i}" type="revolute">
            <parent link="link{i - 1}"/><child link="link{i}"/>
            <origin xyz="0 0 {length * (i > 1)}" rpy="{tilt if i > 1 else "3.14 0 0"}"/>
            <axis xyz="{("0 1 0", "1 0 0", "0 0 1")[(i - 1) % 3]}"/>
            <limit lower="-9" upper="9" effort="1000" velocity="100"/></joint>""")
    parts.append(f"""<link name="tip"/><joint name="mount" type="fixed"><origin xyz="0 0 {length}"/>
        <parent link="link{joints}"/><child link="tip"/></joint></robot>""")
    urdf, q0 = "".join(parts), random.uniform(-0.3, 0.3, joints)
    target = Robot.from_description(urdf).frame_pose("tip", q0 + 0.5 / joints)[0]
    return Reach(urdf, "tip", tuple(q0), tuple(target))


def limited(reach: Reach) -> Reach:
    """Effort limits that the free optimum would break."""
    return replace(reach, effort_limit=1.05 * np.abs(reach.gravity_torque()) + 0.2)


def run() -> dict:
    cases = {f"{joints} joints": chain(joints) for joints in (1, 2, 7, 14, 30)}
    cases |= {f"panda, {knots} knots": replace(panda(), knots=knots) for knots in (20, 100, 500)}
    cases |= {f"{joints} joints, effort limits": limited(chain(joints)) for joints in (2, 7, 14)}
    cases["panda, effort limits"] = limited(panda())
    results = {}
    for name, reach in cases.items():
        print(name, file=sys.stderr)
        results[name] = mpc.compare(reach, ROUNDS)
    return mpc.summary(results)
