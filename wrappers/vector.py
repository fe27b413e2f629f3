"""The vector form of each wrapper. All work in every autoreset mode."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from rlmanip.wrappers import curriculum, hindsight, rewards
from rlmanip.wrappers.autoreset import OutcomeReader
from rlmanip.wrappers.base import GoalWrapper
from rlmanip.wrappers.flatten import flat_goal_space, flatten_goal

__all__ = [
    "DenseReward",
    "FlattenGoal",
    "HindsightRelabel",
    "SparseReward",
    "StagedReward",
    "StartStateCurriculum",
]

Step = tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]


class _Vector(GoalWrapper, VectorWrapper):
    _wraps_vector_envs = True

    @property
    def autoreset_mode(self) -> AutoresetMode:
        """TorchRL reads this attribute, not the metadata."""
        return self.metadata["autoreset_mode"]


class _Reward(_Vector):
    def __init__(self, env: VectorEnv, **arguments: Any):
        super().__init__(env, **arguments)
        self._outcomes = OutcomeReader(env)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        mask = (options or {}).get("reset_mask")  # read first: SyncVectorEnv removes it
        result = self.env.reset(seed=seed, options=options)
        self._outcomes.reset(mask)
        return result

    def step(self, actions: Any) -> Step:
        observation, _, terminated, truncated, info = self.env.step(actions)
        reached, details, is_transition = self._outcomes.read(
            observation, terminated | truncated, info
        )
        reward = self.compute_reward(reached["achieved_goal"], reached["desired_goal"], details)
        return observation, np.where(is_transition, reward, 0.0), terminated, truncated, info


class SparseReward(rewards.Sparse, _Reward):
    __doc__ = rewards.Sparse.__doc__


class DenseReward(rewards.Dense, _Reward):
    __doc__ = rewards.Dense.__doc__


class StagedReward(rewards.Staged, _Reward):
    __doc__ = rewards.Staged.__doc__


class StartStateCurriculum(curriculum.StartState, _Vector):
    __doc__ = curriculum.StartState.__doc__


class HindsightRelabel(hindsight.Relabel, _Vector):
    __doc__ = hindsight.Relabel.__doc__


class FlattenGoal(_Vector):
    """One vector: `observation`, the desired goal, the way to it, and that way's heading."""

    def __init__(self, env: VectorEnv):
        super().__init__(env)
        self.single_observation_space = flat_goal_space(self.env.single_observation_space)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        observation, info = self.env.reset(seed=seed, options=options)
        return flatten_goal(observation), info

    def step(self, actions: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(actions)
        if "final_obs" in info:
            finals = info["final_obs"].copy()
            for index in np.flatnonzero(info["_final_obs"]):
                finals[index] = flatten_goal(finals[index])
            info = info | {"final_obs": finals}
        return flatten_goal(observation), reward, terminated, truncated, info
