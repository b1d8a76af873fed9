"""The benchmarks' robots."""

import sysconfig
from pathlib import Path

import numpy as np
import pinocchio as pin

EXAMPLES = Path(sysconfig.get_path("purelib"), "cmeel.prefix/share/example-robot-data/robots")
PANDA = EXAMPLES / "panda_description/urdf/panda.urdf"
PANDA_POSE = (0, -0.78, 0, -2.35, 0, 1.57, 0.78)  # rad
UR5 = EXAMPLES / "ur_description/urdf/ur5_robot.urdf"
CHAIN_JOINTS = (1, 2, 7, 14, 30)


def pinocchio_model(urdf: str, joints: int) -> pin.Model:
    """The model of the first `joints` joints. The others, such as fingers, are locked."""
    full = pin.buildModelFromXML(urdf)
    locked = list(range(joints + 1, full.njoints))
    return pin.buildReducedModel(full, locked, pin.neutral(full))


def chain_urdf(joints: int, random: np.random.Generator) -> str:
    """A hanging chain of 1 m and 10 kg. The axes alternate, and each is a little askew."""
    length, mass = 1 / joints, 10 / joints
    inertia = mass * (length**2 / 12 + 0.002)
    parts = ['<robot name="chain"><link name="link0"/>']
    for i in range(1, joints + 1):
        tilt = " ".join(map(str, random.uniform(-0.2, 0.2, 3)))
        origin = f'xyz="0 0 {length}" rpy="{tilt}"' if i > 1 else 'xyz="0 0 0.0" rpy="3.14 0 0"'
        parts.append(f"""<link name="link{i}"><inertial>
            <origin xyz="0.01 0.02 {length / 2}"/><mass value="{mass}"/>
            <inertia ixx="{inertia}" iyy="{1.1 * inertia}" izz="{0.003 * mass}"
                ixy="1e-5" ixz="2e-5" iyz="-1e-5"/></inertial></link>
            <joint name="joint{i}" type="revolute">
            <parent link="link{i - 1}"/><child link="link{i}"/>
            <origin {origin}/>
            <axis xyz="{("0 1 0", "1 0 0", "0 0 1")[(i - 1) % 3]}"/>
            <limit lower="-9" upper="9" effort="1000" velocity="100"/></joint>""")
    parts.append(f"""<link name="tip"/><joint name="mount" type="fixed"><origin xyz="0 0 {length}"/>
        <parent link="link{joints}"/><child link="tip"/></joint></robot>""")
    return "".join(parts)
