"""The robot in MuJoCo, which reads the URDF itself, behind a drive like a real one."""

import copy
from typing import Any

import mujoco
import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.errors import ModelError
from lqbr_control.models.corrections import WEIGHTLESS
from lqbr_control.models.robot import Robot
from lqbr_control.simulation.plant import SimulatedPlant

PAYLOAD = "lqbr payload"


def build_spec(robot: Robot) -> mujoco.MjSpec:
    """Return MuJoCo's reading of the URDF, to which a viewer can add shapes before it compiles."""
    spec = mujoco.MjSpec.from_string(robot.description)
    spec.compiler.fusestatic = False  # Every link stays a body of its own.
    spec.compiler.boundmass = 1e-10  # kg, for massless links
    spec.compiler.boundinertia = 1e-12  # kg m^2
    spec.compiler.balanceinertia = True
    spec.option.gravity = robot.gravity
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    return spec


class MujocoPlant(SimulatedPlant):
    """A robot simulated by MuJoCo, whose dynamics owe nothing to the controller's model."""

    def __init__(self, robot: Robot, config: Config, spec: mujoco.MjSpec | None = None) -> None:
        super().__init__(robot, config)
        try:
            self.model = self._compile(spec or build_spec(robot))
        except ValueError as error:
            raise ModelError(f"MuJoCo refuses the robot: {' '.join(str(error).split())}") from None
        self._drive_model = copy.copy(self.model)  # the robot whose gravity the drive adds
        if self._adds_payload and robot.corrections.payload_frame:
            payload = self._drive_model.body(PAYLOAD)
            payload.mass[:] = max(robot.corrections.payload_mass, WEIGHTLESS)
            payload.ipos[:] = robot.corrections.payload_centre
            mujoco.mj_setConst(self._drive_model, mujoco.MjData(self._drive_model))
        self.data = mujoco.MjData(self.model)
        self._at_rest = mujoco.MjData(self._drive_model)
        self._joints = np.array([self.model.joint(name).dofadr[0] for name in robot.joint_names])
        self._driven = self._joints[robot.actuated]
        self.data.qpos[self._joints] = config.simulation.start_position(robot)
        self._start_over()

    def _set_parameters(self, true: Any) -> None:
        robot, model = self.robot, self.model
        model.dof_damping[self._joints] = true.damping
        model.dof_frictionloss[self._joints] = true.friction
        model.dof_armature[self._joints] = true.rotor_inertia
        for index, link in enumerate(robot.corrections.links):
            body, as_in_urdf = model.body(link), self._drive_model.body(link)
            body.mass[:] = true.link_mass[index] * as_in_urdf.mass
            body.inertia[:] = true.link_mass[index] * as_in_urdf.inertia
        if robot.corrections.payload_frame:
            body = model.body(PAYLOAD)
            body.mass[:] = max(true.payload_mass.item(), WEIGHTLESS)
            body.ipos[:] = robot.corrections.payload_centre + true.payload_offset / body.mass
        mujoco.mj_setConst(model, mujoco.MjData(model))

    def _compile(self, spec: mujoco.MjSpec) -> mujoco.MjModel:
        robot = self.robot
        spec.option.timestep = self._physics_step
        if robot.corrections.payload_frame:
            # The centre starts off the frame's origin, or MuJoCo would ignore later moves of it.
            spec.body(robot.corrections.payload_frame).add_body(
                name=PAYLOAD,
                mass=WEIGHTLESS,
                ipos=[0.01, 0.02, 0.03],
                inertia=[1e-12] * 3,
                explicitinertial=True,
            )
        model = spec.compile()
        for index, name in enumerate(robot.joint_names):
            joint = model.joint(name)
            joint.damping[:] = robot.damping[index]
            joint.frictionloss[:] = robot.friction[index]
            joint.armature[:] = robot.rotor_inertia[index]
            model.jnt_limited[joint.id] = not robot.wraps[index]
            joint.range[:] = np.nan_to_num([robot.lower[index], robot.upper[index]])
        # By default MuJoCo's friction is so soft that a light joint slips as if it had none.
        model.dof_solimp[:, :2] = 0.9999  # the constraint's min and max impedance
        model.dof_solref[:, 0] = 2 * model.opt.timestep  # its time constant
        mujoco.mj_setConst(model, mujoco.MjData(model))
        return model

    @property
    def position(self) -> np.ndarray:
        return self.data.qpos[self._joints]

    @property
    def velocity(self) -> np.ndarray:
        return self.data.qvel[self._joints]

    def _drive_gravity(self) -> np.ndarray:
        # MuJoCo computes it, so that an error in our own gravity torque would show in a run.
        self._at_rest.qpos[:] = self.data.qpos
        mujoco.mj_forward(self._drive_model, self._at_rest)
        return self._at_rest.qfrc_bias[self._driven]

    def _advance(self, efforts: np.ndarray | None) -> None:
        if efforts is None:
            self.data.qvel[:] = 0.0
        else:
            self.data.qfrc_applied[self._joints] = efforts
            mujoco.mj_step(self.model, self.data, self._substeps)
