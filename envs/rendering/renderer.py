"""What `render` does: a picture or a window."""

import atexit
import threading
import time
from functools import cached_property

import mujoco
import numpy as np

from rlmanip.envs.batch import EpisodeBatch
from rlmanip.envs.rendering import opengl
from rlmanip.envs.rendering.offscreen import OffscreenBuffer, look_through
from rlmanip.envs.rendering.visual_model import VisualModel
from rlmanip.envs.settings import Settings


class Renderer:
    """Renders any env of a batch. Nothing is loaded until the first frame."""

    def __init__(self, batch: EpisodeBatch, settings: Settings):
        self._batch = batch
        self._settings = settings
        self._window: _Window | None = None
        self._buffer: OffscreenBuffer | None = None

    @cached_property
    def _visual(self) -> VisualModel:
        return VisualModel(self._batch)

    def render(self, index: int) -> np.ndarray | None:
        settings = self._settings
        if settings.render_mode is None:
            return None
        data = self._visual.pose(index)
        if settings.render_mode == "human":
            self._window = self._window or _Window(data, settings.camera_name, self._batch.task.dt)
            self._window.draw()
            return None
        size = int(settings.width), int(settings.height)
        buffer = self._buffer = self._buffer or OffscreenBuffer(data, [settings.camera_name], *size)
        with buffer.as_current():
            buffer.draw()
            read = buffer.read_colour if settings.render_mode == "rgb_array" else buffer.read_depth
            return read()[0].copy()

    @property
    def was_closed(self) -> bool:
        """Whether the user has closed the window."""
        return self._window is not None and not self._window.viewer.is_running()

    def close(self) -> None:
        for output in (self._window, self._buffer):
            if output:
                output.close()
        self._window = self._buffer = None


class _Window:
    """MuJoCo's interactive viewer, paced to real time."""

    def __init__(self, data: mujoco.MjData, camera: str, dt: float):
        if not opengl.has_display():
            raise RuntimeError("render_mode='human' needs a display; 'rgb_array' works without one")
        from mujoco import viewer  # loads GLFW

        others = set(threading.enumerate())
        try:
            self.viewer = viewer.launch_passive(
                data.model, data, show_left_ui=False, show_right_ui=False
            )
        except RuntimeError as error:
            if "mjpython" not in str(error):
                raise
            raise RuntimeError(
                "on macOS, MuJoCo's viewer needs mjpython in place of python, as in: "
                "mjpython -m rlmanip play SOURCE"
            ) from None
        self._threads = set(threading.enumerate()) - others
        atexit.register(self.close)
        look_through(self.viewer.cam, data.model, camera)
        self._dt = dt
        self._next_frame = time.monotonic()

    def draw(self) -> None:
        if self.viewer.is_running():
            time.sleep(max(self._next_frame - time.monotonic(), 0))
            self._next_frame = time.monotonic() + self._dt
            self.viewer.sync()

    def close(self) -> None:
        atexit.unregister(self.close)
        self.viewer.close()
        for thread in self._threads:  # Python crashes at exit if the viewer is still closing
            thread.join(timeout=5)
