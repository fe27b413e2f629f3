"""The actions of "mocap", on motors: three moves in the world's axes, the fingers, and any yaw."""

import numpy as np

from rlmanip.envs.control.motor_controller import MotorController
from rlmanip.envs.geometry import clip
from rlmanip.envs.robots.mechanism import MOST_YAW
from rlmanip.envs.sim.physics import Ids
from rlmanip.envs.task import Arrays, Task


class ToolController(MotorController):
    """The fingers keep pointing the way in which they start."""

    finger_action = 3

    def follow(self, command: np.ndarray, state: Arrays) -> np.ndarray:
        return self._tool.expert_action(command)

    @staticmethod
    def _count_actions(task: Task) -> int:
        return 5 if task.arm.turns_wrist else 4

    def _drive(self, action: np.ndarray, rows: Ids) -> None:
        if self._arm.turns_wrist:
            action = action.copy()
            action[:, 4:] = self._within_yaw_limit(action[:, 4:], rows)
        posture = self._posture(rows)
        twist = self._tool.aimed_twist(action, self._aim[rows], posture.rotation)
        # To keep its aim under a load, the arm moves too. That must not loosen its hold.
        motion = np.abs(action)
        motion[:, self.finger_action] = 0
        speeds = self._tool.joint_speeds(twist, posture)
        self._servos[rows] = self._steadied(speeds, rows, motion.max(axis=1, keepdims=True))

    def _within_yaw_limit(self, turn: np.ndarray, rows: Ids) -> np.ndarray:
        """Some wrists could turn for ever, but their yaw would wrap."""
        stride = self._arm.turn_speed * self._dt
        room = np.maximum(MOST_YAW - self.sensors.yaw[rows] * np.sign(turn), 0) / stride
        return clip(turn, -room, room)
