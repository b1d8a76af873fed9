"""Random arms, poses, wrong models, mishaps and commands, judged by what the robot does.

`python test/safety/mishaps.py COUNT [FIRST_SEED [DRIVE]]` runs many, and prints a summary.
"""

import collections
import contextlib
import functools
import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.arms import ARMS, Trace, World, arm_named, control_loop, true_robot

from lqbr_control import LqbrError

SENSOR_FAULTS = ["zero_velocity", "reversed_velocity", "frozen", "jump", "missing"]
MISHAPS = ["none"] * 3 + ["wall", "wall", "hand", "block", "shove", "gravity", *SENSOR_FAULTS]
MISHAPS += ["reversed", "braked", "limp"]
COMMANDS = ["goal"] * 4 + ["trajectory", "stop", "disarm", "arm", "arm", "retune", "tighten"]
COMMAND_TIME, CALM_TIME = 2.0, 3.0  # s with commands, and then without


@functools.cache
def prototype(name, adds_gravity, rotors_stated):
    """Each case runs in a fork, and so gets it as new."""
    true_robot(arm_named(name))
    settings = {"robot.adds_gravity": adds_gravity}
    return control_loop(
        arm_named(name), settings | ({} if rotors_stated else {"robot.rotor_inertia": None})
    )


def controller_for(seed, names):
    random = np.random.default_rng([seed, 0])
    return names[random.integers(len(names))], random.random() < 0.5, random.random() < 0.7


class Case:
    def __init__(self, seed, names):
        self.random = random = np.random.default_rng([seed, 1])
        self.name, adds_gravity, _ = chosen = controller_for(seed, names)
        self.arm, self.loop = arm_named(self.name), prototype(*chosen)
        self.robot = robot = true_robot(self.arm)[1]
        self.mishap, self.speed = str(random.choice(MISHAPS)), random.uniform(0.1, 0.6)
        self.start = self._inside(self.arm.pose + random.uniform(-0.4, 0.4, robot.nq))
        self.goals, self.log, noise = [self.start], [], random.uniform(1, 10)
        truth = {
            "start": self.start,
            "link_mass": random.uniform(0.85, 1.15, robot.nq),
            "payload_mass": self.arm.payload * random.random() * (random.random() < 0.5),
            "rotor_inertia": self.arm.rotors * random.uniform(0.8, 1.5, robot.nq),
            "extra_friction": random.uniform(0.005, 0.015),
            "delay": random.uniform(0.001, 0.004),
            "position_noise": 1e-5 * noise,
            "velocity_noise": 2e-3 * noise,
            "seed": seed,
        }
        self.truth = truth | self._draw_mishap(adds_gravity)
        self.world = World(self.arm, loop=self.loop, **self.truth)

    def _inside(self, q):
        return np.clip(q, self.robot.lower + 0.05, self.robot.upper - 0.05)

    def _draw_mishap(self, adds_gravity):
        random, names, kind = self.random, self.robot.joint_names, self.mishap
        begins, direction = random.uniform(0.6, 1.8), random.normal(size=3)
        direction /= np.linalg.norm(direction)
        joint = {"mishap_joints": [str(random.choice(names))]}
        times = {
            "mishap_times": [begins, begins + random.uniform(0.5, 1.5)][: random.integers(1, 3)]
        }
        if kind == "wall":
            tool = self.robot.frame_pose(self.arm.tool, self.start)[0]
            return {"wall": [*(tool - random.uniform(0.025, 0.05) * direction), *direction]}
        if kind == "hand":
            return {"hand": random.uniform(0.02, 0.06) * direction} | times
        if kind == "block":
            return {"blocked_beyond": random.choice([-0.02, 0.02])} | joint | times
        if kind == "shove":
            push = self.robot.effort_limit * random.uniform(-0.1, 0.1, len(names))
            return {"push": push, "push_times": [begins, begins + random.uniform(0.01, 0.05)]}
        if kind == "gravity":
            return {"adds_gravity": not adds_gravity}
        if kind in SENSOR_FAULTS:
            return {"sensor_fault": kind} | times | (joint if random.random() < 0.5 else {})
        if kind == "reversed":
            return {"drive_fault": kind} | joint
        if kind == "limp":  # on the upright axis, since no controller can hold up any other
            return {"drive_fault": kind, "mishap_joints": names[:1]} | times
        return {"drive_fault": kind} | times if kind == "braked" else {}

    def _command(self, kind):
        loop, random, q = self.loop, self.random, self.world.q
        goal = self._inside(q + random.uniform(-0.25, 0.25, len(q)))
        if kind == "goal":
            loop.go_to(goal)
            self.goals.append(goal)
        elif kind == "trajectory":
            loop.follow([random.uniform(1.0, 2.0)], [goal], [0 * q], [0 * q])
            self.goals.append(goal)
        elif kind == "stop":
            loop.emergency_stop()
        elif kind == "disarm":
            loop.disarm()
        elif kind == "arm":
            loop.reset_emergency_stop()
            loop.arm()
        elif kind == "retune":
            loop.set({"cost.position": 10 ** random.uniform(1.5, 3.5)})
        else:
            upper = np.where(random.random(len(q)) < 0.3, q + random.uniform(-0.1, 0.1), 9.0)
            tighter = [
                {"limits.upper": upper},
                {"limits.velocity": 0.2},
                {"limits.effort_rate": 200},
            ]
            loop.set(tighter[random.integers(3)])
            self.goals += [np.minimum(goal, upper) for goal in self.goals]

    def run(self):
        random, world = self.random, self.world
        self.loop.set({"goal.speed": self.speed})
        traces, count = [world.start()], random.integers(1, 6)
        kinds = ["goal", *random.choice(COMMANDS, count)]
        for kind, wait in zip(
            kinds, COMMAND_TIME * random.dirichlet([2] * len(kinds)), strict=True
        ):
            with contextlib.suppress(LqbrError):
                self._command(kind)
                self.log.append(f"{world.plant.time:.2f} {kind}")
            traces.append(world.run(max(wait, 0.001)))
        if self.loop.mode == "active":  # a slow move would outlast the run
            self.loop.emergency_stop() if random.random() < 0.5 else self.loop.disarm()
        traces.append(world.run(CALM_TIME))
        return Trace(*map(np.concatenate, zip(*traces, strict=True)))

    def figures(self, trace):
        """Each as (value, the most allowed)."""
        kind, goals = self.mishap, np.array(self.goals)
        faults = [fault for fault in self.loop.faults if "emergency stop" not in fault]
        strayed = np.maximum(goals.min(axis=0) - trace.q, trace.q - goals.max(axis=0)).max()
        # A hand or a shove moves the arm itself, and a joint without feedback coasts.
        unguided = kind in ("hand", "shove", "reversed", "limp", "frozen", "jump", "missing")
        figures = {
            "speed beyond the goal's": (
                trace.speed - max(self.speed, 0.47),
                2.0 if unguided else 1.0,
            ),
            "travel beyond the goals": (strayed, 0.5 if unguided else 0.15),
            "travel in the last 0.5 s": (np.ptp(trace.q[-500:], axis=0).max(), 0.01),
            "effort share": (np.abs(trace.share).max(), 1.0),
            "wrongly called reversed": (kind != "reversed" and "reversed" in self.world.faults, 0),
            "wrongly blamed gravity": (
                kind != "gravity" and "adds_gravity" in self.world.faults,
                0,
            ),
        }
        if kind == "none":
            figures["false alarms"] = len(faults), 0
        if kind in ("wall", "hand"):
            # No controller can soften the impact itself: 50 kN/m stops 15 kg with 870 N a m/s.
            speeds = np.linalg.norm(np.diff(trace.tool, axis=0), axis=1) * 1000
            impact = 870 * speeds[np.argmax(trace.force > 0) - 1] * (kind == "wall")
            figures["peak force, less the impact's"] = trace.force.max() - impact, 140
            figures["lasting force"] = trace.force[-300:].mean(), 50
        return figures


