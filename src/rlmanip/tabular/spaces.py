"""What a script must know of an env's spaces to number its states and actions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorActionWrapper, VectorEnv
from gymnasium.vector.utils import batch_space

from rlmanip.errors import UsageError
from rlmanip.wrappers.grids import WIDEST_RANGE
from rlmanip.wrappers.observations import array_space, as_array

_RANDOM_STEPS = 2000
_MARGIN = 1e-6  # keeps the range of a constant entry from being empty


class Inputs(NamedTuple):
    """An observation as the vector that `TileCoding` reads. In a goal env, that is FlattenGoal's.

    Attributes:
        is_numbered: whether it is a state's number already, from 0.
        plain, goal_delta: in a goal env, the indices of the state with the desired goal, and of
            the desired minus the achieved goal, after which comes its heading.
    """

    size: int = 0
    is_numbered: bool = False
    is_continuous: bool = False
    plain: tuple[int, ...] = ()
    goal_delta: tuple[int, ...] = ()

    def has_goal_delta(self, entries: Sequence[int]) -> bool:
        """Whether these indices pick any of the goal delta or its heading."""
        return bool(self.plain) and any(each % self.size not in self.plain for each in entries)


def describe_inputs(space: spaces.Space) -> Inputs:
    try:
        box = array_space(space)
    except ValueError:  # training.check_observations explains this
        return Inputs()
    size = box.low.size
    if isinstance(space, spaces.Dict):
        goal_size = spaces.flatdim(space["desired_goal"])
        plain = tuple(range(size - 2 * goal_size))
        goal_delta = tuple(range(len(plain), size - goal_size))
        return Inputs(size, is_continuous=True, plain=plain, goal_delta=goal_delta)
    is_numbered = isinstance(space, spaces.Discrete) and not space.start
    return Inputs(size, is_numbered, is_continuous=not np.issubdtype(box.dtype, np.integer))


def measure_ranges(envs: VectorEnv, entries: Sequence[int], seed: int) -> np.ndarray:
    """The low and the high of `entries`, or of all: the space's, or else what random play sees."""
    box = array_space(envs.single_observation_space)
    size = box.low.size
    if not all(-size <= entry < size for entry in entries):
        raise UsageError(f"--entries must be indices into {size} numbers")
    bounds = np.array([box.low.ravel(), box.high.ravel()], float)
    is_useful = np.abs(bounds) <= WIDEST_RANGE
    if not is_useful.all():
        envs.action_space.seed(seed)
        seen = [envs.reset(seed=seed)[0]]
        for _ in range(_RANDOM_STEPS // envs.num_envs):
            seen.append(envs.step(envs.action_space.sample())[0])
        rows = np.reshape([as_array(each) for each in seen], (-1, size))
        played = np.array([rows.min(axis=0) - _MARGIN, rows.max(axis=0) + _MARGIN])
        # Around zero, a symmetric range puts zero in the middle of an odd number of bins.
        reach = np.maximum(np.abs(rows).max(axis=0), _MARGIN)
        is_signed = (rows.min(axis=0) < 0) & (rows.max(axis=0) > 0)
        bounds = np.where(is_useful, bounds, np.where(is_signed, [-reach, reach], played))
    return bounds[:, list(entries)] if entries else bounds


class ActionsFromZero(VectorActionWrapper):
    """Numbers a Discrete space's actions as a table's columns are, wherever the space starts."""

    def __init__(self, env: VectorEnv):
        super().__init__(env)
        assert isinstance(env.single_action_space, spaces.Discrete)
        self._start = env.single_action_space.start
        self.single_action_space = spaces.Discrete(env.single_action_space.n)
        self.action_space = batch_space(self.single_action_space, env.num_envs)

    def actions(self, actions: np.ndarray) -> np.ndarray:
        return (actions + self._start).astype(self.env.action_space.dtype, copy=False)
