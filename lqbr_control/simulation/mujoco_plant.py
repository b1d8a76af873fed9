"""The robot in MuJoCo, which reads the URDF itself, behind a drive like a real one."""

import copy
import math
from collections import deque

import mujoco
import numpy as np

from lqbr_control.errors import ModelError
from lqbr_control.models.loading import MAX_DELAY, WEIGHTLESS
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.simulation.sensors import Reading, Sensors
from lqbr_control.simulation.settings import Scenario, toggled

LONGEST_STEP = 0.001  # s
PAYLOAD = "lqbr payload"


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
        self._bare = copy.copy(self.model)  # the robot whose gravity the drive adds
        self.data, self._at_rest = mujoco.MjData(self.model), mujoco.MjData(self._bare)
        self._joints = np.array([self.model.joint(name).dofadr[0] for name in robot.joint_names])
        self._driven = self._joints[robot.actuated]
        self.data.qpos[self._joints] = scenario.simulation.start_position(robot)
        self.ticks = 0
        self.command: np.ndarray | None = None
        self.effort = np.zeros(robot.nu)  # asked of the joints, with the drive's gravity
        self.tripped = ""  # why the drive has stopped
        self._previous = np.zeros(robot.nu)
        own = scenario.simulation
        self._sensors = Sensors(robot, own)
        self._push = per_joint("simulation.push", own.push, robot.joint_names)
        self._sent: deque[np.ndarray] = deque(maxlen=math.ceil(MAX_DELAY / self.period) + 2)
        self._events = sorted({own.change_time, *own.payload_times, *own.push_times})
        self._change(0.0)

    def _change(self, time: float) -> None:
        """Become the robot that the settings describe for that time."""
        robot, model, own = self.robot, self.model, self._scenario.simulation
        self.parameters = own.true_parameters(robot, time)
        true = robot.dynamics.parameters.views(self.parameters)
        model.dof_damping[self._joints] = true.damping
        model.dof_frictionloss[self._joints] = true.friction
        for index, link in enumerate(robot.loading.links):
            body, bare = model.body(link), self._bare.body(link)
            body.mass[:] = true.link_mass[index] * bare.mass
            body.inertia[:] = true.link_mass[index] * bare.inertia
        if robot.loading.payload_frame:
            body = model.body(PAYLOAD)
            body.mass[:] = max(true.payload_mass.item(), WEIGHTLESS)
            body.ipos[:] = robot.loading.payload_centre + true.payload_offset / body.mass
        mujoco.mj_setConst(model, mujoco.MjData(model))
        self._gain = true.actuator_gain
        self._late = divmod(round(true.loop_delay.item() / self.period, 9), 1)  # ticks, and a part
        self._outside = self._push * toggled(own.push_times, time)

    def _compile(self, spec: mujoco.MjSpec) -> mujoco.MjModel:
        robot = self.robot
        self._substeps = math.ceil(self.period / LONGEST_STEP - 1e-9)
        spec.option.timestep = self.period / self._substeps
        if robot.loading.payload_frame:
            # Off its frame's origin, or MuJoCo would assume for good that the two coincide.
            spec.body(robot.loading.payload_frame).add_body(
                name=PAYLOAD,
                mass=WEIGHTLESS,
                ipos=[0.01, 0.02, 0.03],
                inertia=[1e-12] * 3,
                explicitinertial=True,
            )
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

    def read(self) -> Reading | None:
        """What the sensors say, or None if the message is lost."""
        return self._sensors.read(self.position, self.velocity)

    def step(self) -> None:
        """Advance by one period under `command`."""
        while self._events and self._events[0] <= self.time + 1e-9:
            self._change(self._events.pop(0))
        self.ticks += 1
        if self.command is None or self.tripped:
            return
        allowed = self._scenario.simulation.trip_rate * self.period or math.inf
        if not np.abs(self.command - self._previous).max() <= allowed:
            self.tripped = f"the drive tripped on a step from {self._previous} to {self.command}"
            return
        self._previous = self.command.copy()
        self._sent.appendleft(self._previous)
        ticks, part = int(self._late[0]), self._late[1]
        if len(self._sent) <= ticks:  # the first command is still on its way
            return
        self.effort = self._sent[ticks]
        if part and len(self._sent) > ticks + 1:
            self.effort = self.effort + part * (self._sent[ticks + 1] - self.effort)
        if self._scenario.robot.adds_gravity:
            self._at_rest.qpos[:] = self.data.qpos
            mujoco.mj_forward(self._bare, self._at_rest)
            self.effort = self.effort + self._at_rest.qfrc_bias[self._driven]
        limit = self.robot.effort_limit
        efforts = self._outside.copy()
        efforts[self.robot.actuated] += self._gain * np.minimum(
            np.maximum(self.effort, -limit), limit
        )
        self.data.qfrc_applied[self._joints] = efforts
        mujoco.mj_step(self.model, self.data, self._substeps)
