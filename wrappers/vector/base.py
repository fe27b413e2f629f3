"""What the wrappers of vector envs share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.core import ActType, ObsType
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate
from numpy.typing import ArrayLike

from rlmanip.errors import UsageError
from rlmanip.wrappers.aliases import Info, Infos, Options, Reset, VectorStep
from rlmanip.wrappers.autoreset import OutcomeReader, reset_mask
from rlmanip.wrappers.channel import Channel
from rlmanip.wrappers.layers import (
    achieved_goal,
    check_goal_env,
    goal_rule,
    reward_bounds,
    reward_for,
)


class BaseVectorWrapper(VectorWrapper):
    """Passes the goal interface on, as Gymnasium does not."""

    def __init__(self, env: VectorEnv):
        if not isinstance(env, VectorEnv):
            name = type(self).__name__
            raise UsageError(f"wrap this kind of env in rlmanip.wrappers.{name} instead")
        super().__init__(env)

    @property
    def autoreset_mode(self) -> AutoresetMode:
        """TorchRL reads this attribute, not the metadata."""
        return self.metadata["autoreset_mode"]

    @property
    def reward_bounds(self) -> tuple[float, float]:
        return reward_bounds(self.env)

    def compute_reward(
        self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Infos = None
    ) -> np.ndarray:
        return reward_for(self.env, achieved_goal, desired_goal, info)

    def compute_terminated(
        self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Infos = None
    ) -> np.ndarray:
        return goal_rule(self.env, "compute_terminated")(achieved_goal, desired_goal, info)

    def compute_truncated(
        self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Infos = None
    ) -> np.ndarray:
        return goal_rule(self.env, "compute_truncated")(achieved_goal, desired_goal, info)

    def get_wrapper_state(self) -> Any:
        """This wrapper's own part of `rlmanip.get_state`. Its arrays need not be copies."""

    def set_wrapper_state(self, state: Any) -> None:
        pass


class VectorChannelWrapper(BaseVectorWrapper):
    """Passes observations through the subclass's `channel`, final ones too."""

    channel: Channel

    def __init__(self, env: VectorEnv):
        super().__init__(env)
        self._outcomes = OutcomeReader(env)

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        mask = reset_mask(options)
        observation, info = self.env.reset(seed=seed, options=options)
        mask = None if mask is None else np.asarray(mask)
        self._outcomes.reset(mask)
        self.channel.seed(seed, mask)
        reading = self.channel.restart(observation, mask)
        return reading, info | self._report(observation, mask)

    def step(self, actions: Any) -> VectorStep:
        observation, reward, terminated, truncated, info = self.env.step(actions)
        outcome = self._outcomes.read(observation, terminated | truncated, info)
        reading = self.channel.read(outcome.observation, outcome.is_transition)
        was_reset = info.get("_final_obs", ~outcome.is_transition)
        if "final_obs" in info:
            finals = list(iterate(self.observation_space, reading))
            info = with_final_observations(info, finals.__getitem__)
            info["final_info"] = info["final_info"] | self._report(outcome.observation, was_reset)
        if was_reset.any():
            reading = self.channel.restart(observation, was_reset)
        return reading, reward, terminated, truncated, info | self._report(observation)

    def get_wrapper_state(self) -> tuple[Any, np.ndarray]:
        return self.channel.get_state(), self._outcomes.about_to_reset

    def set_wrapper_state(self, state: tuple[Any, np.ndarray]) -> None:
        self.channel.set_state(state[0])
        self._outcomes.about_to_reset = state[1]

    def _report(self, observation: object, mask: np.ndarray | None = None) -> Info:
        """In Gymnasium's vector form: `_key` says for which envs `key` holds a value."""
        mask = np.ones(self.num_envs, bool) if mask is None else mask
        info = {}
        for key, rows in self.channel.report(observation).items():
            info[key] = np.zeros_like(rows)
            info[key][mask] = rows[mask]
            info[f"_{key}"] = mask.copy()
        return info


class VectorGoalRewardWrapper(BaseVectorWrapper):
    """Replaces each step's reward with that of the subclass's `compute_reward`."""

    reward_bounds = (-np.inf, np.inf)  # the wrapped env's no longer hold

    def __init__(self, env: VectorEnv):
        super().__init__(env)
        check_goal_env(env, type(self).__name__, may_be_hidden=True)
        self._outcomes = OutcomeReader(env)

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        mask = reset_mask(options)
        observation, info = self.env.reset(seed=seed, options=options)
        self._outcomes.reset(mask)
        return observation, info

    def step(self, actions: ActType) -> VectorStep:
        observation, _, terminated, truncated, info = self.env.step(actions)
        outcome = self._outcomes.read(observation, terminated | truncated, info)
        achieved = achieved_goal(outcome.observation, outcome.info)
        reward = self.compute_reward(achieved, outcome.observation["desired_goal"], outcome.info)
        if np.count_nonzero(terminated):
            self._check_termination(reward, terminated, outcome.info)
        reward = np.where(outcome.is_transition, reward, 0.0)
        return observation, reward, terminated, truncated, info

    def get_wrapper_state(self) -> np.ndarray:
        return self._outcomes.about_to_reset

    def set_wrapper_state(self, state: np.ndarray) -> None:
        self._outcomes.about_to_reset = state

    def _check_termination(self, reward: np.ndarray, terminated: ArrayLike, info: Info) -> None:
        """A subclass may refuse an ending that contradicts its reward."""


def map_observations(function: Callable[[ObsType], object], step: VectorStep) -> VectorStep:
    """Final observations too. Gymnasium's own observation wrappers refuse same-step autoreset."""
    observation, reward, terminated, truncated, info = step
    if "final_obs" in info:
        finals = info["final_obs"]
        info = with_final_observations(info, lambda index: function(finals[index]))
    return function(observation), reward, terminated, truncated, info


def with_final_observations(info: Info, of_env: Callable[[int], object]) -> Info:
    finals = np.full(len(info["final_obs"]), None)
    for index in np.flatnonzero(info["_final_obs"]).tolist():
        finals[index] = of_env(index)
    return info | {"final_obs": finals}
