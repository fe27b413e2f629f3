"""Reshapes the stock Fetch model, with a task's scene, into the model that is simulated."""

import math
from dataclasses import replace

import mujoco
import numpy as np

from rlmanip.envs.robot import (
    BASE,
    CONTROL_PERIOD,
    DOWN,
    FINGER_JOINTS,
    FINGER_SERVOS,
    FINGERS,
    FIRST_ARM_JOINT,
    GRIP,
    GRIP_TO_GRIPPER,
    PALM,
    STOCK_GRIP_FORCE,
    Arm,
    Drive,
)
from rlmanip.envs.robots.fetch.kinematics import arm_angles
from rlmanip.envs.sim import contacts
from rlmanip.envs.sim.scene import NO_TIME_STEP, fix_body, scene_spec
from rlmanip.envs.task import Task
from rlmanip.envs.validation import check_number

_STALL_FORCE = 32600.0  # N, of the unscaled arm under a full action
_FEWEST_SUBSTEPS, _MOST_SUBSTEPS = 10, 80  # in a user's scene
_LONGEST_SWING = 0.5  # rad of a spring's oscillation, in one substep
_SHORTEST_TIME_STEP = 1e-5  # s
_Object = mujoco.mjtObj


def reference_model(task: Task) -> tuple[mujoco.MjModel, Arm]:
    """The stock model, with the state that the stock env starts from as its keyframe."""
    if task.stock_lift is None:
        raise ValueError(
            f"physics='reference' is for the four stock tasks; {type(task).__name__} has no "
            "stock counterpart, so use physics='fast'"
        )
    if task.has_own_arm and (task.arm.force_limit, task.arm.grip_force) != (None, STOCK_GRIP_FORCE):
        raise ValueError(
            "physics='reference' has the stock arm's strength: use physics='fast', or an Arm with "
            f"force_limit=None and grip_force={STOCK_GRIP_FORCE:g}"
        )
    spec = _simulated_spec(task)
    # With moving fingers, stock aims from where the gripper was one substep ago.
    lead = -0.002 if task.arm.moves_fingers else 0.0
    drive = Drive(substeps=20, time_constant=0.02, gain=0.05, lead=lead)
    model = spec.compile()
    drive = _set_time_step(model, drive, drive.substeps)
    arm = replace(task.arm, drive=drive, workspace=((-np.inf,) * 3, (np.inf,) * 3))
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    # The stock env finds its start by this move, cut off after ten steps.
    data.mocap_pos[0] = data.site(GRIP).xpos + (-0.498, 0.005, task.stock_lift - 0.431)
    data.mocap_quat[0] = DOWN
    mujoco.mj_step(model, data, nstep=10 * arm.drive.substeps)
    model.key_qpos[0], model.key_qvel[0] = data.qpos, data.qvel
    model.key_mpos[0], model.key_mquat[0] = data.mocap_pos.ravel(), data.mocap_quat.ravel()
    return model, arm


def fast_model(task: Task) -> tuple[mujoco.MjModel, Arm]:
    """The same arm on a fixed body, with primitive shapes and long substeps."""
    spec = _simulated_spec(task)
    fix_body(spec)
    contacts.use_primitive_shapes(spec)
    _strip_robots_looks(spec)
    if task.has_built_in_scene:
        _strip_scenes_looks(spec)
        contacts.list_contacts(spec)
        task.tune_fast_scene(spec)
        spec.compiler.fusestatic = True
    else:
        contacts.make_constraints_firm(spec)
        if type(task).tune_fast_scene is not Task.tune_fast_scene:
            contacts.offer_pairs(spec, task.tune_fast_scene)
    arm = task.arm
    _set_strength(spec, arm)
    spec.equalities[0].solref = (arm.drive.time_constant, 1)
    if spec.option.integrator == mujoco.mjtIntegrator.mjINT_EULER:
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ISLAND)

    model = spec.compile()
    substeps = arm.drive.substeps
    if not task.has_built_in_scene:
        substeps = max(substeps, _substeps_for(model))
    arm = replace(arm, drive=_set_time_step(model, arm.drive, substeps))
    first = model.joint(FIRST_ARM_JOINT).qposadr[0]
    home = np.array([arm.home])
    angles = arm_angles(home - arm.base, np.zeros((1, 1)))
    if np.isnan(angles).any():
        raise ValueError(f"the arm's home, {arm.home}, is out of its reach")
    model.key_qpos[0, first : first + 7] = angles
    model.key_mpos[0, :3], model.key_mquat[0, :4] = home + GRIP_TO_GRIPPER, DOWN
    return model, arm


