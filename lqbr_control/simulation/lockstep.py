"""The nodes' own control objects against MuJoCo, in simulated time and so repeatably."""

import statistics
from collections import deque
from functools import cached_property

import numpy as np

from lqbr_control.control import servo
from lqbr_control.control.controller import Controller
from lqbr_control.control.estimator import Estimator
from lqbr_control.control.plan import PlanFormat
from lqbr_control.control.planner import Planner
from lqbr_control.control.report import COMMANDING
from lqbr_control.control.track import Track
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import structure_of
from lqbr_control.simulation.assembly import build_planner, controller_policy
from lqbr_control.simulation.judge import Judge, Verdict
from lqbr_control.simulation.mujoco_plant import MujocoPlant
from lqbr_control.simulation.settings import Scenario

MOST_RECORDED = 600_000  # ticks; a longer run keeps its end


class Lockstep:
    """A plan reaches the controller one planning period after the state that it starts from.

    With `hardware`, the controller treats the plant as a real robot and waits to be armed.
    """

    def __init__(self, robot: Robot, scenario: Scenario, hardware: bool = False) -> None:
        self.scenario = scenario
        self.judge = Judge(robot, scenario)
        self.plant = MujocoPlant(robot, scenario)
        self._hardware, policy = hardware, controller_policy(robot, scenario)
        self.estimator = Estimator(robot, scenario)
        self.controller = Controller(robot, scenario, policy, not hardware)
        self.planning = not scenario.policy.file  # False: as if there were no policy server
        self._format = PlanFormat(robot, structure_of(policy))
        self._in_flight: np.ndarray | None = None
        self._next_plan = 0.0
        self._tracks: dict[str, Track] = {}
        self._iteration_times: deque[float] = deque(maxlen=10_000)

    @cached_property
    def planner(self) -> Planner:
        return build_planner(self.plant.robot, self.scenario, not self._hardware)

    def record(self) -> dict[str, Track]:
        """Keep the run from now on. After the time, a row of "truth" holds the plant's q, v and
        effort; one of "solves" holds status, iterations, cost and seconds; and one of "plans"
        holds the reference (q, v) and the model's parameters.
        """
        robot = self.plant.robot
        rows = min(round(self.scenario.simulation.duration / self.plant.period) + 1, MOST_RECORDED)
        sizes = {
            "reports": len(self.controller.report.numbers),
            "truth": 1 + 2 * robot.nq + robot.nu,
            "solves": 5,
            "plans": 1 + 2 * robot.nq + len(robot.dynamics.parameters),
        }
        self._tracks = {name: Track(rows, size) for name, size in sizes.items()}
        return self._tracks

    def run(self, duration: float | None = None) -> Verdict:
        seconds = self.scenario.simulation.duration if duration is None else duration
        for _ in range(round(seconds / self.plant.period)):
            self.step()
        return self.judge.verdict()

    def step(self) -> None:
        plant, controller, now = self.plant, self.controller, self.plant.time
        if now < controller.report.time:  # the plant's clock was reset
            self._next_plan = now
        due = now >= self._next_plan - 1e-9
        if due and self._in_flight is not None:
            controller.receive(self._format.unpack(self._in_flight))
            self._in_flight = None
        reading = plant.read()
        reported = reading is not None and servo.tick(self.estimator, controller, now, reading, now)
        if reported and self.planning:
            self.planner.observe(controller.report)
        if (reported or controller.supervise(now)) and controller.mode in COMMANDING:
            plant.command = controller.report.command
        if due and reported and self.planning:
            self.replan(now)
        if self._tracks and reported:
            self._tracks["reports"].add(controller.report.numbers)
            self._tracks["truth"].add(
                np.hstack([now, plant.position, plant.velocity, plant.effort])
            )
        plant.step()
        self.judge.observe(plant.time, plant.position, plant.velocity, plant.effort)
        while controller.faults:
            self.judge.faults.append("{:.3f} s: {}".format(*controller.faults.popleft()))
        if plant.tripped and plant.tripped not in self.judge.faults:
            self.judge.faults.append(plant.tripped)

    def replan(self, now: float) -> None:
        planner = self.planner
        planner.latency = max(1 / planner.settings.mpc.rate, self.plant.period)
        self._next_plan = max(self._next_plan, now - self.plant.period) + planner.latency
        if (plan := planner.plan(self.controller.report)) is not None:
            self._in_flight = self._format.pack(plan)
            self._iteration_times.append(planner.outcome.seconds / planner.outcome.iterations)
            if self._tracks:
                self._tracks["solves"].add(np.array([now, *planner.outcome]))
                self._tracks["plans"].add(np.hstack([plan.start, plan.reference, plan.parameters]))

    @property
    def iteration_us(self) -> float | None:
        """The solver's median time an iteration."""
        return 1e6 * statistics.median(self._iteration_times) if self._iteration_times else None
