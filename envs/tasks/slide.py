"""FetchSlide: strike a puck so that it slides to a goal beyond the arm's reach."""

from dataclasses import dataclass

import numpy as np

from rlmanip.envs.geometry import direction, length, saturate
from rlmanip.envs.robot import SHUT_FINGERS_DRIVE, Arm, Robot
from rlmanip.envs.task import Arrays, Bounds, Draws, Features
from rlmanip.envs.tasks.push import Push, line_up, push_or_go_round

BRAKING = 0.1 * 9.81 * 0.04**2  # m per step squared, of a sliding puck
FINGERS_HALF_SIZE = np.array([0.0135, 0.0149])  # m, shut and seen from above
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

    def stages(self, achieved: np.ndarray, goal: np.ndarray, features: Features) -> Arrays:
        """The puck is judged by where it will stop. Once it is on its way, reaching is done."""
        miss = length((goal - achieved)[..., :2] - features("coast"))
        move = saturate(miss, 0.15)
        reach = super().stages(achieved, goal, features)["reach"] * move**2
        return {"reach": reach, "move": move, "finish": miss > self.tolerance}

    def expert(self, seen: Arrays, goal: np.ndarray) -> np.ndarray:
        """Line a corner of the fingers up behind the puck, and drive it until friction alone
        would stop it at the goal. A corner sends it straight on, where a face would deflect it.
        """
        velocity = (seen["object_velocity"] + seen["gripper_velocity"])[:, :2]
        way = (goal - seen["object_position"])[:, :2]
        needed = _launch_velocity(way)
        ahead = direction(needed - P[1] * velocity)
        corner = FINGERS_HALF_SIZE * np.clip(ahead / (.1*abs(P[5])+.001), -1, 1) * P[12]
        behind, aside = line_up(seen["object_offset"][:, :2] - corner, ahead)
        push = (P[2] * needed + P[3] * (needed - velocity) + P[10] * length(needed)[:,None] * needed / 0.03) / 0.033 - P[4] * aside / 0.04
        lined_up = (behind > 0.01) & (length(aside)[:, None] < 0.01 * P[6] + P[7] * length(velocity)[:,None] + P[8] * length(seen["gripper_velocity"][:, :2] * ahead)[:,None])
        action = push_or_go_round(seen, push, lined_up, -0.1 * P[9] * ahead - corner)
        return action * (((way - _coast(seen)*P[0]) * direction(way)).sum(axis=1, keepdims=True) > 0.02 * P[11])


def _coast(seen: Arrays) -> np.ndarray:
    """How much further the puck would slide if left alone.

    MuJoCo's friction pyramid brakes the faster of x and y first, then both at half the rate.
    """
    x, y = (seen["object_velocity"] + seen["gripper_velocity"])[:, :2].T
    major, minor = (x * x + y * y) / (2 * BRAKING), np.abs(x * y) / BRAKING
    along_x = np.abs(x) > np.abs(y)
    way = np.where(along_x, (major, minor), (minor, major))
    return np.copysign(way, (x, y)).T


def _launch_velocity(way: np.ndarray) -> np.ndarray:
    """The inverse of `_coast`."""
    size = np.abs(way)
    total, lead = size.sum(axis=1, keepdims=True), size - size[:, ::-1]
    return np.sign(way) * np.sqrt(BRAKING / 2) * (np.sqrt(total) + np.sign(lead) * np.sqrt(np.abs(lead)))


P=[1, 0.33, 0.8, 0.0, 0.97, 0.5, 0.5, 0.27, 0.5, 0.5, 0.1, 0.9, 1]
