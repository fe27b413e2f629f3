"""Finds an OpenGL context for offscreen rendering, with or without a display."""

import functools
import importlib
import os
import subprocess
import sys
from typing import Any

import mujoco


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def create_context(width: int, height: int) -> Any:
    """MuJoCo's own choice if there is a display or `MUJOCO_GL` is set; else EGL, or OSMesa."""
    if has_display() or os.environ.get("MUJOCO_GL") and mujoco.GLContext.__module__ != "mujoco.glfw":
        return mujoco.GLContext(width, height)
    return importlib.import_module(_headless_backend()).GLContext(width, height)


@functools.cache
def _headless_backend() -> str:
    # PyOpenGL commits to the first back end that it is asked for, so each is tried elsewhere.
    for backend in ("mujoco.egl", "mujoco.osmesa"):
        trial = f"import {backend}; {backend}.GLContext(1, 1).make_current()"
        if subprocess.run([sys.executable, "-c", trial], capture_output=True).returncode == 0:
            return backend
    raise RuntimeError(
        "Rendering without a display needs EGL or OSMesa, and neither works here. On Debian or "
        "Ubuntu, run `apt install libosmesa6` (or libegl1 and libgl1-mesa-dri for EGL)."
    )
