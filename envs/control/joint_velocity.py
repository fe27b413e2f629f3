"""Each joint's speed, as a share of its limit, and then the fingers."""

import numpy as np

from rlmanip.envs.control.motor_controller import MotorController
from rlmanip.envs.sim.physics import Ids
from rlmanip.envs.task import Arrays


class JointVelocityController(MotorController):
    def follow(self, command: np.ndarray, state: Arrays) -> np.ndarray:
        posture = self._tool.posture_in(state)
        twist = self._tool.expert_twist(command, posture.rotation)
        shares = self._tool.joint_speeds(twist, posture) / self._mechanism.speeds
        return np.hstack([shares, command[:, 3:4]])

    def _drive(self, action: np.ndarray, rows: Ids) -> None:
        self._servos[rows] = self._steadied(action[:, :-1] * self._mechanism.speeds, rows)
