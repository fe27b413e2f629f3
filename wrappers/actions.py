"""Numbered actions, and actions in a space's own type."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import DTypeLike

from rlmanip.envs.validation import check_integer
from rlmanip.wrappers.base import Rule
from rlmanip.wrappers.layers import AnyEnv, single_space

MAX_ACTIONS = 10**5
NO_ACTION_BOUND = 1e9  # a space's bounds beyond this only say "large"


class Action(Rule):
    """One numbered action for each combination of levels of a Box action's entries.

    Args:
        levels: how many evenly spaced levels each entry gets, where 1 is the middle of its range.
            A list has one item per entry: such a count, or a list of the levels themselves.

    Attributes:
        table: the continuous action of each number.
    """

    def __init__(self, env: AnyEnv, levels: int | Sequence[int | Sequence[float]] = 3):
        items: Any = [levels] if np.isscalar(levels) else levels
        items = [np.asarray(item).tolist() for item in items]
        super().__init__(env, levels=items)
        box = single_space(env, "action")
        if not isinstance(box, spaces.Box):
            raise ValueError(f"DiscreteAction needs continuous actions, not {box}")
        if len(items) not in (1, box.low.size):
            raise ValueError(f"levels must have one item per entry, {box.low.size}, not {levels}")
        items = items * (box.low.size // len(items))
        choices = list(map(_levels, items, box.low.flat, box.high.flat))
        if math.prod(map(len, choices)) > MAX_ACTIONS:
            raise ValueError(f"that makes over {MAX_ACTIONS:,} actions: use fewer levels")
        self.table = cast(np.array(list(itertools.product(*choices))), box.dtype)
        self.table = self.table.reshape(-1, *box.shape)
        self._set_space("action", spaces.Discrete(len(self.table)))

    def action(self, action: Any) -> Any:
        index = np.asarray(action)
        if index.dtype.kind not in "iu" or index.min() < 0 or index.max() >= len(self.table):
            raise ValueError(f"action must be an integer from 0 to {len(self.table) - 1}: {action}")
        return self.table.take(index, axis=0)


def cast(actions: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """As that type: for an integer one, the nearest whole numbers."""
    is_rounded = np.issubdtype(dtype, np.integer) and actions.dtype.kind == "f"
    return (np.rint(actions) if is_rounded else actions).astype(dtype, copy=False)


def _levels(item: Any, low: float, high: float) -> np.ndarray:
    low, high = float(low), float(high)
    if isinstance(item, list):
        if not item or not all(low - 1e-6 <= level <= high + 1e-6 for level in item):
            raise ValueError(f"levels must lie between {low:g} and {high:g}, not at {item}")
        return np.array(item)
    check_integer("a count of levels", item, 1, MAX_ACTIONS)
    if low <= -NO_ACTION_BOUND or high >= NO_ACTION_BOUND:
        raise ValueError("this action has no bounds: list its levels")
    return np.linspace(low, high, item) if item > 1 else np.array([(low + high) / 2])
