"""How much help each env's starts get: plain data, with one progress value per env."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from rlmanip.envs.task import Arrays, Draws
from rlmanip.envs.validation import check_choice, check_integer, check_number, read_rows

KINDS = ("thesis", "adaptive", "reverse")

# A failure undoes this share of a success, so progress stalls at a success rate of one in three.
_SETBACK = 0.5


class Curriculum:
    """Help ends when `progress` reaches 1.

    The kinds and arguments are those of `rlmanip.wrappers.StartStateCurriculum`.

    Args:
        expert_steps: how long the expert may take to show the way, in the "reverse" kind.
    """

    def __init__(
        self, kind: str, episodes: int, probability: float, num_envs: int, expert_steps: int
    ):
        check_choice("kind", kind, KINDS)
        check_integer("episodes", episodes, 1, 10**12)
        check_number("probability", probability, 0, 1)
        self.kind, self.episodes, self.probability = kind, episodes, probability
        self.expert_steps = expert_steps
        self._progress = np.zeros(num_envs)
        self._steps = np.zeros(num_envs, np.int64)  # of the episode under way
        self._success = np.zeros(num_envs, bool)  # at its latest step

    @property
    def progress(self) -> np.ndarray:
        """Of each env, from 0 to 1. Set it to one number, or to one for each env."""
        return self._progress

    @progress.setter
    def progress(self, progress: ArrayLike) -> None:
        values = read_rows("progress", progress, len(self._progress), 1)[:, 0]
        if not ((values >= 0) & (values <= 1)).all():
            raise ValueError(f"progress must be between 0 and 1, not {progress!r}")
        self._progress[:] = values

    def record_step(
        self, success: np.ndarray | bool, ended: np.ndarray | bool, acted: np.ndarray | bool = True
    ) -> None:
        self._steps += acted
        self._success[:] = success
        if np.count_nonzero(ended):
            self._finish(np.flatnonzero(ended))

    def record_reset(self, ids: np.ndarray) -> None:
        """An outer wrapper, such as a time limit, ends episodes where only the reset shows it.

        One step is no episode: Gymnasium's checker takes one, and expects the same start again.
        """
        self._finish(ids[self._steps[ids] > 1])
        self._steps[ids] = 0

    def draw_help(self, ids: np.ndarray, draws: Draws) -> np.ndarray:
        """`(n, 1)` amounts of help for new episodes, from 0 (a plain start) to 1."""
        coin, spread = draws.uniform(), draws.uniform()
        remaining = 1 - self.progress[ids, None]
        if self.kind == "thesis":
            near_or_holding = np.minimum(2 / 3 + spread * 2 / 3, 1)
            return np.where(coin < self.probability * remaining, near_or_holding, 0)
        return np.where(coin < self.probability, np.minimum(remaining * (0.75 + spread / 2), 1), 0)

    def get_state(self) -> Arrays:
        state = {"progress": self.progress, "steps": self._steps, "success": self._success}
        return {name: values.copy() for name, values in state.items()}

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        self.progress[:] = state["progress"]
        self._steps[:] = state["steps"]
        self._success[:] = state["success"]

    def _finish(self, ids: np.ndarray) -> None:
        gain = 1.0 if self.kind == "thesis" else np.where(self._success[ids], 1.0, -_SETBACK)
        self.progress[ids] = np.clip(self.progress[ids] + gain / self.episodes, 0, 1).round(12)
        self._steps[ids] = 0