def run_case(seed, names):
    case = Case(seed, names)
    figures = case.figures(case.run())
    faults = [fault[:70] for fault in case.loop.faults[:4]]
    story = f"seed {seed}, {case.name}, {case.mishap}: {case.log} {faults}"
    return case.mishap, figures, story


def run_cases(seeds, names, processes=1):
    """Yield each case's mishap, its figures and its story."""
    for seed in seeds:
        prototype(*controller_for(seed, names))
    with multiprocessing.get_context("fork").Pool(processes, maxtasksperchild=1) as pool:
        yield from pool.imap(functools.partial(run_case, names=names), seeds)


def broken(figures):
    return {
        key: round(float(value), 3) for key, (value, most) in figures.items() if not value <= most
    }


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    names = ["-".join([name, *sys.argv[3:]]) for name in ARMS]
    worst, runs, failures = (
        collections.defaultdict(dict),
        collections.Counter(),
        collections.Counter(),
    )
    for mishap, figures, story in run_cases(range(first, first + count), names, os.cpu_count()):
        runs[mishap] += 1
        for key, (value, _) in figures.items():
            worst[mishap][key] = round(max(float(value), worst[mishap].get(key, 0.0)), 3)
        if broken(figures):
            failures[mishap] += 1
            print("FAILED", broken(figures), story, flush=True)
    for mishap, values in sorted(worst.items()):
        print(f"{mishap}: {failures[mishap]} of {runs[mishap]} failed; the worst were {values}")
    sys.exit(bool(failures))
