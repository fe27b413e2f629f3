"""Stock Fetch's control: the hand is welded to a mocap target, which each action moves.

The functions edit the model, in their order here. `MocapController` applies the actions.
"""

import mujoco
import numpy as np

from rlmanip.envs.control.base import Controller, out_of_reach
from rlmanip.envs.geometry import clip
from rlmanip.envs.robots.arm import Arm
from rlmanip.envs.robots.fetch import stock_model as fetch
from rlmanip.envs.robots.fetch.kinematics import arm_angles
from rlmanip.envs.robots.mechanism import MOST_YAW
from rlmanip.envs.robots.sensors import MocapSensors
from rlmanip.envs.sim.physics import Physics
from rlmanip.envs.task import Arrays

DOWN = np.array([[1.0, 0.0, 1.0, 0.0]])  # the hand's quaternion, not normalised
_DOWN_PHASES = np.array([0.0, 0.5, 0.0, -0.5]) * np.pi


def add_actuators(spec: mujoco.MjSpec, arm: Arm) -> None:
    for name in fetch.FINGER_SERVOS:
        if arm.moves_fingers and not spec.actuator(name):
            servo = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            servo.set_to_position(kp=30000)  # N/m
            servo.ctrlrange = (0, 0.2)  # m


def set_strength(spec: mujoco.MjSpec, arm: Arm) -> None:
    """A weld's force is proportional to the mass that it moves. Scaling all of the robot's masses,
    springs and dampers alike therefore scales its strength and leaves its free motion as it was.
    """
    spec.equality(fetch.WELD).solref = (arm.drive.time_constant, 1)
    arm_scale = 1.0 if arm.force_limit is None else arm.force_limit / fetch.STALL_FORCE
    finger_scale = arm.grip_force / fetch.GRIP_FORCE
    for body in spec.body(fetch.BASE).find_all("body"):
        body.mass *= arm_scale
        body.inertia *= arm_scale
        for joint in body.joints:
            scale = finger_scale if joint.name in fetch.FINGER_JOINTS else arm_scale
            joint.armature *= scale
            joint.damping *= scale
            joint.stiffness *= scale
    for servo in filter(None, map(spec.actuator, fetch.FINGER_SERVOS)):
        servo.set_to_position(kp=servo.gainprm[0] * finger_scale)


def set_home(model: mujoco.MjModel, arm: Arm) -> None:
    """Write the arm's home pose into the keyframe that every episode starts from."""
    (angles,) = arm_angles(np.array([arm.home]) - arm.fetch_base, np.zeros((1, 1)))
    if np.isnan(angles).any():
        raise ValueError(f"the arm's home, {arm.home}, is out of its reach")
    model.key_qpos[0, [model.joint(name).qposadr[0] for name in fetch.ARM_JOINTS]] = angles
    (target,) = model.body(fetch.TARGET).mocapid
    model.key_mpos[0].reshape(-1, 3)[target] = np.add(arm.home, fetch.GRIP_TO_HAND)
    model.key_mquat[0].reshape(-1, 4)[target] = DOWN


class MocapController(Controller):
    """An action is three moves, the fingers and, if the arm turns its wrist, yaw."""

    def __init__(self, arm: Arm, sim: Physics, object_body: str | None):
        self.action_size = 5 if arm.turns_wrist else 4
        self._arm = arm
        self._sim = sim
        self.sensors = MocapSensors(arm, sim, object_body)
        self._joint_angles, _ = sim.joint_state(fetch.ARM_JOINTS)
        self._target_position = sim.mocap_position[fetch.TARGET]
        self._target_quat = sim.mocap_quat[fetch.TARGET]
        if arm.moves_fingers:
            self._servo_positions, _ = sim.joint_state(fetch.FINGER_SERVOS)
            self._servo_targets = sim.controls(fetch.FINGER_SERVOS)
        self._holds_fingers_shut = not arm.moves_fingers and fetch.FINGER_JOINTS[0] in sim.qpos
        self._low, self._high = (arm.fetch_base + arm.drive.workspace)[:, None]
        self._gain = np.array(arm.drive.gain)
        self._lift = np.array([[0, 0, arm.drive.lift]])

    def step(self, action: np.ndarray, ids: np.ndarray | None = None) -> np.ndarray:
        """Carry out one action per env in `ids`, and return the mask of diverged envs."""
        sim, arm = self._sim, self._arm
        # In place, and with arrays for constants: a single env spends half its time in such calls.
        target = action[:, :3] * self._gain
        target += sim.body_position[fetch.HAND]
        target += self._lift
        if arm.drive.lead:
            target += arm.drive.lead * sim.sensor["grip_velocity"]
        np.minimum(np.maximum(target, self._low), self._high, out=self._target_position)

        if arm.turns_wrist:
            yaw = self.sensors.yaw + arm.drive.yaw_gain * action[:, 4:]
            self._target_quat[:] = _down_at(clip(yaw, -MOST_YAW, MOST_YAW))
        else:  # as in stock, which aims only part of the way back to vertical
            np.add(sim.body_quat[fetch.HAND], DOWN, out=self._target_quat)

        if arm.moves_fingers:
            np.add(self._servo_positions, action[:, 3:4], out=self._servo_targets)
        diverged = sim.step(ids)
        if self._holds_fingers_shut:  # as in stock
            self.sensors.fingers[:] = 0.0
        return diverged

    def place(self, ids: np.ndarray, start: Arrays) -> None:
        position, yaw = start["gripper_position"], start["gripper_yaw"]
        if "gripper_aim" in start:
            raise ValueError('under control="mocap" the gripper points down: it has no gripper_aim')
        if self._arm.moves_fingers:
            self.sensors.fingers[ids] = start["gripper_opening"]
        away = (position != self._arm.home).any(axis=1) | (yaw[:, 0] != 0)
        if not away.any():
            return
        ids, position, yaw = ids[away], position[away], yaw[away]
        angles = arm_angles(position - self._arm.fetch_base, yaw)
        if np.isnan(angles).any():
            raise out_of_reach({"gripper_position": position}, np.isnan(angles[:, 0]))
        self._joint_angles[ids] = angles
        self._sim.all_qvel[ids] = 0.0
        self._target_position[ids] = position + fetch.GRIP_TO_HAND
        self._target_quat[ids] = _down_at(yaw)

    def can_reach(self, start: Arrays) -> np.ndarray:
        position = start["gripper_position"] - self._arm.fetch_base
        return np.isfinite(arm_angles(position, start["gripper_yaw"])[:, :1])


def _down_at(yaw: np.ndarray) -> np.ndarray:
    """`DOWN` turned about the vertical: (cos, -sin, cos, sin) of half the yaw."""
    return np.cos(0.5 * yaw + _DOWN_PHASES)
