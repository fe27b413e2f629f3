"""A robot's motors in a model. Every control but "mocap" moves the robot through them."""

import mujoco
import numpy as np

from rlmanip.envs.robots.description import PREFIX
from rlmanip.envs.robots.mechanism import Mechanism

_SERVO_BAND = 0.25  # of the top speed: the error that gets full torque
# A servo takes this long to bring its motor's own inertia up to speed, which keeps substeps of
# 10 ms from overshooting. It gives a Panda's wrist 0.18 kg m^2, where Franka states 0.21.
_ROTOR_TIME = 0.01  # s
_LEAST_SERVO_RATE = 50.0  # 1/s, at which a joint with a heavy arm to move follows its command
_FINGER_SPIN_UP_TIME = 0.016  # s
_LOCKED_INERTIA, _LOCKED_DAMPING = 20.0, 1e8
_HARD = (0.9999, 0.9999, 0.001, 0.5, 2)  # a `solimp`


def servo_gains(mechanism: Mechanism) -> np.ndarray:
    """In N m per rad/s of error."""
    by_limits = mechanism.torques / (_SERVO_BAND * mechanism.speeds)
    return np.maximum(by_limits, _LEAST_SERVO_RATE * mechanism.inertias)


def add_motors(spec: mujoco.MjSpec, mechanism: Mechanism) -> None:
    """Limit each joint's torque, with gravity compensation counted against that limit."""
    for body in spec.body(mechanism.base_body).find_all("body"):
        body.gravcomp = 1
    spec.body(mechanism.base_body).gravcomp = 1
    inertias = _ROTOR_TIME * servo_gains(mechanism)
    for name, torque, inertia in zip(mechanism.joints, mechanism.torques, inertias, strict=True):
        joint = spec.joint(name)
        joint.armature = max(joint.armature, inertia)
        joint.actgravcomp = True
        joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_TRUE
        joint.actfrcrange = (-torque, torque)
        joint.solimp_limit = _HARD


def add_actuators(
    spec: mujoco.MjSpec,
    mechanism: Mechanism,
    role: str,
    gain: np.ndarray | float,
    stiffness: np.ndarray | float = 0.0,
    damping: np.ndarray | float = 0.0,
    low: np.ndarray | float = -1e9,
    high: np.ndarray | float = 1e9,
) -> None:
    """One for each joint: `gain` * control - `stiffness` * position - `damping` * velocity."""
    columns = np.broadcast_arrays(mechanism.speeds, gain, stiffness, damping, low, high)[1:]
    for joint, row in zip(mechanism.joints, np.transpose(columns), strict=True):
        actuator = _add_actuator(spec, joint, role, row[0])
        actuator.biastype = mujoco.mjtBias.mjBIAS_AFFINE
        actuator.biasprm[1:3] = -row[1:3]
        actuator.forcerange = row[3:]


def actuator_names(joints: list[str], role: str) -> list[str]:
    return [f"{joint} {role}" for joint in joints]


def add_finger_motors(spec: mujoco.MjSpec, mechanism: Mechanism) -> None:
    """A screw drive: a force at the pads, against a damper that sets their top speed."""
    gripper, motor = mechanism.gripper, mechanism.robot.finger_motor
    joints = [spec.joint(PREFIX + name) for name in gripper.driven]
    shut, wide = gripper.ranges.T
    travels = wide - shut
    from_rest = shut - gripper.references  # which is what an equality ties
    for joint, ends, travel in zip(joints, gripper.ranges, travels, strict=True):
        lever = gripper.stroke / abs(travel)  # m per unit of the joint
        torque = 2 * motor.torque * lever / len(joints)
        joint.damping[0] = torque * lever / motor.speed
        joint.armature = _FINGER_SPIN_UP_TIME * joint.damping[0]
        joint.stiffness[0] = 0
        joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE
        joint.limited = mujoco.mjtLimited.mjLIMITED_TRUE
        joint.range = np.sort(ends) * _range_unit(joint)
        joint.solimp_limit = _HARD
        _add_actuator(spec, joint.name, "motor", np.copysign(torque, travel))

    first, *others = joints  # which the same motor drives
    coupled = {frozenset((each.name1, each.name2)) for each in spec.equalities}
    for index, joint in enumerate(others, 1):
        if {first.name, joint.name} not in coupled:
            ratio = travels[index] / travels[0]
            link = spec.add_equality(name=f"{joint.name} coupling", type=mujoco.mjtEq.mjEQ_JOINT)
            link.name1, link.name2 = joint.name, first.name
            link.data[:2] = from_rest[index] - ratio * from_rest[0], ratio
            link.solimp = _HARD


def lock_fingers(spec: mujoco.MjSpec, mechanism: Mechanism) -> None:
    """By a damper, which costs the solver nothing. A huge inertia would loosen its tolerance."""
    for name in mechanism.gripper.driven:
        joint = spec.joint(PREFIX + name)
        joint.armature, joint.damping[0] = _LOCKED_INERTIA, _LOCKED_DAMPING
        joint.limited = mujoco.mjtLimited.mjLIMITED_FALSE


def _range_unit(joint: mujoco.MjsJoint) -> float:
    """An MJCF file's angles are in degrees unless it says otherwise."""
    is_in_degrees = joint.compiler.degree and joint.type == mujoco.mjtJoint.mjJNT_HINGE
    return 180 / np.pi if is_in_degrees else 1.0


def _add_actuator(spec: mujoco.MjSpec, joint: str, role: str, gain: float) -> mujoco.MjsActuator:
    (name,) = actuator_names([joint], role)
    actuator = spec.add_actuator(name=name, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    actuator.gainprm[0] = gain
    return actuator
