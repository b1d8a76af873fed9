"""The sections of a configuration that control reads."""

from dataclasses import dataclass
from typing import Any

from lqbr_control.models.integrators import Integrator
from lqbr_control.models.settings import RobotSettings, UncertainSettings
from lqbr_control.policies.recipe import MAX_MEMORY, STRUCTURES
from lqbr_control.setting import Names, Numbers, live, section, setting

POLICY_SERVER, CONTROLLER, STATE_ESTIMATOR = "policy_server", "controller", "state_estimator"
WEIGHT: dict[str, Any] = {"least": 0.0, "most": 1e9}


@dataclass(frozen=True)
class GoalSettings:
    position: Numbers = live(
        (), "The joint goal; with a frame goal, the posture to stay near.", "rad or m"
    )
    frame: str = setting("", "The link that frame goals and frame costs refer to.")
    frame_position: Numbers = live((), "Its goal x, y, z, in the root link's frame.", "m")
    frame_orientation: Numbers = live((), "Its goal quaternion x, y, z, w. Empty: any.")
    speed: float = live(
        0.25, "The most that a joint moves at toward a new goal.", "rad/s", least=1e-3, most=100
    )


@dataclass(frozen=True)
class CostSettings:
    position: Numbers = live((100.0,), "Weight on joint position error.", "1/rad^2", **WEIGHT)
    velocity: Numbers = live((1.0,), "Weight on joint velocity error.", "s^2/rad^2", **WEIGHT)
    effort: Numbers = live(
        (0.001,), "Weight on effort beyond what the goal needs.", "1/(N m)^2", least=1e-12, most=1e9
    )
    frame_position: float = live(1000.0, "Weight on goal.frame's position.", "1/m^2", **WEIGHT)
    frame_orientation: float = live(10.0, "Weight on its orientation.", "1/rad^2", **WEIGHT)
    limit: float = live(
        100.0, "Weight on passing a joint limit, over the joint's own weight.", **WEIGHT
    )
    end: str = live(
        "lqr",
        "After the horizon: the regulator's cost, one second of the stage cost, or end_policy's.",
        choices=("lqr", "stage", "policy"),
    )
    end_policy: str = setting("", "A file from `lqbr optimize`, for cost.end = policy.")
    end_scale: float = live(1.0, "Multiplies the end cost.", **WEIGHT)


@dataclass(frozen=True)
class PolicySettings:
    file: str = setting("", "A saved policy for the controller to run, with no policy server.")
    structure: str = setting("time_varying", "The form of the policy.", choices=STRUCTURES)
    sensors: Names = setting(
        (), "What it reads: position, velocity, or names like pole.position. Empty: all."
    )
    mask: Numbers = setting(
        (), "1 for each free gain and 0 for none, input after input. Empty: all.", least=0, most=1
    )
    decentralized: bool = setting(False, "Each joint reads only its own sensors.")
    memory: int = setting(
        0, "The states of a dynamic policy. 0: as many as the robot's.", least=0, most=MAX_MEMORY
    )
    features: Names = setting((), "Any of trigonometric, quadratic, cubic and gravity.")
    regions: int = setting(4, "The sub-policies of a local policy.", least=1, most=64)
    starts: int = setting(
        0, "A stationary policy is optimized from so many. 0: enough.", least=0, most=1024
    )
    position_spread: Numbers = live(
        (0.02,), "Of those starts about the estimate.", "rad or m", least=1e-6, most=10
    )
    velocity_spread: Numbers = live(
        (0.1,), "Of those starts about the estimate.", "rad/s", least=1e-6, most=100
    )


@dataclass(frozen=True)
class ConstraintSettings:
    spheres: Numbers = setting(
        (), "goal.frame stays out of each: x, y, z and radius, one after another.", "m"
    )
    half_spaces: Numbers = setting(
        (), "It stays clear of each: a point x, y, z, and the normal toward free space.", "m"
    )
    effort_rate: bool = setting(False, "Plan within limits.effort_rate, which slows each solve.")
    weight: float = live(1e5, "Weight on entering a sphere or half-space.", "1/m^2", **WEIGHT)
    multiplier_step: float = live(
        0.2, "How far each plan moves the multipliers. 0: penalties alone.", least=0.0, most=1.0
    )


@dataclass(frozen=True)
class AdaptationSettings:
    method: str = live(
        "recursive",
        "Identify the uncertain parameters, or reweight a bank of models.",
        choices=("recursive", "bank"),
    )
    frozen: bool = live(False, "Keep the estimates and their uncertainty as they are.")
    bank: int = setting(64, "The models in the bank.", least=2, most=1024)
    window: float = live(
        0.06, "The span over which motion and effort are averaged.", "s", least=0.02, most=0.5
    )
    memory: float = live(
        300.0, "The motion after which an estimate counts as unknown.", "s", least=0.1, most=1e9
    )
    model_error: float = live(
        0.02, "The share of a joint's load that no parameter explains.", least=1e-4, most=1.0
    )
    spread: float = live(
        1.0, "How far mpc.models lie from the estimate, in deviations.", least=0.0, most=5.0
    )


