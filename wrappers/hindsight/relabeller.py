"""What the single and the vector `HindsightRelabel` do."""

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike

from rlmanip.envs.base import TaskEnv
from rlmanip.envs.validation import check_integer
from rlmanip.wrappers.aliases import AnyEnv, GoalObservation, Options, Reset
from rlmanip.wrappers.autoreset import reset_mask
from rlmanip.wrappers.hindsight.recorder import EpisodeRecorder, RecorderState
from rlmanip.wrappers.hindsight.records import Columns
from rlmanip.wrappers.hindsight.reward_check import check_scores_goals
from rlmanip.wrappers.hindsight.ring import EpisodeRing, RingState, Strategy, Transitions
from rlmanip.wrappers.seeding import own_generator

type RelabellerState = tuple[RingState, RecorderState, Columns, list[Transitions]]


class Relabeller:
    """Resets and steps `env`, and relabels each episode as it ends."""

    def __init__(
        self,
        env: AnyEnv,
        strategy: Strategy,
        relabel_share: float,
        copies: int,
        capacity: int,
        info_keys: Collection[str] | None,
    ):
        check_scores_goals(env)
        check_integer("copies", copies, 1, 1000)
        self.episodes: list[Transitions] = []
        self._env = env
        self._copies = copies
        self._ring = EpisodeRing(capacity, strategy, relabel_share, seed=None)
        self._recorder = EpisodeRecorder(env, capacity - 1, info_keys)
        self._observation: Columns = {}
        self._last_physics_state = self._physics_state()

    def reset(self, seed: int | None, options: Options) -> Reset:
        mask = reset_mask(options)
        observation, info = self._env.reset(seed=seed, options=options)
        self._relabel(self._recorder.cut(mask))
        self._ring.rng = own_generator(seed, "hindsight") or self._ring.rng
        self._remember(observation)
        return observation, info

    def step(self, action: ArrayLike) -> tuple:
        cut_short = self._cut_where_moved()
        step = self._env.step(action)
        ended, paid = self._recorder.add(self._observation, action, *step)
        self._remember(step[0])
        paid.check(self._env)
        self._relabel(cut_short + ended)
        return step

    def get_state(self) -> RelabellerState:
        return self._ring.get_state(), self._recorder.get_state(), self._observation, self.episodes

    def set_state(self, state: RelabellerState) -> None:
        ring, recorder, observation, self.episodes = state
        self._ring.set_state(ring)
        self._recorder.set_state(recorder)
        self._remember(observation)

    def _remember(self, observation: GoalObservation) -> None:
        self._observation = {key: np.array(values) for key, values in observation.items()}
        self._last_physics_state = self._physics_state()

    def _cut_where_moved(self) -> list[np.ndarray]:
        """End the episodes of envs that were restored or reset behind this wrapper's back."""
        if self._last_physics_state is None:
            return []
        was_moved = np.any(self._physics_state() != self._last_physics_state, axis=1)
        if not np.count_nonzero(was_moved):
            return []
        cut = self._recorder.cut(was_moved)
        self._recorder.skip_step(was_moved)
        return cut

    def _physics_state(self) -> np.ndarray | None:
        core = self._env.unwrapped
        if isinstance(core, TaskEnv):
            return core.batch.sim.get_state()
        cores = [env.unwrapped for env in getattr(core, "envs", ())]  # of sync vectorisation
        if cores and all(isinstance(each, TaskEnv) for each in cores):
            return np.vstack([each.batch.sim.get_state() for each in cores])
        return None

    def _relabel(self, ended: list[np.ndarray]) -> None:
        self.episodes = []
        for records in ended:
            for episode in np.split(records, np.flatnonzero(records["step/index"] == 0)[1:]):
                rows = self._ring.store(episode)[1:]
                for _ in range(self._copies):
                    self.episodes.append(self._ring.relabel(rows, self._env))
