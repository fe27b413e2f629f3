"""The robot and its table, with a task's objects: what every model starts from."""

import mujoco
import numpy as np

from rlmanip.envs.robots.fetch import stock_model
from rlmanip.envs.sim import specs
from rlmanip.envs.sim.physics import MOCAP_PERIOD
from rlmanip.envs.task import Task
from rlmanip.envs.validation import check_names

NO_TIME_STEP = MOCAP_PERIOD  # stands in the spec unless the scene asks for a shorter one
_Off = mujoco.mjtDisableBit
_NEEDED_BY_THE_ROBOT = (_Off.mjDSBL_CONSTRAINT, _Off.mjDSBL_EQUALITY, _Off.mjDSBL_ACTUATION)


def scene_spec(task: Task, is_simplified: bool = False) -> mujoco.MjSpec:
    spec = stock_model.load_scene(task.stock_scene)
    spec.option.timestep = NO_TIME_STEP
    if task.has_motors:
        stock_model.remove_robot(spec)
        task.mechanism.add_to(spec, np.array(task.arm.base_offset), is_simplified)
        spec.option.timestep = NO_TIME_STEP  # the robot's is its `substep`
    else:
        spec.body(stock_model.BASE).pos = task.arm.fetch_base
    if task.scene:
        _attach(spec, mujoco.MjSpec.from_string(task.scene))
    task.build_scene(spec)
    if task.has_motors:
        task.mechanism.lend_friction_options(spec)
    specs.name_everything(spec)
    if task.object_body:
        check_names("object_body", [task.object_body], [body.name for body in spec.bodies])
    return spec.copy()  # which drops the warnings that `specs.attach` keeps quiet


def _attach(spec: mujoco.MjSpec, scene: mujoco.MjSpec) -> None:
    if scene.compiler.settotalmass > 0:
        raise ValueError("settotalmass would count the robot too: give each body its mass")
    if any(scene.option.disableflags & int(flag) for flag in _NEEDED_BY_THE_ROBOT):
        raise ValueError("the robot needs constraints, equalities and actuation: leave them on")
    for keyframe in scene.keys:  # starts come from the task
        scene.delete(keyframe)
    specs.attach(spec, scene)
