"""The robot in Gazebo, stepped in lockstep."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import casadi as ca
import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.errors import ModelError
from lqbr_control.models.robot import Robot
from lqbr_control.simulation.gazebo import server, world
from lqbr_control.simulation.gazebo.install import find_gazebo, gazebo_environment
from lqbr_control.simulation.plant import SimulatedPlant

PATIENCE = 120.0  # s without a word from the server


class GazeboPlant(SimulatedPlant):
    """Gazebo's own pause stops its time. Gazebo's reset takes it back to the start, braked."""

    def __init__(self, robot: Robot, config: Config, view: bool = False) -> None:
        super().__init__(robot, config)
        prefix, own = find_gazebo(), config.simulation
        at_times = (own.true_parameters(robot, time) for time in (0.0, *self._change_times))
        self._variants = list(dict.fromkeys(tuple(parameters) for parameters in at_times))
        q = robot.dynamics.q
        weight = robot.dynamics.drive_gravity(q, self._adds_payload)
        self._weight = ca.Function("weight", [q], [weight])
        self.environment = gazebo_environment(prefix)
        with contextlib.ExitStack() as self._cleanup, tempfile.TemporaryDirectory() as folder:
            self._log = self._cleanup.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            self._link, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
            self._cleanup.enter_context(self._link).settimeout(PATIENCE)
            with far_end:
                script = [prefix / "bin/python", "-I", server.__file__, far_end.fileno()]
                task = self._write_task(Path(folder), view)
                self.server = self._spawn([*script, task], far_end.fileno())
            self._start_over()
            self._receive()
            if view:
                self._spawn([prefix / "bin/gz", "sim", "-g"])
            self._cleanup = self._cleanup.pop_all()

    @property
    def position(self) -> np.ndarray:
        return self._state[: self.robot.nq]

    @property
    def velocity(self) -> np.ndarray:
        return self._state[self.robot.nq :]

    def step(self) -> None:
        if self.paused:
            self._receive()
        else:
            super().step()

    def close(self) -> None:
        self._cleanup.close()

    def _become(self, true: Any) -> None:
        self._model = self._variants.index(tuple(self.parameters))

    def _drive_gravity(self) -> np.ndarray:
        return self._weight(self.position).full().ravel()

    def _advance(self, efforts: np.ndarray | None) -> None:
        request = [server.BRAKED] if efforts is None else [self._model, *efforts.tolist()]
        with contextlib.suppress(OSError):  # the missing answer tells why
            server.send(self._link, request)
        self._receive()

    def _receive(self) -> None:
        try:
            status, *state = server.receive(self._link)
        except (OSError, ValueError):
            self._log.seek(0)
            last_words = " ".join(self._log.read()[-600:].split())
            raise ModelError(f"Gazebo has stopped. It said: {last_words or 'nothing'}") from None
        self._state, self.paused = np.array(state), status == server.PAUSED
        if status == server.RESET:
            self._start_over()

    def _write_task(self, folder: Path, view: bool) -> Path:
        robot, step = self.robot, self.period / self._substeps
        variants = [robot.dynamics.parameters.views(np.array(each)) for each in self._variants]
        task = {
            "world": str(world.write_world(folder, robot, variants, step)),
            "models": [world.model_name(index) for index in range(len(variants))],
            "joints": [world.joint_name(name) for name in robot.joint_names],
            "start": self._scenario.simulation.start_position(robot).tolist(),
            "substeps": self._substeps,
            "rotor_damping": [world.rotor_damping(true, step).tolist() for true in variants],
            "rotor_friction": [world.rotor_friction(true).tolist() for true in variants],
            "view": view,
        }
        (folder / "task.json").write_text(json.dumps(task), encoding="utf-8")
        return folder / "task.json"

    def _spawn(self, command: list[Any], *descriptors: int) -> subprocess.Popen:
        child = subprocess.Popen(
            [str(word) for word in command],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            pass_fds=descriptors,
            start_new_session=True,  # Ctrl-C is for the plant, which ends Gazebo in its turn
        )
        self._cleanup.callback(_end, child)
        return child


def _end(child: subprocess.Popen) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)  # `gz` is a wrapper around the real program
    child.wait()
