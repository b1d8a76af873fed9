"""The reaching problem on robots, horizons and limits that nothing was tuned to."""

import statistics
import sys
from collections.abc import Callable
from dataclasses import replace

from benchmarks import pages, reaching
from benchmarks.reaching import MAX_ITERATIONS, OurSolver, ReachingProblem
from benchmarks.robots import CHAIN_JOINTS

TIMING = {"rounds": 10, "repeats": 2, "time_limit": 1.0}


def race_all_variants(problem: ReachingProblem) -> dict[str, dict]:
    from benchmarks.races import against_fddp, against_sqp

    free = OurSolver(problem)
    free.solve(MAX_ITERATIONS)
    free_path, _ = free.path()
    variants = {
        "50 knots": (against_fddp, problem),
        "20 knots": (against_fddp, replace(problem, knots=20)),
        "500 knots": (against_fddp, replace(problem, knots=500)),
        "Effort limits": (against_fddp, reaching.with_effort_limits(problem)),
        "Velocity limits": (against_sqp, reaching.with_velocity_limits(problem, free_path)),
        "Wall": (against_sqp, reaching.with_wall(problem, free_path)),
    }
    cases = {}
    for name, (race, variant) in variants.items():
        cases[name] = race(variant, **TIMING)
        print(f"{problem.nq} joints, {name}: {cases[name]}", file=sys.stderr)
    return cases


def run() -> dict:
    """`ratio` is the lowest of the peers' times over ours, per iteration or to convergence."""
    from benchmarks.races import lowest_ratio

    problems = {f"Chain of {joints}": reaching.chain(joints) for joints in CHAIN_JOINTS}
    problems["Panda"] = reaching.panda()
    robots = {name: race_all_variants(problem) for name, problem in problems.items()}
    return {"ratio": min(map(lowest_ratio, robots.values())), "robots": robots}


def render(results: dict) -> str:
    robots = results["robots"]

    def table(title: str, cell: Callable[[dict], str]) -> str:
        variants = next(iter(robots.values()))
        rows = [[name, *(cell(cases[name]) for cases in robots.values())] for name in variants]
        return pages.table([title, *robots], rows)

    def convergence(case: dict) -> str:
        if not case["convergence_ratio"]:
            return "**we fail**"
        if not case["peer_arrived"]:
            return "peer stalls"
        counts = f"{case['ours']['iterations']}, {case['peer']['iterations']}"
        return f"{pages.number(case['convergence_ratio'], 2)} ({counts})"

    return pages.section(
        results,
        table("Ratio to convergence (our iterations, the peer's)", convergence),
        table("Ratio per iteration", lambda case: pages.number(case["iteration_ratio"], 2)),
        table("Ours, us per iteration", lambda case: pages.number(case["ours"]["iteration_us"], 2)),
    )


def render_headline(results: dict) -> str:
    ratios = [
        case["convergence_ratio"]
        for cases in results["robots"].values()
        for case in cases.values()
        if case["peer_arrived"] or not case["convergence_ratio"]
    ]
    lowest = pages.number(min(ratios), 2)
    median = pages.number(statistics.median(ratios), 2)
    text = f"{median} times in the median case and {lowest} in the worst"
    return pages.headline(results, f"{text}, with {results['machine']['vectors']}")


RENDERERS = {"breadth": render, "breadth.ratio": render_headline}
