"""What a task can read from the robot: the `robot` argument of its methods."""

from abc import ABC, abstractmethod

import mujoco
import numpy as np

from rlmanip.envs.geometry import cross, length, rotate
from rlmanip.envs.robots.arm import Arm
from rlmanip.envs.robots.description import PREFIX
from rlmanip.envs.robots.fetch import stock_model
from rlmanip.envs.robots.mechanism import Mechanism
from rlmanip.envs.robots.tool_frame import TOOL, WRIST
from rlmanip.envs.sim.physics import Physics

_Sensor, _Object = mujoco.mjtSensor, mujoco.mjtObj
_LOADS = ("right_load", "left_load", "robot_load")  # sensors
_NET_FORCE = [1 << int(mujoco.mjtConDataField.mjCONDATA_FORCE), 3, 1]  # in one slot


class RobotSensors(ABC):
    """One row per simulation of a batch. Velocities are per control step, as in stock Fetch."""

    def __init__(self, arm: Arm, sim: Physics, object_body: str | None, tool_site: str):
        self.arm = arm
        self._sim = sim
        self._object_body = object_body
        self.position = sim.site_position[tool_site]

    @property
    @abstractmethod
    def fingers(self) -> np.ndarray:
        """`(n, 2)`: how far each is open."""

    @property
    @abstractmethod
    def finger_velocity(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def rotation(self) -> np.ndarray:
        """`(n, 3, 3)`, of the tool. Its x points along the fingers, which open along its y."""

    @property
    @abstractmethod
    def yaw(self) -> np.ndarray:
        """`(n, 1)`, of the wrist, between -2 pi and 2 pi."""

    @property
    @abstractmethod
    def contact_force(self) -> np.ndarray:
        """In newtons."""

    @property
    def velocity(self) -> np.ndarray:
        return self._sim.sensor["grip_velocity"] * self._sim.per_step

    @property
    def yaw_velocity(self) -> np.ndarray:
        return self._sim.sensor["grip_spin"][:, 2:] * self._sim.per_step

    @property
    def object_offset(self) -> np.ndarray:
        """From the grip point to the task's object."""
        return self._sim.body_position[str(self._object_body)] - self.position

    @property
    def is_grasping(self) -> np.ndarray:
        """Whether the two fingers press on the task's object from opposite sides."""
        return np.vecdot(self._sim.sensor["right_force"], self._sim.sensor["left_force"]) < 0.0


class MocapSensors(RobotSensors):
    def __init__(self, arm: Arm, sim: Physics, object_body: str | None):
        super().__init__(arm, sim, object_body, stock_model.GRIP_SITE)
        self._hand_quat = sim.body_quat[stock_model.HAND]
        joints = stock_model.FINGER_JOINTS
        if joints[0] in sim.qpos:
            self._fingers, self._finger_rates = sim.joint_state(joints)
        else:  # fused shut
            self._fingers = self._finger_rates = np.zeros((sim.num_envs, len(joints)))

    @staticmethod
    def add_to(spec: mujoco.MjSpec, arm: Arm, touched_body: str | None) -> None:
        _add_velocities(spec, stock_model.GRIP_SITE, has_spin=arm.turns_wrist)
        gripper = zip(("right", "left", "palm"), (*stock_model.PADS, stock_model.HAND), strict=True)
        for name, body in gripper if touched_body else ():
            _add_net_force(spec, f"{name}_force", _Object.mjOBJ_BODY, body, touched_body)

    @property
    def fingers(self) -> np.ndarray:
        return self._fingers

    @property
    def finger_velocity(self) -> np.ndarray:
        return self._finger_rates * self._sim.per_step

    @property
    def rotation(self) -> np.ndarray:
        return self._sim.body_matrix[stock_model.HAND].reshape(-1, 3, 3)

    @property
    def yaw(self) -> np.ndarray:
        return _yaw_of(self._hand_quat)

    @property
    def contact_force(self) -> np.ndarray:
        """How hard each finger and the palm press on the task's object, summed."""
        sensor = self._sim.sensor
        forces = np.array((sensor["right_force"], sensor["left_force"], sensor["palm_force"]))
        return np.add.reduce(length(forces))


class MotorSensors(RobotSensors):
    def __init__(self, arm: Arm, sim: Physics, object_body: str | None, mechanism: Mechanism):
        super().__init__(arm, sim, object_body, TOOL)
        self._gripper = mechanism.gripper
        self.joint_positions, self.joint_speeds = sim.joint_state(mechanism.joints)
        self._driver = sim.joint_state([PREFIX + self._gripper.driven[0]])
        self.joint_torques = sim.joint_output("qfrc_actuator", mechanism.joints)
        self._rotation = sim.site_output("site_xmat", TOOL).reshape(-1, 3, 3)
        self._load_histories = [sim.sensor_history(name) for name in _LOADS]
        self._quat = sim.site_output("site_xquat", TOOL)
        # Of a rotation's two quaternions, the one whose yaw at home is 0, and not 2 pi.
        data = mujoco.MjData(sim.model)
        for name, position in zip(mechanism.joints, mechanism.home, strict=True):
            data.joint(name).qpos = position
        mujoco.mj_kinematics(sim.model, data)
        self._quat_sign = np.sign(data.site_xquat[sim.model.site(TOOL).id, 0])

    @staticmethod
    def add_to(spec: mujoco.MjSpec, mechanism: Mechanism, touched_body: str | None) -> None:
        _add_velocities(spec, TOOL, has_spin=True)
        subtree = _Object.mjOBJ_XBODY
        for name, pad in zip(("right", "left"), mechanism.pads, strict=True):
            _add_net_force(spec, f"{name}_load", subtree, pad)
            if touched_body:
                _add_net_force(spec, f"{name}_force", subtree, pad, touched_body)
        _add_net_force(spec, "robot_load", subtree, mechanism.base_body)
        wrench = _add_net_force(spec, "hand_load", subtree, mechanism.hand_body)
        for field in (
            mujoco.mjtConDataField.mjCONDATA_TORQUE,
            mujoco.mjtConDataField.mjCONDATA_POS,
        ):
            wrench.intprm[0] |= 1 << int(field)

    @property
    def fingers(self) -> np.ndarray:
        return self._gripper.opening(self._driver[0]).repeat(2, axis=1)

    @property
    def finger_velocity(self) -> np.ndarray:
        return (self._gripper.opening_rate(*self._driver) * self._sim.per_step).repeat(2, axis=1)

    @property
    def rotation(self) -> np.ndarray:
        return self._rotation

    @property
    def yaw(self) -> np.ndarray:
        return _yaw_of(self._quat * self._quat_sign)

    @property
    def contact_force(self) -> np.ndarray:
        """How hard each pad, and the rest of the robot, press on anything, summed."""
        return _total_force(*(self._sim.sensor[name] for name in _LOADS))

    @property
    def peak_contact_force(self) -> np.ndarray:
        """The highest in the last step. A blow is over long before a step ends."""
        return _total_force(*self._load_histories).max(axis=1)

    @property
    def wrist_wrench(self) -> tuple[np.ndarray, np.ndarray]:
        """The force and the torque with which the world acts on the hand, in the tool's axes."""
        load = self._sim.sensor["hand_load"]  # of the hand on the world
        force, torque, point = load[:, :3], load[:, 3:6], load[:, 6:]
        torque = torque + cross(point - self._sim.site_position[WRIST], force)
        to_tool = -self._rotation.mT
        return rotate(to_tool, force), rotate(to_tool, torque)


def _total_force(right: np.ndarray, left: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.add.reduce(length(np.array((right, left, whole - right - left))))


def _yaw_of(quat: np.ndarray) -> np.ndarray:
    """A quaternion that is composed from joint angles tells two turns apart."""
    return 2 * np.arctan2(quat[:, 3:] - quat[:, 1:2], quat[:, :1] + quat[:, 2:3])


def _add_velocities(spec: mujoco.MjSpec, site: str, has_spin: bool) -> None:
    tool = {"objtype": _Object.mjOBJ_SITE, "objname": site}
    spec.add_sensor(name="grip_velocity", type=_Sensor.mjSENS_FRAMELINVEL, **tool)
    if has_spin:
        spec.add_sensor(name="grip_spin", type=_Sensor.mjSENS_FRAMEANGVEL, **tool)


def _add_net_force(
    spec: mujoco.MjSpec, name: str, kind: mujoco.mjtObj, body: str, other: str | None = None
) -> mujoco.MjsSensor:
    """Of `body` on `other`, with the bodies inside that, or on anything."""
    sensor = spec.add_sensor(
        name=name, type=_Sensor.mjSENS_CONTACT, objtype=kind, objname=body, intprm=_NET_FORCE
    )
    if other:
        sensor.reftype, sensor.refname = _Object.mjOBJ_XBODY, other
    return sensor
