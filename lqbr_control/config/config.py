"""A whole configuration, as one immutable object."""

from dataclasses import dataclass

from lqbr_control.config.sections.offline import OptimizeSettings
from lqbr_control.config.sections.planning import (
    AdaptationSettings,
    ConstraintSettings,
    CostSettings,
    GoalSettings,
    MpcSettings,
    PolicySettings,
)
from lqbr_control.config.sections.realtime import (
    ControllerSettings,
    DriveSettings,
    EstimatorSettings,
    RealtimeSettings,
    SafetySettings,
    WatchdogSettings,
)
from lqbr_control.config.sections.simulation import SimulationSettings
from lqbr_control.models.settings import LimitSettings, RobotSettings, UncertainSettings
from lqbr_control.setting import section

POLICY_SERVER, CONTROLLER, STATE_ESTIMATOR = "policy_server", "controller", "state_estimator"
PLANT = "plant"


@dataclass(frozen=True)
class Config:
    """A whole configuration. Each section names the node that has it as its ROS parameters."""

    robot: RobotSettings = section(RobotSettings, CONTROLLER)
    goal: GoalSettings = section(GoalSettings, POLICY_SERVER)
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


def changes_loop(old: Config, new: Config) -> bool:
    """Whether the feedback loop differs, so that it could have become unstable."""
    sections = ("cost", "mpc", "policy", "estimator")
    return old.controller.rate != new.controller.rate or any(
        getattr(old, name) != getattr(new, name) for name in sections
    )
