"""The offline optimization that a configuration describes, for `lqbr optimize` and `design`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.config.sections.planning import ConstraintSettings
from lqbr_control.costs.constraints import effort_limits
from lqbr_control.estimation.estimator import noise_levels
from lqbr_control.identification.sampling import covering_thetas
from lqbr_control.linear import LinearDesign
from lqbr_control.messages.plan_structure import recipe_of
from lqbr_control.models.limits import Limits
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.models.uncertainty import Uncertainty
from lqbr_control.models.wrappers import with_delay
from lqbr_control.mpc.problem import MpcInput, MpcProblem, build_problem, rest_point
from lqbr_control.mpc.trajectory_solver import TrajectorySolver
from lqbr_control.optimize import gradient
from lqbr_control.optimize.gradient.first_policy import robot_design
from lqbr_control.policies.catalog import build_structure, sensed_states
from lqbr_control.policies.policy import Policy
from lqbr_control.policies.recipe import Recipe
from lqbr_control.reference.configured_goal import configured_goal

DEFAULT_STARTS = 64
LOCAL_STARTS = 2000  # for a local policy, whose regions must cover the state space
MIN_SPREAD = 0.1  # rad or m about the goal; a balancing robot's stationary policy gets no more
LIMIT_MARGIN = 0.1  # rad or m between a start and a joint limit
PATH_SPREAD = 0.02  # rad or m about the start of a time-varying policy
PATH_ITERATIONS = 20  # per plan of the MPC run that seeds a time-varying policy
PATH_EFFORT = 0.7  # of the effort limits, since a saturated knot has no feedback


class Offline:
    """A configuration as a policy optimization over many starts and models, about its goal."""

    def __init__(self, robot: Robot, config: Config) -> None:
        self._robot = robot
        self._config = config
        self.recipe = recipe_of(config.policy)
        self._limits = Limits.of(robot, config.limits)
        self._start = config.simulation.start_position(robot)
        self.goal = configured_goal(robot, config, self._start)
        self._horizon = max(round(config.optimize.duration / config.mpc.dt), 2)
        # MPC supplies the regulator and the first path. The optimizer then adds the constraints.
        self._mpc = mpc = MpcProblem(robot, replace(config, constraints=ConstraintSettings()))
        self._parameters = mpc.plant.parameters.values()
        self._weights = mpc.weights(config)
        self._regulator = mpc.regulator(self.goal, self._parameters, self._weights, config.cost.end)
        self._end_weight = config.cost.end_scale * self._regulator.value
        mpc.cost.weights.assign(self._weights, end_state=self._end_weight)
        self._references = mpc.references(rest_point(self.goal), self._parameters)

    def problem(self, structure: str) -> gradient.Problem:
        """Return the problem for a policy of that structure."""
        robot, config, holding_effort = self._robot, self._config, self._regulator.effort
        dynamics = self._uncertain_models()
        # The estimator predicts across the first model's delay, which leaves each model's excess.
        loop_delays = dynamics[:, robot.dynamics.parameters.span("loop_delay")]
        delays = config.optimize.delay + np.maximum(loop_delays - loop_delays[0], 0.0)
        plant = replace(self._mpc.plant, input_limit=self._limits.effort)
        if delays.any():
            plant = with_delay(plant, delays.max(), holding_effort)
        definition = build_problem(robot, config, plant, holding_effort)
        plant = definition.plant
        models = np.tile(plant.parameters.values(), (len(dynamics), 1))
        models[:, : dynamics.shape[1]] = dynamics
        if delays.any():
            plant.parameters.assign(models, delay=delays)
        weights = definition.weight_values(config)
        definition.cost.weights.assign(weights, end_state=self._end_weight)
        constraints = definition.exact_constraints()
        if structure == "time_varying":
            constraints.append(effort_limits(plant, PATH_EFFORT * self._limits.effort))
        return gradient.Problem(
            plant,
            definition.cost,
            self._starts(structure),
            self._horizon,
            models=models,
            discount=config.optimize.discount,
            weights=weights,
            reference=self._references,
            constraints=constraints,
            noise=self._noise(),
        )

    def design(self) -> tuple[Policy, LinearDesign, list[str]]:
        """Return LQBR at the goal: the policy, its design, and the states that it reads."""
        recipe = self.recipe
        if recipe.structure != "dynamic":
            recipe = replace(recipe, structure="linear", features=())
        problem = self.problem(recipe.structure)
        plant = self._mpc.plant
        sensors = [plant.state_names[index] for index in sensed_states(plant, recipe.sensors)]
        policy, design = robot_design(problem, self._robot, recipe, self.goal)
        return policy, design, sensors

    def optimize(
        self, problem: gradient.Problem, progress: Callable[[gradient.Progress], None]
    ) -> gradient.Solution:
        options = self._options(progress)
        if self.recipe.structure == "time_varying":
            initial = self._path_policy()
            options["fixed_blocks"] = (self._horizon - 1,)  # The last one stays the regulator.
        else:
            initial = gradient.robot_policy(problem, self._robot, self.recipe, self.goal)
        return gradient.optimize_policy(problem, initial, **options)

    def compare(self, progress: Callable[[gradient.Progress], None]) -> list[gradient.Comparison]:
        """Optimize the usual stationary structures, and the configured one, on the same starts."""
        recipes = {
            "linear, positions only": Recipe("linear", ["position"]),
            "linear, decentralized": Recipe("linear", mask="decentralized"),
            "features, gravity": Recipe("features", features=["gravity"]),
            "dynamic, positions only": Recipe("dynamic", ["position"]),
            "local": Recipe("local"),
        }
        if self.recipe.structure != "time_varying":
            recipes[f"{self.recipe.structure}, as configured"] = self.recipe
        options = self._options(progress)
        return gradient.compare(self.problem("linear"), self._robot, recipes, self.goal, **options)

    def _options(self, progress: Callable[[gradient.Progress], None]) -> dict[str, Any]:
        settings = self._config.optimize
        return {
            "method": settings.method,
            "max_iterations": settings.iterations,
            "max_regions": settings.regions,
            "progress": progress,
        }

    def _uncertain_models(self) -> np.ndarray:
        """Return rows of the dynamics' parameters: as configured, and then across the ranges."""
        uncertainty = Uncertainty(self._robot, self._config.uncertain)
        return uncertainty.models(covering_thetas(uncertainty, self._config.optimize.models))

    def _starts(self, structure: str) -> np.ndarray:
        """Return initial states that are uniform in a box, shape (starts, 2 nq)."""
        robot, settings, limits = self._robot, self._config.optimize, self._limits
        centre = self._start if structure == "time_varying" else self.goal
        spread = settings.position_spread or self._default_spread(structure)
        spread = per_joint("optimize.position_spread", spread, robot.joint_names)
        speed = per_joint("optimize.velocity_spread", settings.velocity_spread, robot.joint_names)
        speed = np.minimum(speed, limits.velocity)
        # A start next to a limit that moves outward could not help breaking it.
        margin = np.minimum(LIMIT_MARGIN, (limits.upper - limits.lower) / 10)
        lower = np.minimum(np.maximum(centre - spread, limits.lower + margin), centre)
        upper = np.maximum(np.minimum(centre + spread, limits.upper - margin), centre)
        count = settings.starts or (LOCAL_STARTS if structure == "local" else DEFAULT_STARTS)
        return np.random.default_rng(0).uniform(
            np.append(lower, -speed), np.append(upper, speed), (count, 2 * robot.nq)
        )

    def _default_spread(self, structure: str) -> np.ndarray:
        robot = self._robot
        if structure == "time_varying":
            return np.full(robot.nq, PATH_SPREAD)
        if structure != "local" and robot.swings.any():
            return np.full(robot.nq, MIN_SPREAD)
        distance = np.abs(nearest_turn(self._start, self.goal, robot.wraps) - self.goal)
        return np.maximum(distance, MIN_SPREAD)

    def _noise(self) -> gradient.Noise:
        robot, config = self._robot, self._config
        density = per_joint(
            "optimize.process_noise", config.optimize.process_noise, robot.joint_names
        )
        # White acceleration changes a velocity by its density times sqrt(dt) per step.
        process = np.append(np.zeros(robot.nq), density * np.sqrt(config.mpc.dt))
        levels = noise_levels(robot, config.estimator)
        sensor = np.append(levels["position_noise"], levels["velocity_noise"])
        return gradient.Noise(process, sensor if config.optimize.sensor_noise else 0.0)

    def _path_policy(self) -> Policy:
        """Return the policy of an MPC run on the model, which can find a swing-up.

        One solve over the whole duration tends to end in a poor minimum, with needless turns.
        """
        robot, regulator = self._robot, self._regulator
        mpc = replace(self._config.mpc, models=1, iterations=PATH_ITERATIONS)
        solver = TrajectorySolver(self._mpc, replace(self._config, mpc=mpc))
        now = MpcInput(
            state=np.append(self._start, np.zeros(robot.nq)),
            effort=regulator.effort,
            references=self._references,
            regulator=regulator,
            parameters=self._parameters,
            weights=self._weights,
            limit=PATH_EFFORT * self._limits.effort,
            models=self._parameters[None],
            model_weights=np.ones(1),
        )
        solver.search(now)
        blocks: list[np.ndarray] = []
        for _ in range(self._horizon - 1):
            blocks.extend(solver.blocks(1))
            next_state = solver.path()[1, : 2 * robot.nq]
            solver.improve(now._replace(state=next_state), elapsed_knots=1.0, budget=np.inf)
        blocks.append(regulator.block)  # The last knot lasts for ever.
        return Policy(build_structure(robot, mpc.dt, self.recipe), np.array(blocks), mpc.dt)
