"""FetchPush: push a block to a goal on the table, with the fingers shut."""

import mujoco
import numpy as np

from rlmanip.envs.control.drive import SHUT_FINGERS_DRIVE
from rlmanip.envs.geometry import direction, length, limit_norm, saturate
from rlmanip.envs.robots.arm import Arm
from rlmanip.envs.robots.fetch.stock import fuse_fingers
from rlmanip.envs.robots.sensors import RobotSensors
from rlmanip.envs.task import STEP_LENGTH, Arrays, Features
from rlmanip.envs.tasks.push_with_motors import push_with_motors
from rlmanip.envs.tasks.tabletop import Tabletop

STAND_OFF = 0.06  # m, from the object's centre to a gripper that is about to push it


class Push(Tabletop):
    stock_scene = "push.xml"
    expert_load_share = 0.95  # or the wrist would give way, and tip the block
    stock_lift = 0.0
    stock_arm = Arm(home=(1.3628, 0.7491, 0.416), drive=SHUT_FINGERS_DRIVE, moves_fingers=False)

    def tune_fast_scene(self, spec: mujoco.MjSpec) -> None:
        super().tune_fast_scene(spec)
        if not self.has_motors:
            fuse_fingers(spec)

    def stage_features(self, state: Arrays, robot: RobotSensors) -> Arrays:
        return {"object_offset": state["object_offset"]}

    def stages(self, achieved: np.ndarray, goal: np.ndarray, features: Features) -> Arrays:
        """To reach the object is to be behind it, seen from the goal."""
        goal_delta = goal - achieved
        miss = length(features("object_offset") - 0.05 * direction(goal_delta))
        return {"reach": saturate(miss, 0.07), "move": saturate(length(goal_delta), 0.15)}

    def ready_pose(self, start: Arrays) -> Arrays:
        position = start["object_position"]
        return {"gripper_position": position - STAND_OFF * direction(start["goal"] - position)}

    def expert(self, state: Arrays, goal: np.ndarray) -> np.ndarray:
        if self.has_motors:
            can_lean = self.control_mode != "tool"
            return push_with_motors(state, goal, self.object_height, self.tolerance, can_lean)
        goal_delta = (goal - state["object_position"])[:, :2]
        distance = length(goal_delta)[:, None]
        ahead = direction(goal_delta)
        behind, aside = line_up(state["object_offset"][:, :2], ahead)
        push = np.minimum(distance + behind - 0.045, 0.025) * ahead - 1.2 * aside
        lined_up = (behind > 0.03) & (length(aside)[:, None] < 0.01 + 0.2 * behind)
        action = push_or_go_round(state, push / STEP_LENGTH, lined_up, -STAND_OFF * ahead)
        return action * (distance > 0.4 * self.tolerance)


def line_up(offset: np.ndarray, ahead: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a point `offset` from the object: how far it is behind, and its offset from the line."""
    behind = (offset * ahead).sum(axis=1, keepdims=True)
    return behind, behind * ahead - offset


def push_or_go_round(
    state: Arrays, push: np.ndarray, lined_up: np.ndarray, station: np.ndarray
) -> np.ndarray:
    """The action `push` where lined up. Elsewhere, a move to `station`, measured from the object:
    straight there if that passes clear of the object, and over it if not.
    """
    offset = state["object_offset"][:, :2]
    height = -state["object_offset"][:, 2:]
    path = offset + station
    nearest = np.clip((offset * direction(path)).sum(axis=1), 0, length(path))[:, None]
    blocked = ~lined_up & (length(nearest * direction(path) - offset)[:, None] < 0.05)
    may_move = ~blocked | (height > 0.035) | (length(offset)[:, None] > 0.085)
    across = np.where(lined_up & (height < 0.015), push, may_move * path / STEP_LENGTH)
    vertical = np.clip((0.06 * blocked - height) / 0.035, -1, 1)
    return np.hstack([limit_norm(across), vertical, np.zeros_like(vertical)])
