"""Between an env's spaces and a learner's vectors, as layers that a policy file can hold."""

from typing import NamedTuple, Self

import numpy as np
from gymnasium import spaces

from rlmanip.policy import Layer
from rlmanip.wrappers.actions import NO_ACTION_BOUND
from rlmanip.wrappers.observations import array_space


def observation_layers(space: spaces.Space, has_goal_delta: bool) -> list[Layer]:
    """From `as_array` of an observation to the learner's inputs."""
    if isinstance(space, spaces.Discrete):
        return [("one_hot", {"states": space.start + np.arange(space.n)})]
    if has_goal_delta or not isinstance(space, spaces.Dict):
        return []
    # Back from FlattenGoal's vector to the observation and the two goals.
    size, goal_size = array_space(space).shape[0], spaces.flatdim(space["desired_goal"])
    entries = np.eye(size, dtype=np.float32)
    state, desired, delta, _ = np.split(entries, size - goal_size * np.array([3, 2, 1]))
    weight = np.vstack([state, desired, desired - delta])
    return [("linear", {"weight": weight, "bias": np.zeros(len(weight), np.float32)})]


class ActionScaling(NamedTuple):
    """A learner numbers discrete actions from 0. A continuous entry with two bounds runs from -1
    to 1, and any other keeps the env's units.
    """

    layers: list[Layer]  # from the learner's action to the env's
    bounds: np.ndarray  # (2, entries), in the learner's units

    @classmethod
    def of(cls, space: spaces.Space) -> Self:
        if isinstance(space, spaces.Discrete):
            renumber = {"scale": np.ones(1, int), "shift": np.array([space.start])}
            return cls([("affine", renumber)] if space.start else [], np.zeros((2, 0), np.float32))
        assert isinstance(space, spaces.Box)
        dtype = np.float32 if space.dtype == np.float32 else np.float64
        limits = np.array([space.low.ravel(), space.high.ravel()], dtype)
        low = np.where(limits[0] > -NO_ACTION_BOUND, limits[0], -np.inf)
        high = np.where(limits[1] < NO_ACTION_BOUND, limits[1], np.inf)
        is_bounded = np.isfinite(low) & np.isfinite(high)
        with np.errstate(invalid="ignore"):  # of the entries that `where` drops
            scale = np.where(is_bounded, (high - low) / 2, 1)
            # With one bound, learning starts as near to 0 as leaves room to explore.
            shift = np.where(is_bounded, (high + low) / 2, np.clip(0, low + 1, high - 1))
        bounds = np.where(is_bounded, [[-1], [1]], [low - shift, high - shift])
        layers: list[Layer] = [("clip", {"low": limits[0], "high": limits[1]})]
        if (scale != 1).any() or shift.any():
            layers.insert(
                0, ("affine", {"scale": scale.astype(dtype), "shift": shift.astype(dtype)})
            )
        return cls(layers, bounds.astype(np.float32))
