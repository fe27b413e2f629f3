"""FetchPickAndPlace: carry a block to a goal on the table or in the air."""

import numpy as np

from rlmanip.envs.geometry import length, saturate
from rlmanip.envs.task import STEP_LENGTH, Arrays, BatchRng, Features
from rlmanip.envs.tasks.tabletop import Tabletop

BLOCK_SIZE = 0.05  # m
HIGHEST_GOAL = 0.45  # m, above the resting block
_LIFT = 0.04  # m, at which a real arm carries the block over the table
_LIFTED = 0.015  # m, from where it goes across at full speed
_SHUT = BLOCK_SIZE + 0.001  # m, between real fingers that hold the block


class PickAndPlace(Tabletop):
    stock_scene = "pick_and_place.xml"
    option_box = (1.1, 0.45, 0.42), (1.52, 1.05, 0.9)

    def sample_start(self, rng: BatchRng, given: Arrays) -> Arrays:
        start = super().sample_start(rng, given)
        start["goal"][:, 2:] += (rng.uniform() < 0.5) * rng.uniform(0, HIGHEST_GOAL)
        return start

    def stages(self, achieved: np.ndarray, goal: np.ndarray, features: Features) -> Arrays:
        move = saturate(length(goal - achieved), 0.12)
        return super().stages(achieved, goal, features) | {"move": move}

    def ready_pose(self, start: Arrays) -> Arrays:
        opening = np.full_like(start["gripper_opening"], BLOCK_SIZE / 2 - 0.001)
        return {"gripper_position": start["object_position"], "gripper_opening": opening}

    def expert(self, state: Arrays, goal: np.ndarray) -> np.ndarray:
        offset = state["object_offset"]
        gap = state["finger_positions"].sum(axis=1, keepdims=True)
        holding = (length(offset)[:, None] < 0.03) & (np.abs(gap - BLOCK_SIZE) < 0.01)
        lined_up = (length(offset[:, :2])[:, None] < 0.015) & (gap > BLOCK_SIZE)
        around = lined_up & (offset[:, 2:] > -0.012)
        approach = offset + np.where(lined_up, 0, (0, 0, 0.06))
        carry = goal - state["object_position"]
        if self.has_motors:
            holding &= gap < _SHUT
            carry = self._clear_of_table(carry, state["object_position"][:, 2:])
        move = self.expert_gain * np.where(holding, carry, approach)
        fingers = np.where(holding | around, -1, 1)
        return np.clip(np.hstack([move / STEP_LENGTH, fingers]), -1, 1)

    def _clear_of_table(self, carry: np.ndarray, z: np.ndarray) -> np.ndarray:
        """A move that lifts first and sets down last. Real fingers lose a block that drags."""
        across, rise = np.hsplit(carry, [2])
        height = z - self.object_height
        to_go = np.maximum(length(across)[:, None] - self.tolerance / 3, 0)
        clearance = np.minimum(2 * to_go, _LIFT)
        pace = np.clip(height / _LIFTED, 0, 1)
        return np.hstack([pace * across, np.maximum(rise, clearance - height)])
