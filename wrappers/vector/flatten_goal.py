import numpy as np
from gymnasium.core import ActType
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from rlmanip.wrappers.aliases import GoalObservation, Options, Reset, VectorStep
from rlmanip.wrappers.layers import check_goal_env
from rlmanip.wrappers.observations import flat_goal_space, flatten_goal
from rlmanip.wrappers.vector.base import BaseVectorWrapper, map_observations


class FlattenGoal(BaseVectorWrapper):
    """One vector: `observation`, the desired goal, the goal delta, and its heading."""

    def __init__(self, env: VectorEnv):
        super().__init__(env)
        check_goal_env(env, "FlattenGoal", may_be_hidden=True)
        self.single_observation_space = flat_goal_space(env.single_observation_space)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        observation, info = self.env.reset(seed=seed, options=options)
        return self.observation(observation), info

    def step(self, actions: ActType) -> VectorStep:
        return map_observations(self.observation, self.env.step(actions))

    def observation(self, observation: GoalObservation) -> np.ndarray:
        return flatten_goal(observation)
