"""The model that is drawn. It is apart from the simulated one, so drawing cannot disturb that."""

from collections.abc import Iterable, Iterator

import mujoco
import numpy as np

from rlmanip import assets
from rlmanip.envs.batch import EpisodeBatch
from rlmanip.envs.robot import GRIPPER
from rlmanip.envs.scene import fix_body, scene_spec
from rlmanip.envs.task import Task


def visual_spec(task: Task) -> mujoco.MjSpec:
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
    return spec


def pose_each(
    data: mujoco.MjData, batch: EpisodeBatch, indices: Iterable[int]
) -> Iterator[mujoco.MjData]:
    """Yields `data`, of a visual model, posed as each of these envs in turn."""
    model, sim, task = data.model, batch.sim, batch.task
    seen = task.observe(sim, batch.robot)
    copies = [(data.joint(name).qpos, rows) for name, rows in sim.qpos.items()]
    mocaps = {name: (rows, sim.mocap_quat[name]) for name, rows in sim.mocap_position.items()}
    if mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, task.goal_body) >= 0:
        position, yaw = task.goal_marker(seen, batch.goal)
        if np.shape(position)[1:] != (3,):
            raise ValueError(
                f"the body {task.goal_body!r} marks the goal, which is not a point here: "
                "define goal_marker to give its (n, 3) position"
            )
        mocaps[task.goal_body] = (
            position,
            np.hstack([np.cos(yaw / 2), 0 * yaw, 0 * yaw, np.sin(yaw / 2)]),
        )
    for name, (positions, quats) in mocaps.items():
        (mocap,) = model.body(name).mocapid
        copies += [(data.mocap_pos[mocap], positions), (data.mocap_quat[mocap], quats)]
    for index in indices:
        for target, rows in copies:
            target[:] = rows[index]
        if task.varied_fields:
            task.dress(model, {name: rows[index] for name, rows in seen.items()})
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_camlight(model, data)
        yield data
