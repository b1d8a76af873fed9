"""Reads recordings of format 1, which release 0.1.0 wrote as bare rows of numbers."""

from collections.abc import Mapping

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.kernels.layout import Layout
from lqbr_control.messages.report import Mode
from lqbr_control.models.robot import Robot


def format_1_layouts(robot: Robot) -> dict[str, Layout]:
    """Return the columns of each track. Files exist in this order, so it must never change."""
    nq, nu = robot.nq, robot.nu
    state = {"position": nq, "velocity": nq}
    parameters = {
        "damping": nq,
        "friction": nq,
        "actuator_gain": nu,
        "disturbance": nq,
        "loop_delay": 1,
    }
    if robot.corrections.links:
        parameters["link_mass"] = len(robot.corrections.links)
    if robot.corrections.payload_frame:
        parameters |= {"payload_mass": 1, "payload_offset": 3}
    header = {"time": 1, "mode": 1, "epoch": 1, "arming": 1}
    return {
        "reports": Layout(**header, **state, disturbance=nq, command=nu, applied=nu, residual=nq),
        "truth": Layout(time=1, **state, effort=nu),
        "solves": Layout(time=1, status=1, iterations=1, cost=1, seconds=1),
        "plans": Layout(time=1, **state, **parameters),
    }


def read_format_1(
    arrays: Mapping[str, np.ndarray], robot: Robot, config: Config
) -> dict[str, dict[str, np.ndarray]]:
    """Return each track's fields by name, each with shape (samples, its size)."""
    tracks = {}
    for name, layout in format_1_layouts(robot).items():
        if name not in arrays:  # A fault dump has only the reports.
            continue
        rows = arrays[name]
        if rows.ndim != 2:
            raise ValueError(f"its {name} are not rows of a time and numbers")
        if rows.shape[1] != layout.size:
            raise ValueError(f"its {name} do not fit its robot")
        tracks[name] = vars(layout.views(rows))
    # Format 1 lacks these two fields, and zero would be wrong for them.
    reports = tracks["reports"]
    reports["driven"] = (reports["mode"] != Mode.DISARMED).astype(float)
    reports["adds_gravity"] = np.full_like(reports["time"], bool(config.robot.adds_gravity))
    return tracks