@dataclass(frozen=True)
class MpcSettings:
    horizon: int = live(50, "Knots ahead.", least=2, most=5000)
    dt: float = live(0.01, "Time between knots.", "s", least=1e-4, most=1.0)
    rate: float = live(200.0, "Plans a second.", "Hz", least=1.0, most=1000.0)
    integrator: Integrator = setting(
        "semi_implicit_euler", "The model's integrator.", choices=("semi_implicit_euler", "rk4")
    )
    models: int = setting(1, "One policy is optimized over so many.", least=1, most=64)
    iterations: int = live(3, "The most iterations a plan.", least=1, most=1000)
    time_budget: float = live(
        0.5, "The share of a period that a solve may take in real time.", least=0.0, most=10.0
    )
    lifetime: float = live(
        0.12, "How long a plan is followed, within its horizon.", "s", least=0.002, most=10.0
    )


@dataclass(frozen=True)
class LimitSettings:
    effort: Numbers = live((), "Tightens the robot's effort limits.", "N m", least=1e-9)
    effort_rate: Numbers = live(
        (),
        "Empty: 450, or if more, 5 effort limits a second (100 on a joint that swings).",
        "N m/s",
        least=1e-6,
        most=1e12,
    )
    velocity: Numbers = live((), "Tightens its velocity limits.", "rad/s", least=1e-6)
    lower: Numbers = live((), "Tightens its lower limits.", "rad or m")
    upper: Numbers = live((), "Tightens its upper limits.", "rad or m")


@dataclass(frozen=True)
class ControllerSettings:
    rate: float = live(
        1000.0, "Commands a second, at most one a joint state.", "Hz", least=10.0, most=1000.0
    )
    state_timeout: float = live(
        0.05, "The age at which a joint's state is lost.", "s", least=0.002, most=1.0
    )
    tracking_error: float = live(
        0.5, "A fault, on a joint that does not swing.", "rad or m", least=1e-3, most=100.0
    )
    hold_bandwidth: float = live(
        20.0, "How stiffly the hold and the limit guard act.", "rad/s", least=1.0, most=200.0
    )


@dataclass(frozen=True)
class SafetySettings:
    fallback: str = setting(
        "auto",
        "What keeps the robot when it cannot go on. Auto: the regulator if a joint swings.",
        choices=("auto", "hold", "damp", "regulator"),
    )
    outside_force: Numbers = live(
        (),
        "At the tool, beyond model error: a fault. Empty: 30, or 8% of an effort limit.",
        "N",
        least=1e-3,
        most=1e6,
    )
    unknown_payload: Numbers = live(
        (),
        "The undeclared mass that counts as model error. Empty: 2.5, or 40% of an effort limit.",
        "kg",
        least=0.0,
        most=1e4,
    )
    unknown_friction: Numbers = live(
        (),
        "Likewise, for each driven joint. Empty: 3% of its effort limit; 30% if it swings another.",
        "N m",
        least=1e-9,
        most=1e6,
    )
    mass_error: float = live(
        0.15, "The share by which each link's mass may be wrong.", least=0.0, most=10.0
    )


@dataclass(frozen=True)
class EstimatorSettings:
    use_velocity: bool = live(True, "Use the velocities in joint states, where they are given.")
    filter_positions: bool = live(
        True, "False hands on positions as measured, for a dynamic policy to filter."
    )
    position_noise: Numbers = live(
        (1e-4,), "Standard deviation of a position.", "rad or m", least=1e-9, most=1.0
    )
    velocity_noise: Numbers = live(
        (0.01,), "Standard deviation of a velocity.", "rad/s", least=1e-9, most=100.0
    )
    acceleration_noise: Numbers = live(
        (1.0,), "How far to distrust the model.", "rad/s^2/sqrt(Hz)", least=1e-6, most=1e4
    )
    disturbance_bandwidth: float = live(
        10.0, "How fast unknown torque is learned. 0: never.", "rad/s", least=0.0, most=500.0
    )


@dataclass(frozen=True)
class WatchdogSettings:
    enabled: bool = setting(True, "Run the watchdog.")
    timeout: float = live(
        0.015, "The controller's silence at which it takes over.", "s", least=0.002, most=1.0
    )


@dataclass(frozen=True)
class ControlSettings:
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


def changes_loop(old: ControlSettings, new: ControlSettings) -> bool:
    """Whether the feedback loop differs, so that it could have become unstable."""
    sections = ("cost", "mpc", "policy", "estimator")
    return old.controller.rate != new.controller.rate or any(
        getattr(old, name) != getattr(new, name) for name in sections
    )
