"""One tick of an estimator and a controller that share a process."""

from lqbr_control.estimation.estimator import Estimator
from lqbr_control.messages.reading import JointReading
from lqbr_control.tracking.controller import Controller


def tick(
    estimator: Estimator, controller: Controller, time: float, reading: JointReading, now: float
) -> bool:
    """Answer a reading that is stamped `time`. Return whether the controller's report is new."""
    estimator.drive(controller.report.applied if controller.driven else None)
    estimator.parameters[:] = controller.parameters
    return estimator.update(time, *reading) and controller.update(estimator.estimate, now)
