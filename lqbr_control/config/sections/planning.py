"""The settings of the policy server: the goal, the tasks, the cost, the policy and the MPC."""

from dataclasses import dataclass
from typing import Any

from lqbr_control.models.integrators import Integrator
from lqbr_control.policies.recipe import MAX_MEMORY, STRUCTURES
from lqbr_control.setting import NamedGroup, Names, Numbers, live, setting

WEIGHT: dict[str, Any] = {"minimum": 0.0, "maximum": 1e9}
FRAME_POSITION_WEIGHT = 1000.0  # 1/m^2
FRAME_ORIENTATION_WEIGHT = 10.0  # 1/rad^2


@dataclass(frozen=True)
class GoalSettings:
    """The `goal` section: where the robot is to go, and how fast."""

    position: Numbers = live(
        (),
        "The joints go to these positions. If a frame has a goal too, they are only the posture "
        "from which inverse kinematics starts.",
        "rad or m",
    )
    frame: str = setting(
        "", "This link is the tool, to which pose goals, frame costs and obstacles apply."
    )
    frame_position: Numbers = live(
        (), "goal.frame goes to this x, y, z in the frame of the URDF's root link.", "m"
    )
    frame_orientation: Numbers = live(
        (), "goal.frame turns to this quaternion x, y, z, w. If empty, any orientation will do."
    )
    speed: float = live(
        0.25,
        "No joint moves toward a new goal faster than this.",
        "rad/s",
        minimum=1e-3,
        maximum=100,
    )


@dataclass(frozen=True)
class TaskSettings(NamedGroup):
    """One group of the `tasks` section: a further frame, with its own goal and weights."""

    frame: str = setting("", "The task controls the pose of this link.", required=True)
    position: Numbers = live(
        (),
        "The task's link goes to this x, y, z in the frame of the URDF's root link. If empty, "
        "the task has no goal, and only its weights act.",
        "m",
    )
    orientation: Numbers = live(
        (),
        "The task's link turns to this quaternion x, y, z, w. If empty, any orientation will do.",
    )
    position_weight: float = live(
        FRAME_POSITION_WEIGHT,
        "This weights the squared position error of the task's link.",
        "1/m^2",
        **WEIGHT,
    )
    orientation_weight: float = live(
        FRAME_ORIENTATION_WEIGHT,
        "This weights the squared orientation error of the task's link.",
        "1/rad^2",
        **WEIGHT,
    )


@dataclass(frozen=True)
class CostSettings:
    """The `cost` section: the weights of the cost that each plan minimizes."""

    position: Numbers = live(
        (100.0,), "This weights each joint's squared position error.", "1/rad^2", **WEIGHT
    )
    velocity: Numbers = live(
        (1.0,), "This weights each joint's squared velocity error.", "s^2/rad^2", **WEIGHT
    )
    effort: Numbers = live(
        (0.001,),
        "This weights each driven joint's squared effort, beyond what the reference motion needs.",
        "1/(N m)^2",
        minimum=1e-12,
        maximum=1e9,
    )
    frame_position: float = live(
        FRAME_POSITION_WEIGHT,
        "This weights the squared position error of goal.frame.",
        "1/m^2",
        **WEIGHT,
    )
    frame_orientation: float = live(
        FRAME_ORIENTATION_WEIGHT,
        "This weights the squared orientation error of goal.frame.",
        "1/rad^2",
        **WEIGHT,
    )
    limit: float = live(
        100.0,
        "Passing a joint's position or velocity limit costs this many times the largest weight "
        "in cost.position or cost.velocity.",
        **WEIGHT,
    )
    end: str = live(
        "lqr",
        "The cost after the horizon is the value of the LQR at the goal (lqr), one second of the "
        "stage cost (stage), or the value of cost.end_policy (policy).",
        choices=("lqr", "stage", "policy"),
    )
    end_policy: str = setting(
        "", "If cost.end is policy, the end cost comes from this file of `lqbr optimize`."
    )
    end_scale: float = live(1.0, "The end cost is multiplied by this factor.", **WEIGHT)


