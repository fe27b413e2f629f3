"""Stock Fetch's control: the hand is welded to a mocap target, which each action moves.

The functions edit the model, in their order here. `Controller` applies the actions.
"""

import mujoco
import numpy as np

from rlmanip.envs.robots.arm import Arm
from rlmanip.envs.robots.sensors import RobotSensors
from rlmanip.envs.sim.physics import Physics

DOWN = np.array([[1.0, 0.0, 1.0, 0.0]])  # the hand's quaternion, not normalised
_DOWN_PHASES = np.array([0.0, 0.5, 0.0, -0.5]) * np.pi


def add_actuators(spec: mujoco.MjSpec, arm: Arm) -> None:
    for name, joint in arm.robot.finger_servos.items():
        if arm.moves_fingers and not spec.actuator(name):
            servo = spec.add_actuator(name=name, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            servo.set_to_position(kp=30000)  # N/m
            servo.ctrlrange = (0, 0.2)  # m


def set_strength(spec: mujoco.MjSpec, arm: Arm) -> None:
    """A weld's force is proportional to the mass that it moves. Scaling all of the robot's masses,
    springs and dampers alike therefore scales its strength and leaves its free motion as it was.
    """
    robot = arm.robot
    spec.equality(robot.mocap_weld).solref = (arm.drive.time_constant, 1)
    arm_scale = 1.0 if arm.force_limit is None else arm.force_limit / robot.stall_force
    finger_scale = arm.grip_force / robot.grip_force
    for body in spec.body(robot.base_body).find_all("body"):
        body.mass *= arm_scale
        body.inertia *= arm_scale
        for joint in body.joints:
            scale = finger_scale if joint.name in robot.finger_joints else arm_scale
            joint.armature *= scale
            joint.damping *= scale
            joint.stiffness *= scale
    for servo in filter(None, map(spec.actuator, robot.finger_servos)):
        servo.set_to_position(kp=servo.gainprm[0] * finger_scale)


def set_home(model: mujoco.MjModel, arm: Arm) -> None:
    """Write the arm's home pose into the keyframe that every episode starts from."""
    (angles,) = arm.joint_angles(np.array([arm.home]), np.zeros((1, 1)))
    if np.isnan(angles).any():
        raise ValueError(f"the arm's home, {arm.home}, is out of its reach")
    model.key_qpos[0, [model.joint(name).qposadr[0] for name in arm.robot.arm_joints]] = angles
    (target,) = model.body(arm.robot.mocap_body).mocapid
    model.key_mpos[0].reshape(-1, 3)[target] = np.add(arm.home, arm.robot.tool_to_hand)
    model.key_mquat[0].reshape(-1, 4)[target] = DOWN


class Controller:
    """An action is three moves, the fingers and, if the arm turns its wrist, yaw."""

    def __init__(self, arm: Arm, sim: Physics, sensors: RobotSensors):
        robot = arm.robot
        self.action_size = 5 if arm.turns_wrist else 4
        self._arm = arm
        self._sim = sim
        self._sensors = sensors
        self._joint_angles, _ = sim.joint_state(robot.arm_joints)
        self._target_position = sim.mocap_position[robot.mocap_body]
        self._target_quat = sim.mocap_quat[robot.mocap_body]
        if arm.moves_fingers:
            self._servo_positions, _ = sim.joint_state(robot.finger_servos.values())
            self._servo_targets = sim.controls(robot.finger_servos)
        self._holds_fingers_shut = not arm.moves_fingers and robot.finger_joints[0] in sim.qpos
        self._low, self._high = np.add(arm.workspace, arm.base)[:, None]
        self._gain = np.array(arm.drive.gain)
        self._lift = np.array([[0, 0, arm.drive.lift]])

    def step(self, action: np.ndarray, ids: np.ndarray | None = None) -> np.ndarray:
        """Carry out one action per env in `ids`, and return the mask of diverged envs."""
        sim, arm = self._sim, self._arm
        # In place, and with arrays for constants: a single env spends half its time in such calls.
        target = action[:, :3] * self._gain
        target += sim.body_position[arm.robot.hand_body]
        target += self._lift
        if arm.drive.lead:
            target += arm.drive.lead * sim.sensor["grip_velocity"]
        np.minimum(np.maximum(target, self._low), self._high, out=self._target_position)

        if arm.turns_wrist:
            yaw = self._sensors.yaw + arm.drive.yaw_gain * action[:, 4:]
            limit = arm.robot.yaw_limit
            self._target_quat[:] = _down_at(np.minimum(np.maximum(yaw, -limit), limit))
        else:  # as in stock, which aims only part of the way back to vertical
            np.add(sim.body_quat[arm.robot.hand_body], DOWN, out=self._target_quat)

        if arm.moves_fingers:
            np.add(self._servo_positions, action[:, 3:4], out=self._servo_targets)
        diverged = sim.step(ids)
        if self._holds_fingers_shut:  # as in stock
            self._sensors.fingers[:] = 0.0
        return diverged

    def place(
        self, ids: np.ndarray, position: np.ndarray, yaw: np.ndarray, opening: np.ndarray
    ) -> None:
        """Put the grip point of freshly reset envs at `position`, at rest and pointing down."""
        if self._arm.moves_fingers:
            self._sensors.fingers[ids] = opening
        away = (position != self._arm.home).any(axis=1) | (yaw[:, 0] != 0)
        if not away.any():
            return
        ids, position, yaw = ids[away], position[away], yaw[away]
        angles = self._arm.joint_angles(position, yaw)
        if np.isnan(angles).any():
            point = position[np.isnan(angles[:, 0])][0].round(4).tolist()
            raise ValueError(f"gripper_position {point} is out of the arm's reach")
        self._joint_angles[ids] = angles
        self._sim.all_qvel[ids] = 0.0
        self._target_position[ids] = position + self._arm.robot.tool_to_hand
        self._target_quat[ids] = _down_at(yaw)


def _down_at(yaw: np.ndarray) -> np.ndarray:
    """`DOWN` turned about the vertical: (cos, -sin, cos, sin) of half the yaw."""
    return np.cos(0.5 * yaw + _DOWN_PHASES)
