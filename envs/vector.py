"""The env that `gymnasium.make_vec` returns: every episode in one batched simulation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from rlmanip.cpus import usable_cpus
from rlmanip.envs.base import METADATA, TaskEnv
from rlmanip.envs.batch import Seeds
from rlmanip.envs.task import Arrays
from rlmanip.envs.validation import check_choice, check_integer, read_action, read_seed

MAX_ENVS = 65_536


class RobotVectorEnv(TaskEnv, VectorEnv):
    """`num_envs` episodes of `task`, given as "module:Class".

    Args:
        num_threads: simulation threads; by default one per usable CPU. Results do not depend on it.
        autoreset_mode: a `gymnasium.vector.AutoresetMode`, or its value.
        max_episode_steps: None for the registered limit, -1 for no limit.
    """

    def __init__(
        self,
        task: str,
        num_envs: int = 1,
        num_threads: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        disable_env_checker: bool | None = None,  # make_vec passes it on; no checker runs here
        **arguments: object,
    ):
        check_integer("num_envs", num_envs, 1, MAX_ENVS)
        if num_threads is not None:
            check_integer("num_threads", num_threads, 1, 1024)
        self.max_episode_steps = max_episode_steps
        if not isinstance(autoreset_mode, AutoresetMode):
            check_choice("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self.num_envs = int(num_envs)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = METADATA | {"autoreset_mode": self.autoreset_mode}
        threads = min(int(num_threads or usable_cpus()), self.num_envs)
        super().__init__(task, self.num_envs, threads, arguments)
        # A copy gets the other arguments as attributes.
        self._arguments = dict(arguments, task=task, num_envs=num_envs, num_threads=num_threads)

        self.single_observation_space, self.single_action_space = self._single_spaces()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._action_shape = (self.num_envs, *self.single_action_space.shape)
        self._steps = np.zeros(self.num_envs, np.int64)
        self._ended = np.zeros(self.num_envs, bool)
        self.acted = np.ones(self.num_envs, bool)  # in the last step; the others were only reset

    @property
    def max_episode_steps(self) -> int:
        """The time limit, or -1 if there is none."""
        return self._time_limit or self.registered_time_limit

    @max_episode_steps.setter
    def max_episode_steps(self, limit: int | None) -> None:
        if limit not in (None, -1):
            check_integer("max_episode_steps", limit, 1, 2**62)
        self._time_limit = limit
        self._note_in_spec("max_episode_steps", limit)

    @property
    def goal(self) -> np.ndarray:
        """Each env's desired goal. A new one holds from the next step until that env's reset."""
        return self.batch.goal

    @goal.setter
    def goal(self, goal: ArrayLike) -> None:
        self._set_goal(goal)

    def reset(
        self, *, seed: int | Seeds | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[Arrays, dict[str, Any]]:
        """Start new episodes: in all envs, or in those of `options["reset_mask"]`."""
        self._check_open()
        seeds = self._read_seeds(seed)
        options = dict(options or {})
        mask = self._read_mask(options.pop("reset_mask", None))
        ids = np.flatnonzero(mask)
        self._start(ids, [seeds[index] for index in ids], options)
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
        observation, _, info = self._observe(np.zeros(self.num_envs, bool))
        if self.render_mode == "human":
            self.render()
        return observation, _masked(info, mask)

    def step(
        self, actions: ArrayLike
    ) -> tuple[Arrays, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        self._check_open()
        if not self.batch.has_started:
            raise ResetNeeded("call reset() before step()")
        actions = read_action(actions, self._action_shape)
        (waiting,) = self._ended.nonzero()
        if len(waiting) and self.autoreset_mode is AutoresetMode.DISABLED:
            raise ResetNeeded(
                f"envs {waiting[:10].tolist()} have ended and autoreset is disabled: "
                "call reset(options={'reset_mask': ...}) first"
            )
        self.batch.recover_from_fork()
        # In place, here and below: to set an attribute of this env is slow.
        acted = np.logical_not(self._ended, out=self.acted)
        acting = np.flatnonzero(acted) if len(waiting) else None
        diverged = self.batch.controller.step(actions, acting)
        np.add(self._steps, 1, out=self._steps)
        if len(waiting):
            self._start(waiting)

        observation, reward, info = self._observe(diverged)
        if len(waiting):
            reward[waiting] = 0.0
        terminated = info["is_success"] & acted & self.settings.terminate_on_success
        limit = self.max_episode_steps
        truncated = diverged | (self._steps >= (np.inf if limit == -1 else limit))
        np.logical_or(terminated, truncated, out=self._ended)
        final = {}
        if self.batch.curriculum:
            self.batch.curriculum.record_step(info["is_success"], self._ended, acted)
        if self.autoreset_mode is AutoresetMode.SAME_STEP and np.count_nonzero(self._ended):
            final = _final_info(observation, info, self._ended)
            self._start(np.flatnonzero(self._ended))
            observation, _, info = self._observe(np.zeros(self.num_envs, bool))
        if self.render_mode == "human":
            self.render()
        return observation, reward, terminated, truncated, _masked(info) | final

    def render(self) -> Any:
        """One frame per env. In human mode, the window shows env 0."""
        if self.render_mode in (None, "human"):
            return self._renderer.render(0)
        return tuple(self._renderer.render(index) for index in range(self.num_envs))

    def close_extras(self, **kwargs: object) -> None:
        self._close_renderers()
        del self.batch, self._renderer, self._cameras  # the simulation's threads end with it

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {
            "steps": self._steps.copy(),
            "ended": self._ended.copy(),
            "np_random": self.np_random.bit_generator.state,  # which only wrappers draw from
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        # A single env's state has no step count: its time limit is a wrapper.
        self._steps[:] = state.get("steps", 0)
        self._ended[:] = state.get("ended", False)
        if "np_random" in state:
            self.np_random.bit_generator.state = state["np_random"]

    def _start(self, ids: np.ndarray, seeds: Seeds = (), options: Mapping | None = None) -> None:
        self.batch.reset(ids, seeds, options)
        self._steps[ids] = 0
        self._ended[ids] = False

    def _read_seeds(self, seed: object) -> list[int | None]:
        if not isinstance(seed, list | tuple | range | np.ndarray):
            first = read_seed(seed)
            return [None if first is None else first + index for index in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise ValueError(f"a seed list needs {self.num_envs} entries, not {len(seed)}")
        return [read_seed(entry) for entry in seed]

    def _read_mask(self, mask: ArrayLike | None) -> np.ndarray:
        if mask is None:
            return np.ones(self.num_envs, bool)
        mask = np.asarray(mask)
        if mask.dtype != bool or mask.shape != (self.num_envs,) or not mask.any():
            raise ValueError(
                f"reset_mask must be a boolean array of shape ({self.num_envs},) with at least "
                f"one true entry, not {mask!r}"
            )
        if not (self.batch.has_started or mask.all()):
            raise ValueError("the first reset must reset every env; reset_mask leaves some out")
        return mask


class FetchVectorEnv(RobotVectorEnv):
    """What the specs of 0.1.0 name, in Minari data sets. They repeat their limit as `horizon`."""

    def __init__(self, task: str, horizon: int | None = None, **arguments: Any):
        super().__init__(task, **arguments)


def _masked(info: Arrays, mask: np.ndarray | None = None) -> dict[str, Any]:
    """An info in Gymnasium's vector form: `_key` says for which envs `key` holds a value."""
    masked = {}
    for key, values in info.items():
        masked[key] = values if mask is None else (values.T * mask).T
        masked["_" + key] = np.ones(len(values), bool) if mask is None else mask.copy()
    return masked


def _final_info(observation: Arrays, info: Arrays, ended: np.ndarray) -> dict[str, Any]:
    final_observations = np.full(len(ended), None)
    for index in np.flatnonzero(ended).tolist():
        final_observations[index] = {key: rows[index] for key, rows in observation.items()}
    return {
        "final_obs": final_observations,
        "_final_obs": ended.copy(),
        "final_info": _masked(info, ended),
        "_final_info": ended.copy(),
    }
