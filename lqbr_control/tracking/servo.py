"""The estimator and the controller, handing over directly."""

from collections.abc import Sequence
from typing import Any

from lqbr_control.estimation.estimator import Estimator
from lqbr_control.tracking.controller import Controller

Reading = tuple[Sequence[str], Any, Any]  # names, and their positions and velocities


def tick(
    estimator: Estimator,
    controller: Controller,
    time: float,
    reading: Reading,
    now: float,
) -> bool:
    """From a reading's (names, positions, velocities): whether the controller's report is new."""
    estimator.drive(controller.report.applied if controller.driven else None)
    estimator.parameters[:] = controller.parameters
    return estimator.update(time, *reading) and controller.update(estimator.estimate, now)
