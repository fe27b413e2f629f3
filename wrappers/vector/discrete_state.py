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


class DiscreteState(BaseVectorWrapper):
    """The number of the grid cell that the observation lies in. Goal dicts are flattened first.

    The arguments are those of `rlmanip.wrappers.DiscreteState`.
    """

    def __init__(
        self,
        env: VectorEnv,
        bins: ArrayLike | None = None,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        entries: Sequence[int] | None = None,
    ):
        super().__init__(env)
        self._grids = Grids(env.single_observation_space, 1, bins, low, high, entries)
        self.grid = self._grids.arrays
        self.single_observation_space = spaces.Discrete(self._grids.num_cells)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        observation, info = self.env.reset(seed=seed, options=options)
        return self.observation(observation), info

    def step(self, actions: ActType) -> VectorStep:
        return map_observations(self.observation, self.env.step(actions))

    def observation(self, observation: ArrayLike | GoalObservation) -> np.ndarray:
        return self._grids.cells(observation)[..., 0][()]  # a scalar for one observation

    def centres(self) -> np.ndarray:
        """The active cells at the centre of each bin, in an array of shape `(*bins, tilings)`."""
        return self._grids.centres()
