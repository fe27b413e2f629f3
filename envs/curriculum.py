"""The start-state curriculum: how much help each env's next start gets, and what that help is."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from rlmanip.envs.geometry import length
from rlmanip.envs.task import Arrays, BatchRng
from rlmanip.envs.validation import check_choice, check_integer, check_number, read_rows

if TYPE_CHECKING:
    from rlmanip.envs.batch import EpisodeBatch

KINDS = ("thesis", "adaptive", "reverse")

# A failure undoes this share of a success, so progress stalls at a success rate of one in three.
_SETBACK = 0.5


class Curriculum:
    """Help ends when an env's `progress` reaches 1.

    The kinds and arguments are those of `rlmanip.wrappers.StartStateCurriculum`. `expert_steps`
    is how long the expert may take to succeed, in the "reverse" kind.
    """

    def __init__(
        self, kind: str, episodes: int, probability: float, num_envs: int, expert_steps: int
    ):
        check_choice("kind", kind, KINDS)
        check_integer("episodes", episodes, 1, 10**12)
        check_number("probability", probability, 0, 1)
        self.kind = kind
        self.episodes = episodes
        self.probability = probability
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

    def place(self, batch: EpisodeBatch, ids: np.ndarray, start: Arrays, rng: BatchRng) -> None:
        """Put the envs `ids` at `start`, or at an easier start that is made from it."""
        amount = self._sample_help(ids, rng)
        if self.kind == "reverse":
            batch.place(ids, start)
            is_helped = amount[:, 0] > 0
            self._follow_expert(batch, ids[is_helped], amount[is_helped, 0])
        else:
            batch.place(ids, _eased(batch, start, amount) if amount.any() else start)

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

    def _sample_help(self, ids: np.ndarray, rng: BatchRng) -> np.ndarray:
        """`(n, 1)` amounts of help for new episodes, from 0 (a plain start) to 1."""
        coin, spread = rng.uniform(), rng.uniform()
        remaining = 1 - self.progress[ids, None]
        if self.kind == "thesis":
            near_or_holding = np.minimum(2 / 3 + spread * 2 / 3, 1)
            return np.where(coin < self.probability * remaining, near_or_holding, 0)
        return np.where(coin < self.probability, np.minimum(remaining * (0.75 + spread / 2), 1), 0)

    def _follow_expert(self, batch: EpisodeBatch, ids: np.ndarray, share: np.ndarray) -> None:
        """Move each start `share` of the way along the expert's episode, short of its success."""
        task = batch.task
        path = []
        steps_taken = np.zeros(len(ids), int)
        is_unsolved = np.ones(len(ids), bool)
        for _ in range(self.expert_steps):
            path.append(batch.sim.get_state(ids))
            state = batch.read_state()
            is_unsolved &= length(task.achieved_goal(state) - batch.goal)[ids] > task.tolerance
            if not is_unsolved.any():
                break
            steps_taken += is_unsolved
            batch.controller.step(batch.expert_action(state, batch.goal), ids[is_unsolved])
        # Where the expert failed, its path is no help.
        chosen = np.where(is_unsolved, 0, share * np.maximum(steps_taken - 1, 0)).astype(int)
        batch.sim.set_state(np.array(path)[chosen, np.arange(len(ids))], ids)


def _eased(batch: EpisodeBatch, start: Arrays, amount: np.ndarray) -> Arrays:
    """The task's easier start, in the envs that get help and whose arm can reach it."""
    eased = batch.task.ease(start, amount)
    is_helped = (amount > 0) & batch.controller.can_reach(eased)
    return {name: np.where(is_helped, eased[name], start[name]) for name in start}
