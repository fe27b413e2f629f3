"""Reshapes the robot's model, with a task's scene, into the model that is simulated."""

import math
from dataclasses import replace

import mujoco

from rlmanip.envs.control import mocap
from rlmanip.envs.control.drive import Drive
from rlmanip.envs.robots.arm import Arm
from rlmanip.envs.robots.description import Robot
from rlmanip.envs.robots.sensors import add_sensors
from rlmanip.envs.sim import contacts
from rlmanip.envs.sim.physics import CONTROL_PERIOD
from rlmanip.envs.sim.scene import NO_TIME_STEP, fix_body, scene_spec
from rlmanip.envs.task import Task
from rlmanip.envs.validation import check_number

_FEWEST_SUBSTEPS, _MOST_SUBSTEPS = 10, 80  # in a user's scene
_LONGEST_SWING = 0.5  # rad of a spring's oscillation, in one substep
_TIME_STEP_RANGE = (1e-5, 0.01)  # s


def fast_model(task: Task) -> tuple[mujoco.MjModel, Arm]:
    """The arm on a fixed body, with primitive shapes and long substeps."""
    arm = task.arm
    spec = simulated_spec(task)
    fix_body(spec, arm.robot)
    contacts.use_primitive_shapes(spec, arm.robot)
    _strip_robot_visuals(spec, arm.robot)
    if task.has_built_in_scene:
        _strip_scene_visuals(spec)
        contacts.list_contacts(spec, arm.robot)
        task.tune_fast_scene(spec)
        spec.compiler.fusestatic = True
    else:
        contacts.make_constraints_firm(spec, arm.robot)
        if type(task).tune_fast_scene is not Task.tune_fast_scene:
            contacts.offer_pairs(spec, arm.robot, task.tune_fast_scene)
    mocap.set_strength(spec, arm)
    if spec.option.integrator == mujoco.mjtIntegrator.mjINT_EULER:
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ISLAND)

    model = spec.compile()
    mocap.set_home(model, arm)
    substeps = arm.drive.substeps
    if not task.has_built_in_scene:
        substeps = max(substeps, _substeps_for(model))
    return model, replace(arm, drive=set_time_step(model, arm.drive, substeps))


def simulated_spec(task: Task) -> mujoco.MjSpec:
    """What fast and reference physics share: the scene, with sensors and actuators."""
    spec = scene_spec(task)
    if marker := spec.body(task.goal_body):
        spec.delete(marker)
    spec.add_key(name="home")
    if task.has_built_in_scene:
        spec.memory = 2**20
    senses_touch = task.arm.moves_fingers or not task.has_built_in_scene
    add_sensors(spec, task.arm, task.object_body if senses_touch else None)
    mocap.add_actuators(spec, task.arm)
    return spec


def set_time_step(model: mujoco.MjModel, drive: Drive, substeps: int) -> Drive:
    """Cut a control step into `substeps`, or as the scene asks. Returns the drive that fits."""
    if model.opt.timestep != NO_TIME_STEP:
        check_number("the scene's timestep", model.opt.timestep, *_TIME_STEP_RANGE)
        substeps = math.ceil(round(CONTROL_PERIOD / model.opt.timestep, 6))
    model.opt.timestep = CONTROL_PERIOD / substeps
    return drive.with_substeps(substeps)


def _substeps_for(model: mujoco.MjModel) -> int:
    """Enough for firm contacts, and to follow the scene's stiffest spring or position servo."""
    of_springs = model.jnt_stiffness * model.dof_invweight0[model.jnt_dofadr]
    servos = map(model.actuator, range(model.nactuator))
    of_servos = [abs(servo.biasprm[1] * servo.gear[0]) * servo.acc0[0] for servo in servos]
    frequency = math.sqrt(max(*of_springs, *of_servos))  # rad/s
    needed = math.ceil(CONTROL_PERIOD * frequency / _LONGEST_SWING)
    return min(max(needed, _FEWEST_SUBSTEPS), _MOST_SUBSTEPS)


def _strip_robot_visuals(spec: mujoco.MjSpec, robot: Robot) -> None:
    geoms = [geom for geom in spec.geoms if robot.owns(geom.meshname)]
    meshes = [mesh for mesh in spec.meshes if robot.owns(mesh.name)]
    for part in (*geoms, *meshes, *spec.body(robot.base_body).find_all("camera")):
        spec.delete(part)


def _strip_scene_visuals(spec: mujoco.MjSpec) -> None:
    """Drop all that only rendering needs: MuJoCo would move it in every substep."""
    for geom in spec.geoms:
        geom.material = ""
        if not (geom.contype or geom.conaffinity):
            spec.delete(geom)
    for part in (*spec.materials, *spec.textures, *spec.cameras, *spec.lights, *spec.excludes):
        spec.delete(part)
