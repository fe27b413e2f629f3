"""Cuts continuous observations into cells, for tabular methods."""

import math
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from rlmanip.envs.validation import as_floats, check_integer
from rlmanip.errors import UsageError
from rlmanip.wrappers.aliases import GoalObservation
from rlmanip.wrappers.observations import array_space, as_array

MAX_CELLS = 10**7  # float32 counts exactly up to here
WIDEST_RANGE = 1e3  # a space's bounds beyond this only say "large"
_MAX_ENTRIES = 32  # each is an axis of an array
_DEFAULT_BINS = 10


def active_tiles(
    x: np.ndarray, entries: np.ndarray, low: np.ndarray, width: np.ndarray, shape: np.ndarray
) -> np.ndarray:
    """For `(n, k)` vectors, the `(n, tilings)` numbers of the cells that they lie in.

    `low` has one row per tiling, and `shape` is the tilings followed by one tiling's shape.
    """
    cells = np.clip((x[:, None, entries] - low) // width, 0, shape[1:] - 1).astype(np.int64)
    return np.ravel_multi_index((np.arange(shape[0]), *np.moveaxis(cells, -1, 0)), tuple(shape))


class Grids:
    """Shifted grids over an observation space. The arguments are those of `TileCoding`.

    Attributes:
        arrays: the arguments of `active_tiles`, after the first.
    """

    def __init__(
        self,
        space: spaces.Space,
        tilings: int,
        bins: ArrayLike | None,
        low: ArrayLike | None,
        high: ArrayLike | None,
        entries: Sequence[int] | None,
    ):
        check_integer("tilings", tilings, 1, 1024)
        box = array_space(space)
        self._rank = len(box.shape)
        self._entries = _read_entries(entries, math.prod(box.shape))
        is_integer = np.issubdtype(box.dtype, np.integer)
        margin = 0.5 * is_integer  # puts whole numbers in mid-bin
        low = self._bound("low", low, box.low.ravel()[self._entries] - margin)
        high = self._bound("high", high, box.high.ravel()[self._entries] + margin)
        if not (len(low) and (low < high).all()):
            raise UsageError(f"low must be below high in every entry, not {low} and {high}")
        if bins is None:
            bins = high - low if is_integer else _DEFAULT_BINS
        bins = self._per_entry("bins", bins)
        if (bins < 1).any() or (bins % 1).any():
            raise UsageError(f"bins must be whole numbers from 1 up, not {bins.tolist()}")
        self._low = low
        self._bins = np.minimum(bins, MAX_CELLS + 1).astype(np.int64)
        shape = [tilings, *(self._bins + (tilings > 1)).tolist()]  # shifted, it needs one more
        self.num_cells = math.prod(shape)
        if self.num_cells > MAX_CELLS or len(bins) > _MAX_ENTRIES:
            raise UsageError(f"this grid has over {MAX_CELLS:,} cells: use fewer entries or bins")
        # Shifts by odd multiples keep the tilings off the diagonal (Miller and Glanz, 1996).
        shifts = np.outer(range(tilings), range(1, 2 * len(bins), 2)) % tilings / tilings
        width = (high - low) / bins
        self.arrays = dict(
            entries=self._entries, low=low - shifts * width, width=width, shape=np.array(shape)
        )

    def centres(self) -> np.ndarray:
        num_entries = len(self._bins)
        indices = np.indices(tuple(self._bins)).reshape(num_entries, -1).T
        points = self._low + (indices + 0.5) * self.arrays["width"]
        arrays = self.arrays | {"entries": np.arange(num_entries)}
        return active_tiles(points, **arrays).reshape(*self._bins, -1)

    def cells(self, observation: ArrayLike | GoalObservation) -> np.ndarray:
        """The active cell of each tiling, for one observation or a batch."""
        x = as_array(observation)
        if np.isnan(x).any():
            raise ValueError("the observation has a NaN, which lies in no cell")
        batch_shape = x.shape[: x.ndim - self._rank]
        rows = x.reshape(math.prod(batch_shape), -1)
        return active_tiles(rows, **self.arrays).reshape(*batch_shape, -1)

    def _bound(self, name: str, given: ArrayLike | None, of_space: np.ndarray) -> np.ndarray:
        if given is not None:
            return self._per_entry(name, given)
        unbounded = self._entries[np.abs(of_space) > WIDEST_RANGE]
        if len(unbounded):
            raise UsageError(f"entries {unbounded.tolist()} have no useful bound: give {name}")
        return self._per_entry(name, of_space)

    def _per_entry(self, name: str, value: ArrayLike) -> np.ndarray:
        values = as_floats(name, value).ravel()
        count = len(self._entries)
        if len(values) not in (1, count) or not np.isfinite(values).all():
            raise UsageError(f"{name} must be one finite number, or {count} of them, not {value!r}")
        return np.broadcast_to(values, count)


def _read_entries(entries: Sequence[int] | None, size: int) -> np.ndarray:
    if entries is None:
        return np.arange(size)
    for entry in entries:
        check_integer("each of entries", entry, -size, size - 1)
    return np.arange(size)[list(entries)]


def as_lists(**arguments: ArrayLike | None) -> dict[str, object]:
    """So that the env's spec can be written as JSON."""
    return {name: np.asarray(value).tolist() for name, value in arguments.items()}
