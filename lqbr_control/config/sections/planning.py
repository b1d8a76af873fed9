"""The settings of the policy server: the goal, the cost, the policy and the MPC."""

from dataclasses import dataclass
from typing import Any

from lqbr_control.models.integrators import Integrator
from lqbr_control.policies.recipe import MAX_MEMORY, STRUCTURES
from lqbr_control.setting import Names, Numbers, live, setting

WEIGHT: dict[str, Any] = {"minimum": 0.0, "maximum": 1e9}


@dataclass(frozen=True)
class GoalSettings:
    position: Numbers = live(
        (), "The joint goal; with a frame goal, the posture to stay near.", "rad or m"
    )
    frame: str = setting("", "The link that frame goals and frame costs refer to.")
    frame_position: Numbers = live((), "Its goal x, y, z, in the root link's frame.", "m")
    frame_orientation: Numbers = live((), "Its goal quaternion x, y, z, w. Empty: any.")
    speed: float = live(
        0.25,
        "The most that a joint moves at toward a new goal.",
        "rad/s",
        minimum=1e-3,
        maximum=100,
    )


@dataclass(frozen=True)
class CostSettings:
    position: Numbers = live((100.0,), "Weight on joint position error.", "1/rad^2", **WEIGHT)
    velocity: Numbers = live((1.0,), "Weight on joint velocity error.", "s^2/rad^2", **WEIGHT)
    effort: Numbers = live(
        (0.001,),
        "Weight on effort beyond what the goal needs.",
        "1/(N m)^2",
        minimum=1e-12,
        maximum=1e9,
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
        (),
        "1 for each free gain and 0 for none, input after input. Empty: all.",
        minimum=0,
        maximum=1,
    )
    decentralized: bool = setting(False, "Each joint reads only its own sensors.")
    memory: int = setting(
        0,
        "The states of a dynamic policy. 0: as many as the robot's.",
        minimum=0,
        maximum=MAX_MEMORY,
    )
    features: Names = setting((), "Any of trigonometric, quadratic, cubic and gravity.")
    regions: int = setting(4, "The sub-policies of a local policy.", minimum=1, maximum=64)
    starts: int = setting(
        0, "A stationary policy is optimized from so many. 0: enough.", minimum=0, maximum=1024
    )
    position_spread: Numbers = live(
        (0.02,), "Of those starts about the estimate.", "rad or m", minimum=1e-6, maximum=10
    )
    velocity_spread: Numbers = live(
        (0.1,), "Of those starts about the estimate.", "rad/s", minimum=1e-6, maximum=100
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
        0.2,
        "How far each plan moves the multipliers. 0: penalties alone.",
        minimum=0.0,
        maximum=1.0,
    )


@dataclass(frozen=True)
class AdaptationSettings:
    method: str = live(
        "recursive",
        "Identify the uncertain parameters, or reweight a bank of models.",
        choices=("recursive", "bank"),
    )
    frozen: bool = live(False, "Keep the estimates and their uncertainty as they are.")
    bank: int = setting(64, "The models in the bank.", minimum=2, maximum=1024)
    window: float = live(
        0.06, "The span over which motion and effort are averaged.", "s", minimum=0.02, maximum=0.5
    )
    memory: float = live(
        300.0,
        "The motion after which an estimate counts as unknown.",
        "s",
        minimum=0.1,
        maximum=1e9,
    )
    model_error: float = live(
        0.02, "The share of a joint's load that no parameter explains.", minimum=1e-4, maximum=1.0
    )
    spread: float = live(
        1.0, "How far mpc.models lie from the estimate, in deviations.", minimum=0.0, maximum=5.0
    )


@dataclass(frozen=True)
class MpcSettings:
    horizon: int = live(50, "Knots ahead.", minimum=2, maximum=5000)
    dt: float = live(0.01, "Time between knots.", "s", minimum=1e-4, maximum=1.0)
    rate: float = live(200.0, "Plans a second.", "Hz", minimum=1.0, maximum=1000.0)
    integrator: Integrator = setting(
        "semi_implicit_euler", "The model's integrator.", choices=("semi_implicit_euler", "rk4")
    )
    models: int = setting(1, "One policy is optimized over so many.", minimum=1, maximum=64)
    iterations: int = live(3, "The most iterations a plan.", minimum=1, maximum=1000)
    time_budget: float = live(
        0.5, "The share of a period that a solve may take in real time.", minimum=0.0, maximum=10.0
    )
    lifetime: float = live(
        0.12, "How long a plan is followed, within its horizon.", "s", minimum=0.002, maximum=10.0
    )
