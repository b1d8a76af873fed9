"""A ControlLoop against MuJoCo, in simulated time and so repeatably."""

import statistics
from collections import deque

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.messages.plan import Plan
from lqbr_control.messages.ring_buffer import RingBuffer
from lqbr_control.models.robot import Robot
from lqbr_control.mpc.planner import Planner
from lqbr_control.simulation.judge import Judge, Verdict
from lqbr_control.simulation.mujoco_plant import MujocoPlant
from lqbr_control.workflows.control_loop import ControlLoop
from lqbr_control.workflows.planning import InlinePlanning

MAX_RECORDED = 600_000  # ticks; a longer run keeps its end


class Lockstep:
    """With `hardware`, the controller treats the plant as a real robot and waits to be armed."""

    def __init__(self, robot: Robot, config: Config, hardware: bool = False) -> None:
        self.judge = Judge(robot, config)
        self.plant = MujocoPlant(robot, config)
        self.control = ControlLoop(robot, config, simulated=not hardware)
        self.controller, self.estimator = self.control.controller, self.control.estimator
        if isinstance(self.control.planning, InlinePlanning):
            self.planning = self.control.planning
            self.planning.on_plan = self._on_plan
        self._tracks: dict[str, RingBuffer] = {}
        self._iteration_times: deque[float] = deque(maxlen=10_000)

    @property
    def planner(self) -> Planner:
        """There is none with a saved policy."""
        return self.planning.planner

    def record(self) -> dict[str, RingBuffer]:
        """Keep the run from now on. After the time, a row of "truth" holds the plant's q, v and
        effort; one of "solves" holds status, iterations, cost and seconds; and one of "plans"
        holds the reference (q, v) and the model's parameters.
        """
        robot, duration = self.plant.robot, self.control.config.simulation.duration
        rows = min(round(duration / self.plant.period) + 1, MAX_RECORDED)
        sizes = {
            "reports": len(self.controller.report.numbers),
            "truth": 1 + 2 * robot.nq + robot.nu,
            "solves": 5,
            "plans": 1 + 2 * robot.nq + len(robot.dynamics.parameters),
        }
        self._tracks = {name: RingBuffer(rows, size) for name, size in sizes.items()}
        return self._tracks

    def run(self, duration: float | None = None) -> Verdict:
        seconds = self.control.config.simulation.duration if duration is None else duration
        for _ in range(round(seconds / self.plant.period)):
            self.step()
        return self.judge.verdict()

    def step(self) -> None:
        plant, now = self.plant, self.plant.time
        _, position, velocity = plant.read() or (None, None, ())
        command = self.control.step(now, position, velocity if len(velocity) else None)
        if command is not None:
            plant.command = command.effort
        if self._tracks and self.control.reported:
            self._tracks["reports"].add(self.controller.report.numbers)
            self._tracks["truth"].add(
                np.hstack([now, plant.position, plant.velocity, plant.effort])
            )
        plant.step()
        self.judge.observe(plant.time, plant.position, plant.velocity, plant.effort)
        self.judge.faults = self.control.faults + [plant.tripped] * bool(plant.tripped)

    @property
    def iteration_us(self) -> float | None:
        """The solver's median time an iteration."""
        return 1e6 * statistics.median(self._iteration_times) if self._iteration_times else None

    def _on_plan(self, plan: Plan) -> None:
        outcome = self.planner.outcome
        self._iteration_times.append(outcome.seconds / outcome.iterations)
        if self._tracks:
            self._tracks["solves"].add(np.array([self.planner.time, *outcome]))
            self._tracks["plans"].add(np.hstack([plan.start, plan.reference, plan.parameters]))
