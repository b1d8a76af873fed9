"""A whole configuration, as one immutable object."""

from dataclasses import dataclass

from lqbr_control.config.sections.drive import DriveSettings, RealtimeSettings
from lqbr_control.config.sections.offline import OptimizeSettings
from lqbr_control.config.sections.planning import (
    AdaptationSettings,
    ConstraintSettings,
    CostSettings,
    GoalSettings,
    MpcSettings,
    PolicySettings,
    TaskSettings,
)
from lqbr_control.config.sections.realtime import (
    ControllerSettings,
    EstimatorSettings,
    SafetySettings,
    WatchdogSettings,
)
from lqbr_control.config.sections.simulation import SimulationSettings
from lqbr_control.drives import DRIVES
from lqbr_control.models.robot import Robot
from lqbr_control.models.settings import LimitSettings, RobotSettings, UncertainSettings
from lqbr_control.setting import named_groups, section

POLICY_SERVER = "policy_server"
CONTROLLER = "controller"
STATE_ESTIMATOR = "state_estimator"
PLANT = "plant"
MAX_TASKS = 8  # each adds its frame's kinematics to every knot of every plan


@dataclass(frozen=True)
class Config:
    """A whole configuration. Each section names the node that has it as its ROS parameters."""

    robot: RobotSettings = section(RobotSettings, CONTROLLER)
    goal: GoalSettings = section(GoalSettings, POLICY_SERVER)
    tasks: tuple[TaskSettings, ...] = named_groups(TaskSettings, POLICY_SERVER, MAX_TASKS)
    cost: CostSettings = section(CostSettings, POLICY_SERVER)
    policy: PolicySettings = section(PolicySettings, POLICY_SERVER)
    mpc: MpcSettings = section(MpcSettings, POLICY_SERVER)
    constraints: ConstraintSettings = section(ConstraintSettings, POLICY_SERVER)
    uncertain: UncertainSettings = section(UncertainSettings, POLICY_SERVER)
    adaptation: AdaptationSettings = section(AdaptationSettings, POLICY_SERVER)
    limits: LimitSettings = section(LimitSettings, CONTROLLER)
    controller: ControllerSettings = section(ControllerSettings, CONTROLLER)
    safety: SafetySettings = section(SafetySettings, CONTROLLER)
    watchdog: WatchdogSettings = section(WatchdogSettings, CONTROLLER)
    estimator: EstimatorSettings = section(EstimatorSettings, STATE_ESTIMATOR)

    simulation: SimulationSettings = section(SimulationSettings, PLANT)
    optimize: OptimizeSettings = section(OptimizeSettings, "lqbr")
    drive: DriveSettings = section(DriveSettings, CONTROLLER)
    realtime: RealtimeSettings = section(RealtimeSettings, CONTROLLER)

    def build_robot(self, description: str | bytes) -> Robot:
        """The robot that these settings make of a URDF's text, with its drive."""
        return self.robot.build(description, DRIVES[self.drive.mode])


def changes_cost(old: Config, new: Config) -> bool:
    """Whether a weight of the cost differs."""

    def task_weights(config: Config) -> list[tuple[float, float]]:
        return [(task.position_weight, task.orientation_weight) for task in config.tasks]

    return old.cost != new.cost or task_weights(old) != task_weights(new)


def changes_loop(old: Config, new: Config) -> bool:
    """Whether the feedback loop differs, so that it could have become unstable."""
    return (
        changes_cost(old, new)
        or old.mpc != new.mpc
        or old.policy != new.policy
        or old.estimator != new.estimator
        or old.controller.rate != new.controller.rate
    )