def _simulated_spec(task: Task) -> mujoco.MjSpec:
    spec, arm = scene_spec(task), task.arm
    if marker := spec.body(task.goal_body):
        spec.delete(marker)
    spec.add_key(name="home")
    if task.has_built_in_scene:
        spec.memory = 2**20
    grip = {"objtype": _Object.mjOBJ_SITE, "objname": GRIP}
    spec.add_sensor(name="grip_velocity", type=mujoco.mjtSensor.mjSENS_FRAMELINVEL, **grip)
    if arm.turns_wrist:
        spec.add_sensor(name="grip_spin", type=mujoco.mjtSensor.mjSENS_FRAMEANGVEL, **grip)
    if task.object_body and (arm.moves_fingers or not task.has_built_in_scene):
        for name, geom in zip(("right", "left", "palm"), (*FINGERS, PALM), strict=True):
            spec.add_sensor(
                name=f"{name}_force",
                type=mujoco.mjtSensor.mjSENS_CONTACT,
                objtype=_Object.mjOBJ_BODY,
                objname=geom,
                reftype=_Object.mjOBJ_XBODY,  # with the bodies inside it
                refname=task.object_body,
                intprm=[1 << int(mujoco.mjtConDataField.mjCONDATA_FORCE), 3, 1],  # one net force
            )
    if arm.moves_fingers and not spec.actuator(FINGER_SERVOS[0]):
        for name in FINGER_SERVOS:
            servo = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            servo.set_to_position(kp=30000)
            servo.ctrlrange = (0, 0.2)
    return spec


def _substeps_for(model: mujoco.MjModel) -> int:
    """Enough for firm contacts, and to follow the scene's stiffest spring or position servo."""
    of_springs = model.jnt_stiffness * model.dof_invweight0[model.jnt_dofadr]
    of_servos = [
        abs(servo.biasprm[1] * servo.gear[0]) * servo.acc0[0]
        for servo in map(model.actuator, range(model.nactuator))
    ]
    frequency = math.sqrt(max(*of_springs, *of_servos))  # rad/s
    needed = math.ceil(CONTROL_PERIOD * frequency / _LONGEST_SWING)
    return min(max(needed, _FEWEST_SUBSTEPS), _MOST_SUBSTEPS)


def _set_time_step(model: mujoco.MjModel, drive: Drive, substeps: int) -> Drive:
    """Cut a control step into `substeps`, or as the scene asks. Returns the drive that fits."""
    if model.opt.timestep != NO_TIME_STEP:
        check_number("the scene's timestep", model.opt.timestep, _SHORTEST_TIME_STEP, 0.01)
        substeps = math.ceil(round(CONTROL_PERIOD / model.opt.timestep, 6))
    model.opt.timestep = CONTROL_PERIOD / substeps
    return drive.with_substeps(substeps)


def _strip_robots_looks(spec: mujoco.MjSpec) -> None:
    for geom in spec.geoms:
        if geom.meshname.startswith("robot0:"):
            spec.delete(geom)
    for mesh in spec.meshes:
        if mesh.name.startswith("robot0:"):
            spec.delete(mesh)
    for camera in spec.body(BASE).find_all("camera"):
        spec.delete(camera)


def _strip_scenes_looks(spec: mujoco.MjSpec) -> None:
    """Drop all that only rendering needs: MuJoCo would move it in every substep."""
    for geom in spec.geoms:
        geom.material = ""
        if not (geom.contype or geom.conaffinity):
            spec.delete(geom)
    for part in (*spec.materials, *spec.textures, *spec.cameras, *spec.lights, *spec.excludes):
        spec.delete(part)


def _set_strength(spec: mujoco.MjSpec, arm: Arm) -> None:
    """A weld's force is proportional to the mass that it moves. Scaling all of the robot's masses,
    springs and dampers alike therefore scales its strength and leaves its free motion as it was.
    """
    of_arm = 1.0 if arm.force_limit is None else arm.force_limit / _STALL_FORCE
    of_fingers = arm.grip_force / STOCK_GRIP_FORCE
    for body in spec.body(BASE).find_all("body"):
        body.mass *= of_arm
        body.inertia *= of_arm
        for joint in body.joints:
            factor = of_fingers if joint.name in FINGER_JOINTS else of_arm
            joint.armature *= factor
            joint.damping *= factor
            joint.stiffness *= factor
    for servo in spec.actuators:
        if servo.name in FINGER_SERVOS:
            servo.set_to_position(kp=servo.gainprm[0] * of_fingers)
