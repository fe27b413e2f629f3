import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from rlmanip.wrappers.actions import Levels, action_table, look_up
from rlmanip.wrappers.aliases import VectorStep
from rlmanip.wrappers.vector.base import BaseVectorWrapper


class DiscreteAction(BaseVectorWrapper):
    """One numbered action for each combination of levels of a Box action's entries.

    The arguments are those of `rlmanip.wrappers.DiscreteAction`.
    """

    def __init__(self, env: VectorEnv, levels: Levels = 3):
        super().__init__(env)
        self.table = action_table(env.single_action_space, levels)
        self.single_action_space = spaces.Discrete(len(self.table))
        self.action_space = batch_space(self.single_action_space, env.num_envs)

    def step(self, actions: ArrayLike) -> VectorStep:
        return self.env.step(self.action(actions))

    def action(self, action: ArrayLike) -> np.ndarray:
        return look_up(self.table, action)
