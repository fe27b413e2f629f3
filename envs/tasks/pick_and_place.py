"""FetchPickAndPlace: carry a block to a goal on the table or in the air."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlmanip.envs.geometry import length, saturate
from rlmanip.envs.robot import Arm
from rlmanip.envs.task import Arrays, Bounds, Draws, Features
from rlmanip.envs.tasks.tabletop import Tabletop

BLOCK_SIZE = 0.05  # m
HIGHEST_GOAL = 0.45  # m, above the resting block


@dataclass(frozen=True, kw_only=True)
class PickAndPlace(Tabletop):
    stock_scene = "pick_and_place.xml"
    stock_lift = 0.2

    @cached_property
    def arm(self) -> Arm:
        return self._as_strong_as_stock(Arm())

    @property
    def option_bounds(self) -> dict[str, Bounds]:
        box = (1.1, 0.45, 0.42), (1.52, 1.05, 0.9)
        return {"goal": box, "object_position": box, "gripper_position": self.arm.start_bounds}

    def sample_start(self, draws: Draws, given: Arrays) -> Arrays:
        start = super().sample_start(draws, given)
        start["goal"][:, 2:] += (draws.uniform() < 0.5) * draws.uniform(0, HIGHEST_GOAL)
        return start

    def stages(self, achieved: np.ndarray, goal: np.ndarray, features: Features) -> Arrays:
        move = saturate(length(goal - achieved), 0.12)
        return super().stages(achieved, goal, features) | {"move": move}

    def ready_pose(self, start: Arrays) -> Arrays:
        return {
            "gripper_position": start["object_position"],
            "gripper_opening": np.full_like(start["gripper_opening"], BLOCK_SIZE / 2 - 0.001),
        }

    def expert(self, seen: Arrays, goal: np.ndarray) -> np.ndarray:
        offset = seen["object_offset"]
        gap = seen["finger_positions"].sum(axis=1, keepdims=True)
        holding = (length(offset)[:, None] < 0.03) & (np.abs(gap - BLOCK_SIZE) < 0.01)
        lined_up = (length(offset[:, :2])[:, None] < 0.015) & (gap > BLOCK_SIZE)
        around = lined_up & (offset[:, 2:] > -0.012)
        approach = offset + np.where(lined_up, 0, (0, 0, 0.06))
        move = np.where(holding, goal - seen["object_position"], approach)
        return np.clip(np.hstack([move / 0.04, np.where(holding | around, -1, 1)]), -1, 1)
