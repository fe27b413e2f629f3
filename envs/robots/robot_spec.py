"""Cuts a user's MJCF down to the arm and its gripper, and fits them for our motors and scenes."""

import mujoco

from rlmanip.envs.robots import description_checks
from rlmanip.envs.robots.description import Robot
from rlmanip.envs.robots.gripper import FINGER_LENGTH
from rlmanip.envs.robots.parts import base_of, hand_of, joints_beyond, solid_geoms
from rlmanip.envs.sim.specs import name_everything

_MOST_DAMPING = 0.1  # of a motor's torque, at its top speed
_LEAST_LINK_MASS = 2.0  # kg, as felt at the fingertips
_LEAST_LINK_DRAG = 0.02  # of a finger's force, at its top speed
_FIRM_SOLREF = (0.008, 1)
_HARD_SOLIMP = (0.9999, 0.9999, 0.001, 0.5, 2)
_HIDDEN_GROUP = 5


def robot_spec(robot: Robot) -> mujoco.MjSpec:
    spec = robot.load()
    if not isinstance(spec, mujoco.MjSpec):
        raise ValueError(f"`load` must return a mujoco.MjSpec, not {type(spec).__name__}")
    name_everything(spec)
    description_checks.check_parts(robot, spec)
    _drop_surroundings(robot, spec)
    _drop_settings(spec)
    _keep_linkage(robot, spec)
    _drop_idle_tendons(robot, spec)
    _fix_other_joints(robot, spec)
    _cap_damping(robot, spec)
    _steady_linkage(robot, spec)
    for geom in solid_geoms(spec.worldbody):
        if not (geom.contype | geom.conaffinity) & 1:  # the kind that a scene's geoms are of
            geom.contype |= 1
    for site in spec.sites:
        site.group = _HIDDEN_GROUP
    return spec


def _drop_surroundings(robot: Robot, spec: mujoco.MjSpec) -> None:
    base = base_of(robot, spec)
    base.mocap = False
    for part in (*spec.keys, *spec.actuators, *spec.sensors, *spec.lights, *spec.cameras):
        spec.delete(part)
    for body in spec.worldbody.bodies:
        if body.name != base.name:
            spec.delete(body)
    for geom in spec.worldbody.geoms:
        spec.delete(geom)
    for pair in spec.pairs:
        if not (spec.geom(pair.geomname1) and spec.geom(pair.geomname2)):
            spec.delete(pair)


def _drop_settings(spec: mujoco.MjSpec) -> None:
    """They would be the whole scene's. Only those that the pads' friction needs are kept."""
    plain = mujoco.MjSpec()
    plain.option.cone = spec.option.cone
    plain.option.impratio = spec.option.impratio
    spec.option, spec.visual, spec.stat = plain.option, plain.visual, plain.stat
    spec.authored = plain.authored  # or else they would conflict with a scene's own
    spec.memory, spec.njmax, spec.nconmax = plain.memory, plain.njmax, plain.nconmax
    spec.compiler.fusestatic = False  # which would take the names of pads away


def _keep_linkage(robot: Robot, spec: mujoco.MjSpec) -> None:
    """Of the equalities, only the gripper's stay. A weld drags the hand, or holds the base."""
    hand = hand_of(robot, spec)
    gripper = {body.name for body in (hand, *hand.find_all("body"))}
    shoulder = spec.joint(next(iter(robot.joints))).parent
    arm = {body.name for body in (shoulder, *shoulder.find_all("body"))}
    for equality in spec.equalities:
        tied = _bodies_tied_by(equality, spec)
        if tied <= gripper:
            continue
        if tied & arm and equality.active and equality.type != mujoco.mjtEq.mjEQ_WELD:
            raise ValueError(
                f"an equality ties {' to '.join(map(repr, sorted(tied)))}, but the arm must be an "
                "open chain: only its gripper may have loops or coupled joints"
            )
        spec.delete(equality)


def _bodies_tied_by(equality: mujoco.MjsEquality, spec: mujoco.MjSpec) -> set[str]:
    names = [name for name in (equality.name1, equality.name2) if name]
    if equality.type == mujoco.mjtEq.mjEQ_JOINT:
        parts = [spec.joint(name) for name in names]
    elif equality.type == mujoco.mjtEq.mjEQ_TENDON:
        parts = [wrap.target for name in names for wrap in spec.tendon(name).path if wrap.target]
    elif equality.objtype == mujoco.mjtObj.mjOBJ_SITE:
        parts = [spec.site(name) for name in names]
    else:
        return {equality.name1, equality.name2 or "world"}
    return {part.parent.name for part in parts}


def _fix_other_joints(robot: Robot, spec: mujoco.MjSpec) -> None:
    """Such as those of a head, or of a mobile base."""
    moving = {*robot.joints, *(joint.name for joint in joints_beyond(hand_of(robot, spec)))}
    for joint in spec.joints:
        if joint.name not in moving:
            spec.delete(joint)


def _drop_idle_tendons(robot: Robot, spec: mujoco.MjSpec) -> None:
    """Those that move no passive joint of the gripper. They could only fight our motors."""
    passive = {joint.name for joint in joints_beyond(hand_of(robot, spec))} - robot.fingers.keys()
    for tendon in spec.tendons:
        targets = [wrap.target for wrap in tendon.path]
        joints = {each.name for each in targets if isinstance(each, mujoco.MjsJoint)}
        if joints and not joints & passive:
            for equality in spec.equalities:
                is_of_tendons = equality.type == mujoco.mjtEq.mjEQ_TENDON
                if is_of_tendons and tendon.name in (equality.name1, equality.name2):
                    spec.delete(equality)
            spec.delete(tendon)


def _cap_damping(robot: Robot, spec: mujoco.MjSpec) -> None:
    """More stands for the file's own servos, and would keep a motor from its stated speed."""
    for name, motor in robot.joints.items():
        damping = spec.joint(name).damping
        damping[0] = min(damping[0], _MOST_DAMPING * motor.torque / motor.speed)


def _steady_linkage(robot: Robot, spec: mujoco.MjSpec) -> None:
    """MuJoCo's joints give way by force over mass, so a grip would pull links of 10 g apart."""
    damping = _LEAST_LINK_DRAG * robot.finger_motor.torque / robot.finger_motor.speed
    for joint in joints_beyond(hand_of(robot, spec)):
        if joint.name not in robot.fingers:
            lever = FINGER_LENGTH if joint.type == mujoco.mjtJoint.mjJNT_HINGE else 1
            joint.armature = max(joint.armature, _LEAST_LINK_MASS * lever**2)
            joint.damping[0] = max(joint.damping[0], damping * lever**2)
            joint.solimp_limit = _HARD_SOLIMP
    for equality in spec.equalities:
        equality.solimp, equality.solref = _HARD_SOLIMP, _FIRM_SOLREF
