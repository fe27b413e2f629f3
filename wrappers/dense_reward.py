import gymnasium
import numpy as np

from rlmanip.envs.goals import DENSE_BOUNDS, dense_reward, goal_distance
from rlmanip.wrappers.aliases import Infos
from rlmanip.wrappers.base import GoalRewardWrapper


class DenseReward(GoalRewardWrapper):
    """Minus the Euclidean distance to the goal, on any goal env."""

    reward_bounds = DENSE_BOUNDS

    def __init__(self, env: gymnasium.Env):
        super().__init__(env)

    def compute_reward(
        self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Infos = None
    ) -> np.ndarray:
        return dense_reward(goal_distance(achieved_goal, desired_goal))
