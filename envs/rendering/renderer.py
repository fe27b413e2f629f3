"""What `render` does: a picture or a window."""

import atexit
import threading
import time
from functools import cached_property
from typing import Any

import mujoco
import numpy as np

from rlmanip.envs.batch import EpisodeBatch
from rlmanip.envs.rendering import opengl
from rlmanip.envs.rendering.offscreen import Canvas, look_through
from rlmanip.envs.rendering.visual_model import VisualModel
from rlmanip.envs.robot import CONTROL_PERIOD
from rlmanip.envs.settings import Settings


class Renderer:
    """Renders any env of a batch. Nothing is loaded until the first frame."""

    def __init__(self, batch: EpisodeBatch, settings: Settings):
        self._batch, self._mode, self._camera = batch, settings.render_mode, settings.camera_name
        self._width, self._height = int(settings.width), int(settings.height)
        self._output: Any = None

    @cached_property
    def _visual(self) -> VisualModel:
        return VisualModel(self._batch)

    def render(self, index: int) -> np.ndarray | None:
        if self._mode is None:
            return None
        data = self._visual.pose(index)
        if self._mode == "human":
            self._output = self._output or _Window(data, self._camera)
            return self._output.draw()
        self._output = self._output or Canvas(data, [self._camera], self._width, self._height)
        wants_colour = self._mode == "rgb_array"
        with self._output.as_current():
            colour, depth = self._output.draw(wants_colour, not wants_colour)
        return (depth if colour is None else colour)[0].copy()

    @property
    def was_closed(self) -> bool:
        """Whether the user has closed the window."""
        return isinstance(self._output, _Window) and not self._output.viewer.is_running()

    def close(self) -> None:
        if self._output is not None:
            self._output.close()
            self._output = None


class _Window:
    """MuJoCo's interactive viewer, paced to real time."""

    def __init__(self, data: mujoco.MjData, camera: str):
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
        self._next_frame = time.monotonic()

    def draw(self) -> None:
        if self.viewer.is_running():
            time.sleep(max(self._next_frame - time.monotonic(), 0))
            self._next_frame = time.monotonic() + CONTROL_PERIOD
            self.viewer.sync()

    def close(self) -> None:
        atexit.unregister(self.close)
        self.viewer.close()
        for thread in self._threads:  # Python crashes at exit if the viewer is still closing
            thread.join(timeout=5)
