"""The env that `gymnasium.make` returns: a batch of one."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from numpy.typing import ArrayLike

from rlmanip.envs.base import METADATA, TaskEnv
from rlmanip.envs.task import Arrays
from rlmanip.envs.validation import read_action, read_seed


class RobotEnv(TaskEnv, gymnasium.Env):
    """One episode at a time of `task`, given as "module:Class"."""

    metadata = METADATA

    def __init__(self, task: str, **arguments: object):
        super().__init__(task, 1, 1, arguments)
        self._arguments = {"task": task, **arguments}
        self.observation_space, self.action_space = self._single_spaces()
        self._action_shape = self.action_space.shape
        # With no seed of its own, Gymnasium would reseed the env when asked for it.
        self._np_random, self._np_random_seed = seeding.np_random()

    @property
    def goal(self) -> np.ndarray:
        """The desired goal. A new one holds from the next step until the next reset."""
        return self.batch.goal[0]

    @goal.setter
    def goal(self, goal: ArrayLike) -> None:
        self._set_goal(goal)

    @property
    def _np_random(self) -> np.random.Generator:
        return self.batch.generators[0]

    @_np_random.setter
    def _np_random(self, generator: np.random.Generator) -> None:
        self.batch.generators[0] = generator

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[Arrays, dict[str, Any]]:
        seed = read_seed(seed)
        self.batch.reset(self.batch.everyone, [seed], options)
        if seed is not None:
            self._np_random_seed = seed
        observation, _, info = self._report(np.zeros(1, bool))
        return observation, info

    def step(self, action: ArrayLike) -> tuple[Arrays, float, bool, bool, dict[str, Any]]:
        if not self.batch.has_started:
            raise ResetNeeded("call reset() before step()")
        diverged = self.batch.controller.step(read_action(action, self._action_shape)[None])
        observation, reward, info = self._report(diverged)
        terminated = self.settings.terminate_on_success and info["is_success"]
        return observation, reward, terminated, info["diverged"], info

    def render(self) -> Any:
        return self._renderer.render(0)

    @property
    def window_was_closed(self) -> bool:
        return self._renderer.was_closed

    def close(self) -> None:
        self._close_renderers()

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"seed": self._np_random_seed}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self._np_random_seed = state.get("seed", -1)  # Gymnasium's mark for an unknown one

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """Gymnasium would store an argument that it cannot read here on a wrapper, to no effect."""
        return super().set_wrapper_attr(name, value, force=force or self._is_argument(name))

    def _report(self, diverged: np.ndarray) -> tuple[Arrays, float, dict[str, Any]]:
        observation, reward, info = self._observe(diverged)
        if self.render_mode == "human":
            self.render()
        return (
            {key: rows[0] for key, rows in observation.items()},
            reward.item(),
            {key: rows.item() if rows.ndim == 1 else rows[0] for key, rows in info.items()},
        )


class FetchEnv(RobotEnv):
    """What the specs of 0.1.0 name, in Minari data sets. They repeat their limit as `horizon`."""

    def __init__(self, task: str, horizon: int | None = None, **arguments: object):
        super().__init__(task, **arguments)
