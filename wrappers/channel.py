"""What the wrappers that make an env imperfect ask of the object that does their work."""

from typing import Any, Protocol

import numpy as np
from gymnasium.core import ObsType

from rlmanip.envs.task import Arrays
from rlmanip.wrappers.aliases import Seed


class Channel(Protocol):
    """Stands between an agent and its env or envs, and remembers each one's present episode.

    Observations are single or batched. A `mask` says which envs a call is about; None means all.
    """

    def seed(self, seed: Seed, mask: np.ndarray | None = None) -> None:
        """Take the seed of a reset."""

    def read(self, observation: ObsType, mask: np.ndarray | None = None) -> ObsType:
        """What the agent gets to see after a step."""

    def restart(self, observation: ObsType, mask: np.ndarray | None = None) -> ObsType:
        """Begin an episode in the envs in `mask`, and return what the agent sees of every env."""

    def report(self, observation: Any) -> Arrays:
        """Entries for the info that comes with the env's `observation`, with a row per env."""

    def get_state(self) -> Any: ...

    def set_state(self, state: Any) -> None: ...
