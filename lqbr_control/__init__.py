"""Feedback-policy optimization for robots. All that is exported here works without ROS."""

import importlib
from typing import Any

# Imported on first use, so that the command line and the control loop load only what they need.
_HOMES = {
    "errors": ["LqbrError", "ConfigError", "ModelError", "PlanError", "ProblemError"],
    "models.robot": ["Robot"],
    "workflows.control_loop": ["ControlLoop"],
    "messages.command": ["Command"],
    "status": ["Status"],
    "linear": ["lqbr", "LinearDesign", "LinearModel", "ExplicitModel", "ImplicitModel"],
    "costs.tracking": ["tracking_cost"],
    "optimize.trajectory.optimizer": ["TrajectoryOptimizer"],
    "optimize.gradient": [
        *("Problem", "Noise", "Recipe", "Optimizer", "Solution"),
        *("robot_policy", "optimize_policy", "save_policy", "load_policy"),
    ],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
