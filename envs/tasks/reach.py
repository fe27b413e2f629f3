"""FetchReach: move the gripper to a point in the air."""

import mujoco
import numpy as np

from rlmanip.envs.control.drive import SHUT_FINGERS_DRIVE
from rlmanip.envs.geometry import direction, length
from rlmanip.envs.robots.arm import Arm
from rlmanip.envs.robots.fetch.stock import StockTask, fuse_fingers
from rlmanip.envs.robots.sensors import RobotSensors
from rlmanip.envs.sim.physics import Physics
from rlmanip.envs.task import STEP_LENGTH, Arrays, BatchRng, Bounds

HOME = (1.3418, 0.7491, 0.5347)  # m


class Reach(StockTask):
    stock_arm = Arm(
        home=HOME, base_offset=(-0.0001, 0, 0), drive=SHUT_FINGERS_DRIVE, moves_fingers=False
    )
    units = {"gripper_position": "m", "finger_positions": "m"}

    def tune_fast_scene(self, spec: mujoco.MjSpec) -> None:
        if not self.has_motors:
            fuse_fingers(spec)

    @property
    def option_bounds(self) -> dict[str, Bounds]:
        return {"goal": ((1.1, 0.45, 0.38), (1.55, 1.05, 0.9))} | super().option_bounds

    def sample_start(self, rng: BatchRng, given: Arrays) -> Arrays:
        return {"goal": rng.uniform(-self.goal_spread, self.goal_spread, 3) + self.arm.home}

    def observe(self, sim: Physics, robot: RobotSensors) -> Arrays:
        return {
            "gripper_position": robot.position,
            "finger_positions": robot.fingers,
            "gripper_velocity": robot.velocity,
            "finger_velocities": robot.finger_velocity,
        }

    def achieved_goal(self, state: Arrays) -> np.ndarray:
        return state["gripper_position"]

    def ease(self, start: Arrays, amount: np.ndarray) -> Arrays:
        """Start on the way to the goal, up to 1.5 tolerances short of it."""
        goal_delta = start["goal"] - start["gripper_position"]
        distance = np.maximum(length(goal_delta) - 1.5 * self.tolerance, 0)[:, None]
        head_start = amount * (distance * direction(goal_delta))
        return start | {"gripper_position": start["gripper_position"] + head_start}

    def expert(self, state: Arrays, goal: np.ndarray) -> np.ndarray:
        target = np.maximum(goal, (-np.inf, -np.inf, self.lowest_grip))
        move = np.clip(self.expert_gain * (target - state["gripper_position"]) / STEP_LENGTH, -1, 1)
        return np.hstack([move, np.zeros((len(move), 1))])
