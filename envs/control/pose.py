"""Six-axis control: three moves and three turns in the tool's own axes, and the fingers."""

import numpy as np

from rlmanip.envs.control.motor_controller import MotorController
from rlmanip.envs.control.twists import Posture
from rlmanip.envs.geometry import limit_norm, rotate
from rlmanip.envs.sim.physics import Ids
from rlmanip.envs.task import Arrays


class PoseController(MotorController):
    def follow(self, command: np.ndarray, state: Arrays) -> np.ndarray:
        rotation = self._tool.posture_in(state).rotation
        move, spin = np.hsplit(self._tool.expert_twist(command, rotation), 2)
        local = np.hstack([rotate(rotation.mT, move), rotate(rotation.mT, spin)])
        return np.hstack([limit_norm(local / self._tool.full_twist), command[:, 3:4]])

    def _count_actions(self) -> int:
        return 7

    def _drive(self, action: np.ndarray, rows: Ids) -> None:
        sensors = self.sensors
        posture = Posture(
            sensors.joint_positions[rows], sensors.joint_speeds[rows], sensors.rotation[rows]
        )
        twist = action[:, :6] * self._tool.full_twist
        speeds = self._tool.joint_speeds(twist, posture, is_local=True)
        self._servos[rows] = self._steadied(speeds, rows)
