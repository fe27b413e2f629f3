"""What a task can read from the robot: the `robot` argument of its methods."""

import mujoco
import numpy as np

from rlmanip.envs.geometry import length
from rlmanip.envs.robots.arm import Arm
from rlmanip.envs.sim.physics import PER_STEP, Physics


def add_sensors(spec: mujoco.MjSpec, arm: Arm, touched_body: str | None) -> None:
    tool = {"objtype": mujoco.mjtObj.mjOBJ_SITE, "objname": arm.robot.tool_site}
    spec.add_sensor(name="grip_velocity", type=mujoco.mjtSensor.mjSENS_FRAMELINVEL, **tool)
    if arm.turns_wrist:
        spec.add_sensor(name="grip_spin", type=mujoco.mjtSensor.mjSENS_FRAMEANGVEL, **tool)
    gripper = zip(("right", "left", "palm"), (*arm.robot.pads, arm.robot.palm), strict=True)
    for name, body in gripper if touched_body else ():
        spec.add_sensor(
            name=f"{name}_force",
            type=mujoco.mjtSensor.mjSENS_CONTACT,
            objtype=mujoco.mjtObj.mjOBJ_BODY,
            objname=body,
            reftype=mujoco.mjtObj.mjOBJ_XBODY,  # with the bodies inside it
            refname=touched_body,
            intprm=[1 << int(mujoco.mjtConDataField.mjCONDATA_FORCE), 3, 1],  # one net force
        )


class RobotSensors:
    """One row per simulation of a batch. Velocities are per control step, as in stock Fetch."""

    def __init__(self, arm: Arm, sim: Physics, object_body: str | None):
        self.arm = arm
        self._sim = sim
        self._object_body = object_body
        self._hand_quat = sim.body_quat[arm.robot.hand_body]
        self.position = sim.site_position[arm.robot.tool_site]
        joints = arm.robot.finger_joints
        if joints[0] in sim.qpos:
            self.fingers, self._finger_rates = sim.joint_state(joints)
        else:  # fused shut
            self.fingers = self._finger_rates = np.zeros((sim.num_envs, len(joints)))

    @property
    def velocity(self) -> np.ndarray:
        return self._sim.sensor["grip_velocity"] * PER_STEP

    @property
    def finger_velocity(self) -> np.ndarray:
        return self._finger_rates * PER_STEP

    @property
    def yaw(self) -> np.ndarray:
        """`(n, 1)`, unwrapped: a quaternion composed from joint angles tells two turns apart."""
        quat = self._hand_quat
        return 2 * np.arctan2(quat[:, 3:] - quat[:, 1:2], quat[:, :1] + quat[:, 2:3])

    @property
    def yaw_velocity(self) -> np.ndarray:
        return self._sim.sensor["grip_spin"][:, 2:] * PER_STEP

    @property
    def object_offset(self) -> np.ndarray:
        """From the grip point to the task's object."""
        return self._sim.body_position[str(self._object_body)] - self.position

    @property
    def is_grasping(self) -> np.ndarray:
        """Whether the two fingers press on the task's object from opposite sides."""
        return np.vecdot(self._sim.sensor["right_force"], self._sim.sensor["left_force"]) < 0.0

    @property
    def contact_force(self) -> np.ndarray:
        """How hard each finger and the palm press on the task's object, summed, in newtons."""
        sensor = self._sim.sensor
        forces = np.array((sensor["right_force"], sensor["left_force"], sensor["palm_force"]))
        return np.add.reduce(length(forces))
