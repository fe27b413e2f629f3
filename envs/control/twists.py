"""From motions of the tool to speeds of the joints."""

from typing import NamedTuple

import numpy as np

from rlmanip.envs.geometry import DOWN, cross, length, limit_norm, rotate
from rlmanip.envs.robots.kinematics import least_squares
from rlmanip.envs.task import MOTOR_PERIOD, Arrays, Task

_DAMPING = 0.02  # m
_BRAKING_TIME = 0.08  # s, beyond a control step, that a joint is given to stop at its range's end
_RANGE_MARGIN = 0.005  # rad
_AIMING_RATE = 6.0  # 1/s
_POSTURE_RATE = 2.5  # 1/s, at full speed


class Posture(NamedTuple):
    """The arm's state, as the sensors or an observation give it."""

    positions: np.ndarray
    speeds: np.ndarray  # per second
    rotation: np.ndarray  # of the tool


class ToolKinematics:
    """A *twist* is the tool's `(n, 6)` velocity and angular velocity, in the world's axes."""

    def __init__(self, task: Task):
        self._arm = task.arm
        self._mechanism = task.mechanism
        self._dt = task.dt
        self._slowing = min(MOTOR_PERIOD / task.dt, 1)  # longer steps would overshoot
        self._lowest = task.mechanism.chain.low + _RANGE_MARGIN
        self._highest = task.mechanism.chain.high - _RANGE_MARGIN
        self.full_twist = np.repeat([task.arm.tool_speed, task.arm.turn_speed], 3)

    def posture_in(self, state: Arrays) -> Posture:
        along, across = np.hsplit(state["tool_orientation"], 2)
        rotation = np.stack([along, across, cross(along, across)], axis=2)
        return Posture(state["joint_positions"], state["joint_velocities"] / self._dt, rotation)

    def expert_twist(self, command: np.ndarray, rotation: np.ndarray) -> np.ndarray:
        """A command is three moves, the fingers and, if the task needs them, yaw and an aim."""
        aim = command[:, 5:] if command.shape[1] > 5 else DOWN
        return self.aimed_twist(self.expert_action(command), aim, rotation)

    def expert_action(self, command: np.ndarray) -> np.ndarray:
        """The command as an action of "tool"."""
        action = command[:, :5] * self._slowing
        action[:, 3] = command[:, 3]
        return action

    def aimed_twist(self, action: np.ndarray, aim: np.ndarray, rotation: np.ndarray) -> np.ndarray:
        """For an action of "tool". The twist also swings the fingers towards `aim`."""
        along = rotation[:, :, 0]
        rate = _AIMING_RATE * self._slowing
        spin = rate * cross(along, aim)
        if self._arm.turns_wrist:
            spin -= self._arm.turn_speed * action[:, 4:5] * along
        else:  # keep the fingers opening along the world's y
            spin += rate * rotation[:, 1:2, 2] * along
        return np.concatenate([self._arm.tool_speed * action[:, :3], spin], axis=1)

    def joint_speeds(
        self, twist: np.ndarray, posture: Posture, is_local: bool = False
    ) -> np.ndarray:
        """As near to the twist as the joints' ranges allow, and slowed as a whole to their speeds.

        A local twist is in the tool's own axes.
        """
        mechanism = self._mechanism
        halfway = posture.positions + posture.speeds * (self._dt / 2)  # so that paths stay straight
        pose, jacobian = mechanism.chain.forward(halfway)
        if is_local:
            axes = pose[:, :3, :3]
            twist = np.concatenate([rotate(axes, twist[:, :3]), rotate(axes, twist[:, 3:])], axis=1)
        low, high = self._room(posture.positions)
        drift = 0.0
        if len(mechanism.joints) > 6:  # spare joints go back to their home, while the tool moves
            pace = np.minimum(length(twist / self.full_twist), 1)[:, None]
            drift = _POSTURE_RATE * self._slowing * pace * (mechanism.home - posture.positions)
            drift[:, -1] = 0
            twist = twist - np.vecdot(jacobian, drift[:, None])
        speeds = drift + least_squares(jacobian, twist, (low - drift, high - drift), _DAMPING)
        return limit_norm(speeds / mechanism.speeds) * mechanism.speeds

    def speed_bounds(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high = self._room(positions)
        top = self._mechanism.speeds
        return np.maximum(low, -top), np.minimum(high, top)

    def _room(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The speeds at which each joint would just stop within its range."""
        seconds = self._dt + _BRAKING_TIME
        low = np.minimum(self._lowest - positions, 0)
        high = np.maximum(self._highest - positions, 0)
        return low / seconds, high / seconds
