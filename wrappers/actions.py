"""Numbered actions, and actions in a space's own type."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, DTypeLike

from rlmanip.envs.validation import check_integer
from rlmanip.errors import UsageError

MAX_ACTIONS = 10**5
NO_ACTION_BOUND = 1e9  # a space's bounds beyond this only say "large"
_ROUNDING = 1e-6  # a space's bounds are float32

type Levels = int | Sequence[int | Sequence[float]]


def as_level_list(levels: Levels) -> list[int | list[float]]:
    """Plain data, so that the env's spec can be written as JSON."""
    items = levels if isinstance(levels, Iterable) else [levels]
    return [np.asarray(item).tolist() for item in items]


def action_table(space: spaces.Space, levels: Levels) -> np.ndarray:
    """A row for each combination of the entries' levels."""
    if not isinstance(space, spaces.Box):
        raise UsageError(f"DiscreteAction needs continuous actions, not {space}")
    items = as_level_list(levels)
    if len(items) == 1:
        items *= space.low.size
    if len(items) != space.low.size:
        raise UsageError(f"levels must have one item per entry, {space.low.size}, not {levels}")
    choices = list(
        map(_levels, items, space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
    )
    if math.prod(map(len, choices)) > MAX_ACTIONS:
        raise UsageError(f"that makes over {MAX_ACTIONS:,} actions: use fewer levels")
    combinations = np.array(list(itertools.product(*choices)))
    return cast(combinations, space.dtype).reshape(-1, *space.shape)


def look_up(table: np.ndarray, action: ArrayLike) -> np.ndarray:
    index = np.asarray(action)
    if index.dtype.kind not in "iu" or index.min() < 0 or index.max() >= len(table):
        raise ValueError(f"action must be an integer from 0 to {len(table) - 1}: {action!s}")
    return table.take(index, axis=0)


def cast(actions: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """As that type: for an integer one, the nearest whole numbers."""
    is_rounded = np.issubdtype(dtype, np.integer) and actions.dtype.kind == "f"
    return (np.rint(actions) if is_rounded else actions).astype(dtype, copy=False)


def _levels(item: int | list[float], low: float, high: float) -> np.ndarray:
    if isinstance(item, list):
        if not item or not all(low - _ROUNDING <= level <= high + _ROUNDING for level in item):
            raise UsageError(f"levels must lie between {low:g} and {high:g}, not at {item}")
        return np.array(item)
    check_integer("a count of levels", item, 1, MAX_ACTIONS)
    if low <= -NO_ACTION_BOUND or high >= NO_ACTION_BOUND:
        raise UsageError("this action has no bounds: list its levels")
    return np.linspace(low, high, item) if item > 1 else np.array([(low + high) / 2])
