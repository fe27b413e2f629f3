"""What the wrappers of single envs share."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.core import ActType
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike

from rlmanip.errors import UsageError
from rlmanip.wrappers.aliases import Info, Infos, Options, Reset, Step
from rlmanip.wrappers.channel import Channel
from rlmanip.wrappers.layers import (
    achieved_goal,
    check_goal_env,
    goal_rule,
    reward_bounds,
    reward_for,
    single_autoreset,
)


class BaseWrapper(gymnasium.Wrapper, RecordConstructorArgs):
    """Records `arguments` for the spec, and passes the goal interface on, as Gymnasium does not."""

    def __init__(self, env: gymnasium.Env, **arguments: Any):
        if isinstance(env, VectorEnv):
            name = type(self).__name__
            raise UsageError(f"wrap this kind of env in rlmanip.wrappers.vector.{name} instead")
        RecordConstructorArgs.__init__(self, **arguments)
        gymnasium.Wrapper.__init__(self, env)
        self._autoreset = single_autoreset(env)

    @property
    def _next_step_resets(self) -> bool:
        return self._autoreset is not None and self._autoreset.autoreset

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


class ChannelWrapper(BaseWrapper):
    """Passes observations through the subclass's `channel`."""

    channel: Channel

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        observation, info = self.env.reset(seed=seed, options=options)
        self.channel.seed(seed)
        reading = self.channel.restart(observation)
        return reading, info | self._report(observation)

    def step(self, action: Any) -> Step:
        sense = self.channel.restart if self._next_step_resets else self.channel.read
        observation, reward, terminated, truncated, info = self.env.step(action)
        reading = sense(observation)
        return reading, reward, terminated, truncated, info | self._report(observation)

    def get_wrapper_state(self) -> Any:
        return self.channel.get_state()

    def set_wrapper_state(self, state: Any) -> None:
        self.channel.set_state(state)

    def _report(self, observation: object) -> Info:
        entries = self.channel.report(observation).items()
        return {key: rows.item() if rows.ndim == 1 else rows[0].copy() for key, rows in entries}


class GoalRewardWrapper(BaseWrapper):
    """Replaces each step's reward with that of the subclass's `compute_reward`."""

    reward_bounds = (-np.inf, np.inf)  # the wrapped env's no longer hold

    def __init__(self, env: gymnasium.Env, **arguments: Any):
        super().__init__(env, **arguments)
        check_goal_env(env, type(self).__name__, may_be_hidden=True)

    def step(self, action: ActType) -> Step:
        if self._next_step_resets:
            return self.env.step(action)
        observation, _, terminated, truncated, info = self.env.step(action)
        achieved = achieved_goal(observation, info)
        reward = self.compute_reward(achieved, observation["desired_goal"], info)
        if terminated:
            self._check_termination(reward, terminated, info)
        return observation, float(reward), terminated, truncated, info

    def _check_termination(self, reward: np.ndarray, terminated: ArrayLike, info: Info) -> None:
        """A subclass may refuse an ending that contradicts its reward."""
