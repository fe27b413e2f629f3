"""A target for each joint's position servo, from where the joint is, and then the fingers.

A full action is as far as the joint could go in a step at its top speed. A servo slows down as it
nears its target, so it goes less far, and much less in short steps.
"""

import mujoco
import numpy as np

from rlmanip.envs.control import motors
from rlmanip.envs.control.joint_velocity import JointVelocityController
from rlmanip.envs.robots.mechanism import Mechanism
from rlmanip.envs.sim.physics import Ids

_RATE = 20.0  # 1/s, at which a servo closes the gap to its target


class JointPositionController(JointVelocityController):
    @staticmethod
    def _add_actuators(spec: mujoco.MjSpec, mechanism: Mechanism) -> None:
        """A spring pulls at most as hard as a damper brakes at the top speed."""
        damping = motors.servo_gains(mechanism)
        stiffness = _RATE * damping
        pull = damping * mechanism.speeds
        motors.add_actuators(spec, mechanism, "servo", stiffness, stiffness, low=-pull, high=pull)
        motors.add_actuators(spec, mechanism, "damper", gain=0.0, damping=damping)

    def _hold_still(self, ids: np.ndarray) -> None:
        self._servos[ids] = self.sensors.joint_positions[ids]

    def _drive(self, action: np.ndarray, rows: Ids) -> None:
        speeds = self._steadied(action[:, :-1] * self._mechanism.speeds, rows)
        self._servos[rows] = self.sensors.joint_positions[rows] + speeds * self._dt
