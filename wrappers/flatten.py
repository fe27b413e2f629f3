"""A goal observation as one vector: what `FlattenGoal` emits and saved policies read."""

from collections.abc import Mapping

import numpy as np
from gymnasium import spaces

from rlmanip.envs.geometry import length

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


def flat_goal_space(space: spaces.Space) -> spaces.Box:
    keys = ("observation", "desired_goal", "achieved_goal")
    if not (
        isinstance(space, spaces.Dict)
        and set(space.keys()) == set(keys)
        and all(len(space[key].shape or ()) == 1 for key in keys)
    ):
        raise ValueError(f"FlattenGoal needs exactly the vectors {keys}, not {space}")
    state, desired, achieved = (_bounds(space[key]) for key in keys)
    heading = np.array([[-1], [1]], np.float32).repeat(desired.shape[1], axis=1)
    low, high = np.hstack([state, desired, desired - achieved[::-1], heading])
    return spaces.Box(low, high)


def _bounds(space: spaces.Space) -> np.ndarray:
    if isinstance(space, spaces.Box):
        return np.array([space.low, space.high], np.float32)
    return np.full((2, *(space.shape or ())), [[-np.inf], [np.inf]], np.float32)
