"""Gathers the steps of a single or vector env into whole episodes."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from rlmanip.wrappers.autoreset import OutcomeReader
from rlmanip.wrappers.infos import SUCCESS_KEYS, numeric_entries, success_of
from rlmanip.wrappers.layers import AnyEnv, single_space

# An episode of n steps has n + 1 rows. Row k holds observation k and the step that led to it.
# Columns are named ("observation", key), ("info", key) or ("step", field).
Columns = dict[tuple[str, str], np.ndarray]


def make_room(store: Columns, rows: Columns, shape: tuple[int, ...]) -> None:
    """Give `store` a column of leading `shape` for each of `rows`: infos gain keys at any step."""
    for name, values in rows.items():
        if name not in store:
            store[name] = np.zeros(shape + values.shape[1:], values.dtype)
        elif store[name].dtype != values.dtype:
            wider = np.promote_types(store[name].dtype, values.dtype)
            store[name] = store[name].astype(wider, copy=False)


class EpisodeRecorder:
    """Works in every autoreset mode, and keeps no reference to the env.

    Args:
        longest: the most steps that an episode may have.
        info_keys: the numeric info entries to keep; None for all.
    """

    def __init__(self, env: AnyEnv, longest: int, info_keys: Collection[str] | None):
        self._spaces = dict(single_space(env, "observation"))
        self._action_space = single_space(env, "action")
        for space in (*self._spaces.values(), self._action_space):
            if isinstance(space, spaces.Dict | spaces.Tuple) or space.shape is None:
                raise ValueError(f"actions and observation entries must be arrays, not {space}")
        self._is_vector = isinstance(env, VectorEnv)
        self._longest, self._info_keys = longest, info_keys
        self._outcomes = OutcomeReader(env, may_keep_env=False)
        self._everyone = np.arange(env.num_envs if isinstance(env, VectorEnv) else 1)
        self._lengths = np.zeros_like(self._everyone)
        self._room = 64
        self._open: Columns = {}  # by env and row
        self._expected: Columns = {}  # the observation that the last step left each env in

    def add(
        self,
        observation: Mapping[str, Any],
        action: Any,
        next_observation: Mapping[str, Any],
        terminated: Any,
        truncated: Any,
        info: dict[str, Any],
    ) -> list[Columns]:
        """Record one step, and return the episodes that are over."""
        if observation["achieved_goal"] is next_observation["achieved_goal"]:
            raise ValueError("the observations before and after the step are one array: copy it")
        before, after = self._observed(observation), self._observed(next_observation)
        step = {
            ("step", "action"): self._rows("action", action, self._action_space),
            ("step", "terminated"): np.array(terminated, bool, ndmin=1),
        }
        if not self._is_vector:
            info = {k: np.asarray(v)[None] for k, v in info.items() if _is_numeric(v)}

        # An env that is not where the last step left it was reset by hand.
        was_reset = np.zeros(len(self._everyone), bool)
        for name, rows in self._expected.items():
            was_reset |= (before[name] != rows).reshape(len(rows), -1).any(axis=1)
        self._outcomes.reset(was_reset)
        episodes, self._expected = self._close(was_reset), after

        ended = step["step", "terminated"] | truncated
        reached, info, acted = self._outcomes.read(next_observation, ended, info)
        step |= after if reached is next_observation else self._observed(reached)
        step |= self._details(info)
        self._write(before, step, np.flatnonzero(acted))
        return episodes + self._close(ended)

    def cut(self, mask: np.ndarray | None = None) -> list[Columns]:
        """End the episodes of all envs, or of those in `mask`, and return them."""
        self._outcomes.reset(mask)
        return self._close(np.ones(len(self._everyone), bool) if mask is None else mask)

    def get_state(self) -> tuple[Any, ...]:
        return self._lengths, self._room, self._open, self._expected, self._outcomes.about_to_reset

    def set_state(self, state: tuple[Any, ...]) -> None:
        self._lengths, self._room, self._open, self._expected, self._outcomes.about_to_reset = state

    def _write(self, before: Columns, step: Columns, ids: np.ndarray) -> None:
        if self._lengths.max() >= self._longest:
            raise ValueError(
                f"an episode has outgrown the capacity of {self._longest:,} steps: "
                "raise the capacity, or give the env a time limit"
            )
        if self._lengths.max() + 1 >= self._room:
            self._room *= 2
            self._open = {name: np.concatenate([c, c], axis=1) for name, c in self._open.items()}
        make_room(self._open, step, (len(self._everyone), self._room))
        starting = ids[self._lengths[ids] == 0]
        if len(starting):
            for name, rows in before.items():
                self._open[name][starting, 0] = rows[starting]
        self._lengths[ids] += 1
        where = ids, self._lengths[ids]
        for name, column in self._open.items():
            column[where] = step[name].take(ids, axis=0) if name in step else 0

    def _close(self, mask: np.ndarray) -> list[Columns]:
        ids = np.flatnonzero(mask & (self._lengths > 0))
        episodes = [
            {name: column[i, : self._lengths[i] + 1].copy() for name, column in self._open.items()}
            for i in ids
        ]
        self._lengths[ids] = 0
        return episodes

    def _observed(self, observation: Mapping[str, Any]) -> Columns:
        return {
            ("observation", key): self._rows(key, observation[key], space)
            for key, space in self._spaces.items()
        }

    def _rows(self, name: str, values: Any, space: Any) -> np.ndarray:
        rows = np.array(values, space.dtype)
        shape = (len(self._everyone), *space.shape) if self._is_vector else space.shape
        if rows.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, not {rows.shape}")
        return rows if self._is_vector else rows[None]

    def _details(self, info: dict[str, Any]) -> Columns:
        """Success describes the real goal, so it is kept apart from the infos."""
        details = {
            ("info", key): values
            for key, values in numeric_entries(info).items()
            if key not in SUCCESS_KEYS and (self._info_keys is None or key in self._info_keys)
        }
        success = success_of(info)
        return details if success is None else details | {("step", "success"): success}


def _is_numeric(value: Any) -> bool:
    return isinstance(value, int | float | np.number | np.bool_ | np.ndarray)