@dataclass(frozen=True)
class PolicySettings:
    """The `policy` section: the form of the feedback law."""

    file: str = setting(
        "", "The controller runs the saved policy in this file, and needs no policy server."
    )
    structure: str = setting("time_varying", "The feedback law has this form.", choices=STRUCTURES)
    sensors: Names = setting(
        (),
        "The policy reads these states: position, velocity, or single ones such as "
        "pole.position. If empty, it reads all of them.",
    )
    mask: Numbers = setting(
        (),
        "Each gain is free (1) or held at zero (0), listed row by row with one row per input. If "
        "empty, all gains are free.",
        minimum=0,
        maximum=1,
    )
    decentralized: bool = setting(False, "If true, each joint reads only its own sensors.")
    memory: int = setting(
        0,
        "A dynamic policy has this many internal states. If 0, it has as many as the robot.",
        minimum=0,
        maximum=MAX_MEMORY,
    )
    features: Names = setting(
        (), "A features policy has gains on these: any of trigonometric, quadratic, cubic, gravity."
    )
    regions: int = setting(
        4, "In MPC, a local policy has this many regions, each with a law.", minimum=1, maximum=64
    )
    starts: int = setting(
        0,
        "MPC optimizes a stationary policy from this many initial states. If 0, their number is "
        "the next multiple of 8 above the number of states.",
        minimum=0,
        maximum=1024,
    )
    position_spread: Numbers = live(
        (0.02,),
        "A stationary policy's initial positions have this standard deviation about the estimate.",
        "rad or m",
        minimum=1e-6,
        maximum=10,
    )
    velocity_spread: Numbers = live(
        (0.1,),
        "A stationary policy's initial velocities have this standard deviation about the estimate.",
        "rad/s",
        minimum=1e-6,
        maximum=100,
    )


@dataclass(frozen=True)
class ConstraintSettings:
    """The `constraints` section: what a plan must respect, besides the joint limits."""

    spheres: Numbers = setting(
        (),
        "Plans keep goal.frame and the tasks' links out of these spheres. Each takes four "
        "numbers: the x, y, z of its centre, and its radius.",
        "m",
    )
    half_spaces: Numbers = setting(
        (),
        "Plans keep goal.frame and the tasks' links on the free side of these planes. Each takes "
        "six numbers: a point x, y, z on the plane, and the normal toward free space.",
        "m",
    )
    effort_rate: bool = setting(
        False, "If true, plans respect limits.effort_rate, which makes each solve slower."
    )
    weight: float = live(
        1e5, "This weights the squared depth by which a plan enters an obstacle.", "1/m^2", **WEIGHT
    )
    multiplier_step: float = live(
        0.2,
        "Each plan moves the Lagrange multipliers this fraction of the way to their next estimate. "
        "If 0, the constraints are plain penalties.",
        minimum=0.0,
        maximum=1.0,
    )


@dataclass(frozen=True)
class AdaptationSettings:
    """The `adaptation` section: how the uncertain parameters are learned while the robot runs."""

    method: str = live(
        "recursive",
        "A Kalman filter estimates the uncertain parameters (recursive), or a fixed set of models "
        "is weighted by how well each predicts (bank).",
        choices=("recursive", "bank"),
    )
    frozen: bool = live(False, "If true, the estimates and their uncertainty stay as they are.")
    bank: int = setting(64, "The bank method weighs this many models.", minimum=2, maximum=1024)
    window: float = live(
        0.06,
        "Motion and effort are averaged over windows of this length before they are compared.",
        "s",
        minimum=0.02,
        maximum=0.5,
    )
    memory: float = live(
        300.0,
        "What has been learned is forgotten over this much time in motion.",
        "s",
        minimum=0.1,
        maximum=1e9,
    )
    model_error: float = live(
        0.02,
        "This fraction of a joint's load is taken to be error that no parameter explains.",
        minimum=1e-4,
        maximum=1.0,
    )
    spread: float = live(
        1.0,
        "The models in mpc.models lie this many standard deviations from the estimate.",
        minimum=0.0,
        maximum=5.0,
    )


@dataclass(frozen=True)
class MpcSettings:
    """The `mpc` section: the horizon, the planning rate and the solver's budget."""

    horizon: int = live(
        50, "Each plan looks this many steps of mpc.dt ahead.", minimum=2, maximum=5000
    )
    dt: float = live(
        0.01, "A plan's knots lie this far apart in time.", "s", minimum=1e-4, maximum=1.0
    )
    rate: float = live(200.0, "Plans are made at this rate.", "Hz", minimum=1.0, maximum=1000.0)
    integrator: Integrator = setting(
        "semi_implicit_euler",
        "This method integrates the model from one knot to the next.",
        choices=("semi_implicit_euler", "rk4"),
    )
    models: int = setting(
        1,
        "Each plan minimizes the mean cost over this many models from the uncertain ranges.",
        minimum=1,
        maximum=64,
    )
    iterations: int = live(
        3, "The solver makes at most this many iterations per plan.", minimum=1, maximum=1000
    )
    time_budget: float = live(
        0.5,
        "In real time, a solve may take this fraction of the period of mpc.rate. It always makes "
        "one iteration.",
        minimum=0.0,
        maximum=10.0,
    )
    lifetime: float = live(
        0.12,
        "The controller follows a plan for at most this long, and never beyond its horizon.",
        "s",
        minimum=0.002,
        maximum=10.0,
    )
