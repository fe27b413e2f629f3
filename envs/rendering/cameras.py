"""Camera images for observations, from a model that is cut down to draw quickly in software."""

import mujoco
import numpy as np
from gymnasium import spaces

from rlmanip.envs.batch import EpisodeBatch
from rlmanip.envs.rendering.offscreen import OffscreenBuffer
from rlmanip.envs.rendering.visual_model import VisualModel, visual_spec
from rlmanip.envs.robots.description import is_robot_part
from rlmanip.envs.task import Arrays, Cameras, Task

MAX_DEPTH = 3.0  # m, where depth is cut off


class CameraObserver:
    """Nothing is loaded until the first observation."""

    def __init__(self, batch: EpisodeBatch, cameras: Cameras):
        self._batch = batch
        self._cameras = cameras
        self._buffer: OffscreenBuffer | None = None
        self.spaces: dict[str, spaces.Box] = {}
        size = cameras.size
        for name in cameras.names:
            self.spaces[f"{name}_image"] = spaces.Box(0, 255, (size, size, 3), np.uint8)
            if cameras.has_depth:
                self.spaces[f"{name}_depth"] = spaces.Box(0, MAX_DEPTH, (size, size, 1), np.float32)

    def observe(self) -> Arrays:
        buffer = self._buffer or self._open()
        names = self._cameras.names
        count = len(self._batch.everyone)
        images = {key: np.empty((count, *box.shape), box.dtype) for key, box in self.spaces.items()}
        with buffer.as_current():
            for index in self._visual.pose_each(range(count)):
                buffer.draw()
                for name, colour in zip(names, buffer.read_colour(), strict=True):
                    images[f"{name}_image"][index] = colour
                if self._cameras.has_depth:
                    for name, depth in zip(names, buffer.read_depth(), strict=True):
                        images[f"{name}_depth"][index, ..., 0] = np.minimum(depth, MAX_DEPTH)
        return images

    def close(self) -> None:
        if self._buffer:
            self._buffer.close()
            self._buffer = None

    def _open(self) -> OffscreenBuffer:
        self._visual = VisualModel(self._batch, _simplified_spec(self._batch.task))
        size = self._cameras.size
        self._buffer = buffer = OffscreenBuffer(self._visual.data, self._cameras.names, size, size)
        buffer.options.flags[mujoco.mjtVisFlag.mjVIS_CONVEXHULL] = True
        buffer.options.sitegroup[:] = 0
        for effect in ("SHADOW", "REFLECTION", "SKYBOX", "HAZE"):
            buffer.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{effect}")] = False
        return buffer


def _simplified_spec(task: Task) -> mujoco.MjSpec:
    """A software renderer's time goes on vertices: links become hulls, and round shapes coarse."""
    spec = visual_spec(task)
    shoulder = spec.joint(task.mechanism.joints[0]).parent
    arm = {geom.name for geom in shoulder.find_all("geom")}
    for geom in spec.geoms:
        if geom.name == "floor" or (is_robot_part(geom.name) and geom.name not in arm):
            spec.delete(geom)
    if marker := spec.body(task.goal_body):  # it is not a thing that a camera would see
        spec.delete(marker)
    for mesh in spec.meshes:
        mesh.maxhullvert = 24
    quality = spec.visual.quality
    quality.numslices, quality.numstacks, quality.numquads = 8, 4, 1
    quality.offsamples = quality.shadowsize = 0
    return spec
