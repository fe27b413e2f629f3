"""FetchPush: push a block to a goal on the table, with the fingers shut."""

from dataclasses import dataclass

import numpy as np

from rlmanip.envs.geometry import direction, length, limit_norm
from rlmanip.envs.robot import Arm
from rlmanip.envs.task import Arrays, Bounds
from rlmanip.envs.tasks.tabletop import Tabletop

STAND_OFF = 0.06  # m, from the object's centre to a gripper that is about to push it


@dataclass(frozen=True, kw_only=True)
class Push(Tabletop):
    stock_scene = "push.xml"
    stock_lift = 0.0

    @property
    def arm(self) -> Arm:
        return Arm(home=(1.3628, 0.7491, 0.416), moves_fingers=False)

    @property
    def option_bounds(self) -> dict[str, Bounds]:
        box = (1.1, 0.45, 0.42), (1.52, 1.05, 0.43)
        return {"goal": box, "object_position": box, "gripper_position": self.arm.start_bounds}

    def ready_pose(self, start: Arrays) -> Arrays:
        position = start["object_position"]
        return {"gripper_position": position - STAND_OFF * direction(start["goal"] - position)}

    def expert(self, seen: Arrays, goal: np.ndarray) -> np.ndarray:
        return np.zeros((len(goal), 4))
