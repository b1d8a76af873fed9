"""The robot in MuJoCo, which reads the URDF itself, behind a drive like a real one."""

import math

import mujoco
import numpy as np

from lqbr_control.errors import ModelError
from lqbr_control.models.robot import Robot
from lqbr_control.simulation.settings import Scenario

LONGEST_STEP = 0.001  # s


def build_spec(robot: Robot) -> mujoco.MjSpec:
    spec = mujoco.MjSpec.from_string(robot.description)
    spec.compiler.fusestatic = False  # every link stays a frame
    spec.compiler.boundmass, spec.compiler.boundinertia = 1e-10, 1e-12  # for massless links
    spec.compiler.balanceinertia = True
    spec.option.gravity = robot.gravity
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    return spec


class MujocoPlant:
    """The drive keeps its brakes on until the first command, and then holds the last for ever."""

    def __init__(self, robot: Robot, scenario: Scenario, spec: mujoco.MjSpec | None = None) -> None:
        self.robot, self.period = robot, 1 / scenario.controller.rate
        self._scenario = scenario
        try:
            self.model = self._compile(spec or build_spec(robot))
        except ValueError as error:
            raise ModelError(f"MuJoCo refuses the robot: {' '.join(str(error).split())}") from None
        self.data, self._at_rest = mujoco.MjData(self.model), mujoco.MjData(self.model)
        self._joints = np.array([self.model.joint(name).dofadr[0] for name in robot.joint_names])
        self._driven = self._joints[robot.actuated]
        self.data.qpos[self._joints] = scenario.simulation.start_position(robot)
        self.ticks = 0
        self.command: np.ndarray | None = None
        self.effort = np.zeros(robot.nu)  # asked of the joints, with the drive's gravity
        self.tripped = ""  # why the drive has stopped
        self._previous = np.zeros(robot.nu)

    def _compile(self, spec: mujoco.MjSpec) -> mujoco.MjModel:
        robot = self.robot
        self._substeps = math.ceil(self.period / LONGEST_STEP - 1e-9)
        spec.option.timestep = self.period / self._substeps
        model = spec.compile()
        for index, name in enumerate(robot.joint_names):
            joint = model.joint(name)
            joint.damping[0], joint.frictionloss[0] = robot.damping[index], robot.friction[index]
            joint.armature[0] = robot.rotor_inertia[index]
            model.jnt_limited[joint.id] = not robot.wraps[index]
            joint.range[:] = np.nan_to_num([robot.lower[index], robot.upper[index]])
        # By default MuJoCo's friction is so soft that a light joint slips as if it had none.
        model.dof_solimp[:, :2], model.dof_solref[:, 0] = 0.9999, 2 * model.opt.timestep
        mujoco.mj_setConst(model, mujoco.MjData(model))
        return model

    @property
    def time(self) -> float:
        return self.ticks * self.period

    @property
    def position(self) -> np.ndarray:
        return self.data.qpos[self._joints]

    @property
    def velocity(self) -> np.ndarray:
        return self.data.qvel[self._joints]

    def read(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        """What the sensors say."""
        return self.robot.joint_names, self.position, self.velocity

    def step(self) -> None:
        """Advance by one period under `command`."""
        self.ticks += 1
        if self.command is None or self.tripped:
            return
        allowed = self._scenario.simulation.trip_rate * self.period or math.inf
        if not np.abs(self.command - self._previous).max() <= allowed:
            self.tripped = f"the drive tripped on a step from {self._previous} to {self.command}"
            return
        self._previous = self.effort = self.command.copy()
        if self._scenario.robot.adds_gravity:
            self._at_rest.qpos[:] = self.data.qpos
            mujoco.mj_forward(self.model, self._at_rest)
            self.effort = self.effort + self._at_rest.qfrc_bias[self._driven]
        limit = self.robot.effort_limit
        self.data.qfrc_applied[self._driven] = np.minimum(np.maximum(self.effort, -limit), limit)
        mujoco.mj_step(self.model, self.data, self._substeps)
