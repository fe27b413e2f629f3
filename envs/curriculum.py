"""The start setting that every reset reads: plain data, with one progress value per env."""

from dataclasses import dataclass

import numpy as np

from rlmanip.envs.task import Draws
from rlmanip.envs.validation import check_choice, check_integer, check_number

KINDS = ("thesis", "adaptive", "reverse")

# A failure undoes this share of a success, so progress stalls at a success rate of one in three.
_SETBACK = 0.5


@dataclass
class Curriculum:
    """How much help each env's starts get. Help ends when `progress` reaches 1.

    The kinds and arguments are those of `rlmanip.wrappers.StartStateCurriculum`.
    """

    kind: str
    episodes: int
    probability: float
    progress: np.ndarray

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, KINDS)
        check_integer("episodes", self.episodes, 1, 10**12)
        check_number("probability", self.probability, 0, 1)

    def advance(self, ids: np.ndarray, success: np.ndarray) -> None:
        """Record one finished episode in each of the envs `ids`."""
        gain = 1.0 if self.kind == "thesis" else np.where(success, 1.0, -_SETBACK)
        self.progress[ids] = np.clip(self.progress[ids] + gain / self.episodes, 0, 1).round(12)

    def draw_help(self, ids: np.ndarray, draws: Draws) -> np.ndarray:
        """`(n, 1)` amounts of help for new episodes, from 0 (a plain start) to 1."""
        coin, spread = draws.uniform(), draws.uniform()
        remaining = 1 - self.progress[ids, None]
        if self.kind == "thesis":
            near_or_holding = np.minimum(2 / 3 + spread * 2 / 3, 1)
            return np.where(coin < self.probability * remaining, near_or_holding, 0)
        return np.where(coin < self.probability, np.minimum(remaining * (0.75 + spread / 2), 1), 0)
