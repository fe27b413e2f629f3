"""Reshapes the stock Fetch model, with a task's scene, into the model that is simulated."""

from dataclasses import replace

import mujoco
import numpy as np

from rlmanip import assets
from rlmanip.envs.contacts import list_contacts, use_primitive_shapes
from rlmanip.envs.kinematics import arm_angles
from rlmanip.envs.robot import (
    BASE,
    CONTROL_PERIOD,
    DOWN,
    FINGER_JOINTS,
    FINGERS,
    FIRST_ARM_JOINT,
    GRIP,
    GRIP_TO_GRIPPER,
    PALM,
    TARGET,
    Arm,
    Drive,
)
from rlmanip.envs.task import Task
from rlmanip.envs.validation import check_names

_STALL_FORCE = 32600.0  # N, of the unscaled arm under a full action
_STOCK_FINGERS_AT = 200.0  # N, the force limit at which the fingers have their stock strength
_Object = mujoco.mjtObj


def scene_spec(task: Task) -> mujoco.MjSpec:
    """The stock robot and table, plus the task's objects."""
    spec = mujoco.MjSpec.from_file(str(assets.fetch_directory() / task.stock_scene))
    spec.body(BASE).pos = task.arm.base
    spec.body("table0").geoms[0].name = "table"
    spec.geom("floor0").name = "floor"
    for decoration in (*spec.body(TARGET).geoms, spec.body("floor0")):
        spec.delete(decoration)
    spec.equalities[0].data[:7] = (0, 0, 0, 0, 0, 0, 1)  # welds the gripper right on its target
    task.build_scene(spec)
    return spec.copy()  # which drops the warning that `Task.build_scene` keeps quiet


def fix_body(spec: mujoco.MjSpec) -> None:
    """Remove the joints of base, torso and head."""
    for joint in spec.joints:
        if joint.name.startswith(("robot0:slide", "robot0:torso", "robot0:head")):
            spec.delete(joint)


def reference_model(task: Task) -> tuple[mujoco.MjModel, Arm]:
    """The stock model, with the state that the stock env starts from as its keyframe."""
    if task.stock_lift is None:
        raise ValueError(
            f"physics='reference' is for the four stock tasks; {type(task).__name__} has no "
            "stock counterpart, so use physics='fast'"
        )
    # With moving fingers, stock aims from where the gripper was one substep ago.
    lead = -0.002 if task.arm.moves_fingers else 0.0
    drive = Drive(substeps=20, time_constant=0.02, gain=0.05, lead=lead)
    arm = replace(task.arm, drive=drive, workspace=((-np.inf,) * 3, (np.inf,) * 3))
    spec = _simulated_spec(task, arm)
    model = spec.compile()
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
    """The same arm on a fixed body, with primitive shapes, listed contacts and long substeps."""
    arm = task.arm
    spec = _simulated_spec(task, arm)
    fix_body(spec)
    use_primitive_shapes(spec)
    _strip_looks(spec)
    list_contacts(spec)
    task.tune_fast_scene(spec)
    if arm.force_limit is not None:
        _limit_strength(spec, arm.force_limit)
    spec.equalities[0].solref = (arm.drive.time_constant, 1)
    spec.option.timestep = CONTROL_PERIOD / arm.drive.substeps
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ISLAND)
    spec.compiler.fusestatic = True

    model = spec.compile()
    first = model.joint(FIRST_ARM_JOINT).qposadr[0]
    home = np.array([arm.home])
    model.key_qpos[0, first : first + 7] = arm_angles(home - arm.base, np.zeros((1, 1)))
    model.key_mpos[0, :3], model.key_mquat[0, :4] = home + GRIP_TO_GRIPPER, DOWN
    return model, arm


def _simulated_spec(task: Task, arm: Arm) -> mujoco.MjSpec:
    spec = scene_spec(task)
    if marker := spec.body(task.goal_body):
        spec.delete(marker)
    if task.object_body:
        check_names("object_body", [task.object_body], [body.name for body in spec.bodies])
    spec.add_key(name="home")
    spec.memory = 2**20
    grip = {"objtype": _Object.mjOBJ_SITE, "objname": GRIP}
    spec.add_sensor(name="grip_velocity", type=mujoco.mjtSensor.mjSENS_FRAMELINVEL, **grip)
    if arm.turns_wrist:
        spec.add_sensor(name="grip_spin", type=mujoco.mjtSensor.mjSENS_FRAMEANGVEL, **grip)
    if arm.moves_fingers and task.object_body:
        for name, geom in zip(("right", "left", "palm"), (*FINGERS, PALM), strict=True):
            spec.add_sensor(
                name=f"{name}_force",
                type=mujoco.mjtSensor.mjSENS_CONTACT,
                objtype=_Object.mjOBJ_GEOM,
                objname=geom,
                reftype=_Object.mjOBJ_BODY,
                refname=task.object_body,
                intprm=[1 << int(mujoco.mjtConDataField.mjCONDATA_FORCE), 3, 1],  # one net force
            )
    if arm.moves_fingers and not spec.actuators:
        for joint in reversed(FINGER_JOINTS):
            servo = spec.add_actuator(target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            servo.set_to_position(kp=30000)
            servo.ctrlrange = (0, 0.2)
    return spec


def _strip_looks(spec: mujoco.MjSpec) -> None:
    """Drop all that only rendering needs: MuJoCo would move it in every substep."""
    for geom in spec.geoms:
        geom.material = ""
        if geom.meshname.startswith("robot0:") or not (geom.contype or geom.conaffinity):
            spec.delete(geom)
    meshes = [mesh for mesh in spec.meshes if mesh.name.startswith("robot0:")]
    for part in (*meshes, *spec.materials, *spec.textures, *spec.cameras, *spec.lights):
        spec.delete(part)
    for exclusion in spec.excludes:
        spec.delete(exclusion)


def _limit_strength(spec: mujoco.MjSpec, force_limit: float) -> None:
    """Make the arm stall at `force_limit` newtons along each axis.

    A weld's force is proportional to the mass that it moves. Scaling all of the robot's masses,
    springs and dampers alike therefore scales its strength and leaves its free motion as it was.
    """
    scale = force_limit / _STALL_FORCE
    for body in spec.body(BASE).find_all("body"):
        body.mass *= scale
        body.inertia *= scale
        for joint in body.joints:
            factor = force_limit / _STOCK_FINGERS_AT if joint.name in FINGER_JOINTS else scale
            joint.armature *= factor
            joint.damping *= factor
            joint.stiffness *= factor
    for servo in spec.actuators:
        servo.set_to_position(kp=servo.gainprm[0] * force_limit / _STOCK_FINGERS_AT)
