"""The robot and its table, with a task's objects: what every model starts from."""

import mujoco

from rlmanip.envs.robots.description import Robot
from rlmanip.envs.sim.physics import CONTROL_PERIOD
from rlmanip.envs.task import Task
from rlmanip.envs.validation import check_names

NO_TIME_STEP = CONTROL_PERIOD  # stands in the spec unless the scene asks for a shorter one
_Off = mujoco.mjtDisableBit
_NEEDED_BY_THE_ROBOT = (_Off.mjDSBL_CONSTRAINT, _Off.mjDSBL_EQUALITY, _Off.mjDSBL_ACTUATION)


def scene_spec(task: Task) -> mujoco.MjSpec:
    spec = task.arm.robot.load_model(task.stock_scene)
    spec.body(task.arm.robot.base_body).pos = task.arm.base
    spec.option.timestep = NO_TIME_STEP
    if task.scene:
        _attach(spec, mujoco.MjSpec.from_string(task.scene))
    task.build_scene(spec)
    _name_everything(spec)
    if task.object_body:
        check_names("object_body", [task.object_body], [body.name for body in spec.bodies])
    return spec.copy()  # which drops the warnings that `_attach` keeps quiet


def fix_body(spec: mujoco.MjSpec, robot: Robot) -> None:
    for joint in filter(None, map(spec.joint, robot.fixed_joints)):
        spec.delete(joint)


def _attach(spec: mujoco.MjSpec, scene: mujoco.MjSpec) -> None:
    if scene.compiler.settotalmass > 0:
        raise ValueError("settotalmass would count the robot too: give each body its mass")
    if any(scene.option.disableflags & int(flag) for flag in _NEEDED_BY_THE_ROBOT):
        raise ValueError("the robot needs constraints, equalities and actuation: leave them on")
    for keyframe in scene.keys:  # starts come from the task
        scene.delete(keyframe)
    spec.compiler.conflict = mujoco.mjtConflict.mjCONFLICT_MERGE  # adopts the scene's <option>
    # Without a prefix, names stay the author's. MuJoCo then warns that the model may not save as
    # XML, which we never do.
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda _: None)
    try:
        spec.attach(scene, prefix="", frame=spec.worldbody.add_frame())
    finally:
        mujoco.set_mju_user_warning(handler)


def _name_everything(spec: mujoco.MjSpec) -> None:
    """The simulated and the drawn model are matched by name, and messages give names."""
    for body in spec.bodies:  # parents come first
        for kind, parts in (("body", body.bodies), ("geom", body.geoms), ("joint", body.joints)):
            for number, part in enumerate(parts):
                part.name = part.name or f"{body.name} {kind} {number}"
    for index, actuator in enumerate(spec.actuators):
        actuator.name = actuator.name or f"actuator {index}"
