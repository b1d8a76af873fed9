"""Runs a ControlLoop against MuJoCo in simulated time, so that every run can be repeated."""

import statistics
from collections import deque

from lqbr_control.config.config import Config
from lqbr_control.messages.plan import Plan
from lqbr_control.messages.tracks import TrackBuffer, track_layouts
from lqbr_control.models.robot import Robot
from lqbr_control.mpc.planner import Planner
from lqbr_control.simulation.judge import Judge, Verdict
from lqbr_control.simulation.mujoco_plant import MujocoPlant
from lqbr_control.workflows.control_loop import ControlLoop
from lqbr_control.workflows.planning import InlinePlanning

MAX_RECORDED = 600_000  # ticks, so a longer run keeps only its end


class Lockstep:
    """A simulated robot and its controller, which take turns, and the judge of their run.

    With `hardware`, the controller treats the plant as a real robot and waits to be armed.
    """

    def __init__(self, robot: Robot, config: Config, hardware: bool = False) -> None:
        self.judge = Judge(robot, config)
        self.plant = MujocoPlant(robot, config)
        self.control = ControlLoop(robot, config, simulated=not hardware)
        self.controller = self.control.controller
        self.estimator = self.control.estimator
        if isinstance(self.control.planning, InlinePlanning):
            self.planning = self.control.planning
            self.planning.on_plan = self._on_plan
        self._tracks: dict[str, TrackBuffer] = {}
        self._iteration_times: deque[float] = deque(maxlen=10_000)

    @property
    def planner(self) -> Planner:
        """The MPC. A loop that runs a saved policy has none."""
        return self.planning.planner

    def record(self) -> dict[str, TrackBuffer]:
        """Record the run from now on, into a buffer for each track of `track_layouts`."""
        duration = self.control.config.simulation.duration
        capacity = min(round(duration / self.plant.period) + 1, MAX_RECORDED)
        layouts = track_layouts(self.plant.robot)
        self._tracks = {name: TrackBuffer(layout, capacity) for name, layout in layouts.items()}
        return self._tracks

    def run(self, duration: float | None = None) -> Verdict:
        """Go on for `duration` [s], by default `simulation.duration`, and judge the run so far."""
        seconds = self.control.config.simulation.duration if duration is None else duration
        for _ in range(round(seconds / self.plant.period)):
            self.step()
        return self.judge.verdict()

    def step(self) -> None:
        """Run one tick of the controller, and then move the robot for one period."""
        plant, now = self.plant, self.plant.time
        if (reading := plant.read()) is None:
            command = self.control.step(now, None, None)
        else:
            velocities = reading.velocities if len(reading.velocities) else None
            command = self.control.step(now, reading.positions, velocities)
        if command is not None:
            plant.command = command.numbers(plant.robot.drive)
        if self._tracks and self.control.reported:
            self._tracks["reports"].add(self.controller.report.numbers)
            self._tracks["truth"].add_fields(
                time=now, position=plant.position, velocity=plant.velocity, effort=plant.effort
            )
        plant.step()
        self.judge.observe(plant.time, plant.position, plant.velocity, plant.effort)
        self.judge.faults = list(self.control.faults)
        if plant.tripped:
            self.judge.faults.append(plant.tripped)

    @property
    def iteration_us(self) -> float | None:
        """The solver's median time per iteration, in microseconds."""
        return 1e6 * statistics.median(self._iteration_times) if self._iteration_times else None

    def _on_plan(self, plan: Plan) -> None:
        outcome = self.planner.outcome
        self._iteration_times.append(outcome.seconds / outcome.iterations)
        if self._tracks:
            self._tracks["solves"].add_fields(
                time=self.planner.time,
                status=outcome.status,
                iterations=outcome.iterations,
                cost=outcome.cost,
                seconds=outcome.seconds,
            )
            self._tracks["plans"].add_fields(
                time=plan.start, reference=plan.reference, parameters=plan.parameters
            )
