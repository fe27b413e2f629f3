"""FetchPickAndPlace: carry a block to a goal on the table or in the air."""

import numpy as np

from rlmanip.envs.geometry import length, saturate
from rlmanip.envs.task import STEP_LENGTH, Arrays, BatchRng, Features
from rlmanip.envs.tasks.tabletop import Tabletop

BLOCK_SIZE = 0.05  # m
HIGHEST_GOAL = 0.45  # m, above the resting block
_LIFT = 0.02  # m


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
        if self.has_motors:  # real fingers must shut first, and would lose a block that drags
            holding &= gap < BLOCK_SIZE + 0.001
            is_far = length(carry[:, :2])[:, None] > self.tolerance / 2
            is_low = state["object_position"][:, 2:] < self.object_height + _LIFT / 2
            carry = np.where(is_far & is_low, (0, 0, _LIFT), carry + is_far * (0, 0, _LIFT))
        move = np.where(holding, carry, approach)
        fingers = np.where(holding | around, -1, 1)
        return np.clip(np.hstack([move / STEP_LENGTH, fingers]), -1, 1)
