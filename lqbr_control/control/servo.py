"""The estimator and the controller, handing over directly."""

from collections.abc import Sequence
from typing import Any

from lqbr_control.control.controller import Controller
from lqbr_control.control.estimator import Estimator
from lqbr_control.control.report import Mode

Reading = tuple[Sequence[str], Any, Any]  # names, and their positions and velocities


def tick(
    estimator: Estimator,
    controller: Controller,
    time: float,
    reading: Reading,
    now: float,
) -> bool:
    """From a reading's (names, positions, velocities): whether the controller's report is new."""
    estimator.drive(controller.report.applied if controller.mode is not Mode.DISARMED else None)
    estimator.parameters[:] = controller.parameters
    if not estimator.update(time, *reading):
        return False
    controller.report.residual[:] = estimator.residual
    return controller.update(time, estimator.estimate, now)
