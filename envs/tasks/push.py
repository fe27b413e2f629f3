"""FetchPush: push a block to a goal on the table, with the fingers shut."""

from dataclasses import dataclass
from functools import cached_property

import mujoco
import numpy as np

from rlmanip.envs.geometry import direction, length, limit_norm, saturate
from rlmanip.envs.robot import SHUT_FINGERS_DRIVE, Arm, Robot
from rlmanip.envs.sim.contacts import fuse_fingers
from rlmanip.envs.task import Arrays, Bounds, Features
from rlmanip.envs.tasks.tabletop import Tabletop

STAND_OFF = 0.06  # m, from the object's centre to a gripper that is about to push it


@dataclass(frozen=True, kw_only=True)
class Push(Tabletop):
    stock_scene = "push.xml"
    stock_lift = 0.0

    @cached_property
    def arm(self) -> Arm:
        arm = Arm(home=(1.3628, 0.7491, 0.416), drive=SHUT_FINGERS_DRIVE, moves_fingers=False)
        return self._as_strong_as_stock(arm)

    def tune_fast_scene(self, spec: mujoco.MjSpec) -> None:
        super().tune_fast_scene(spec)
        fuse_fingers(spec)

    @property
    def option_bounds(self) -> dict[str, Bounds]:
        box = (1.1, 0.45, 0.42), (1.52, 1.05, 0.43)
        return {"goal": box, "object_position": box, "gripper_position": self.arm.start_bounds}

    def stage_features(self, seen: Arrays, robot: Robot) -> Arrays:
        return {"object_offset": seen["object_offset"]}

    def stages(self, achieved: np.ndarray, goal: np.ndarray, features: Features) -> Arrays:
        """To reach the object is to be behind it, seen from the goal."""
        way = goal - achieved
        behind = features("object_offset") - 0.05 * direction(way)
        return {"reach": saturate(length(behind), 0.07), "move": saturate(length(way), 0.15)}

    def ready_pose(self, start: Arrays) -> Arrays:
        position = start["object_position"]
        return {"gripper_position": position - STAND_OFF * direction(start["goal"] - position)}

    def expert(self, seen: Arrays, goal: np.ndarray) -> np.ndarray:
        way = (goal - seen["object_position"])[:, :2]
        distance, ahead = length(way)[:, None], direction(way)
        behind, aside = line_up(seen["object_offset"][:, :2], ahead)
        push = np.minimum(distance + behind - 0.045, 0.025) * ahead - 1.2 * aside
        lined_up = (behind > 0.03) & (length(aside)[:, None] < 0.01 + 0.2 * behind)
        action = push_or_go_round(seen, push / 0.04, lined_up, -STAND_OFF * ahead)
        return action * (distance > 0.4 * self.tolerance)


def line_up(offset: np.ndarray, ahead: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a point `offset` from the object: how far it is behind, and its offset from the line."""
    behind = (offset * ahead).sum(axis=1, keepdims=True)
    return behind, behind * ahead - offset


def push_or_go_round(
    seen: Arrays, push: np.ndarray, lined_up: np.ndarray, station: np.ndarray
) -> np.ndarray:
    """The action `push` where lined up. Elsewhere, a move to `station`, measured from the object:
    straight there if that passes clear of the object, and over it if not.
    """
    offset, height = seen["object_offset"][:, :2], -seen["object_offset"][:, 2:]
    way = offset + station
    nearest = np.clip((offset * direction(way)).sum(axis=1), 0, length(way))[:, None]
    blocked = ~lined_up & (length(nearest * direction(way) - offset)[:, None] < 0.05)
    may_move = ~blocked | (height > 0.035) | (length(offset)[:, None] > 0.085)
    across = np.where(lined_up & (height < 0.015), push, may_move * way / 0.04)
    vertical = np.clip((0.06 * blocked - height) / 0.035, -1, 1)
    return np.hstack([limit_norm(across), vertical, np.zeros_like(vertical)])
