"""FetchReach: move the gripper to a point in the air."""

from dataclasses import dataclass
from functools import cached_property

import mujoco
import numpy as np

from rlmanip.envs.geometry import direction, length
from rlmanip.envs.robot import SHUT_FINGERS_DRIVE, Arm, Robot
from rlmanip.envs.sim.contacts import fuse_fingers
from rlmanip.envs.sim.physics import Physics
from rlmanip.envs.task import Arrays, Bounds, Draws, Task
from rlmanip.envs.tasks.tabletop import add_goal_ball
from rlmanip.envs.validation import check_number


@dataclass(frozen=True, kw_only=True)
class Reach(Task):
    goal_spread: float = 0.15  # m, each way from the gripper's home

    adjustable = ("tolerance", "goal_spread")
    stock_lift = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("goal_spread", self.goal_spread, 0, 1)

    @cached_property
    def arm(self) -> Arm:
        arm = Arm(
            home=(1.3418, 0.7491, 0.5347),
            base=(0.6918, 0.7441, 0),
            drive=SHUT_FINGERS_DRIVE,
            moves_fingers=False,
        )
        return self._as_strong_as_stock(arm)

    def build_scene(self, spec: mujoco.MjSpec) -> None:
        add_goal_ball(spec)

    def tune_fast_scene(self, spec: mujoco.MjSpec) -> None:
        fuse_fingers(spec)

    @property
    def option_bounds(self) -> dict[str, Bounds]:
        return {
            "goal": ((1.1, 0.45, 0.38), (1.55, 1.05, 0.9)),
            "gripper_position": self.arm.start_bounds,
        }

    def sample_start(self, draws: Draws, given: Arrays) -> Arrays:
        return {"goal": draws.uniform(-self.goal_spread, self.goal_spread, 3) + self.arm.home}

    def observe(self, sim: Physics, robot: Robot) -> Arrays:
        return {
            "gripper_position": robot.position,
            "finger_positions": robot.fingers,
            "gripper_velocity": robot.velocity,
            "finger_velocities": robot.finger_velocity,
        }

    def achieved_goal(self, seen: Arrays) -> np.ndarray:
        return seen["gripper_position"]

    def ease(self, start: Arrays, amount: np.ndarray) -> Arrays:
        """Start on the way to the goal, up to 1.5 tolerances short of it."""
        way = start["goal"] - start["gripper_position"]
        saved = np.maximum(length(way) - 1.5 * self.tolerance, 0)[:, None] * direction(way)
        return start | {"gripper_position": start["gripper_position"] + amount * saved}

    def expert(self, seen: Arrays, goal: np.ndarray) -> np.ndarray:
        move = np.clip((goal - seen["gripper_position"]) / 0.04, -1, 1)
        return np.hstack([move, np.zeros((len(move), 1))])
