"""FetchSlide: strike a puck so that it slides to a goal beyond the arm's reach."""

from dataclasses import dataclass

import numpy as np

from rlmanip.envs.robot import Arm
from rlmanip.envs.task import Arrays, Bounds, Draws
from rlmanip.envs.tasks.push import Push

GOAL_AHEAD = 0.4  # m, from the gripper's home to the middle of the goals


@dataclass(frozen=True, kw_only=True)
class Slide(Push):
    stock_scene = "slide.xml"
    stock_lift = -0.02
    object_height = 0.42
    object_spread = 0.1
    goal_spread = 0.3

    @property
    def arm(self) -> Arm:
        return Arm(
            home=(1.013, 0.7492, 0.4155),
            base=(0.3369, 0.7441, 0),
            moves_fingers=False,
        )

    @property
    def option_bounds(self) -> dict[str, Bounds]:
        table = (0.75, 0.35, 0.415), (1.9, 1.15, 0.425)
        return super().option_bounds | {"goal": table, "object_position": table}

    def sample_start(self, draws: Draws, given: Arrays) -> Arrays:
        start = super().sample_start(draws, given)
        start["goal"][:, 0] += GOAL_AHEAD
        return start
