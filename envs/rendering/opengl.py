"""Finds an OpenGL context for offscreen rendering, with or without a display."""

import functools
import importlib
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import mujoco

_drawing_processes: set[int] = set()


def has_display() -> bool:
    if sys.platform != "linux":
        return True
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return False
    with warnings.catch_warnings(action="ignore"):  # the variable may name a server that is gone
        return bool(importlib.import_module("glfw").init())


def is_inherited() -> bool:
    """Whether this process was forked from one that had drawn. The driver's threads are gone."""
    return bool(_drawing_processes - {os.getpid()})


def check_not_inherited() -> None:
    if is_inherited():
        raise RuntimeError(
            "OpenGL does not survive a fork, and this process's parent had drawn already. Start "
            'workers with context="spawn": make_vec(..., vector_kwargs={"context": "spawn"})'
        )


def create_context(width: int, height: int) -> mujoco.GLContext:
    """The back end that `MUJOCO_GL` names, else the display's, else EGL, else OSMesa."""
    check_not_inherited()
    _drawing_processes.add(os.getpid())
    backend = os.environ.get("MUJOCO_GL", "").strip().lower()
    if backend not in ("egl", "osmesa"):
        if has_display():
            return mujoco.GLContext(width, height)
        backend = _headless_backend()
    context_class = importlib.import_module(f"mujoco.{backend}").GLContext
    # Making an EGL context releases the one that is current in its thread, whoever's that is.
    with ThreadPoolExecutor(1) as other_thread:
        return other_thread.submit(context_class, width, height).result()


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
