import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike

from rlmanip.envs.goals import SPARSE_BOUNDS, goal_distance, sparse_reward
from rlmanip.wrappers.aliases import Info, Infos
from rlmanip.wrappers.sparse_reward import Tolerance
from rlmanip.wrappers.vector.base import VectorGoalRewardWrapper


class SparseReward(VectorGoalRewardWrapper):
    """0 within `tolerance` of the goal and -1 elsewhere, on any goal env.

    The arguments are those of `rlmanip.wrappers.SparseReward`.
    """

    reward_bounds = SPARSE_BOUNDS

    def __init__(self, env: VectorEnv, tolerance: float | None = None):
        super().__init__(env)
        self._tolerance = Tolerance(env, tolerance)

    def compute_reward(
        self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Infos = None
    ) -> np.ndarray:
        return sparse_reward(goal_distance(achieved_goal, desired_goal) <= self._tolerance.get())

    def _check_termination(self, reward: np.ndarray, terminated: ArrayLike, info: Info) -> None:
        self._tolerance.check_termination(reward, terminated, info)
