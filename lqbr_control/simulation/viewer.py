"""A 3D window on a MuJoCo plant. The robot is drawn from its joints, so it needs no meshes."""

import os
import sys
import threading
import time

import mujoco
import numpy as np

from lqbr_control.errors import ConfigError

FRAME_TIME = 1 / 30  # s
LINK_COLOUR = (0.35, 0.55, 0.85, 1.0)
JOINT_COLOUR = (0.95, 0.6, 0.2, 1.0)


def add_shapes(spec: mujoco.MjSpec) -> None:
    """Add a ball at each link, and a rod to each child, or through a last link's centre of mass."""
    shape = {"contype": 0, "conaffinity": 0, "density": 0}  # It has no mass and does not collide.
    spec.compiler.discardvisual = False  # From a URDF, MuJoCo drops shapes that do not collide.
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    radius = 0.015 * sum(np.linalg.norm(body.pos) for body in spec.bodies) + 0.002
    for body in spec.bodies[1:]:
        body.add_geom(size=[1.5 * radius, 0, 0], rgba=JOINT_COLOUR, **shape)
        for end in [child.pos for child in body.bodies] or [2 * body.ipos]:
            if np.linalg.norm(end) > radius:
                capsule = mujoco.mjtGeom.mjGEOM_CAPSULE
                body.add_geom(
                    type=capsule,
                    fromto=[0, 0, 0, *end],
                    size=[radius, 0, 0],
                    rgba=LINK_COLOUR,
                    **shape,
                )
    spec.worldbody.add_geom(
        type=mujoco.mjtGeom.mjGEOM_PLANE, size=[2.2, 1, 1], rgba=(0.8, 0.8, 0.8, 0.6), **shape
    )
    spec.worldbody.add_light(pos=[0, -2, 4], dir=[0, 0.5, -1], castshadow=False)


def check_display() -> None:
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        raise ConfigError("There is no display for a window: run on a desktop, or without --view.")


class Viewer:
    """A window that shows a simulation. It draws a copy, so nothing in it changes the physics."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        import mujoco.viewer

        check_display()
        self._model = model
        self._source = data
        self._shown = mujoco.MjData(model)
        threads_before = set(threading.enumerate())
        self._window = mujoco.viewer.launch_passive(
            model, self._shown, show_left_ui=False, show_right_ui=False
        )
        self._threads = set(threading.enumerate()) - threads_before
        self._due = 0.0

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
        for thread in self._threads:  # One that is still drawing would crash Python's exit.
            thread.join(2.0)
