"""The estimator and the controller, handing over directly."""

from collections.abc import Sequence

from lqbr_control.control.controller import Controller
from lqbr_control.control.estimator import Estimator
from lqbr_control.control.report import Mode


def tick(
    estimator: Estimator,
    controller: Controller,
    time: float,
    reading: tuple[Sequence[str], Sequence[float], Sequence[float]],
    now: float,
) -> bool:
    """From a reading's (names, positions, velocities): whether the controller's report is new."""
    estimator.drive(controller.report.applied if controller.mode is not Mode.DISARMED else None)
    estimator.parameters[:] = controller.parameters
    if not estimator.update(time, *reading):
        return False
    controller.report.residual[:] = estimator.residual
    return controller.update(time, estimator.estimate, now)
