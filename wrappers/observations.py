"""An observation as one array: what `FlattenGoal` emits and saved policies read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rlmanip.envs.geometry import length
from rlmanip.wrappers.base import GoalWrapper
from rlmanip.wrappers.layers import AnyEnv, single_space

_NEAR = 0.02  # at this distance from the goal, the heading has faded to half


def flatten_goal(observation: Mapping[str, np.ndarray]) -> np.ndarray:
    """`observation`, the desired goal, the way from the achieved goal to it, and that way's
    heading, as float32. A network learns much faster from the last two than from the two goals.
    """
    desired = np.asarray(observation["desired_goal"], np.float32)
    way = desired - np.asarray(observation["achieved_goal"], np.float32)
    heading = way / (length(way)[..., None] + _NEAR)
    parts = observation["observation"], desired, way, heading
    return np.concatenate(parts, axis=-1, dtype=np.float32)


def as_array(observation: Any) -> np.ndarray:
    """An observation, single or batched, as one float32 array."""
    if isinstance(observation, Mapping):
        return flatten_goal(observation)
    if isinstance(observation, tuple):  # of a Tuple space, whose batch is a tuple of arrays
        return np.stack(observation, axis=-1, dtype=np.float32)
    return np.array(observation, np.float32)


def array_space(space: Any) -> spaces.Box:
    """The space of `as_array`. Its type is an integer one if all entries are whole numbers."""
    match space:
        case spaces.Box():
            return space
        case spaces.Dict():
            return flat_goal_space(space)
        case spaces.Discrete():
            return spaces.Box(space.start, space.start + space.n - 1, (), np.int64)
        case spaces.MultiDiscrete():
            return spaces.Box(space.start, space.start + space.nvec - 1, dtype=np.int64)
        case spaces.Tuple() if all(isinstance(part, spaces.Discrete) for part in space):
            sizes, starts = zip(*((part.n, part.start) for part in space), strict=True)
            return array_space(spaces.MultiDiscrete(list(sizes), start=list(starts)))
    raise ValueError(f"observations must be numbers, arrays or goal dicts, not {space}")


def flat_goal_space(space: spaces.Space) -> spaces.Box:
    keys = ("observation", "desired_goal", "achieved_goal")
    if not (
        isinstance(space, spaces.Dict)
        and set(space.keys()) == set(keys)
        and all(len(space[key].shape or ()) == 1 for key in keys)
    ):
        raise ValueError(f"a goal observation must hold exactly the vectors {keys}, not {space}")
    state, desired, achieved = (_bounds(space[key]) for key in keys)
    heading = np.array([[-1], [1]], np.float32).repeat(desired.shape[1], axis=1)
    low, high = np.hstack([state, desired, desired - achieved[::-1], heading])
    return spaces.Box(low, high)


class Flatten(GoalWrapper):
    """One vector: `observation`, the desired goal, the way to it, and that way's heading."""

    def __init__(self, env: AnyEnv):
        super().__init__(env)
        self._set_space("observation", flat_goal_space(single_space(env, "observation")))

    def observation(self, observation: Any) -> Any:
        return flatten_goal(observation)


def _bounds(space: spaces.Space) -> np.ndarray:
    if isinstance(space, spaces.Box):
        return np.array([space.low, space.high], np.float32)
    return np.full((2, *(space.shape or ())), [[-np.inf], [np.inf]], np.float32)
