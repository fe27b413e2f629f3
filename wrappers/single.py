"""The single-env form of each wrapper."""

from typing import Any

import gymnasium

from rlmanip.wrappers import actions, curriculum, grids, hindsight, observations, rewards, sensor
from rlmanip.wrappers.base import Rule
from rlmanip.wrappers.layers import achieved_goal, single_autoreset


class _Single(Rule, gymnasium.Wrapper):
    _wraps_vector_envs = False

    def __init__(self, env: gymnasium.Env, **arguments: Any):
        super().__init__(env, **arguments)
        self._autoreset = single_autoreset(env)

    @property
    def _next_step_resets(self) -> bool:
        return self._autoreset is not None and self._autoreset.autoreset


class _Reward(rewards.Reward, _Single):
    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if self._next_step_resets:
            return self.env.step(action)
        observation, _, terminated, truncated, info = self.env.step(action)
        reward = self.compute_reward(
            achieved_goal(observation, info), observation["desired_goal"], info
        )
        if terminated:
            self._check_ending(reward, terminated, info)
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
        observation, reward, terminated, truncated, info = super().step(action)
        # A single env's time limit is a wrapper, so the env cannot tell when an episode ends.
        self.curriculum.record_step(info["is_success"], terminated or truncated)
        return observation, reward, terminated, truncated, info


class HindsightRelabel(hindsight.Relabel, _Single):
    __doc__ = hindsight.Relabel.__doc__


class FlattenGoal(observations.Flatten, _Single, gymnasium.ObservationWrapper):
    __doc__ = observations.Flatten.__doc__


class DiscreteState(grids.State, _Single, gymnasium.ObservationWrapper):
    __doc__ = grids.State.__doc__


class TileCoding(grids.Tiles, _Single, gymnasium.ObservationWrapper):
    __doc__ = grids.Tiles.__doc__


class DiscreteAction(actions.Action, _Single, gymnasium.ActionWrapper):
    __doc__ = actions.Action.__doc__


class DelayedSensor(sensor.Delayed, _Single):
    __doc__ = sensor.Delayed.__doc__

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.sensor.seed(seed)
        return self.sensor.restart(observation), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        sense = self.sensor.restart if self._next_step_resets else self.sensor.read
        observation, reward, terminated, truncated, info = self.env.step(action)
        return sense(observation), reward, terminated, truncated, info
