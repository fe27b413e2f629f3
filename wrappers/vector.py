"""The vector form of each wrapper. All work in every autoreset mode."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from rlmanip.wrappers import actions, curriculum, grids, hindsight, observations, rewards, sensor
from rlmanip.wrappers.autoreset import OutcomeReader
from rlmanip.wrappers.base import Rule
from rlmanip.wrappers.layers import achieved_goal

__all__ = [
    "DelayedSensor",
    "DenseReward",
    "DiscreteAction",
    "DiscreteState",
    "FlattenGoal",
    "HindsightRelabel",
    "SparseReward",
    "StagedReward",
    "StartStateCurriculum",
    "TileCoding",
]

Step = tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]


class _Vector(Rule, VectorWrapper):
    _wraps_vector_envs = True

    @property
    def autoreset_mode(self) -> AutoresetMode:
        """TorchRL reads this attribute, not the metadata."""
        return self.metadata["autoreset_mode"]


class _Following(_Vector):
    """Knows what each action led to, whatever was reset."""

    def __init__(self, env: VectorEnv, **arguments: Any):
        super().__init__(env, **arguments)
        self._outcomes = OutcomeReader(env)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        mask = (options or {}).get("reset_mask")  # read first: SyncVectorEnv removes it
        result = self.env.reset(seed=seed, options=options)
        self._outcomes.reset(mask)
        return result

    def get_wrapper_state(self) -> Any:
        return self._outcomes.about_to_reset

    def set_wrapper_state(self, state: Any) -> None:
        self._outcomes.about_to_reset = state


class _Reward(rewards.Reward, _Following):
    def step(self, actions: Any) -> Step:
        observation, _, terminated, truncated, info = self.env.step(actions)
        reached, details, is_transition = self._outcomes.read(
            observation, terminated | truncated, info
        )
        reward = self.compute_reward(
            achieved_goal(reached, details), reached["desired_goal"], details
        )
        if np.count_nonzero(terminated):
            self._check_ending(reward, terminated, details)
        return observation, np.where(is_transition, reward, 0.0), terminated, truncated, info


class _Observation(_Vector):
    """Unlike Gymnasium's observation wrappers, this works with same-step autoreset."""

    observation: Callable[[Any], Any]

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self.observation(observation), info

    def step(self, actions: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(actions)
        if "final_obs" in info:
            info = _with_final_observations(info, lambda i: self.observation(info["final_obs"][i]))
        return self.observation(observation), reward, terminated, truncated, info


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


class FlattenGoal(observations.Flatten, _Observation):
    __doc__ = observations.Flatten.__doc__


class DiscreteState(grids.State, _Observation):
    __doc__ = grids.State.__doc__


class TileCoding(grids.Tiles, _Observation):
    __doc__ = grids.Tiles.__doc__


class DiscreteAction(actions.Action, _Vector):
    __doc__ = actions.Action.__doc__

    def step(self, actions: Any) -> Step:
        return self.env.step(self.action(actions))


class DelayedSensor(sensor.Delayed, _Following):
    __doc__ = sensor.Delayed.__doc__

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        mask = (options or {}).get("reset_mask", True)
        observation, info = super().reset(seed=seed, options=options)
        self.sensor.seed(seed, mask)
        return self.sensor.restart(observation, mask), info

    def step(self, actions: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(actions)
        reached, _, acted = self._outcomes.read(observation, terminated | truncated, info)
        reading = self.sensor.read(reached, acted)
        restarted = info.get("_final_obs", ~acted)
        if "final_obs" in info:
            finals = list(iterate(self.observation_space, reading))
            info = _with_final_observations(info, finals.__getitem__)
        if restarted.any():
            reading = self.sensor.restart(observation, restarted)
        return reading, reward, terminated, truncated, info

    def get_wrapper_state(self) -> Any:
        return self.sensor.get_state(), self._outcomes.about_to_reset

    def set_wrapper_state(self, state: Any) -> None:
        self.sensor.set_state(state[0])
        self._outcomes.about_to_reset = state[1]


def _with_final_observations(info: dict[str, Any], of_env: Callable[[int], Any]) -> dict[str, Any]:
    finals = np.full(len(info["final_obs"]), None)
    for index in np.flatnonzero(info["_final_obs"]).tolist():
        finals[index] = of_env(index)
    return info | {"final_obs": finals}
