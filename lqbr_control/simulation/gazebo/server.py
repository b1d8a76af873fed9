"""Steps Gazebo on request. Gazebo's own Python runs this file, so it imports nothing of ours.

Whenever a period is over, it sends [status, positions, velocities] and waits for [model, efforts].
While Gazebo is paused it repeats its message and reads nothing.
"""

import json
import os
import socket
import struct
import sys
import time
from collections.abc import Sequence
from typing import Any

READY, PAUSED, RESET = range(3)
BRAKED = -1  # in place of a model
PAUSED_PERIOD = 0.02  # s


def send(link: socket.socket, numbers: Sequence[float]) -> None:
    link.send(struct.pack(f"{len(numbers)}d", *numbers))


def receive(link: socket.socket) -> tuple[float, ...]:
    """Empty once the other end has gone."""
    message = link.recv(4096)
    return struct.unpack(f"{len(message) // 8}d", message)


class Stepper:
    """One of the world's models is the robot at any time. The first is the one that is drawn."""

    _stepped: bool

    def __init__(self, sim: Any, link: socket.socket, task: dict[str, Any]) -> None:
        self._sim, self._link, self._task = sim, link, task
        self._models: list[list[Any]] = []
        self._iterations = 0
        self._start_over(READY)

    def update(self, info: Any, ecm: Any) -> None:
        if info.iterations < self._iterations:
            self._start_over(RESET)
        self._iterations = info.iterations
        if not self._models:
            self._models = [self._joints(name, ecm) for name in self._task["models"]]
        if self._stepped:
            joints, self._stepped = self._models[self._model], False
            self._q = [joint.position(ecm)[0] for joint in joints]
            self._v = [joint.velocity(ecm)[0] for joint in joints]
        try:
            if info.paused:
                send(self._link, [PAUSED, *self._q, *self._v])
                time.sleep(PAUSED_PERIOD)
                return
            if not self._steps_left:
                self._next_period(ecm)
        except (OSError, ValueError):  # the plant has gone
            os._exit(0)
        self._steps_left -= 1
        if self._model == BRAKED or (self._model and self._task["view"]):
            self._place(0, ecm)
        if self._model != BRAKED:
            self._push(ecm)

    def _start_over(self, status: int) -> None:
        self._status, self._model, self._steps_left, self._stepped = status, BRAKED, 0, False
        self._q, self._v = self._task["start"], [0.0] * len(self._task["start"])
        self._models = []

    def _joints(self, name: str, ecm: Any) -> list[Any]:
        sim = self._sim
        model = sim.Model(sim.World(sim.world_entity(ecm)).model_by_name(ecm, name))
        joints = [sim.Joint(model.joint_by_name(ecm, joint)) for joint in self._task["joints"]]
        for joint in joints:
            if not joint.valid(ecm):
                raise LookupError("A joint was lost when Gazebo converted the URDF.")
            joint.enable_position_check(ecm, True)
            joint.enable_velocity_check(ecm, True)
        return joints

    def _next_period(self, ecm: Any) -> None:
        send(self._link, [self._status, *self._q, *self._v])
        model, *self._efforts = receive(self._link)
        if model == BRAKED:
            self._v = [0.0] * len(self._v)
        elif model != self._model:
            self._place(int(model), ecm)
        self._status, self._model, self._steps_left = READY, int(model), self._task["substeps"]

    def _place(self, model: int, ecm: Any) -> None:
        for joint, q, v in zip(self._models[model], self._q, self._v, strict=True):
            joint.reset_position(ecm, [q])
            joint.reset_velocity(ecm, [v])

    def _push(self, ecm: Any) -> None:
        """See `world.rotor_damping` for the terms beside the effort."""
        rotors = (self._task[key][self._model] for key in ("rotor_damping", "rotor_friction"))
        rows = zip(self._models[self._model], self._efforts, self._v, *rotors, strict=True)
        for joint, effort, v, damping, friction in rows:
            drag = damping * v
            joint.set_force(ecm, [effort + drag - max(-friction, min(drag, friction))])
        self._stepped = True


def main(descriptor: str, task_file: str) -> None:
    from gz import common, math, sim  # noqa: F401 (sim needs the types that the others register)

    with open(task_file, encoding="utf-8") as file:
        task = json.load(file)
    stepper = Stepper(sim, socket.socket(fileno=int(descriptor)), task)
    fixture = sim.TestFixture(task["world"])
    fixture.on_pre_update(stepper.update)
    fixture.finalize()
    fixture.server().run(True, 0, False)


if __name__ == "__main__":
    main(*sys.argv[1:])
