"""Draws a simulation on a separate model with the full meshes, so drawing cannot disturb it."""

import atexit
import threading
import time
import weakref
from functools import cached_property
from typing import Any

import mujoco
import numpy as np

from rlmanip import assets
from rlmanip.envs import opengl
from rlmanip.envs.batch import EpisodeBatch
from rlmanip.envs.model import fix_body, scene_spec
from rlmanip.envs.robot import CONTROL_PERIOD, GRIPPER
from rlmanip.envs.task import Task
from rlmanip.envs.validation import check_choice, check_integer

RENDER_MODES = ("human", "rgb_array", "depth_array")
CAMERAS = ("front", "side", "top", "wrist")
_MAX_PIXELS = 4096  # each way


def visual_model(task: Task) -> mujoco.MjModel:
    spec = scene_spec(task)
    fix_body(spec)
    skies = [t for t in spec.textures if t.type == mujoco.mjtTexture.mjTEXTURE_SKYBOX]
    for part in (*spec.cameras, *spec.lights, *skies):
        spec.delete(part)
    studio = mujoco.MjSpec.from_file(str(assets.DIRECTORY / "studio.xml"))
    spec.attach(studio, prefix="studio:", frame=spec.worldbody.add_frame())
    spec.geom("floor").material, spec.geom("floor").size = "studio:ground", (0, 0, 1)
    spec.geom("table").material = "studio:wood"
    spec.body(GRIPPER).add_camera(
        name="studio:wrist", pos=(-0.07, 0, 0.08), xyaxes=(0, -1, 0, 0.5, 0, 0.87), fovy=70
    )
    spec.visual.headlight.ambient = spec.visual.headlight.diffuse = (0.35, 0.35, 0.35)
    spec.visual.quality.shadowsize = 2048
    spec.stat.center, spec.stat.extent = (1.15, 0.75, 0.5), 1.0
    return spec.compile()


class Renderer:
    """Renders any env of a batch. Nothing is loaded until the first frame."""

    def __init__(self, batch: EpisodeBatch, mode: str | None, camera: str, width: int, height: int):
        check_choice("camera_name", camera, CAMERAS)
        check_integer("width", width, 1, _MAX_PIXELS)
        check_integer("height", height, 1, _MAX_PIXELS)
        self._batch, self._mode, self._camera = batch, mode, camera
        self._width, self._height = int(width), int(height)
        self._output: _Offscreen | _Window | None = None

    @cached_property
    def _data(self) -> mujoco.MjData:
        return mujoco.MjData(visual_model(self._batch.task))

    def render(self, index: int) -> np.ndarray | None:
        if self._mode is None:
            return None
        data = self.pose(index)
        if self._output is None:
            if self._mode == "human":
                self._output = _Window(data, self._camera)
            else:
                depth = self._mode == "depth_array"
                self._output = _Offscreen(data, self._camera, self._width, self._height, depth)
        return self._output.draw()

    def pose(self, index: int) -> mujoco.MjData:
        """The visual model's data, posed as env `index` is."""
        batch, data = self._batch, self._data
        model, sim = data.model, batch.sim
        for name in (model.joint(joint).name for joint in range(model.njnt)):
            if name in sim.qpos:
                data.joint(name).qpos = sim.qpos[name][index]
        for name in sim.mocap_position:
            mocap = model.body(name).mocapid
            data.mocap_pos[mocap] = sim.mocap_position[name][index]
            data.mocap_quat[mocap] = sim.mocap_quat[name][index]
        position, yaw = batch.task.goal_marker(batch.task.observe(sim, batch.robot), batch.goal)
        mocap, half_yaw = model.body(batch.task.goal_body).mocapid, yaw[index, 0] / 2
        data.mocap_pos[mocap] = position[index]
        data.mocap_quat[mocap] = (np.cos(half_yaw), 0, 0, np.sin(half_yaw))
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_camlight(model, data)
        return data

    def close(self) -> None:
        if self._output is not None:
            self._output.close()
            self._output = None


class _Offscreen:
    """`mujoco.Renderer` fixes its OpenGL back end when MuJoCo is imported; this one does not."""

    def __init__(self, data: mujoco.MjData, camera: str, width: int, height: int, depth: bool):
        self._data, self._model, self._depth = data, data.model, depth
        self._model.vis.global_.offwidth, self._model.vis.global_.offheight = width, height
        self._viewport = mujoco.MjrRect(0, 0, width, height)
        self._scene, self._options = mujoco.MjvScene(self._model, 1000), mujoco.MjvOption()
        self._camera = mujoco.MjvCamera()
        _look_through(self._camera, self._model, camera)
        self._gl = opengl.create_context(width, height)
        self._gl.make_current()
        self._context = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_100)
        self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZERONEAR
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        # Left to the garbage collector, `_context` would free objects of whichever GL is current.
        self.close = weakref.finalize(self, _free, self._gl, self._context)

    def draw(self) -> np.ndarray:
        """RGB bytes, or float32 metres along the camera's axis."""
        model, everything = self._model, mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            model, self._data, self._options, None, self._camera, everything, self._scene
        )
        self._gl.make_current()
        mujoco.mjr_render(self._viewport, self._scene, self._context)
        shape = (self._viewport.height, self._viewport.width)
        if not self._depth:
            pixels = np.empty((*shape, 3), np.uint8)
            mujoco.mjr_readPixels(pixels, None, self._viewport, self._context)
            return pixels[::-1].copy()
        buffer = np.empty(shape, np.float32)
        mujoco.mjr_readPixels(None, buffer, self._viewport, self._context)
        near, far = model.vis.map.znear * model.stat.extent, model.vis.map.zfar * model.stat.extent
        return near / (1 - buffer[::-1] * (1 - near / far))


class _Window:
    """MuJoCo's interactive viewer, paced to real time."""

    def __init__(self, data: mujoco.MjData, camera: str):
        if not opengl.has_display():
            raise RuntimeError("render_mode='human' needs a display; 'rgb_array' works without one")
        from mujoco import viewer  # loads GLFW

        others = set(threading.enumerate())
        self._viewer = viewer.launch_passive(
            data.model, data, show_left_ui=False, show_right_ui=False
        )
        self._threads = set(threading.enumerate()) - others
        atexit.register(self.close)
        _look_through(self._viewer.cam, data.model, camera)
        self._next_frame = time.monotonic()

    def draw(self) -> None:
        if self._viewer.is_running():
            time.sleep(max(self._next_frame - time.monotonic(), 0))
            self._next_frame = time.monotonic() + CONTROL_PERIOD
            self._viewer.sync()

    def close(self) -> None:
        atexit.unregister(self.close)
        self._viewer.close()
        for thread in self._threads:  # Python crashes at exit if the viewer is still closing
            thread.join(timeout=5)


def _look_through(camera: mujoco.MjvCamera, model: mujoco.MjModel, name: str) -> None:
    camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
    camera.fixedcamid = model.camera(f"studio:{name}").id


def _free(gl: Any, context: mujoco.MjrContext) -> None:
    with gl.as_current():
        context.free()
    gl.free()
