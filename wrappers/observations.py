"""An observation as one array: what `FlattenGoal` emits and saved policies read."""

from collections.abc import Mapping

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from rlmanip.envs.geometry import length
from rlmanip.errors import UsageError
from rlmanip.wrappers.aliases import GoalObservation

_HALF_HEADING_DISTANCE = 0.02  # in the goal's units; the heading fades out as the goal is reached


def flatten_goal(observation: GoalObservation) -> np.ndarray:
    """`observation`, the desired goal, the goal delta (desired - achieved) and its heading, as
    float32. A network learns much faster from the last two than from the two goals.
    """
    desired = np.asarray(observation["desired_goal"], np.float32)
    goal_delta = desired - np.asarray(observation["achieved_goal"], np.float32)
    heading = goal_delta / (length(goal_delta)[..., None] + _HALF_HEADING_DISTANCE)
    parts = observation["observation"], desired, goal_delta, heading
    return np.concatenate(parts, axis=-1, dtype=np.float32)


def as_array(observation: ArrayLike | GoalObservation) -> np.ndarray:
    """An observation, single or batched, as one float32 array."""
    if isinstance(observation, Mapping):
        return flatten_goal(observation)
    if isinstance(observation, tuple):  # of a Tuple space, whose batch is a tuple of arrays
        return np.stack(observation, axis=-1, dtype=np.float32)
    return np.array(observation, np.float32)


def array_space(space: spaces.Space) -> spaces.Box:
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
            low, high = np.transpose([(box.low, box.high) for box in map(array_space, space)])
            return spaces.Box(low, high, dtype=np.int64)
    raise UsageError(f"observations must be numbers, arrays or goal dicts, not {space}")


def flat_goal_space(space: spaces.Space) -> spaces.Box:
    keys = ("observation", "desired_goal", "achieved_goal")
    if not (
        isinstance(space, spaces.Dict)
        and set(space.keys()) == set(keys)
        and all(len(space[key].shape or ()) == 1 for key in keys)
    ):
        raise UsageError(f"a goal observation must hold exactly the vectors {keys}, not {space}")
    state, desired, achieved = (_bounds(space[key]) for key in keys)
    heading = np.array([[-1], [1]], np.float32).repeat(desired.shape[1], axis=1)
    goal_delta = desired - achieved[::-1]  # lowest when the achieved goal is highest
    low, high = np.hstack([state, desired, goal_delta, heading])
    return spaces.Box(low, high)


def _bounds(space: spaces.Space) -> np.ndarray:
    """Two rows: low and high."""
    if isinstance(space, spaces.Box):
        return np.array([space.low, space.high], np.float32)
    return np.full((2, *(space.shape or ())), [[-np.inf], [np.inf]], np.float32)
