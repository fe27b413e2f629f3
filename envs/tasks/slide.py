"""FetchSlide: strike a puck so that it slides to a goal beyond the arm's reach."""

from dataclasses import dataclass

import numpy as np

from rlmanip.envs.geometry import direction, length
from rlmanip.envs.robot import SHUT_FINGERS_DRIVE, Arm, Robot
from rlmanip.envs.task import Arrays, Bounds, Draws
from rlmanip.envs.tasks.push import Push, line_up, push_or_go_round

BRAKING = 0.1 * 9.81 * 0.04**2  # m per step squared, of a sliding puck
GOAL_AHEAD = 0.4  # m, from the gripper's home to the middle of the goals


@dataclass(frozen=True, kw_only=True)
class Slide(Push):
    stock_scene = "slide.xml"
    stock_lift = -0.02
    object_height = 0.42
    object_sink = 0.00005
    object_spread = 0.1
    goal_spread = 0.3

    @property
    def arm(self) -> Arm:
        return Arm(
            home=(1.013, 0.7492, 0.4155),
            base=(0.3369, 0.7441, 0),
            drive=SHUT_FINGERS_DRIVE, moves_fingers=False,
        )

    @property
    def option_bounds(self) -> dict[str, Bounds]:
        table = (0.75, 0.35, 0.415), (1.9, 1.15, 0.425)
        return super().option_bounds | {"goal": table, "object_position": table}

    def sample_start(self, draws: Draws, given: Arrays) -> Arrays:
        start = super().sample_start(draws, given)
        start["goal"][:, 0] += GOAL_AHEAD
        return start

    def stage_features(self, seen: Arrays, robot: Robot) -> Arrays:
        return super().stage_features(seen, robot) | {"coast": _coast(seen)}

    def expert(self, seen: Arrays, goal: np.ndarray) -> np.ndarray:
        """Line up, then drive the puck until friction alone would stop it at the goal."""
        velocity = (seen["object_velocity"] + seen["gripper_velocity"])[:, :2]
        way = (goal - seen["object_position"])[:, :2]
        coast = velocity * length(velocity)[:, None] / (2 * BRAKING * P[0])
        needed = way / np.sqrt(length(way)[:, None] / (2 * BRAKING) + 1e-9)
        ahead = direction(needed - P[1] * velocity)
        behind, aside = line_up(seen, ahead)
        side = ahead * (0, 1)
        push = (P[2] * needed + P[3] * (needed - velocity) + P[10] * length(needed)[:,None] * needed / 0.03) / 0.033 - P[4] * aside / 0.04 + P[5] * side
        lined_up = (behind > 0.02) & (length(aside)[:, None] < 0.01 * P[6] + P[7] * length(velocity)[:,None] + P[8] * length(seen["gripper_velocity"][:, :2] * ahead)[:,None])
        action = push_or_go_round(seen, push, lined_up, -0.1 * P[9] * ahead)
        return action * (((way - coast) * direction(way)).sum(axis=1, keepdims=True) > 0.02 * P[11])


def _coast(seen: Arrays) -> np.ndarray:
    """How much further the puck would slide if left alone."""
    velocity = (seen["object_velocity"] + seen["gripper_velocity"]) * (1, 1, 0)
    return velocity * length(velocity)[:, None] / (2 * BRAKING)


P=[0.69, 0.33, 0.56, 0.07, 0.97, -0.15, 0.96, 0.27, 0.69, 0.66, 0.13, 0.93]
