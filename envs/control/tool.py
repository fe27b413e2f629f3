"""The actions of "mocap", on motors: three moves in the world's axes, the fingers, and any yaw."""

import numpy as np

from rlmanip.envs.control.motor_controller import MotorController
from rlmanip.envs.control.twists import Posture
from rlmanip.envs.robots.mechanism import MOST_YAW
from rlmanip.envs.sim.physics import Ids
from rlmanip.envs.task import Arrays


class ToolController(MotorController):
    """The fingers keep pointing the way in which they start."""

    finger_action = 3

    def follow(self, command: np.ndarray, state: Arrays) -> np.ndarray:
        return self._tool.expert_action(command)

    def _count_actions(self) -> int:
        return 5 if self._arm.turns_wrist else 4

    def _drive(self, action: np.ndarray, rows: Ids) -> None:
        sensors = self.sensors
        if self._arm.turns_wrist:  # some wrists could turn for ever, but their yaw would wrap
            yaw = sensors.yaw[rows]
            stride = self._arm.turn_speed * self._dt
            room = np.maximum(MOST_YAW - yaw * np.sign(action[:, 4:]), 0) / stride
            action = np.hstack([action[:, :4], np.clip(action[:, 4:], -room, room)])
        rotation = sensors.rotation[rows]
        twist = self._tool.aimed_twist(action, self._aim[rows], rotation)
        posture = Posture(sensors.joint_positions[rows], sensors.joint_speeds[rows], rotation)
        self._servos[rows] = self._steadied(self._tool.joint_speeds(twist, posture), rows)
