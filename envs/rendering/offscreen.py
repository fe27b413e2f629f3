"""Offscreen drawing. `mujoco.Renderer` fixes its OpenGL back end at import; this does not."""

import ctypes
import weakref
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import mujoco
import numpy as np

from rlmanip.envs.rendering import opengl


class Canvas:
    """The views of several cameras, stacked in one buffer so that one read fetches them all."""

    def __init__(self, data: mujoco.MjData, cameras: Sequence[str], width: int, height: int):
        self._data, self._model = data, data.model
        self._shape, total = (len(cameras), height, width), len(cameras) * height
        self._model.vis.global_.offwidth, self._model.vis.global_.offheight = width, total
        self._whole = mujoco.MjrRect(0, 0, width, total)
        self._views = [
            (
                look_through(mujoco.MjvCamera(), self._model, name),
                mujoco.MjrRect(0, i * height, width, height),
            )
            for i, name in enumerate(cameras)
        ]
        self.scene, self.options = mujoco.MjvScene(self._model, 1000), mujoco.MjvOption()
        self._gl = opengl.create_context(width, total)
        with self.as_current():
            self._context = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_50)
            self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZERONEAR
            mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        # Left to the garbage collector, `_context` would free objects of whichever GL is current.
        self.close = weakref.finalize(self, _free, self._gl, self._context)

    def as_current(self) -> AbstractContextManager[None]:
        """Around `draw`. Afterwards, other renderers find their own OpenGL context current again,
        and another thread may take this one.
        """
        opengl.check_not_inherited()
        return self._gl.as_current()

    def draw(self, wants_colour: bool, wants_depth: bool) -> tuple[Any, Any]:
        """By camera, RGB bytes and float32 metres along its axis. None for what is not wanted."""
        model, everything = self._model, mujoco.mjtCatBit.mjCAT_ALL
        for camera, viewport in self._views:
            mujoco.mjv_updateScene(
                model, self._data, self.options, None, camera, everything, self.scene
            )
            mujoco.mjr_render(viewport, self.scene, self._context)
        colour: Any = np.empty((*self._shape, 3), np.uint8) if wants_colour else None
        depth: Any = np.empty(self._shape, np.float32) if wants_depth else None
        flat = (None if each is None else each.reshape(-1) for each in (colour, depth))
        mujoco.mjr_readPixels(*flat, self._whole, self._context)
        if wants_depth:
            planes = model.vis.map
            near, far = np.array([planes.znear, planes.zfar], np.float32) * model.stat.extent
            depth = near / (1 - depth[:, ::-1] * (1 - near / far))
        return colour[:, ::-1] if wants_colour else None, depth


def look_through(camera: mujoco.MjvCamera, model: mujoco.MjModel, name: str) -> mujoco.MjvCamera:
    camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
    camera.fixedcamid = model.camera(f"studio:{name}").id
    return camera


def _free(gl: Any, context: mujoco.MjrContext) -> None:
    if opengl.is_inherited():  # any call would hang, a destructor's too
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((gl, context)))
        return
    with gl.as_current():
        context.free()
    gl.free()
