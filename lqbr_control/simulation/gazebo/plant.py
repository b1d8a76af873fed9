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

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.errors import ModelError
from lqbr_control.models.robot import Robot
from lqbr_control.models.statics import Statics
from lqbr_control.simulation.gazebo import server, world
from lqbr_control.simulation.gazebo.install import find_gazebo, gazebo_environment
from lqbr_control.simulation.plant import SimulatedPlant

SERVER_TIMEOUT = 120.0  # s


class GazeboPlant(SimulatedPlant):
    """A robot simulated by a Gazebo server, which runs as a child process.

    Gazebo's pause button stops the time, and its reset takes the robot back to the start, braked.
    """

    def __init__(self, robot: Robot, config: Config, view: bool = False) -> None:
        super().__init__(robot, config)
        prefix = find_gazebo()
        # Gazebo cannot change a mass as it runs, so each distinct robot of the run is a model.
        times = (0.0, *self._change_times)
        at_times = (self._settings.true_parameters(robot, time) for time in times)
        self._variants = list(dict.fromkeys(tuple(parameters) for parameters in at_times))
        self._statics = Statics(robot)
        self.environment = gazebo_environment(prefix)
        with contextlib.ExitStack() as self._cleanup, tempfile.TemporaryDirectory() as folder:
            self._log = self._cleanup.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            self._socket, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
            self._cleanup.enter_context(self._socket).settimeout(SERVER_TIMEOUT)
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
        return self._position

    @property
    def velocity(self) -> np.ndarray:
        return self._velocity

    def step(self) -> None:
        if self.paused:
            self._receive()
        else:
            super().step()

    def close(self) -> None:
        self._cleanup.close()

    def _set_parameters(self, true: Any) -> None:
        self._model = self._variants.index(tuple(self.parameters))

    def _drive_gravity(self) -> np.ndarray:
        return self._statics.drive_gravity(self.position, self._adds_payload)

    def _advance(self, efforts: np.ndarray | None) -> None:
        request = [server.BRAKED] if efforts is None else [self._model, *efforts.tolist()]
        with contextlib.suppress(OSError):  # If the server has gone, `_receive` says why.
            server.send(self._socket, request)
        self._receive()

    def _receive(self) -> None:
        try:
            status, *state = server.receive(self._socket)
        except (OSError, ValueError):
            self._log.seek(0)
            last_words = " ".join(self._log.read()[-600:].split())
            raise ModelError(f"Gazebo has stopped. It said: {last_words or 'nothing'}") from None
        self._position, self._velocity = np.reshape(state, (2, self.robot.nq))
        self.paused = status == server.PAUSED
        if status == server.RESET:
            self._start_over()

    def _write_task(self, folder: Path, view: bool) -> Path:
        """Write the world, and the file that tells the server about it. Return that file."""
        robot = self.robot
        step = self._physics_step
        variants = [robot.dynamics.parameters.views(np.array(each)) for each in self._variants]
        task = {
            "world": str(world.write_world(folder, robot, variants, step)),
            "models": [world.model_name(index) for index in range(len(variants))],
            "joints": [world.joint_name(name) for name in robot.joint_names],
            "start": self._settings.start_position(robot).tolist(),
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
            start_new_session=True,  # Ctrl-C reaches only the plant, which then ends Gazebo.
        )
        self._cleanup.callback(_end, child)
        return child


def _end(child: subprocess.Popen) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)  # The whole group, since `gz` is only a wrapper.
    child.wait()
