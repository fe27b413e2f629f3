"""Reshapes the robot's model, with a task's scene, into the model that is simulated."""

import math
from dataclasses import replace

import mujoco
import numpy as np

from rlmanip.envs.control import mocap
from rlmanip.envs.control.drive import Drive
from rlmanip.envs.robots.arm import Arm
from rlmanip.envs.robots.description import is_robot_part
from rlmanip.envs.robots.fetch import stock_model as fetch
from rlmanip.envs.robots.sensors import MocapSensors
from rlmanip.envs.robots.shapes import use_primitives
from rlmanip.envs.sim import contacts
from rlmanip.envs.sim.physics import MOCAP_PERIOD
from rlmanip.envs.sim.scene import NO_TIME_STEP, scene_spec
from rlmanip.envs.task import Task
from rlmanip.envs.validation import check_number

_SUBSTEP_RANGE = (0.0005, 0.004)  # s, in a user's scene
_LONGEST_SWING = 0.5  # rad of a spring's oscillation, in one substep
_TIME_STEP_RANGE = (1e-5, 0.01)  # s, that a scene may ask for


def fast_model(task: Task) -> tuple[mujoco.MjModel, Arm]:
    """Under "mocap": the arm on a fixed body, with primitive shapes and long substeps."""
    arm = task.arm
    spec = mocap_spec(task)
    fetch.fix_body(spec)
    use_primitives(spec, fetch.SOLID_SHAPES)
    for geom in spec.geoms:
        if is_robot_part(geom.meshname):
            spec.delete(geom)
    strip_visuals(spec, keeps_scene=not task.has_built_in_scene)
    if task.has_built_in_scene:
        for exclude in spec.excludes:
            spec.delete(exclude)
        contacts.list_contacts(spec)
        task.tune_fast_scene(spec)
        spec.compiler.fusestatic = True
    else:
        contacts.make_constraints_firm(spec)
        contacts.tune_pairs(spec, task, (*fetch.PADS, fetch.HAND))
    mocap.set_strength(spec, arm)
    if spec.option.integrator == mujoco.mjtIntegrator.mjINT_EULER:
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ISLAND)

    model = spec.compile()
    mocap.set_home(model, arm)
    substeps = arm.drive.substeps
    if not task.has_built_in_scene:
        substeps = max(substeps, count_substeps(MOCAP_PERIOD, longest_substep(model)))
    return model, replace(arm, drive=set_time_step(model, arm.drive, substeps))


def mocap_spec(task: Task) -> mujoco.MjSpec:
    """What fast and reference physics share under "mocap"."""
    spec = simulated_spec(task)
    senses_touch = task.arm.moves_fingers or not task.has_built_in_scene
    MocapSensors.add_to(spec, task.arm, task.object_body if senses_touch else None)
    mocap.add_actuators(spec, task.arm)
    return spec


def simulated_spec(task: Task, is_simplified: bool = False) -> mujoco.MjSpec:
    spec = scene_spec(task, is_simplified)
    if marker := spec.body(task.goal_body):
        spec.delete(marker)
    spec.add_key(name="home")
    if task.has_built_in_scene:
        spec.memory = 2**20
    return spec


def set_time_step(model: mujoco.MjModel, drive: Drive, substeps: int) -> Drive:
    """Cut a control step into `substeps`, or as the scene asks. Returns the drive that fits."""
    if asked := asked_substep(model):
        substeps = count_substeps(MOCAP_PERIOD, asked)
    model.opt.timestep = MOCAP_PERIOD / substeps
    return drive.with_substeps(substeps)


def count_substeps(dt: float, longest: float) -> int:
    return math.ceil(round(dt / longest, 6))


def asked_substep(model: mujoco.MjModel) -> float | None:
    if model.opt.timestep == NO_TIME_STEP:
        return None
    check_number("the scene's timestep", model.opt.timestep, *_TIME_STEP_RANGE)
    return model.opt.timestep


def longest_substep(model: mujoco.MjModel) -> float:
    """Short enough for firm contacts, and for the scene's stiffest spring or position servo."""
    of_springs = model.jnt_stiffness * model.dof_invweight0[model.jnt_dofadr]
    servos = map(model.actuator, range(model.nactuator))
    of_servos = [abs(servo.biasprm[1] * servo.gear[0]) * servo.acc0[0] for servo in servos]
    frequency = math.sqrt(max(1.0, *of_springs, *of_servos))  # rad/s
    return float(np.clip(_LONGEST_SWING / frequency, *_SUBSTEP_RANGE))


def strip_visuals(spec: mujoco.MjSpec, keeps_scene: bool) -> None:
    """Drop what only rendering needs: MuJoCo would move it in every substep.

    A user's scene may weigh or sense what is only drawn, and so may a user's robot.
    """
    for camera in spec.cameras:
        if is_robot_part(camera.parent.name):
            spec.delete(camera)
    for geom in spec.geoms:
        may_matter = not geom.parent.explicitinertial if is_robot_part(geom.name) else keeps_scene
        is_weighed = may_matter and (keeps_scene or _can_move(geom.parent))
        if not (geom.contype or geom.conaffinity or is_weighed):
            spec.delete(geom)
    used = {geom.meshname for geom in spec.geoms}
    for mesh in spec.meshes:
        if is_robot_part(mesh.name) and mesh.name not in used:
            spec.delete(mesh)
    if not keeps_scene:
        for geom in spec.geoms:
            geom.material = ""
        for part in (*spec.materials, *spec.textures, *spec.cameras, *spec.lights):
            spec.delete(part)


def _can_move(body: mujoco.MjsBody) -> bool:
    return bool(body.parent and (body.joints or _can_move(body.parent)))
