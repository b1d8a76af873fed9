"""The planner of a ControlLoop, run inside its ticks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.config.config import Config
from lqbr_control.job import Job, at_once, finish
from lqbr_control.messages.plan import Plan
from lqbr_control.messages.report import Report
from lqbr_control.models.robot import Robot
from lqbr_control.mpc.assembly import build_planner
from lqbr_control.mpc.planner import Planner
from lqbr_control.reference.trajectory import Waypoints


class Requests:
    """What a ControlLoop asks of its planner, each as a job."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner

    def job(self, request: str, arguments: tuple) -> Job[Any]:
        """The job of the method of that name."""
        job = getattr(self, request)(*arguments)
        is_goal = request not in ("retune", "estimates")
        return self._planner.within_one_arming(job) if is_goal else job

    def go_to(self, target: np.ndarray) -> Job[None]:
        return at_once(self._planner.go_to, target)

    def go_to_pose(self, position: ArrayLike, quaternion: ArrayLike, frame: str) -> Job[None]:
        return self._planner.go_to_pose(position, quaternion, frame)

    def follow(self, waypoints: Waypoints, start: float | None) -> Job[None]:
        planner = self._planner
        planner.goals.follow(planner.splice((yield from planner.prepare(waypoints)), start))

    def retune(self, settings: Config) -> Job[None]:
        yield from self._planner.check(settings)
        self._planner.adopt(settings)

    def estimates(self) -> Job[dict[str, Any]]:
        return at_once(lambda: self._planner.estimates)


class InlinePlanning:
    """Plans inside a ControlLoop's ticks, so that runs repeat exactly.

    A plan reaches the controller one planning period after the state that it was made from.
    """

    def __init__(self, robot: Robot, config: Config, simulated: bool) -> None:
        self.planner = build_planner(robot, config, simulated)
        self._requests = Requests(self.planner)
        self.enabled = True  # False: as if the policy server had stopped
        self.on_plan: Callable[[Plan], None] | None = None
        self._in_flight: Plan | None = None
        self._last_time = self._next_plan_time = -np.inf

    def ask(self, request: str, *arguments: Any) -> Any:
        return finish(self._requests.job(request, arguments))

    def take_plan(self, time: float) -> Plan | None:
        """The plan in flight, once it is due."""
        if time < self._last_time:  # the clock was reset
            self._next_plan_time = -np.inf
        self._last_time = time
        if time < self._next_plan_time - 1e-9:
            return None
        plan, self._in_flight = self._in_flight, None
        return plan

    def report_mode(self, report: Report) -> None:
        """Tell the planner of a change of mode between two ticks, without planning."""
        self.planner.observe(report)

    def report(self, report: Report) -> None:
        if not self.enabled:
            return
        self.planner.observe(report)
        if report.time >= self._next_plan_time - 1e-9:
            self.replan(report)

    def replan(self, report: Report) -> None:
        planner, settings = self.planner, self.planner.settings
        tick = 1 / settings.controller.rate
        planner.latency = max(1 / settings.mpc.rate, tick)
        on_time = report.time - self._next_plan_time < tick
        self._next_plan_time = (self._next_plan_time if on_time else report.time) + planner.latency
        self._in_flight = plan = planner.plan(report)
        if plan is not None and self.on_plan:
            self.on_plan(plan)

    def close(self) -> None:
        """There is nothing to end."""
