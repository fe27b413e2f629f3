"""The model that is drawn. It is apart from the simulated one, so drawing cannot disturb that."""

from collections.abc import Iterable, Iterator

import mujoco
import numpy as np

from rlmanip import assets
from rlmanip.envs.batch import EpisodeBatch
from rlmanip.envs.robots.description import PREFIX
from rlmanip.envs.robots.fetch import stock_model
from rlmanip.envs.sim.scene import scene_spec
from rlmanip.envs.task import Arrays, Task


def visual_spec(task: Task) -> mujoco.MjSpec:
    spec = scene_spec(task)
    if task.has_motors:
        wrist = spec.camera(PREFIX + "wrist")
    else:
        stock_model.fix_body(spec)
        wrist = spec.body(stock_model.HAND).add_camera(**stock_model.WRIST_CAMERA)
    wrist.name = "studio:wrist"
    skies = [t for t in spec.textures if t.type == mujoco.mjtTexture.mjTEXTURE_SKYBOX]
    cameras = [camera for camera in spec.cameras if camera.name != wrist.name]
    for part in (*cameras, *spec.lights, *skies):
        spec.delete(part)
    studio = mujoco.MjSpec.from_file(str(assets.DIRECTORY / "studio.xml"))
    for name, (position, target) in task.views.items():
        studio.camera(name).pos = position
        studio.camera(name).targetbody = studio.worldbody.add_body(name=name, pos=target).name
    spec.attach(studio, prefix="studio:", frame=spec.worldbody.add_frame())
    spec.geom("floor").size = (0, 0, 1)  # endless
    spec.geom("floor").material = "studio:ground"
    spec.geom("table").material = "studio:wood"
    spec.visual.headlight.ambient = spec.visual.headlight.diffuse = (0.35, 0.35, 0.35)
    spec.visual.quality.shadowsize = 2048
    spec.stat.center = (1.15, 0.75, 0.5)
    spec.stat.extent = 1.0
    return spec


class VisualModel:
    """A model to draw, by default the task's whole one, which takes the poses of a batch's envs."""

    def __init__(self, batch: EpisodeBatch, spec: mujoco.MjSpec | None = None):
        self._batch = batch
        self.model = model = (spec or visual_spec(batch.task)).compile()
        self.data = mujoco.MjData(model)
        sizes = {name: rows.shape[1] for name, rows in batch.sim.qpos.items()}
        self._addresses = np.concatenate(
            [model.joint(name).qposadr + np.arange(size) for name, size in sizes.items()]
        )
        self._mocaps = {name: model.body(name).mocapid[0] for name in batch.sim.mocap_position}
        marker = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, batch.task.goal_body)
        self._marker = None if marker < 0 else model.body_mocapid[marker]
        if self._marker == -1:
            raise ValueError(f'{batch.task.goal_body!r} marks the goal: give it mocap="true"')

    def pose_each(self, indices: Iterable[int]) -> Iterator[int]:
        """Yields each of these envs' indices, with `data` posed as that env is."""
        model, data = self.model, self.data
        sim, task = self._batch.sim, self._batch.task
        needs_observation = self._marker is not None or task.varied_fields
        state = task.observe(sim, self._batch.robot) if needs_observation else {}
        mocaps = {
            mocap: (sim.mocap_position[name], sim.mocap_quat[name])
            for name, mocap in self._mocaps.items()
        }
        if self._marker is not None:
            mocaps[self._marker] = self._marker_pose(state)
        for index in indices:
            data.qpos[self._addresses] = sim.all_qpos[index]
            for mocap, (positions, quats) in mocaps.items():
                data.mocap_pos[mocap], data.mocap_quat[mocap] = positions[index], quats[index]
            if task.varied_fields:
                task.dress(model, {name: rows[index] for name, rows in state.items()})
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_camlight(model, data)
            yield index

    def pose(self, index: int) -> mujoco.MjData:
        next(self.pose_each([index]))
        return self.data

    def _marker_pose(self, state: Arrays) -> tuple[np.ndarray, np.ndarray]:
        task = self._batch.task
        position, yaw = task.goal_marker(state, self._batch.goal)
        if np.shape(position)[1:] != (3,):
            raise ValueError(
                f"the body {task.goal_body!r} marks the goal, which is not a point here: "
                "define goal_marker to give its (n, 3) position"
            )
        if yaw.shape[1] == 4:  # a quaternion
            return position, yaw
        return position, np.hstack([np.cos(yaw / 2), 0 * yaw, 0 * yaw, np.sin(yaw / 2)])
