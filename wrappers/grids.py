"""Cuts continuous observations and actions into pieces, for tabular methods."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from rlmanip.envs.validation import as_floats, check_integer
from rlmanip.wrappers.base import Rule
from rlmanip.wrappers.layers import AnyEnv, single_space
from rlmanip.wrappers.observations import array_space, as_array

MAX_CELLS = 10**7  # float32 counts exactly up to here
WIDEST_RANGE = 1e3  # a space's bounds beyond this only say "large"


def active_tiles(
    x: np.ndarray, entries: np.ndarray, low: np.ndarray, width: np.ndarray, shape: np.ndarray
) -> np.ndarray:
    """For `(n, k)` vectors, the `(n, tilings)` numbers of the cells that they lie in.

    `low` has one row per tiling, and `shape` is the tilings followed by one tiling's shape.
    """
    cells = np.clip((x[:, None, entries] - low) // width, 0, shape[1:] - 1).astype(np.int64)
    return np.ravel_multi_index((np.arange(shape[0]), *np.moveaxis(cells, -1, 0)), tuple(shape))


class _Grid(Rule):
    """Lays grids over the observation. `grid` holds the arguments of `active_tiles`."""

    def _lay_grid(self, tilings: int, bins: Any, low: Any, high: Any, entries: Any) -> int:
        check_integer("tilings", tilings, 1, 1024)
        box = array_space(single_space(self.env, "observation"))
        self._rank, size = len(box.shape), math.prod(box.shape)
        for entry in () if entries is None else entries:
            check_integer("each of entries", entry, -size, size - 1)
        self._entries = np.arange(size)[slice(None) if entries is None else list(entries)]
        half = 0.5 * np.issubdtype(box.dtype, np.integer)  # puts whole numbers in mid-bin
        low = self._bound("low", low, box.low.ravel()[self._entries] - half)
        high = self._bound("high", high, box.high.ravel()[self._entries] + half)
        if not (len(low) and (low < high).all()):
            raise ValueError(f"low must be below high in every entry, not {low} and {high}")
        bins = self._per_entry("bins", (high - low if half else 10) if bins is None else bins)
        if (bins < 1).any() or (bins % 1).any():
            raise ValueError(f"bins must be whole numbers from 1 up, not {bins.tolist()}")
        self._low, self._bins, self._width = low, bins.astype(np.int64), (high - low) / bins
        shape = [tilings, *(self._bins + (tilings > 1)).tolist()]  # shifted, it needs one more
        if math.prod(shape) > MAX_CELLS or len(bins) > 32:
            raise ValueError(f"this grid has over {MAX_CELLS:,} cells: use fewer entries or bins")
        # Shifts by odd multiples keep the tilings off the diagonal (Miller and Glanz, 1996).
        shifts = np.outer(range(tilings), range(1, 2 * len(bins), 2)) % tilings / tilings
        self.grid = {"entries": self._entries, "low": low - shifts * self._width}
        self.grid |= {"width": self._width, "shape": np.array(shape)}
        return math.prod(shape)

    def centres(self) -> np.ndarray:
        """The active cells at the centre of each bin, in an array of shape `(*bins, tilings)`."""
        index = np.indices(tuple(self._bins)).reshape(len(self._bins), -1).T
        grid = self.grid | {"entries": np.arange(len(self._bins))}
        return active_tiles(self._low + (index + 0.5) * self._width, **grid).reshape(
            *self._bins, -1
        )

    def _cells(self, observation: Any) -> np.ndarray:
        x = as_array(observation)
        if np.isnan(x).any():
            raise ValueError("the observation has a NaN, which lies in no cell")
        batch_shape = x.shape[: x.ndim - self._rank]
        rows = x.reshape(math.prod(batch_shape), -1)
        return active_tiles(rows, **self.grid).reshape(*batch_shape, -1)

    def _bound(self, name: str, given: Any, of_space: np.ndarray) -> np.ndarray:
        unbounded = self._entries[
            np.abs(of_space) > WIDEST_RANGE * (1 if given is None else np.inf)
        ]
        if len(unbounded):
            raise ValueError(f"entries {unbounded.tolist()} have no useful bound: give {name}")
        return self._per_entry(name, of_space if given is None else given)

    def _per_entry(self, name: str, value: ArrayLike) -> np.ndarray:
        values, count = as_floats(name, value).ravel(), len(self._entries)
        if len(values) not in (1, count) or not np.isfinite(values).all():
            raise ValueError(f"{name} must be one finite number, or {count} of them, not {value!r}")
        return np.broadcast_to(values, count)


class State(_Grid):
    """The number of the grid cell that the observation lies in. Goal dicts are flattened first.

    Args:
        bins: per entry; by default 10, or one for each value of a whole number.
        low, high: the grid's range per entry, by default the space's. Values beyond it fall into
            the outermost cells.
        entries: the indices of the observation to use; by default all.
    """

    def __init__(
        self,
        env: AnyEnv,
        bins: ArrayLike | None = None,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        entries: Sequence[int] | None = None,
    ):
        super().__init__(env, **_plain(bins=bins, low=low, high=high, entries=entries))
        self._set_space("observation", spaces.Discrete(self._lay_grid(1, bins, low, high, entries)))

    def observation(self, observation: Any) -> Any:
        return self._cells(observation)[..., 0][()]


class Tiles(_Grid):
    """Tile coding: the observation's cell in each of several shifted grids.

    The cells of all grids are numbered together, so they index the rows of one table of weights.
    The other arguments are those of `DiscreteState`.
    """

    def __init__(
        self,
        env: AnyEnv,
        tilings: int = 8,
        bins: ArrayLike | None = None,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        entries: Sequence[int] | None = None,
    ):
        arguments = _plain(tilings=tilings, bins=bins, low=low, high=high, entries=entries)
        super().__init__(env, **arguments)
        self.num_tiles = self._lay_grid(tilings, bins, low, high, entries)
        self._set_space("observation", spaces.MultiDiscrete([self.num_tiles] * tilings))

    def observation(self, observation: Any) -> Any:
        return self._cells(observation)


def _plain(**arguments: Any) -> dict[str, Any]:
    """Arrays as lists, so that the env's spec can be written as JSON."""
    return {name: np.asarray(value).tolist() for name, value in arguments.items()}
