"""What the controls that move a robot by its motors share."""

from abc import abstractmethod
from typing import ClassVar

import mujoco
import numpy as np

from rlmanip.envs.control import motors, variation
from rlmanip.envs.control.base import Controller, out_of_reach
from rlmanip.envs.control.twists import Posture, ToolKinematics
from rlmanip.envs.geometry import DOWN, clip
from rlmanip.envs.robots.description import PREFIX
from rlmanip.envs.robots.mechanism import Mechanism
from rlmanip.envs.robots.sensors import MotorSensors
from rlmanip.envs.sim.physics import Ids, Physics
from rlmanip.envs.task import Arrays, Task

_CREEP = 0.1  # of the top speed. Under this, the joints also resist being pushed away
_HOLD_RATE = 5.0  # 1/s, at which they then return


class MotorController(Controller):
    """Velocity servos, unless a subclass adds other actuators. The fingers' action is a speed."""

    units: ClassVar[dict[str, str]] = {"joint_positions": "rad", "tool_orientation": "rad"}
    sensors: MotorSensors
    finger_action = -1  # its index

    def __init__(self, task: Task, sim: Physics):
        self._sim = sim
        self._arm = task.arm
        self._mechanism = mechanism = task.mechanism
        self.sensors = MotorSensors(task.arm, sim, task.object_body, mechanism)
        self._tool = ToolKinematics(task)
        self.action_size = self._count_actions(task)
        self._dt = task.dt
        self._hold_rate = min(_HOLD_RATE, 0.5 / task.dt)  # long steps would overshoot
        self._servos = self._controls("servo")
        if task.arm.moves_fingers:
            driven = [PREFIX + name for name in mechanism.gripper.driven]
            self._finger_motors = sim.controls(motors.actuator_names(driven, "motor"))
        self._gripper_joints = [sim.qpos[PREFIX + name] for name in mechanism.gripper.joints]

        memory = sim.memory(self._memory_widths(task))
        self.last_action = memory["last_action"]
        self._aim = memory["aim"]  # of the fingers, as the episode started
        self._anchor = memory["anchor"]  # the joint positions to which a slow arm holds
        self._firmness = memory["firmness"]  # of that hold, from 0 to 1
        self._variation = variation.MotorVariation(task, sim, memory)

        self._home = mechanism.home
        (home,) = self._solve({"gripper_position": np.array([task.home])})
        if np.isnan(home).any():
            raise ValueError(
                f"the arm's home, {task.home}, is out of the reach of {task.robot}: move the "
                "robot's base_position"
            )
        self._home = home

    @classmethod
    def prepare(cls, spec: mujoco.MjSpec, task: Task) -> None:
        """Add all that this controller needs to a scene with its robot."""
        motors.add_motors(spec, task.mechanism)
        if task.arm.moves_fingers:
            motors.add_finger_motors(spec, task.mechanism)
        else:
            motors.lock_fingers(spec, task.mechanism)
        cls._add_actuators(spec, task.mechanism)
        spec.nuserdata = sum(cls._memory_widths(task).values())

    def step(self, action: np.ndarray, ids: np.ndarray | None = None) -> np.ndarray:
        rows = slice(None) if ids is None else ids
        action = action[rows]
        self.last_action[rows] = action
        if self._arm.moves_fingers:
            self._finger_motors[rows] = action[:, self.finger_action, None]
        self._drive(action, rows)
        return self._sim.step(ids)

    def place(self, ids: np.ndarray, start: Arrays) -> None:
        positions = self._solve(start)
        if np.isnan(positions).any():
            raise out_of_reach(start, np.isnan(positions[:, 0]))
        self.sensors.joint_positions[ids] = positions
        self.sensors.joint_speeds[ids] = 0.0
        self._aim[ids] = start.get("gripper_aim", DOWN)
        opening = start["gripper_opening"] * self._arm.moves_fingers
        fingers = self._mechanism.gripper.positions(opening)
        for joint, column in zip(self._gripper_joints, fingers.T, strict=True):
            joint[ids, 0] = column
        self._variation.apply(ids, start)
        self._hold_still(ids)

    def can_reach(self, start: Arrays) -> np.ndarray:
        return np.isfinite(self._solve(start)[:, :1])

    def observe(self) -> Arrays:
        sensors = self.sensors
        return {
            "joint_positions": sensors.joint_positions,
            "joint_velocities": sensors.joint_speeds * self._sim.per_step,
            "tool_orientation": sensors.rotation.mT[:, :2].reshape(-1, 6),
            "last_action": self.last_action,
        }

    def measure(self) -> Arrays:
        force, torque = self.sensors.wrist_wrench
        return {
            "joint_torques": self.sensors.joint_torques.copy(),
            "wrist_force": force,
            "wrist_torque": torque,
            "contact_force": self.sensors.contact_force,
            "peak_contact_force": self.sensors.peak_contact_force,
        } | self._variation.report()

    def sample_robot(self, generators: list[np.random.Generator]) -> Arrays:
        return self._variation.sample(generators)

    @abstractmethod
    def _drive(self, action: np.ndarray, rows: Ids) -> None:
        """Set the arm's controls in the envs `rows`."""

    @staticmethod
    def _count_actions(task: Task) -> int:
        return len(task.mechanism.joints) + 1

    @classmethod
    def _memory_widths(cls, task: Task) -> dict[str, int]:
        """Of all that is remembered from step to step."""
        joints = len(task.mechanism.joints)
        own = {"last_action": cls._count_actions(task), "aim": 3, "anchor": joints, "firmness": 1}
        return own | dict.fromkeys(variation.varied_ranges(task), joints)

    @staticmethod
    def _add_actuators(spec: mujoco.MjSpec, mechanism: Mechanism) -> None:
        gains = motors.servo_gains(mechanism)
        motors.add_actuators(spec, mechanism, "servo", gains, damping=gains)

    def _controls(self, role: str) -> np.ndarray:
        return self._sim.controls(motors.actuator_names(self._mechanism.joints, role))

    def _hold_still(self, ids: np.ndarray) -> None:
        """Set the controls of robots that have just been placed."""

    def _posture(self, rows: Ids) -> Posture:
        robot = self.sensors
        return Posture(robot.joint_positions[rows], robot.joint_speeds[rows], robot.rotation[rows])

    def _steadied(
        self, speeds: np.ndarray, rows: Ids, asked_pace: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """Joint speeds within their limits, which also hold a slow arm up against a load.

        A velocity servo alone would give way to it for ever.
        """
        positions = self.sensors.joint_positions[rows]
        pace = np.abs(speeds / self._mechanism.speeds).max(axis=1, keepdims=True)
        firmness = np.maximum(1 - np.minimum(pace, asked_pace) / _CREEP, 0)
        sag = firmness * self._firmness[rows] * (self._anchor[rows] - positions)
        low, high = self._tool.speed_bounds(positions)
        speeds = clip(speeds, low, high)
        self._anchor[rows] = positions + sag + speeds * self._dt
        self._firmness[rows] = firmness
        return clip(speeds + self._hold_rate * sag, low, high)

    def _solve(self, start: Arrays) -> np.ndarray:
        position = start["gripper_position"] - self._arm.base_offset
        aim = start.get("gripper_aim", DOWN.repeat(len(position), axis=0))
        yaw = start.get("gripper_yaw", np.zeros((len(position), 1)))
        return self._mechanism.inverse_kinematics(position, aim, yaw, self._home)
