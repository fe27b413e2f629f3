from collections.abc import Sequence

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from rlmanip.wrappers.aliases import GoalObservation
from rlmanip.wrappers.base import BaseWrapper
from rlmanip.wrappers.grids import Grids, as_lists


class DiscreteState(BaseWrapper, gymnasium.ObservationWrapper):
    """The number of the grid cell that the observation lies in. Goal dicts are flattened first.

    Args:
        bins: per entry; by default 10, or one for each value of a whole number.
        low, high: the grid's range per entry, by default the space's. Values beyond it fall into
            the outermost cells.
        entries: the indices of the observation to use; by default all.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        bins: ArrayLike | None = None,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        entries: Sequence[int] | None = None,
    ):
        super().__init__(env, **as_lists(bins=bins, low=low, high=high, entries=entries))
        self._grids = Grids(env.observation_space, 1, bins, low, high, entries)
        self.grid = self._grids.arrays
        self.observation_space = spaces.Discrete(self._grids.num_cells)

    def observation(self, observation: ArrayLike | GoalObservation) -> np.ndarray:
        return self._grids.cells(observation)[..., 0][()]  # a scalar for one observation

    def centres(self) -> np.ndarray:
        """The active cells at the centre of each bin, in an array of shape `(*bins, tilings)`."""
        return self._grids.centres()
