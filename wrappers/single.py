"""The single-env form of each wrapper."""

from typing import Any

import gymnasium

from rlmanip.wrappers import curriculum, hindsight, rewards
from rlmanip.wrappers.base import GoalWrapper
from rlmanip.wrappers.flatten import flat_goal_space, flatten_goal


class _Single(GoalWrapper, gymnasium.Wrapper):
    _wraps_vector_envs = False


class _Reward(_Single):
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        reward = self.compute_reward(
            observation["achieved_goal"], observation["desired_goal"], info
        )
        return observation, float(reward), terminated, truncated, info


class SparseReward(rewards.Sparse, _Reward):
    __doc__ = rewards.Sparse.__doc__


class DenseReward(rewards.Dense, _Reward):
    __doc__ = rewards.Dense.__doc__


class StagedReward(rewards.Staged, _Reward):
    __doc__ = rewards.Staged.__doc__


class StartStateCurriculum(curriculum.StartState, _Single):
    __doc__ = curriculum.StartState.__doc__

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:  # the time limit is a wrapper, so the env cannot tell
            self.curriculum.advance(self.env.unwrapped.batch.everyone, info["is_success"])
        return observation, reward, terminated, truncated, info


class HindsightRelabel(hindsight.Relabel, _Single):
    __doc__ = hindsight.Relabel.__doc__


class FlattenGoal(_Single, gymnasium.ObservationWrapper):
    """One vector: `observation`, the desired goal, the way to it, and that way's heading."""

    def __init__(self, env: gymnasium.Env):
        super().__init__(env)
        self.observation_space = flat_goal_space(self.env.observation_space)

    def observation(self, observation: Any) -> Any:
        return flatten_goal(observation)
