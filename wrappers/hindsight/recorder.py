"""Gathers the steps of a single or vector env into whole episodes."""

from collections.abc import Collection, Mapping
from typing import SupportsFloat

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike

from rlmanip.errors import UsageError
from rlmanip.wrappers.aliases import AnyEnv, GoalObservation, Info
from rlmanip.wrappers.autoreset import OutcomeReader
from rlmanip.wrappers.hindsight.records import Columns, as_bytes, as_columns, as_records, goal_field
from rlmanip.wrappers.hindsight.reward_check import PaidRewards
from rlmanip.wrappers.infos import SUCCESS_KEYS, InfoBatch, numeric_entries, success_of
from rlmanip.wrappers.layers import TRUE_GOAL, single_space

_FIRST_LENGTH = 64  # records per open episode; it doubles as needed

type RecorderState = tuple[Columns, np.ndarray, Columns, np.ndarray]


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
                raise UsageError(f"actions and observation entries must be arrays, not {space}")
        self._is_vector = isinstance(env, VectorEnv)
        self._longest = longest
        self._info_keys = None if info_keys is None else {*info_keys, TRUE_GOAL}
        self._outcomes = OutcomeReader(env, may_keep_env=False)
        self._num_envs = env.num_envs if isinstance(env, VectorEnv) else 1
        self._lengths = np.zeros(self._num_envs, np.int64)
        zeros = np.zeros((self._num_envs, _FIRST_LENGTH), np.int32)
        self._open = as_records({"step/index": zeros, "step/left": zeros}, axes=2)  # by env, step
        self._expected: Columns = {}  # the observation that the last step left each env in

    def add(
        self,
        observation: GoalObservation,
        action: ArrayLike,
        next_observation: GoalObservation,
        reward: SupportsFloat | ArrayLike,
        terminated: bool | np.ndarray,
        truncated: bool | np.ndarray,
        info: Info,
    ) -> tuple[list[np.ndarray], PaidRewards]:
        """Record one step. Returns the episodes that are over, one or more to an array, and what
        the step paid.
        """
        if not isinstance(info, Mapping):
            raise ValueError("info must be a dict: use hindsight inside DictInfoToList")
        if observation["achieved_goal"] is next_observation["achieved_goal"]:
            raise ValueError("the observations before and after the step are one array: copy it")
        before = self._observed(observation)
        after = self._observed(next_observation)
        step = {
            "step/action": self._rows("action", action, self._action_space),
            "step/terminated": np.array(terminated, bool, ndmin=1),
        }
        if not self._is_vector:
            info = {k: np.asarray(v)[None] for k, v in info.items() if _is_numeric(v)}

        # An env that is not where the last step left it was reset by hand.
        was_reset = np.zeros(self._num_envs, bool)
        for name, rows in self._expected.items():
            was_reset |= (before[name] != rows).reshape(len(rows), -1).any(axis=1)
        self._outcomes.reset(was_reset)
        episodes = self._close(was_reset)
        self._expected = after

        ended = step["step/terminated"] | truncated
        reached, info, acted = self._outcomes.read(next_observation, ended, info)
        step |= after if reached is next_observation else self._observed(reached)
        step |= self._details(info)
        ids = np.flatnonzero(acted)
        self._write(before, step, ids)
        return episodes + self._close(ended), _paid_rewards(step, reward, ids)

    def skip_step(self, mask: np.ndarray) -> None:
        """The next step of these envs starts from an unknown observation: leave it out."""
        self._outcomes.about_to_reset = self._outcomes.about_to_reset | mask

    def cut(self, mask: np.ndarray | None = None) -> list[np.ndarray]:
        """End the episodes of all envs, or of those in `mask`, and return them."""
        self._outcomes.reset(mask)
        return self._close(np.ones(self._num_envs, bool) if mask is None else mask)

    def get_state(self) -> RecorderState:
        return as_columns(self._open), self._lengths, self._expected, self._outcomes.about_to_reset

    def set_state(self, state: RecorderState) -> None:
        columns, self._lengths, self._expected, self._outcomes.about_to_reset = state
        self._open = as_records(columns, axes=2)

    def _write(self, before: Columns, step: Columns, ids: np.ndarray) -> None:
        longest = self._lengths.max()
        if longest >= self._longest:
            raise UsageError(
                f"an episode has outgrown the capacity of {self._longest:,} steps: "
                "raise the capacity (a script's --buffer-size), or give the env a time limit"
            )
        self._make_room(step, longest + 2)
        starting = ids[self._lengths[ids] == 0]
        if len(starting):
            for name, rows in before.items():
                self._open[name][starting, 0] = rows[starting]
        records = np.zeros(self._num_envs, self._open.dtype)
        for name, values in step.items():
            records[name] = values
        self._lengths[ids] += 1
        as_bytes(self._open)[ids, self._lengths[ids]] = as_bytes(records)[ids]

    def _make_room(self, step: Columns, length: int) -> None:
        """Episodes have any length, and an info may gain a key or a wider type at any step."""
        if length > self._open.shape[1]:
            self._open = self._open.take(range(2 * self._open.shape[1]), axis=1, mode="clip")
        dtype = self._open.dtype
        names = dtype.fields or ()
        for name, values in step.items():
            if name not in names or not np.can_cast(values.dtype, dtype[name].base):
                columns = as_columns(self._open)
                old = columns.get(name, np.zeros(self._open.shape + values.shape[1:], bool))
                columns[name] = old.astype(np.promote_types(old.dtype, values.dtype))
                self._open = as_records(columns, axes=2)

    def _close(self, mask: np.ndarray) -> list[np.ndarray]:
        ids = np.flatnonzero(mask & (self._lengths > 0))
        if not len(ids):
            return []
        counts = self._lengths[ids] + 1
        self._lengths[ids] = 0
        index = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        records = self._open.take(np.repeat(ids * self._open.shape[1], counts) + index)
        records["step/index"] = index
        records["step/left"] = np.repeat(counts - 1, counts) - index
        return [records]

    def _observed(self, observation: GoalObservation) -> Columns:
        return {
            f"observation/{key}": self._rows(key, observation[key], space)
            for key, space in self._spaces.items()
        }

    def _rows(self, name: str, values: ArrayLike, space: spaces.Box) -> np.ndarray:
        rows = np.array(values, space.dtype)
        shape = (self._num_envs, *space.shape) if self._is_vector else space.shape
        if rows.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, not {rows.shape}")
        return rows if self._is_vector else rows[None]

    def _details(self, info: Info) -> Columns:
        """Success describes the real goal, so it is kept apart from the infos."""
        details = {
            f"info/{key}": values
            for key, values in numeric_entries(info).items()
            if key not in SUCCESS_KEYS and (self._info_keys is None or key in self._info_keys)
        }
        success = success_of(info)
        return details if success is None else details | {"step/success": success}


def _paid_rewards(step: Columns, reward: SupportsFloat | ArrayLike, ids: np.ndarray) -> PaidRewards:
    paid = np.array(reward, float, ndmin=1)
    rows = slice(None) if len(ids) == len(paid) else ids
    infos = {
        name.removeprefix("info/"): values[rows].copy()
        for name, values in step.items()
        if name.startswith("info/")
    }
    achieved = step[goal_field(step)][rows]
    desired = step["observation/desired_goal"][rows]
    return PaidRewards(achieved, desired, InfoBatch(infos, len(ids)), paid[rows])


def _is_numeric(value: object) -> bool:
    return isinstance(value, int | float | np.number | np.bool_ | np.ndarray)
