"""Offscreen drawing. `mujoco.Renderer` fixes its OpenGL back end at import; this does not."""

import ctypes
import weakref
from collections.abc import Sequence
from contextlib import AbstractContextManager

import mujoco
import numpy as np

from rlmanip.envs.rendering import opengl


class OffscreenBuffer:
    """The views of several cameras, stacked in one buffer so that one read fetches them all."""

    def __init__(self, data: mujoco.MjData, cameras: Sequence[str], width: int, height: int):
        self._data = data
        self._model = model = data.model
        self._shape = (len(cameras), height, width)
        total = len(cameras) * height
        model.vis.global_.offwidth, model.vis.global_.offheight = width, total
        self._whole = mujoco.MjrRect(0, 0, width, total)
        self._cameras = [look_through(mujoco.MjvCamera(), model, name) for name in cameras]
        self._viewports = [mujoco.MjrRect(0, y, width, height) for y in range(0, total, height)]
        self.scene = mujoco.MjvScene(model, maxgeom=1000)
        self.options = mujoco.MjvOption()
        self._gl = opengl.create_context(width, total)
        with self.as_current():
            self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
            self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZERONEAR
            mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        # Left to the garbage collector, `_context` would free objects of whichever GL is current.
        self.close = weakref.finalize(self, _free, self._gl, self._context)

    def as_current(self) -> AbstractContextManager[None]:
        """Around drawing and reading. It leaves other renderers' OpenGL contexts as they were."""
        opengl.check_not_inherited()
        return self._gl.as_current()

    def draw(self) -> None:
        everything = mujoco.mjtCatBit.mjCAT_ALL
        for camera, viewport in zip(self._cameras, self._viewports, strict=True):
            mujoco.mjv_updateScene(
                self._model, self._data, self.options, None, camera, everything, self.scene
            )
            mujoco.mjr_render(viewport, self.scene, self._context)

    def read_colour(self) -> np.ndarray:
        """RGB bytes, by camera."""
        colour = np.empty((*self._shape, 3), np.uint8)
        mujoco.mjr_readPixels(colour.reshape(-1), None, self._whole, self._context)
        return colour[:, ::-1]

    def read_depth(self) -> np.ndarray:
        """Float32 metres along each camera's axis."""
        depth = np.empty(self._shape, np.float32)
        mujoco.mjr_readPixels(None, depth.reshape(-1), self._whole, self._context)
        planes = self._model.vis.map
        near, far = np.array([planes.znear, planes.zfar], np.float32) * self._model.stat.extent
        return near / (1 - depth[:, ::-1] * (1 - near / far))


def look_through(camera: mujoco.MjvCamera, model: mujoco.MjModel, name: str) -> mujoco.MjvCamera:
    camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
    camera.fixedcamid = model.camera(f"studio:{name}").id
    return camera


def _free(gl: mujoco.GLContext, context: mujoco.MjrContext) -> None:
    if opengl.is_inherited():  # any call would hang, a destructor's too
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((gl, context)))
        return
    with gl.as_current():
        context.free()
    gl.free()
