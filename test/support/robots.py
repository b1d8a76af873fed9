"""Robot descriptions for tests, and Pinocchio as their oracle."""

import sysconfig
from pathlib import Path

import numpy as np
import pinocchio as pin

EXAMPLES = Path(sysconfig.get_path("purelib"), "cmeel.prefix/share/example-robot-data/robots")
PANDA = EXAMPLES / "panda_description/urdf/panda.urdf"
UR5 = EXAMPLES / "ur_description/urdf/ur5_robot.urdf"
UR10 = EXAMPLES / "ur_description/urdf/ur10_robot.urdf"
XARM7 = EXAMPLES / "xarm_description/urdf/xarm7.urdf"
PANDA_JOINTS = [f"panda_joint{i}" for i in range(1, 8)]


def words(numbers):
    return " ".join(repr(float(number)) for number in numbers)


def random_urdf(rng, joints, branching=True):
    """A tree of every joint type, on any axis, with drag."""
    parts = ['<robot name="random"><link name="link0"/>']
    for i in range(1, joints + 1):
        kind = rng.choice(["revolute", "continuous", "prismatic"], p=[0.5, 0.25, 0.25])
        axis = rng.normal(size=3) if rng.random() < 0.5 else rng.choice([-1, 1]) * np.eye(3)[i % 3]
        a, b, c = rng.uniform(0.005, 0.05, 3)
        parent = rng.integers(max(i - 3, 0), i) if branching else i - 1
        parts.append(f"""
        <link name="link{i}"><inertial>
          <origin xyz="{words(rng.uniform(-0.1, 0.1, 3))}" rpy="{words(rng.uniform(-3, 3, 3))}"/>
          <mass value="{rng.uniform(0.3, 3)}"/>
          <inertia ixx="{a + b}" iyy="{b + c}" izz="{a + c}" ixy="0" ixz="0" iyz="0"/>
        </inertial></link>
        <joint name="joint{i}" type="{kind}">
          <parent link="link{parent}"/><child link="link{i}"/>
          <origin xyz="{words(rng.uniform(-0.3, 0.3, 3))}" rpy="{words(rng.uniform(-3, 3, 3))}"/>
          <axis xyz="{words(axis / np.linalg.norm(axis))}"/>
          <limit lower="-2" upper="2" effort="500" velocity="10"/>
          <dynamics damping="{rng.uniform(0, 0.5)}" friction="{rng.uniform(0, 0.2)}"/>
        </joint>""")
    return "".join(parts) + "</robot>"


class Oracle:
    """Pinocchio's dynamics of the original URDF, in the robot's joint order."""

    def __init__(self, text, robot, locked_positions=None):
        full = pin.buildModelFromXML(text)
        locked = [name for name in full.names[1:] if name not in robot.joint_names]
        positions = np.zeros(full.nv)
        for name, position in (locked_positions or {}).items():
            positions[full.getJointId(name) - 1] = position
        configuration = pin.integrate(full, pin.neutral(full), positions)
        self.model = pin.buildReducedModel(full, list(map(full.getJointId, locked)), configuration)
        self.order = np.eye(robot.nq)[[robot.joint_names.index(n) for n in self.model.names[1:]]]
        self.model.gravity.linear = robot.gravity
        self.model.armature = self.order @ robot.rotor_inertia
        self.data, self.robot = self.model.createData(), robot
        self.damping, self.friction = (
            self.order.T @ values for values in (self.model.damping, self.model.friction)
        )

    def configuration(self, q):
        return pin.integrate(self.model, pin.neutral(self.model), self.order @ q)

    def acceleration(self, q, v, u):
        """The acceleration and its Jacobian in (q, v, u)."""
        robot, order = self.robot, self.order
        selection = np.eye(robot.nq)[:, robot.actuated]
        speed = np.hypot(v, robot.friction_velocity)
        effort = selection @ u - self.damping * v - self.friction * v / speed
        slope = self.damping + self.friction * robot.friction_velocity**2 / speed**3
        point = self.configuration(q), order @ v, order @ effort
        a = order.T @ pin.aba(self.model, self.data, *point)
        derivatives = pin.computeABADerivatives(self.model, self.data, *point)
        by_q, by_v, by_effort = (order.T @ np.atleast_2d(d) @ order for d in derivatives)
        return a, np.hstack([by_q, by_v - by_effort * slope, by_effort @ selection])

    def pose(self, frame, q):
        pin.framesForwardKinematics(self.model, self.data, self.configuration(q))
        return self.data.oMf[self.model.getFrameId(frame, pin.FrameType.BODY)].copy()
