"""The numbers that the live settings decide, checked before any of them is used."""

from dataclasses import dataclass, replace

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.errors import ConfigError
from lqbr_control.identification.adaptation import Adaptation
from lqbr_control.models.limits import Limits
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.mpc.problem import MpcInput, MpcProblem, Regulator, rest_point
from lqbr_control.optimize.gradient.problem import Problem
from lqbr_control.optimize.gradient.value import value_matrix
from lqbr_control.policies.policy import Policy

MIN_LIFETIME = 2.5  # planning periods, so that one late plan leaves no gap


@dataclass(frozen=True, eq=False)
class Tuning:
    """One set of live settings, as the run-time inputs of an MpcProblem."""

    problem: MpcProblem
    adaptation: Adaptation
    end_policy: Policy | None  # the one in cost.end_policy
    config: Config
    limits: Limits
    parameters: np.ndarray  # the plant's; the planner keeps the model in them up to date
    weights: np.ndarray  # the cost's; `regulate` keeps the end cost in them up to date
    knot_times: np.ndarray  # (horizon + 1,) s from the first knot
    lifetime: float  # s for which a plan is followed
    end_value: np.ndarray | None  # (2 nq, 2 nq): the value of `end_policy`, if it is in use

    @classmethod
    def of(
        cls,
        problem: MpcProblem,
        adaptation: Adaptation,
        end_policy: Policy | None,
        config: Config,
    ) -> "Tuning":
        """Refuse settings that are malformed or that contradict each other."""
        robot, mpc = problem.robot, config.mpc
        limits = Limits.of(robot, config.limits)
        lifetime = _checked_lifetime(config)
        if mpc.integrator == "rk4":
            robot.dynamics.check_explicit_step(mpc.dt)
        start_spread(robot, config)  # This refuses lists of the wrong length.
        parameters = problem.plant.parameters.values(dt=mpc.dt)
        parameters[: len(adaptation.model)] = adaptation.model
        weights = problem.weights(config)
        end_value = None
        if config.cost.end == "policy":
            if end_policy is None:
                raise ConfigError("cost.end is policy, so cost.end_policy must name a saved one.")
            end_value = _policy_value(problem, end_policy, parameters.copy(), weights)
        return cls(
            problem=problem,
            adaptation=adaptation,
            end_policy=end_policy,
            config=config,
            limits=limits,
            parameters=parameters,
            weights=weights,
            knot_times=mpc.dt * np.arange(mpc.horizon + 1),
            lifetime=lifetime,
            end_value=end_value,
        )

    def retuned(self, config: Config) -> "Tuning":
        """Return the tuning of the same problem under other live settings."""
        return Tuning.of(self.problem, self.adaptation, self.end_policy, config)

    def regulate(self, position: np.ndarray) -> Regulator:
        """Return the regulator about that position, and make it the end cost in `weights`."""
        cost = self.config.cost
        regulator = self.problem.regulator(position, self.parameters, self.weights, cost.end)
        value = regulator.value if self.end_value is None else self.end_value
        self.problem.cost.weights.assign(self.weights, end_state=cost.end_scale * value)
        return regulator

    def mpc_input(
        self, state: np.ndarray, effort: np.ndarray, points: np.ndarray, regulator: Regulator
    ) -> MpcInput:
        """`points` holds the reference motion's (q, v, a): one row per knot, or one for all."""
        return MpcInput(
            state=state,
            effort=effort,
            references=self.problem.references(points, self.parameters),
            regulator=regulator,
            parameters=self.parameters,
            weights=self.weights,
            limit=self.limits.effort,
            models=self.adaptation.models_about(self.parameters),
            model_weights=self.adaptation.weights,
        )

    def resting_input(self, position: np.ndarray) -> MpcInput:
        """Return the input for a robot that rests at its goal. The end cost here is left alone."""
        trial = replace(self, weights=self.weights.copy())
        regulator = trial.regulate(position)
        return trial.mpc_input(regulator.state, regulator.effort, rest_point(position), regulator)


def start_spread(robot: Robot, config: Config) -> np.ndarray:
    """Return the standard deviations of a stationary policy's initial states, shape (2 nq,)."""
    policy, joints = config.policy, robot.joint_names
    return np.append(
        per_joint("policy.position_spread", policy.position_spread, joints),
        per_joint("policy.velocity_spread", policy.velocity_spread, joints),
    )


def _checked_lifetime(config: Config) -> float:
    mpc = config.mpc
    lifetime = min(mpc.lifetime, (mpc.horizon - 1) * mpc.dt)
    rate = min(mpc.rate, config.controller.rate)  # Each plan answers one of the controller's ticks.
    if lifetime < MIN_LIFETIME / rate:
        raise ConfigError(
            f"At {rate:g} plans a second, each would expire before the next arrives: raise "
            "mpc.rate or controller.rate, or make both mpc.lifetime and "
            f"(mpc.horizon - 1) * mpc.dt at least {MIN_LIFETIME / rate:g} s."
        )
    return lifetime


def _policy_value(
    problem: MpcProblem, policy: Policy, parameters: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the Hessian of the policy's cost to go under these weights, about its own goal."""
    nq, nx = problem.robot.nq, problem.plant.nx
    timed = policy.structure.timed
    goal = policy.blocks[-1 if timed else 0, :nx]
    problem.plant.parameters.assign(parameters, dt=policy.dt)
    evaluation = Problem(
        problem.planned,
        problem.cost,
        goal,
        len(policy.blocks) if timed else 1,
        models=parameters,
        weights=weights,
        reference=problem.resting(goal[:nq], parameters),
    )
    return value_matrix(evaluation, policy, goal)[:nx, :nx]
