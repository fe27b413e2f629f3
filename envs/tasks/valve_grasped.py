"""FetchValveGrasped: turn a valve whose handle is already held."""

import numpy as np

from rlmanip.envs.task import Arrays, BatchRng, Bounds
from rlmanip.envs.tasks.valve import Valve


class ValveGrasped(Valve):
    @property
    def option_bounds(self) -> dict[str, Bounds]:
        bounds = super().option_bounds
        del bounds["gripper_position"]
        return bounds

    def sample_start(self, rng: BatchRng, given: Arrays) -> Arrays:
        start = super().sample_start(rng, given) | given
        return start | self.ready_pose(start)

    def ease(self, start: Arrays, amount: np.ndarray) -> Arrays:
        """Start with part of the turn done, up to 1.5 tolerances short of the goal."""
        to_turn = start["goal"] - start["valve_angle"]
        turned = amount * np.sign(to_turn) * np.maximum(np.abs(to_turn) - 1.5 * self.tolerance, 0)
        return start | {key: start[key] + turned for key in ("valve_angle", "gripper_yaw")}
