from collections.abc import Sequence

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from rlmanip.wrappers.aliases import GoalObservation
from rlmanip.wrappers.base import BaseWrapper
from rlmanip.wrappers.grids import Grids, as_lists


class TileCoding(BaseWrapper, gymnasium.ObservationWrapper):
    """Tile coding: the observation's cell in each of several shifted grids.

    The cells of all grids are numbered together, so they index the rows of one table of weights.
    The other arguments are those of `DiscreteState`.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        tilings: int = 8,
        bins: ArrayLike | None = None,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        entries: Sequence[int] | None = None,
    ):
        arguments = as_lists(tilings=tilings, bins=bins, low=low, high=high, entries=entries)
        super().__init__(env, **arguments)
        self._grids = Grids(env.observation_space, tilings, bins, low, high, entries)
        self.grid = self._grids.arrays
        self.num_tiles = self._grids.num_cells
        self.observation_space = spaces.MultiDiscrete([self.num_tiles] * tilings)

    def observation(self, observation: ArrayLike | GoalObservation) -> np.ndarray:
        return self._grids.cells(observation)

    def centres(self) -> np.ndarray:
        """The active cells at the centre of each bin, in an array of shape `(*bins, tilings)`."""
        return self._grids.centres()
