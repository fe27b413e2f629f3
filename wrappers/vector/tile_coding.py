from collections.abc import Sequence

import numpy as np
from gymnasium import spaces
from gymnasium.core import ActType
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from rlmanip.wrappers.aliases import GoalObservation, Options, Reset, VectorStep
from rlmanip.wrappers.grids import Grids
from rlmanip.wrappers.vector.base import BaseVectorWrapper, map_observations


class TileCoding(BaseVectorWrapper):
    """Tile coding: the observation's cell in each of several shifted grids.

    The arguments are those of `rlmanip.wrappers.TileCoding`.
    """

    def __init__(
        self,
        env: VectorEnv,
        tilings: int = 8,
        bins: ArrayLike | None = None,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        entries: Sequence[int] | None = None,
    ):
        super().__init__(env)
        self._grids = Grids(env.single_observation_space, tilings, bins, low, high, entries)
        self.grid = self._grids.arrays
        self.num_tiles = self._grids.num_cells
        self.single_observation_space = spaces.MultiDiscrete([self.num_tiles] * tilings)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        observation, info = self.env.reset(seed=seed, options=options)
        return self.observation(observation), info

    def step(self, actions: ActType) -> VectorStep:
        return map_observations(self.observation, self.env.step(actions))

    def observation(self, observation: ArrayLike | GoalObservation) -> np.ndarray:
        return self._grids.cells(observation)

    def centres(self) -> np.ndarray:
        """The active cells at the centre of each bin, in an array of shape `(*bins, tilings)`."""
        return self._grids.centres()
