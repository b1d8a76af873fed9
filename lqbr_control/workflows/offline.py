"""The offline optimization that a configuration describes, for `lqbr optimize` and `design`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.config.sections.planning import ConstraintSettings
from lqbr_control.costs import constraints
from lqbr_control.costs.tracking import tracking_cost
from lqbr_control.identification.adaptation import even_shares
from lqbr_control.linear import LinearDesign
from lqbr_control.messages.plan_structure import recipe_of
from lqbr_control.models import wrappers
from lqbr_control.models.limits import Limits
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.models.uncertainty import Uncertainty
from lqbr_control.mpc.constraints import obstacles
from lqbr_control.mpc.problem import MpcInput, MpcProblem
from lqbr_control.mpc.trajectory_solver import TrajectorySolver
from lqbr_control.optimize import gradient
from lqbr_control.optimize.gradient.first_policy import robot_design
from lqbr_control.policies.catalog import build_structure, sensed_states
from lqbr_control.policies.policy import Policy
from lqbr_control.policies.recipe import Recipe
from lqbr_control.reference.configured_goal import configured_goal

USUAL_STARTS, LOCAL_STARTS = 64, 2000
NEAR = 0.1  # rad or m: the least spread, and all that a balancing robot's stationary policy gets
PATH_SPREAD = 0.02  # about the start of a time-varying policy
PATH_ITERATIONS = 20
PATH_EFFORT = 0.7  # of the limits: a knot that is saturated has no feedback


class Offline:
    def __init__(self, robot: Robot, config: Config) -> None:
        self._robot, self._config, self.recipe = robot, config, recipe_of(config.policy)
        self._limits = limits = Limits.of(robot, config.limits)
        self._start = config.simulation.start_position(robot)
        self.goal = configured_goal(robot, config, self._start)
        self._horizon = max(round(config.optimize.duration / config.mpc.dt), 2)
        # MPC's cost, whose own constraint terms give way here to exact multipliers.
        self._objective = objective = MpcProblem(
            robot, replace(config, constraints=ConstraintSettings())
        )
        self._parameters = objective.plant.parameters.values()
        self._weights = objective.weights(config, limits)
        self._regulator = objective.regulator(
            self.goal, self._parameters, self._weights, config.cost.end
        )
        objective.cost.weights.assign(
            self._weights, end_state=config.cost.end_scale * self._regulator.value
        )
        self._reference = objective.resting(self.goal, self._parameters)

    def problem(self, structure: str) -> gradient.Problem:
        robot, config, limits, own = self._robot, self._config, self._limits, self._config.optimize
        plant, effort = (
            replace(self._objective.plant, input_limit=limits.effort),
            self._regulator.effort,
        )
        cost = tracking_cost(robot, plant, frame=config.goal.frame or None, frame_orientation=0.0)
        uncertainty = Uncertainty(robot, config.uncertain)
        shares = even_shares(own.models - 1 if len(uncertainty) else 0, len(uncertainty))
        dynamics = uncertainty.models(np.vstack([uncertainty.start, uncertainty.at(shares)]))
        # The estimator predicts across the stated delay, which leaves each model's excess.
        stated = dynamics[:, robot.dynamics.parameters.span("loop_delay")]
        delays = own.delay + np.maximum(stated - stated[0], 0.0)
        if delays.any():
            plant = wrappers.with_delay(plant, delays.max(), effort)
        tight = replace(
            robot, lower=limits.lower, upper=limits.upper, velocity_limit=limits.velocity
        )
        rules = [
            replace(rule, lower=bounds.lower, upper=bounds.upper)
            for rule, bounds in zip(*map(constraints.joint_limits, (robot, tight)), strict=True)
        ] + obstacles(robot, config)
        if structure == "time_varying":
            rules.append(constraints.effort_limits(plant, PATH_EFFORT * limits.effort))
        if config.constraints.effort_rate:
            plant = wrappers.with_input_memory(plant, effort)
            rules.append(constraints.effort_rate_limits(plant, limits.effort_rate))
        models = np.tile(plant.parameters.values(), (len(dynamics), 1))
        models[:, : dynamics.shape[1]] = dynamics
        if delays.any():
            plant.parameters.assign(models, delay=delays)
        return gradient.Problem(
            plant,
            cost,
            self._starts(structure),
            self._horizon,
            models=models,
            discount=own.discount,
            weights=self._weights[: len(cost.weights)],
            reference=self._reference[: len(cost.reference)],
            constraints=rules,
            noise=self._noise(),
        )

    def design(self) -> tuple[Policy, LinearDesign, list[str]]:
        """LQBR at the goal: the policy, its design, and the names of the states that it reads."""
        recipe = self.recipe if self.recipe.structure == "dynamic" else self._as("linear")
        problem = self.problem(recipe.structure)
        plant = self._objective.plant
        sensors = [plant.state_names[i] for i in sensed_states(plant, recipe.sensors)]
        return *robot_design(problem, self._robot, recipe, self.goal), sensors

    def optimize(
        self, problem: gradient.Problem, progress: Callable[[gradient.Progress], None]
    ) -> gradient.Solution:
        options = self._options
        if self.recipe.structure == "time_varying":
            first, options["fixed_blocks"] = self._path_policy(), (self._horizon - 1,)
        else:
            first = gradient.robot_policy(problem, self._robot, self.recipe, self.goal)
        return gradient.optimize_policy(problem, first, progress=progress, **options)

    def compare(self, progress: Callable[[gradient.Progress], None]) -> list[gradient.Comparison]:
        """The usual stationary structures, and the configured one, on the same starts."""
        recipes = {
            "linear, positions only": Recipe("linear", ["position"]),
            "linear, decentralized": Recipe("linear", mask="decentralized"),
            "features, gravity": Recipe("features", features=["gravity"]),
            "dynamic, positions only": Recipe("dynamic", ["position"]),
            "local": Recipe("local"),
        }
        if self.recipe.structure != "time_varying":
            recipes[f"{self.recipe.structure}, as configured"] = self.recipe
        options = self._options | {"progress": progress}
        return gradient.compare(self.problem("linear"), self._robot, recipes, self.goal, **options)

    @property
    def _options(self) -> dict:
        own = self._config.optimize
        return {"method": own.method, "max_iterations": own.iterations, "max_regions": own.regions}

    def _as(self, structure: str) -> Recipe:
        return replace(self.recipe, structure=structure, features=())

    def _starts(self, structure: str) -> np.ndarray:
        robot, own, limits = self._robot, self._config.optimize, self._limits
        distance = np.abs(nearest_turn(self._start, self.goal, robot.wraps) - self.goal)
        centre, usual = self.goal, np.maximum(distance, NEAR)
        if structure == "time_varying":
            centre, usual = self._start, np.full(robot.nq, PATH_SPREAD)
        elif structure != "local" and robot.swings.any():
            usual = np.full(robot.nq, NEAR)
        count = own.starts or (LOCAL_STARTS if structure == "local" else USUAL_STARTS)
        spread = per_joint(
            "optimize.position_spread", own.position_spread or usual, robot.joint_names
        )
        speed = per_joint("optimize.velocity_spread", own.velocity_spread, robot.joint_names)
        # Clear of the limits, where a start that moves outward could not help breaking one.
        margin = np.minimum(NEAR, (limits.upper - limits.lower) / 10)
        lower = np.minimum(np.maximum(centre - spread, limits.lower + margin), centre)
        upper = np.maximum(np.minimum(centre + spread, limits.upper - margin), centre)
        speed = np.minimum(speed, limits.velocity)
        box = np.append(lower, -speed), np.append(upper, speed)
        return np.random.default_rng(0).uniform(*box, (count, 2 * robot.nq))

    def _noise(self) -> gradient.Noise:
        config, names = self._config, self._robot.joint_names
        pushes = per_joint("optimize.process_noise", config.optimize.process_noise, names)
        sensor = [
            per_joint(f"estimator.{key}", getattr(config.estimator, key), names)
            for key in ("position_noise", "velocity_noise")
        ]
        process = np.append(0 * pushes, pushes * np.sqrt(config.mpc.dt))
        return gradient.Noise(process, np.hstack(sensor) * config.optimize.sensor_noise)

    def _path_policy(self) -> Policy:
        """MPC's own run on the model, which finds a swing-up that no regulator would. One solve
        over the whole duration tends to end in a poor minimum, with needless turns.
        """
        robot, objective, regulator = self._robot, self._objective, self._regulator
        mpc = replace(self._config.mpc, models=1, iterations=PATH_ITERATIONS)
        solver = TrajectorySolver(objective, replace(self._config, mpc=mpc))
        point = np.pad(self.goal, (0, 2 * robot.nq))[None]
        now = MpcInput(
            state=np.pad(self._start, (0, robot.nq)),
            effort=regulator.effort,
            references=objective.references(point, self._parameters),
            regulator=regulator,
            parameters=self._parameters,
            weights=self._weights,
            limit=PATH_EFFORT * self._limits.effort,
            models=self._parameters[None],
            model_weights=np.ones(1),
        )
        solver.search(now)
        blocks = []
        for _ in range(self._horizon - 1):
            blocks.append(solver.blocks(1)[0])
            solver.improve(now._replace(state=solver.path()[1, : len(now.state)]), 1.0, np.inf)
        blocks.append(regulator.block)  # the last knot lasts for ever
        return Policy(build_structure(robot, mpc.dt, self.recipe), np.array(blocks), mpc.dt)
