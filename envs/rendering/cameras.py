"""Camera pictures for observations, from a model that is cut down to draw quickly in software."""

import mujoco
import numpy as np
from gymnasium import spaces

from rlmanip.envs.batch import EpisodeBatch
from rlmanip.envs.rendering.offscreen import Canvas
from rlmanip.envs.rendering.visual_model import VisualModel, visual_spec
from rlmanip.envs.robot import FIRST_ARM_JOINT
from rlmanip.envs.task import Arrays, Cameras, Task

FURTHEST = 3.0  # m, where depth is cut off


class Eyes:
    """Nothing is loaded until the first look."""

    def __init__(self, batch: EpisodeBatch, cameras: Cameras):
        self._batch, self._cameras, size = batch, cameras, cameras.size
        self._canvas: Canvas | None = None
        self.spaces: dict[str, spaces.Box] = {}
        for name in cameras.names:
            self.spaces[f"{name}_image"] = spaces.Box(0, 255, (size, size, 3), np.uint8)
            if cameras.has_depth:
                self.spaces[f"{name}_depth"] = spaces.Box(0, FURTHEST, (size, size, 1), np.float32)

    def look(self) -> Arrays:
        canvas, count = self._canvas or self._open(), len(self._batch.everyone)
        pictures = {
            key: np.empty((count, *box.shape), box.dtype) for key, box in self.spaces.items()
        }
        with canvas.as_current():
            for index in self._visual.pose_each(range(count)):
                colours, depths = canvas.draw(True, self._cameras.has_depth)
                for view, name in enumerate(self._cameras.names):
                    pictures[f"{name}_image"][index] = colours[view]
                    if depths is not None:
                        depth = np.minimum(depths[view], FURTHEST)
                        pictures[f"{name}_depth"][index, ..., 0] = depth
        return pictures

    def close(self) -> None:
        if self._canvas:
            self._canvas.close()
            self._canvas = None

    def _open(self) -> Canvas:
        self._visual = VisualModel(self._batch, _lean_spec(self._batch.task))
        size = self._cameras.size
        self._canvas = canvas = Canvas(self._visual.data, self._cameras.names, size, size)
        canvas.options.flags[mujoco.mjtVisFlag.mjVIS_CONVEXHULL] = True
        canvas.options.sitegroup[:] = 0
        for effect in ("SHADOW", "REFLECTION", "SKYBOX", "HAZE"):
            canvas.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{effect}")] = False
        return canvas


def _lean_spec(task: Task) -> mujoco.MjSpec:
    """A software renderer's time goes on vertices: links become hulls, and round shapes coarse."""
    spec = visual_spec(task)
    shoulder = spec.joint(FIRST_ARM_JOINT).parent
    arm = {geom.name for geom in shoulder.find_all("geom")}
    for geom in spec.geoms:
        if geom.name == "floor" or (geom.name.startswith("robot0:") and geom.name not in arm):
            spec.delete(geom)
    if marker := spec.body(task.goal_body):  # it is not a thing that a camera would see
        spec.delete(marker)
    for mesh in spec.meshes:
        mesh.maxhullvert = 24
    quality = spec.visual.quality
    quality.numslices, quality.numstacks, quality.numquads = 8, 4, 1
    quality.offsamples = quality.shadowsize = 0
    return spec
