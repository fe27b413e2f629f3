import gymnasium
import numpy as np

from rlmanip.wrappers.aliases import GoalObservation
from rlmanip.wrappers.base import BaseWrapper
from rlmanip.wrappers.layers import check_goal_env
from rlmanip.wrappers.observations import flat_goal_space, flatten_goal


class FlattenGoal(BaseWrapper, gymnasium.ObservationWrapper):
    """One vector: `observation`, the desired goal, the goal delta, and its heading."""

    def __init__(self, env: gymnasium.Env):
        super().__init__(env)
        check_goal_env(env, "FlattenGoal", may_be_hidden=True)
        self.observation_space = flat_goal_space(env.observation_space)

    def observation(self, observation: GoalObservation) -> np.ndarray:
        return flatten_goal(observation)
