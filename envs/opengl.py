"""Finds an OpenGL context for offscreen rendering, with or without a display."""

import functools
import importlib
import os
import subprocess
import sys
import warnings
from typing import Any

import mujoco


def has_display() -> bool:
    if sys.platform != "linux":
        return True
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return False
    with warnings.catch_warnings(action="ignore"):  # the variable may name a server that is gone
        return bool(importlib.import_module("glfw").init())


def create_context(width: int, height: int) -> Any:
    """The back end that `MUJOCO_GL` names, else the display's, else EGL, else OSMesa."""
    backend = os.environ.get("MUJOCO_GL", "").strip().lower()
    if backend not in ("egl", "osmesa"):
        if has_display():
            return mujoco.GLContext(width, height)
        backend = _headless_backend()
    return importlib.import_module(f"mujoco.{backend}").GLContext(width, height)


@functools.cache
def _headless_backend() -> str:
    # PyOpenGL commits to the first back end that it is asked for, so each is tried elsewhere.
    for backend in ("egl", "osmesa"):
        trial = f"from mujoco import {backend}; {backend}.GLContext(1, 1).make_current()"
        if subprocess.run([sys.executable, "-c", trial], capture_output=True).returncode == 0:
            return backend
    raise RuntimeError(
        "Rendering without a display needs EGL or OSMesa, and neither works here. On Debian or "
        "Ubuntu, run `apt install libosmesa6` (or libegl1 and libgl1-mesa-dri for EGL)."
    )
