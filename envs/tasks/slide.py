"""FetchSlide: strike a puck so that it slides to a goal beyond the arm's reach."""

from dataclasses import dataclass
from functools import cached_property

import mujoco
import numpy as np

from rlmanip.envs.geometry import direction, length, saturate
from rlmanip.envs.robot import FINGERS, Arm, Drive, Robot
from rlmanip.envs.task import Arrays, Bounds, Draws, Features
from rlmanip.envs.tasks.push import Push, line_up, push_or_go_round
from rlmanip.envs.tasks.tabletop import OBJECT

BRAKING = 0.1 * 9.81 * 0.04**2  # m per step squared, of a sliding puck
FINGERS_HALF_SIZE = np.array([0.0135, 0.0149])  # m, shut and seen from above
GOAL_AHEAD = 0.4  # m, from the gripper's home to the middle of the goals

# A strike is over in milliseconds. With fewer substeps, policies learn strikes that miss in stock.
DRIVE = Drive(substeps=10, time_constant=0.02, gain=0.0486, lead=0.0018)


@dataclass(frozen=True, kw_only=True)
class Slide(Push):
    object_spread: float = 0.1
    goal_spread: float = 0.3

    stock_scene = "slide.xml"
    stock_lift = -0.02
    object_height = 0.42

    @cached_property
    def arm(self) -> Arm:
        arm = Arm(
            home=(1.013, 0.7492, 0.4155),
            base=(0.3369, 0.7441, 0),
            drive=DRIVE,
            moves_fingers=False,
        )
        return self._as_strong_as_stock(arm)

    def tune_fast_scene(self, spec: mujoco.MjSpec) -> None:
        """Fitted so that a strike gives the puck the speed that it does in stock.

        The fingers keep their joints: dragged over the table they give way, and policies use that.
        """
        if not self.has_built_in_scene:
            return
        for finger in FINGERS:
            strike = spec.pair(f"{finger} on {OBJECT}")
            strike.solimp[:3], strike.solref = (0.85, 0.98, 0.0056), (0.016, 1)
            grazing = spec.pair(f"{finger} on table")
            grazing.solimp[:3], grazing.solref = (0.9, 0.995, 0.0055), (0.015, 1)
        resting = spec.pair(f"table on {OBJECT}")
        resting.solimp[:3], resting.solref = (0.9, 0.999, 0.002), (0.012, 1)

    @property
    def option_bounds(self) -> dict[str, Bounds]:
        box = (0.8, 0.35, 0.415), (1.8, 1.15, 0.425)
        return super().option_bounds | {"goal": box, "object_position": box}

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
        reach = super().stages(achieved, goal, features)["reach"] * move**2 / 2
        return {"reach": reach, "move": move, "finish": miss > self.tolerance}

    def expert(self, seen: Arrays, goal: np.ndarray) -> np.ndarray:
        """Line a corner of the fingers up behind the puck, and drive it until friction alone
        would stop it at the goal. A corner sends it straight on, where a face would deflect it.
        """
        velocity, way = _velocity(seen), (goal - seen["object_position"])[:, :2]
        needed = _launch_velocity(way)
        ahead = direction(needed - 0.28 * velocity)
        corner = FINGERS_HALF_SIZE * np.clip(ahead / 0.034, -1, 1)
        half_a_step_on = seen["object_offset"] + 0.47 * seen["object_velocity"]
        behind, aside = line_up(half_a_step_on[:, :2] - corner, ahead)
        slack = 0.01 + 0.3 * length(velocity) - 0.17 * length(seen["gripper_velocity"][:, :2])
        lined_up = (behind > 0.008) & (length(aside) < slack)[:, None]
        # The puck bounces off, so the gripper can go slower than it. Gains are from a search.
        push = (19.7 + 111 * length(needed)[:, None]) * needed - 1.8 * velocity - 23 * aside
        action = push_or_go_round(seen, push, lined_up, -0.1 * ahead - corner)
        return action * (length(way - _coast(seen))[:, None] > 0.6 * self.tolerance)


def _velocity(seen: Arrays) -> np.ndarray:
    return (seen["object_velocity"] + seen["gripper_velocity"])[:, :2]


def _coast(seen: Arrays) -> np.ndarray:
    """How much further the puck would slide if left alone.

    MuJoCo's friction pyramid brakes the faster of x and y first, then both at half the rate.
    """
    x, y = _velocity(seen).T
    major, minor = (x * x + y * y) / (2 * BRAKING), np.abs(x * y) / BRAKING
    along_x = np.abs(x) > np.abs(y)
    way = np.where(along_x, (major, minor), (minor, major))
    return np.copysign(way, (x, y)).T


def _launch_velocity(way: np.ndarray) -> np.ndarray:
    """The inverse of `_coast`."""
    size = np.abs(way)
    total, lead = size.sum(axis=1, keepdims=True), size - size[:, ::-1]
    speed = np.sqrt(total) + np.sign(lead) * np.sqrt(np.abs(lead))
    return np.sign(way) * np.sqrt(BRAKING / 2) * speed
