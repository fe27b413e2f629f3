import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from rlmanip.wrappers.actions import Levels, action_table, as_level_list, look_up
from rlmanip.wrappers.base import BaseWrapper


class DiscreteAction(BaseWrapper, gymnasium.ActionWrapper):
    """One numbered action for each combination of levels of a Box action's entries.

    Args:
        levels: how many evenly spaced levels each entry gets, where 1 is the middle of its range.
            A list has one item per entry: such a count, or a list of the levels themselves.

    Attributes:
        table: the continuous action of each number.
    """

    def __init__(self, env: gymnasium.Env, levels: Levels = 3):
        levels = as_level_list(levels)
        super().__init__(env, levels=levels)
        self.table = action_table(env.action_space, levels)
        self.action_space = spaces.Discrete(len(self.table))

    def action(self, action: ArrayLike) -> np.ndarray:
        return look_up(self.table, action)
