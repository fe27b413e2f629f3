"""Six-axis control: three moves and three turns in the tool's own axes, and the fingers."""

import numpy as np

from rlmanip.envs.control.motor_controller import MotorController
from rlmanip.envs.geometry import limit_norm, rotate
from rlmanip.envs.sim.physics import Ids
from rlmanip.envs.task import Arrays, Task


class PoseController(MotorController):
    def follow(self, command: np.ndarray, state: Arrays) -> np.ndarray:
        rotation = self._tool.posture_in(state).rotation
        move, spin = np.hsplit(self._tool.expert_twist(command, rotation), 2)
        local = np.hstack([rotate(rotation.mT, move), rotate(rotation.mT, spin)])
        return np.hstack([limit_norm(local / self._tool.full_twist), command[:, 3:4]])

    @staticmethod
    def _count_actions(task: Task) -> int:
        return 7

    def _drive(self, action: np.ndarray, rows: Ids) -> None:
        twist = action[:, :6] * self._tool.full_twist
        speeds = self._tool.joint_speeds(twist, self._posture(rows), is_local=True)
        self._servos[rows] = self._steadied(speeds, rows)
