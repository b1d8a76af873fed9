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

READY, PAUSED, RESET = range(3)  # the statuses
BRAKED = -1  # sent in place of a model's index while the brakes are on
PAUSED_PERIOD = 0.02  # s


def send(connection: socket.socket, numbers: Sequence[float]) -> None:
    connection.send(struct.pack(f"{len(numbers)}d", *numbers))


def receive(connection: socket.socket) -> tuple[float, ...]:
    """Return the next message's numbers, or none once the other end has gone."""
    message = connection.recv(4096)
    return struct.unpack(f"{len(message) // 8}d", message)


class WorldStepper:
    """The callback that Gazebo runs before each physics step, which applies the plant's efforts.

    The world has a model for each set of true parameters, and one of them is the robot at any time.
    Only the first is drawn, so it is moved to follow whichever is in use.
    """

    _stepped: bool  # whether the physics has moved the robot since its state was last read

    def __init__(self, sim: Any, connection: socket.socket, task: dict[str, Any]) -> None:
        self._sim = sim
        self._connection = connection
        self._task = task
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
            self._stepped = False
            joints = self._models[self._model]
            self._q = [joint.position(ecm)[0] for joint in joints]
            self._v = [joint.velocity(ecm)[0] for joint in joints]
        try:
            if info.paused:
                send(self._connection, [PAUSED, *self._q, *self._v])
                time.sleep(PAUSED_PERIOD)
                return
            if not self._steps_left:
                self._next_period(ecm)
        except (OSError, ValueError):  # The plant has gone.
            os._exit(0)
        self._steps_left -= 1
        if self._model == BRAKED or (self._model and self._task["view"]):
            self._place(0, ecm)
        if self._model != BRAKED:
            self._apply_efforts(ecm)

    def _start_over(self, status: int) -> None:
        self._status = status
        self._model = BRAKED
        self._steps_left = 0
        self._stepped = False
        self._q = self._task["start"]
        self._v = [0.0] * len(self._q)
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
        send(self._connection, [self._status, *self._q, *self._v])
        model, *self._efforts = receive(self._connection)
        if model == BRAKED:
            self._v = [0.0] * len(self._v)
        elif model != self._model:
            self._place(int(model), ecm)
        self._status = READY
        self._model = int(model)
        self._steps_left = self._task["substeps"]

    def _place(self, model: int, ecm: Any) -> None:
        for joint, q, v in zip(self._models[model], self._q, self._v, strict=True):
            joint.reset_position(ecm, [q])
            joint.reset_velocity(ecm, [v])

    def _apply_efforts(self, ecm: Any) -> None:
        """Apply the efforts, with the rotors' terms that `world.rotor_damping` derives."""
        dampings = self._task["rotor_damping"][self._model]
        frictions = self._task["rotor_friction"][self._model]
        joints = self._models[self._model]
        rows = zip(joints, self._efforts, self._v, dampings, frictions, strict=True)
        for joint, effort, v, damping, friction in rows:
            drag = damping * v
            joint.set_force(ecm, [effort + drag - max(-friction, min(drag, friction))])
        self._stepped = True


def main(descriptor: str, task_file: str) -> None:
    from gz import common, math, sim  # noqa: F401 (sim needs the types that the others register)

    with open(task_file, encoding="utf-8") as file:
        task = json.load(file)
    stepper = WorldStepper(sim, socket.socket(fileno=int(descriptor)), task)
    fixture = sim.TestFixture(task["world"])
    fixture.on_pre_update(stepper.update)
    fixture.finalize()
    fixture.server().run(True, 0, False)


if __name__ == "__main__":
    main(*sys.argv[1:])
