"""A 3D window on a MuJoCo plant. The robot is drawn from its joints, so it needs no meshes."""

import os
import sys
import threading
import time

import mujoco
import numpy as np

from lqbr_control.errors import ConfigError

FRAME_TIME = 1 / 30  # s
LINK, JOINT = (0.35, 0.55, 0.85, 1.0), (0.95, 0.6, 0.2, 1.0)


def add_shapes(spec: mujoco.MjSpec) -> None:
    """A ball at each link, and a rod to each of its children, or else through its centre."""
    shape = {"contype": 0, "conaffinity": 0, "density": 0}
    spec.compiler.discardvisual = False  # from a URDF, MuJoCo drops shapes that do not collide
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    radius = 0.015 * sum(np.linalg.norm(body.pos) for body in spec.bodies) + 0.002
    for body in spec.bodies[1:]:
        body.add_geom(size=[1.5 * radius, 0, 0], rgba=JOINT, **shape)
        for end in [child.pos for child in body.bodies] or [2 * body.ipos]:
            if np.linalg.norm(end) > radius:
                capsule = mujoco.mjtGeom.mjGEOM_CAPSULE
                body.add_geom(
                    type=capsule, fromto=[0, 0, 0, *end], size=[radius, 0, 0], rgba=LINK, **shape
                )
    spec.worldbody.add_geom(
        type=mujoco.mjtGeom.mjGEOM_PLANE, size=[2.2, 1, 1], rgba=(0.8, 0.8, 0.8, 0.6), **shape
    )
    spec.worldbody.add_light(pos=[0, -2, 4], dir=[0, 0.5, -1], castshadow=False)


def check_display() -> None:
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        raise ConfigError("There is no display for a window: run on a desktop, or without --view.")


class Viewer:
    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        import mujoco.viewer

        check_display()
        # On a copy, so that nothing done in the window changes the physics.
        self._model, self._source, self._shown = model, data, mujoco.MjData(model)
        others = set(threading.enumerate())
        self._window = mujoco.viewer.launch_passive(
            model, self._shown, show_left_ui=False, show_right_ui=False
        )
        self._threads, self._due = set(threading.enumerate()) - others, 0.0

    def show(self) -> bool:
        """Draw, if a frame is due. Return whether the window is still open."""
        if time.monotonic() > self._due:
            self._due = time.monotonic() + FRAME_TIME
            self._shown.qpos[:] = self._source.qpos
            mujoco.mj_kinematics(self._model, self._shown)
            self._window.sync()
        return self._window.is_running()

    def close(self) -> None:
        self._window.close()
        for thread in self._threads:  # one that is still drawing crashes the interpreter's exit
            thread.join(2.0)
