import numpy as np
from gymnasium.vector import VectorEnv

from rlmanip.wrappers.aliases import Infos
from rlmanip.wrappers.staged_reward import WeightedStages
from rlmanip.wrappers.vector.base import VectorGoalRewardWrapper


class StagedReward(VectorGoalRewardWrapper):
    """Minus the weighted share of the task's stages that is still undone: between -1 and 0.

    The arguments are those of `rlmanip.wrappers.StagedReward`.
    """

    reward_bounds = (-1.0, 0.0)

    def __init__(
        self,
        env: VectorEnv,
        reach: float = 2.0,
        grasp: float = 0.5,
        move: float = 2.0,
        finish: float = 1.0,
        **own_stages: float,
    ):
        weights = dict(reach=reach, grasp=grasp, move=move, finish=finish, **own_stages)
        super().__init__(env)
        self._stages = WeightedStages(env, weights)

    def compute_reward(
        self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Infos = None
    ) -> np.ndarray:
        return self._stages.reward(achieved_goal, desired_goal, info)
