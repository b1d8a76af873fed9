"""The tracks of a recording: signals over time, each with a layout that names its fields."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.kernels.layout import Layout
from lqbr_control.messages.report import report_layout
from lqbr_control.messages.ring_buffer import RingBuffer
from lqbr_control.models.robot import Robot


def track_layouts(robot: Robot) -> dict[str, Layout]:
    """Return the layout of each track. Every `time` is in seconds, on the joint states' clock.

    reports  The controller's `Report` of each tick. Every recording has this track.
    truth    A simulated robot's true state at each tick, and the effort that its drive applied.
    solves   The solver's `Status`, iterations, cost and duration, for each plan.
    plans    The reference state at each plan's start, and the parameters of the plan's model.
    """
    nq, parameters = robot.nq, robot.dynamics.parameters
    parameter_sizes = {name: parameters[name].numel() for name in parameters}
    parameter_names = list(parameter_sizes)
    plans = Layout(time=1, position=nq, velocity=nq, **parameter_sizes)
    plans.group("reference", "position", "velocity")
    plans.group("parameters", parameter_names[0], parameter_names[-1])
    truth = Layout(time=1, position=nq, velocity=nq, effort=robot.nu)
    truth.group("state", "position", "velocity")
    return {
        "reports": report_layout(robot),
        "truth": truth,
        "solves": Layout(time=1, status=1, iterations=1, cost=1, seconds=1),
        "plans": plans,
    }


@dataclass(frozen=True, eq=False)
class Track:
    """A signal over time: one row per sample, oldest first, read by the names of its fields."""

    layout: Layout
    rows: np.ndarray  # (samples, layout.size)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> np.ndarray:
        """Return a view of a field or a group of fields, with shape (samples, its size)."""
        return self.rows[:, self.layout.columns[name]]

    def scalar(self, name: str) -> np.ndarray:
        """Return a view of a field of one number, with shape (samples,)."""
        return self[name].squeeze(axis=1)

    @property
    def time(self) -> np.ndarray:
        return self.scalar("time")

    def select(self, samples: slice | np.ndarray) -> "Track":
        """Return the samples that a slice or a mask picks."""
        return Track(self.layout, self.rows[samples])

    def records(self) -> np.ndarray:
        """Return the samples as a structured array, which carries its fields' names and sizes."""
        fields = [(name, float, (size,)) for name, size in self.layout.sizes.items()]
        return np.ascontiguousarray(self.rows, float).view(fields).squeeze(axis=1)


class TrackBuffer(RingBuffer):
    """The latest samples of a track, in fixed memory. `add` takes a message's numbers whole."""

    def __init__(self, layout: Layout, capacity: int) -> None:
        super().__init__(capacity, layout.size)
        self._layout = layout

    def add_fields(self, **fields: ArrayLike) -> None:
        row = self._layout.pack()
        for name, value in fields.items():
            row[self._layout.columns[name]] = value
        self.add(row)

    def track(self) -> Track:
        """Return a copy of the samples so far."""
        return Track(self._layout, self.rows())
