"""The numbers that live settings decide, checked before any of them is used."""

from dataclasses import dataclass

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.errors import ConfigError
from lqbr_control.models.limits import Limits
from lqbr_control.models.robot import per_joint
from lqbr_control.mpc.problem import MpcProblem, Regulator
from lqbr_control.optimize.gradient.problem import Problem
from lqbr_control.optimize.gradient.value import value_matrix
from lqbr_control.policies.policy import Policy


@dataclass(frozen=True, eq=False)
class Tuning:
    settings: Config
    limits: Limits
    parameters: np.ndarray  # the plant's; the planner keeps the model in them up to date
    weights: np.ndarray  # the cost's
    knot_times: np.ndarray
    end_value: np.ndarray | None  # of a saved policy

    @classmethod
    def of(
        cls,
        objective: MpcProblem,
        settings: Config,
        model: np.ndarray,
        end_policy: Policy | None,
    ) -> "Tuning":
        robot, mpc = objective.robot, settings.mpc
        limits = Limits.of(robot, settings.limits)
        rate = min(mpc.rate, settings.controller.rate)  # each plan answers a report
        if min(mpc.lifetime, (mpc.horizon - 1) * mpc.dt) < 2.5 / rate:
            raise ConfigError(
                f"At {rate:g} plans a second, each would expire before the next arrives: raise "
                "mpc.rate or controller.rate, or make mpc.lifetime and the horizon at least "
                f"{2.5 / rate:g} s."
            )
        if mpc.integrator == "rk4":
            robot.dynamics.check_explicit_step(mpc.dt)
        for key in ("position_spread", "velocity_spread"):
            per_joint(f"policy.{key}", getattr(settings.policy, key), robot.joint_names)
        parameters = objective.plant.parameters.values(dt=mpc.dt)
        parameters[: len(model)] = model
        weights, value = objective.weights(settings, limits), None
        if settings.cost.end == "policy":
            if end_policy is None:
                raise ConfigError("cost.end is policy, so cost.end_policy must name a saved one.")
            value = _value(objective, end_policy, parameters.copy(), weights)
        return cls(
            settings, limits, parameters, weights, mpc.dt * np.arange(mpc.horizon + 1), value
        )

    def regulate(self, objective: MpcProblem, position: np.ndarray) -> Regulator:
        """The regulator about that position, which also becomes the end cost in `weights`."""
        own = self.settings.cost
        regulator = objective.regulator(position, self.parameters, self.weights, own.end)
        value = regulator.value if self.end_value is None else self.end_value
        objective.cost.weights.assign(self.weights, end_state=own.end_scale * value)
        return regulator


def _value(
    objective: MpcProblem, policy: Policy, parameters: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The Hessian of what the policy costs under these weights, about its own goal."""
    nx, timed = objective.plant.nx, policy.structure.timed
    goal = policy.blocks[-1 if timed else 0, :nx]
    objective.plant.parameters.assign(parameters, dt=policy.dt)
    problem = Problem(
        objective.planned,
        objective.cost,
        goal,
        len(policy.blocks) if timed else 1,
        models=parameters,
        weights=weights,
        reference=objective.resting(goal[: nx // 2], parameters),
    )
    return value_matrix(problem, policy, goal)[:nx, :nx]
